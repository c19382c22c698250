"""The cycle of forecast and analysis, the model distribution, and the ranks that share the work."""
