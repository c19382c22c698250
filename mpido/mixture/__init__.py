"""Gaussian mixtures: fitting them to samples, updating them by readings, and their evidence."""
