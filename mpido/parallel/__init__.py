"""Starting ranks, grouping them, and failing together."""
