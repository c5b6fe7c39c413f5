# A job that is given as a model.
cluster: {nodes: 2, slow_nodes: {0: 0.9}}
jobs:
  - name: a
    gpus: 16
    model: {layers: 4, hidden: 512, ffn_hidden: 1024, heads: 8, kv_heads: 4, experts: 4,
            experts_per_token: 2, head_dim: 96, kv_lora_rank: 64, q_lora_rank: 64,
            rope_head_dim: 32, v_head_dim: 64, sliding_window: 512, expert_groups: 2,
            groups_per_token: 1, shared_ffn_hidden: 512, dense_layers: 1, dense_ffn_hidden: 2048}
    parallel: {tp: 2, pp: 2, cp: 2, dp: 2, ep: 2, etp: 1, virtual_pp: 2}
    global_batch: 16
    micro_batch: 1
    seq_len: 1024
    tokens: 65536
    speed_factor: 1
