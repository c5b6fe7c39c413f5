# Jobs that read data and write checkpoints, through one outage.
cluster: {nodes: 4, gpus_per_node: 2}
storage: {read: 10 GB/s, write: 10 GB/s, per_node: 5 GB/s, latency: 1 ms, network: fabric}
failures: {outages: [{node: 0, at: 3 s, lasts: 2 s}], detection: 1 s, restart: 1 s, spares: 1}
jobs:
  - name: a
    gpus: 4
    iterations: 6
    compute: 1 s
    communication: 0.1 s
    data: {read: 1 GB, samples_per_gpu: 2, cost_cv: 0.5, balanced: true, estimate_cv: 0.1}
    checkpoint: {every: 2 s, size: 1 GB, async: true, reassembly: 10 GB/s}
  - name: b
    gpus: 1
    duration: 5 s
    compute: 1 s
    host: 0.1 s
    copy: 0.1 s
    copy_input: 0.5
    copy_overlap: true
    data: {read: 1 GB, cost_cv: 0.5, cpu: 1 s, workers: 2}
    checkpoint: {every_iterations: 2, size: 1 GB}
events: [{at: 2 s, set: {storage.read: 9 GB/s}}]
