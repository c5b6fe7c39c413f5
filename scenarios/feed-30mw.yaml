question: How many GPUs fit behind a 30 MW feed, within the utility's limits, and what is the cheapest way to stay there?
goal: swing
# One large job swings the site, and a queue of smaller ones fills the other nodes. The battery is a
# supplier's offer, which twin scales to price other sizes. The figures are only an illustration.
#   twin size feed-30mw --most cluster.nodes=3072,3584 --target "facility.peak_w<=30 MW"
#   twin advise feed-30mw
version: 1
start_date: 2027-03-01
duration: 6 min
warmup: 2 min

cluster: {gpu: h100-sxm, nodes: 3421, price: 2}
tariff: {energy: 0.08, demand: 15, carbon: 400 g/kWh}
power:
  cap: 30 MW
  cap_at: meter
  control: {poll: 1 s}
  cooling: {cop: 6}
  battery: {energy: 600 kWh, power: 6 MW, yearly_price: 360000}
  grid:
    swing: {limit: 4 MW, window: 5 s}

jobs:
  - {name: frontier, gpus: 12288, compute: 9 s, communication: 3 s, jitter: 0.01}
  - {name: train, count: 66, gpus: 256, compute: 9 s, communication: 3 s, jitter: 0.02,
     spread: {width: 0.1}}
