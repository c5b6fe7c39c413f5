# A pinned job on direct links, and a job that only holds its GPU.
version: 1
duration: 10 s
cluster: {nodes: 4, gpus_per_node: 1, slow_nodes: {3: 0.9}}
fabric: {kind: torus, shape: [2, 2], link: 50 GB/s, degraded: [{link: [0, 1], share: 0.5}]}
jobs:
  - {name: a, gpus: 3, nodes: [0, 1, 2], duration: 4 s, compute: 1 s, allreduce: 1 GB,
     collective_overhead: 1 ms}
  - {name: b, gpus: 1, submit: 1 s, duration: 2 s}
