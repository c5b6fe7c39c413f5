# Slurm's policy under every rule of a site.
cluster:
  nodes: 2
  cpus_per_node: 64
  pools: {batch: {tier: 2, priority: 3, grace: 10 s, time_limit: 1 d}, spare: {}}
scheduler:
  policy: slurm
  priority: {weights: {age: 9, fair_share: 9, size: 9, partition: 9, qos: 9, gpus: 9}}
  backfill: {depth: 10}
  preemption: {by: qos}
  kill_at_time_limit: true
  over_time_limit: 1 s
  cleanup: 1 s
accounts:
  lab:
    max_gpus: 16
    max_jobs: 3
    max_gpus_per_job: 16
    time_limit: 1 d
    max_gpus_per_user: 16
    max_jobs_per_user: 2
    users: {u: {shares: 2}}
qos:
  normal: {priority: 1, preempts: [low], max_gpus_per_account: 16, max_jobs_per_account: 3}
  low: {grace: 5 s}
maintenance:
  - {at: 20 min, lasts: 5 min, nodes: [1]}
jobs:
  - {name: a, count: 3, max_running: 2, gpus: 8, duration: 4 min, time_limit: 5 min, qos: low, user: u}
  - {name: b, gpus: 16, duration: 1 min, time_limit: 5 min, eligible: 1 min, nice: 5, pool: batch}
