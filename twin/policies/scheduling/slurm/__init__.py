"""The `slurm` policy: Slurm's multifactor priority and its backfill pass. Start at `policy.py`."""
