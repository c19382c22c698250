"""What can be asked of a finished run: more candidates, new weights, its past, and where to measure."""
