"""Observation files, read into one table. This layer knows file formats, and nothing of the solver."""
