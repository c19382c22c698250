"""A run on ranks: rounds over the groups, checkpoints, resuming, and what it will cost."""
