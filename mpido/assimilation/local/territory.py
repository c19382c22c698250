"""The boxes into which the ranks divide space, for a local analysis."""

from collections.abc import Sequence

import numpy as np

from mpido.arrays import Array


class Territory:
    """One rank's box. `cuts` along each axis include its two ends, beyond which the outer boxes go on."""

    def __init__(self, cuts: Sequence[Array], periods: Array, rank: int) -> None:
        along = np.unravel_index(rank, [len(own) - 1 for own in cuts])
        self.sides = [
            (axis, own[0], period, *np.r_[-np.inf, own[1:-1], np.inf][at : at + 2])
            for axis, (own, period, at) in enumerate(zip(cuts, periods, along, strict=True))
            if len(own) > 2
        ]

    @classmethod
    def slab(cls, places: Array, periods: Array, rank: int, ranks: int) -> "Territory":
        """Return one of so many along the longest axis, each with as many of the places (place, axis)."""
        counts = np.where(np.arange(len(periods)) == np.ptp(places, axis=0).argmax(), ranks, 1)
        cuts = [np.quantile(own, np.linspace(0, 1, n + 1)) for own, n in zip(places.T, counts, strict=True)]
        return cls(cuts, periods, rank)

    def holds(self, positions: Array) -> Array:
        """Mark those of the positions (point, axis) that are its own. Each lies in one territory."""
        marked = np.ones(len(positions), bool)
        for axis, first, period, low, high in self.sides:
            along = (positions[:, axis] - first) % period + first if period else positions[:, axis]
            marked &= (low <= along) & (along < high)
        return marked

    def borders(self, positions: Array, margins: Array) -> Array:
        """Mark those that are its own, or within a margin of it along each axis."""
        marked = np.ones(len(positions), bool)
        for axis, first, period, low, high in self.sides:
            along, margin = positions[:, axis], margins[axis]
            if period:
                low, high = np.clip([low, high], first, first + period)
                marked &= (along - low + margin) % period <= high - low + 2 * margin
            else:
                marked &= (low - margin <= along) & (along <= high + margin)
        return marked
