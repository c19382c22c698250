"""Domains that are installed with the package; README.md says how each was made."""
