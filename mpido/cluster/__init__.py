"""SLURM jobs, checks of an installation, and scaling studies."""
