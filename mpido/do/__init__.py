"""The dynamically orthogonal expansion: its state, evolution, rank and priors."""
