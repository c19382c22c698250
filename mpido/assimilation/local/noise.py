"""How far other members would move a local filter's log evidence.

The constants are fitted to the scatter between seeds on Lorenz-96. benchmarks/large_systems.py checks them.
"""

from typing import NamedTuple

import numpy as np

from mpido.arrays import Array

OF_MEAN, OF_SPREAD = 0.2, 0.04  # what another mean, and other covariances, add to a reading's variance
OF_LUCK, MOST_LUCK, MEMORY = 1000.0, 40.0, 10  # the last in cycles


class NumericalNoise(NamedTuple):
    """A chaotic model's members may lose track for a while, and then their luck lasts for many cycles.

    That goes with a spread that is near the model's own variability, and that the readings feel.
    """

    climate: float  # the variance of the spun-up members; infinite if there were none
    felt: float = 0.0  # lately, the squared share of a reading's variance that the members set
    spread: float = 0.0  # lately, after an analysis, as a share of the climate's

    def of_cycle(self, white: Array, shares: Array, members: int) -> float:
        """Take the whitened innovations, and the share of each one's variance that the members set."""
        variance = white**2 @ (shares * (OF_MEAN / members + OF_SPREAD * shares))
        return float(np.sqrt(variance) * min(1 + OF_LUCK * self.felt * self.spread**2, MOST_LUCK))

    def after(self, white: Array, shares: Array, variance: float) -> "NumericalNoise":
        """Count in a cycle, whose analysis left the members this `variance`."""
        now = np.minimum([np.mean((white * shares) ** 2), np.sqrt(variance / self.climate)], 1)
        return NumericalNoise(self.climate, *(now + (self[1:] - now) * (1 - 1 / MEMORY)))
