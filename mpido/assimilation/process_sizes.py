"""The sizes of a model's own random processes, which the readings teach.

Readings explain a share g of a process's variance V, so the square m^2 of its mean is expected to be g V.
Then V + (m^2 - g V) / g^2 estimates its true variance, with a weight of g^2 for each memory that passes.
The size is the weighted mean of those and of the first guess. That is Fisher's scoring, a cycle at a time.
"""

from typing import NamedTuple

import numpy as np

from mpido.arrays import Array
from mpido.assimilation.analysis import FilterState
from mpido.dynamics.interface import RandomProcesses
from mpido.mixture.mixture import Mixture

KEY = "process sizes"  # in `FilterState.learned`
GUESS_WEIGHT = 1.0  # which leaves a first guess in doubt by a factor of two
MOST_FACTOR = 4.0  # by which a size may leave it: processes often sit in exponents


class Sums(NamedTuple):
    """Each has a value for each process. Variances are in units of the first guess's."""

    time: Array | float = -np.inf  # of the last readings
    explained: Array | float = 0.0  # the variance that readings have removed, as far as the process remembers
    total: Array | float = GUESS_WEIGHT  # of the weighted estimates
    weight: Array | float = GUESS_WEIGHT

    @classmethod
    def of(cls, estimate: FilterState) -> "Sums":
        return cls(*estimate.learned.get(KEY, ()))


class ProcessSizes(NamedTuple):
    processes: RandomProcesses | None  # None if there is nothing to learn

    def variances(self, estimate: FilterState) -> Array:
        """Return the processes' variances, over those of their first guesses."""
        sums = Sums.of(estimate)
        return np.clip(np.divide(sums.total, sums.weight), MOST_FACTOR**-2, MOST_FACTOR**2)

    def revised(
        self, forecast: FilterState, noise: Array, factor: Array, posterior: Mixture
    ) -> dict[str, Array]:
        """Return what to keep of an analysis, whose `posterior` is of the modes and then the noise.

        It must not yet be cut back to few modes, since that loss would pass for learning.
        """
        if not (own := self.processes):
            return {}
        sums, rows = Sums.of(forecast), forecast.state.fields[:, own.entries] / own.sizes
        loadings = np.vstack([rows[1:], factor.T @ noise[:, own.entries] / own.sizes])
        mean, left = (
            rows[0] + posterior.mean @ loadings,
            np.sum(loadings * (posterior.covariance @ loadings), 0),
        )
        passed = (forecast.time - sums.time) / own.memories
        explained = sums.explained * np.exp(-2 * passed) + np.maximum(np.sum(loadings**2, 0) - left, 0)
        share = explained / np.maximum(explained + left, 1e-300)
        news = np.tanh(passed)  # the inverse of the sum of its squared correlations
        total = sums.total + news * (mean**2 - (1 - share) * explained)
        time = np.full(len(mean), forecast.time)
        return {KEY: np.array(Sums(time, explained, total, sums.weight + news * share**2))}

    def by_name(self, estimate: FilterState) -> dict[str, tuple[float, float]]:
        """Return the sizes in their own units, with standard deviations."""
        if not (own := self.processes):
            return {}
        sizes = own.sizes * np.sqrt(self.variances(estimate))
        pairs = zip(sizes.tolist(), (sizes / np.sqrt(2 * Sums.of(estimate).weight)).tolist(), strict=True)
        return {f"size of {name}": pair for name, pair in zip(own.names, pairs, strict=True)}
