"""What the sizes of the misses teach a local filter: its inflation, and the readings' unknown errors.

A cycle's readings are scored before they teach it, so none both chooses a setting and vouches for it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy  # which loads each part on first use, and so shortens the start-up

from mpido.arrays import Array
from mpido.assimilation.local.evidence import Conditionals
from mpido.assimilation.local.tuning import Tuning

# The settings are the logarithm of this cycle's inflation, the rate at which inflation is needed, and the
# logarithms of the errors. A rate is per turnover: the time in which the readings renew the spread.
INFLATION, RATE, ERRORS = 0, 1, slice(2, None)
USUAL_RATE, LEAST_RATE, RATE_DOUBT, FIRST_DOUBT = 0.15, 0.1, 0.1, 0.5
# The standard deviations by which they may drift in a turnover.
INFLATION_DRIFT, RATE_DRIFT, ERROR_DRIFT = 0.05, 0.02, 0.002
NUDGE = 0.02


def first(inflates: bool, errors: Tuning) -> Tuning:
    """Return the prior, given that of the errors' parameters."""
    own = inflates * np.diag([FIRST_DOUBT, RATE_DOUBT]) ** 2
    return Tuning(
        np.r_[0, USUAL_RATE * inflates, errors.mean], scipy.linalg.block_diag(own, errors.covariance)
    )


def later(tuning: Tuning, turnovers: float, errors: Tuning) -> Tuning:
    """Return the prior for the next cycle. What was wrongly inflated, or not, stays in the spread."""
    if len(tuning.mean[ERRORS]) != len(errors.mean):  # a run has been given new kinds of readings
        own = slice(ERRORS.start)
        covariance = scipy.linalg.block_diag(tuning.covariance[own, own], errors.covariance)
        tuning = Tuning(np.r_[tuning.mean[own], errors.mean], covariance)
    onward, mean, is_learned = np.eye(len(tuning.mean)), tuning.mean.copy(), tuning.deviations > 0
    onward[INFLATION, [INFLATION, RATE]] = 1 - turnovers, turnovers
    mean[RATE] = max(mean[RATE], LEAST_RATE * is_learned[RATE])
    mean[INFLATION] = turnovers * mean[RATE]
    drifts = is_learned * np.array([INFLATION_DRIFT, RATE_DRIFT, *[ERROR_DRIFT] * len(errors.mean)])
    return Tuning(mean, onward @ tuning.covariance @ onward.T + turnovers * np.diag(drifts**2))


# It takes settings, and gives the readings' predictions for each of some steps in the inflation's logarithm.
Predict = Callable[[Array, list[float]], list[Conditionals]]


class Trial(NamedTuple):
    """The predictions with some settings, and with each that is learned nudged in turn."""

    seen: Conditionals
    nudged: dict[int, Conditionals]

    @classmethod
    def of(cls, prior: Tuning, predict: Predict, settings: Array) -> "Trial":
        # The rate bears only on later cycles, and is learned through its tie to the inflation.
        is_learned, unit = prior.deviations > 0, np.eye(len(settings))
        seen, *inflated = predict(settings, [0, NUDGE] if is_learned[INFLATION] else [0])
        errors = ERRORS.start + np.flatnonzero(is_learned[ERRORS])
        nudged = {row: predict(settings + NUDGE * unit[row], [0])[0] for row in errors.tolist()}
        return cls(seen, dict(enumerate(inflated, INFLATION)) | nudged)


def taught(prior: Tuning, predict: Predict, first: Trial) -> Tuning:
    """Return the posterior. The `first` trial is of the prior's mean."""

    def score(settings: Array) -> tuple[Array, Array]:
        now, others = first if (settings == prior.mean).all() else Trial.of(prior, predict, settings)
        white, deviations = now.unexplained, np.sqrt(now.variances)
        of_misses, of_variances = np.zeros((2, len(settings), len(white)))
        for row, nudged in others.items():
            of_misses[row] = (nudged.unexplained * np.sqrt(nudged.variances) / deviations - white) / NUDGE
            of_variances[row] = np.log(nudged.variances / now.variances) / NUDGE
        slope = of_variances @ (white**2 - 1) / 2 - of_misses @ white
        sums = now.ranks.sum(np.vstack([slope, of_variances @ of_variances.T / 2 + of_misses @ of_misses.T]))
        return sums[0], sums[1:]

    posterior = prior.given(score)
    posterior.mean[INFLATION] = max(posterior.mean[INFLATION], 0)
    return posterior
