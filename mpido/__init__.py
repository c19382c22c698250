"""Bayesian learning of flow models, fields and parameters from sparse sensors."""

__version__ = "0.1.0"
