"""Compiled, blocked, vectorised loops on plain arrays."""
