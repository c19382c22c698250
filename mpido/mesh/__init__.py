"""Domains: the outlines of obstacles, and ocean grids made from relief and coasts."""
