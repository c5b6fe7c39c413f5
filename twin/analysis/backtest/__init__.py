"""A run against the record of its trace: how well they agree, and what the scenario lacks."""
