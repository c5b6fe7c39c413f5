"""The part of a scenario that comes from a cluster's files: a job history, and Slurm's own."""
