question: Why do jobs wait on this Slurm cluster, and what would shorten their waits?
goal: wait
# Two groups share 256 GPUs under Slurm's fair share, limits and preemption. The jobs are random.
#   twin advise slurm-site
# For your own cluster, twin init writes such a file from the files that Slurm prints.
version: 1

cluster: {gpu: h100-sxm, nodes: 32}

scheduler:
  policy: slurm
  estimates: requested  # every policy plans by the time limits
  priority: {weights: {age: 2000, fair_share: 4000, size: 1000}}
  preemption: {by: qos}
  kill_at_time_limit: true

accounts:
  research: {shares: 2}
  product: {shares: 1}
qos:
  normal: {max_gpus_per_user: 64, preempts: [scavenger]}
  scavenger: {}
maintenance:
  - {at: 3 d, lasts: 4 h}

workload:
  span: 5 d
  load: 0.8
  daily: {swing: 0.5}
  kinds:
    - {name: debugging, per_day: 100, users: 20, gpus: {1: 70, 2: 15, 8: 15},
       duration: {median: 10 min, p90: 1 h}, profile: {account: product, time_limit: 4 h}}
    - {name: training, per_day: 20, users: 6, gpus: [8, 16, 32, 64],
       duration: {median: 3 h, p90: 10 h}, profile: {account: research, time_limit: 1 d}}
    - {name: sweeps, per_day: 40, users: 3, gpus: [4, 8],
       duration: {median: 1 h, p90: 3 h}, profile: {account: research, qos: scavenger, time_limit: 6 h}}
