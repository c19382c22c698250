"""Learning a filter's settings as it runs, from the density that it gives to the readings.

Their logarithms have a Gaussian posterior, which each cycle updates by Fisher's scoring. A cycle's readings
are scored before that, so none both chooses a setting and vouches for it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mpido.arrays import Array
from mpido.assimilation.local.evidence import Conditionals

NUDGE = 0.02
LONGEST_STEP, MOST_STEPS = 0.5, 12


class Tuning(NamedTuple):
    mean: Array
    covariance: Array

    @property
    def deviations(self) -> Array:
        return np.sqrt(self.covariance.diagonal())

    def given(self, predict: Callable[[Array], Conditionals], first: Conditionals, idle: int = -1) -> "Tuning":
        """Return the posterior. `predict` takes settings, and `first` is what it gives for the mean.

        The `idle` setting bears only on later cycles, and is learned through its ties to the others.
        """
        free = np.flatnonzero(self.deviations > 0)
        if not len(free) or not len(first.variances):
            return self
        prior = np.linalg.inv(self.covariance[np.ix_(free, free)])
        best, now = self.mean.copy(), first
        for _ in range(MOST_STEPS):
            score, information = _score(predict, best, free, now, idle)
            step = np.linalg.solve(prior + information, score - prior @ (best - self.mean)[free])
            best[free] += step * min(1, LONGEST_STEP / max(np.abs(step).max(), 1e-300))
            if np.abs(step).max() < LONGEST_STEP / 2:
                break
            now = predict(best)
        covariance = np.zeros_like(self.covariance)
        covariance[np.ix_(free, free)] = np.linalg.inv(prior + information)
        return Tuning(best, covariance)


def unexplained(conditionals: Conditionals) -> Array:
    """Return the whitened innovations, less what the parameters can explain of them."""
    innovations, effects = conditionals.white[:, 0], conditionals.white[:, 1:]
    precision = np.eye(effects.shape[1]) + effects.T @ effects
    return innovations - effects @ np.linalg.solve(precision, innovations @ effects)


def _score(
    predict: Callable[[Array], Conditionals], settings: Array, free: Array, now: Conditionals, idle: int
) -> tuple[Array, Array]:
    """Return the slope of the log density in the free settings, and its expected curvature."""
    white, deviations = unexplained(now), np.sqrt(now.variances)
    of_misses, of_variances = np.zeros((2, len(free), len(white)))
    for row in np.flatnonzero(free != idle):
        nudged = predict(settings + NUDGE * (np.arange(len(settings)) == free[row]))
        of_misses[row] = (unexplained(nudged) * np.sqrt(nudged.variances) / deviations - white) / NUDGE
        of_variances[row] = np.log(nudged.variances / now.variances) / NUDGE
    score = of_variances @ (white**2 - 1) / 2 - of_misses @ white
    return score, of_variances @ of_variances.T / 2 + of_misses @ of_misses.T
