"""Equations and boundary conditions."""
