"""Learning a filter's settings as it runs. Their logarithms have a Gaussian posterior."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mpido.arrays import Array

LONGEST_STEP, MOST_STEPS = 0.5, 12


class Tuning(NamedTuple):
    """A setting without variance is not learned."""

    mean: Array
    covariance: Array

    @property
    def deviations(self) -> Array:
        return np.sqrt(self.covariance.diagonal())

    def given(self, score: Callable[[Array], tuple[Array, Array]], limits: Array | None = None) -> "Tuning":
        """Return the posterior, by Fisher's scoring, within any `limits` (least and greatest, setting).

        `score` takes settings, and gives a log likelihood's slope in them and its expected curvature.
        """
        if not len(free := np.flatnonzero(self.deviations > 0)):
            return self
        block, best = np.ix_(free, free), self.mean.copy()
        prior, covariance = np.linalg.inv(self.covariance[block]), np.zeros_like(self.covariance)
        for _ in range(MOST_STEPS):
            (slope, information), last = score(best), best.copy()
            covariance[block] = np.linalg.inv(prior + information[block])
            step = covariance[block] @ (slope[free] - prior @ (best - self.mean)[free])
            best[free] += step * min(1, LONGEST_STEP / max(np.abs(step).max(), 1e-300))
            best = best if limits is None else np.clip(best, *limits)
            if np.abs(best - last).max() < LONGEST_STEP / 2:
                break
        return Tuning(best, covariance)

    def by_name(self, names: Sequence[str]) -> dict[str, tuple[float, float]]:
        """Return the value and the standard deviation of those of the first settings that are learned."""
        each = zip(names, np.exp(self.mean).tolist(), self.deviations.tolist(), strict=False)
        return {name: (value, value * deviation) for name, value, deviation in each if deviation}
