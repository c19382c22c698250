"""The evidence of runs that were already made, from a Gaussian process for their misfits to the readings."""
