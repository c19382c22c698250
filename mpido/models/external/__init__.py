"""Models that are not mpido's: runs already made, and programs. Both are known through CF NetCDF files."""
