"""An inner product on states that may be spread over several processes."""

import numpy as np

from mpido.arrays import Array
from mpido.kernels.thin import weighted_dots


class Team:
    """The processes that share a state: here just one. `mpido.parallel.team` has the MPI form."""

    rank, size = 0, 1

    def sum(self, local: Array) -> Array:
        return local

    def max(self, local: float) -> float:
        return local

    def maxima(self, local: Array) -> Array:
        return local

    def gather(self, local: Array) -> Array:
        """Join every process's columns, in order."""
        return local

    def share(self, count: int) -> slice:
        """Return this process's part of so many items."""
        return slice(count * self.rank // self.size, count * (self.rank + 1) // self.size)


SOLO = Team()


class Space:
    """States are rows of numbers. Entries of weight zero (ghosts, land, fixed values) are not unknowns."""

    def __init__(self, weights: Array, team: Team = SOLO) -> None:
        self.weights, self.team = weights, team
        self.size = len(weights)
        self.dimension = int(team.sum(np.array([float(np.count_nonzero(weights))]))[0])

    def local_inner(self, a: Array, b: Array) -> Array:
        """Return this process's part of `inner`."""
        return weighted_dots(a, self.weights, b)

    def inner(self, a: Array, b: Array) -> Array:
        """Return the inner product of each row of a with each row of b, the same on every process."""
        return self.team.sum(self.local_inner(a, b))
