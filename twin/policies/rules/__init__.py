"""A site's rules, which bind every scheduling policy but `recorded`."""
