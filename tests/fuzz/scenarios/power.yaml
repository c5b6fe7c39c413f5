# Every part of the power system at once.
warmup: 1 s
cluster: {nodes: 2, gpu: {base: h100-sxm, overshoot: {}}, slow_nodes: {0: 0.9}}
power:
  cap: 14 kW
  cap_at: meter
  gpu_limit: 650 W
  control: {poll: 0.5 s, delay: 0.1 s, thermal_stages: [1 s], sensor: {window: 1 s, update: 0.2 s}}
  domains: [{name: rack, nodes_each: 1, cap: 7 kW, control: {poll: 1 s}}]
  scatter: {method: gate}
  droop: {slowdown: 0.02, poll: 1 s}
  cooling: {limit: 45 C, poll: 1 s}
  floor: {level: 8 kW, ramp_down: 5 kW, ramp_up: 5 kW}
  battery: {energy: 10 kJ, power: 2 kW, yearly_price: 500}
  grid: {}
jobs: [{name: a, count: 2, gpus: 8, iterations: 5, compute: 1 s, communication: 0.5 s, memory_bound: 0.3}]
start_date: 2027-03-01
timezone: Europe/Berlin
tariff: {energy: 0.08, demand: 15, carbon: 400 g/kWh}
events: [{at: 3 s, set: {power.cap: 13 kW}}, {at: 4 s, pause: 1 s}]
