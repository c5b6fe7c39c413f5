"""Readers of Slurm's configuration, accounts, QOS, reservations and events."""
