"""Readings whose errors are formulas of uncertain parameters, in an analysis that needs to know the errors.

The state is updated with the errors that the readings make likeliest. The likelihood of other values, found
for one parameter at a time, then moves the parameters' samples and corrects the evidence.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy  # which loads each part on first use, and so shortens the start-up

from mpido.arrays import Array
from mpido.assimilation.analysis import CycleReadings

NODES = 9  # values of a parameter at which the likelihood is worked out
CLOSEST = 1e-9  # as a share of their size: many readings can leave samples that differ only by rounding


class ErrorFit(NamedTuple):
    factors: Array  # (reading,) of the errors to go on with
    log_factor: float  # the evidence over all values of the parameters, less that with these errors
    log_likelihoods: dict[int, Callable[[Array], Array]]  # of a parameter's values, by its number

    def moved(self, samples: Array) -> Array:
        """Return samples (parameter, sample) that follow the likelihoods too. Each keeps its rank."""
        samples, shares = samples.copy(), (np.arange(samples.shape[1]) + 0.5) / samples.shape[1]
        for number, log_likelihood in self.log_likelihoods.items():
            order = np.argsort(samples[number])
            weights = scipy.special.softmax(log_likelihood(values := samples[number, order])) + 1e-9 / len(
                order
            )
            samples[number, order] = np.interp(shares, np.cumsum(weights) - weights / 2, values)
        return samples


def fit_errors(readings: CycleReadings, samples: Array, log_likelihood: Callable[[Array], float]) -> ErrorFit:
    """Take the samples (parameter, sample), and the readings' log likelihood given the factors."""
    best, log_factor, curves = np.median(samples, axis=1), 0.0, {}
    for number, values in enumerate(samples):
        nodes = np.unique(np.quantile(values, scipy.special.ndtr(np.linspace(-4, 4, NODES))))
        nodes = nodes[np.r_[True, np.diff(nodes) > CLOSEST * np.abs(nodes[1:])]]
        tried = np.tile(best, (len(nodes), 1))
        tried[:, number] = nodes
        if not np.ptp(factors := readings.factors(tried), axis=0).any():
            continue
        curve = curves[number] = _through(nodes, np.array([log_likelihood(row) for row in factors]))
        logs = curve(values)
        best[number] = scipy.special.softmax(logs) @ values
        log_factor += float(scipy.special.logsumexp(logs) - np.log(len(logs)) - curve(best[number]))
    return ErrorFit(readings.factors(best[None])[0], log_factor, curves)


def _through(nodes: Array, logs: Array) -> Callable[[Array], Array]:
    """Return a smooth curve, which is level beyond the nodes. Positive nodes count by their logarithms."""
    axis = np.log if nodes[0] > 0 else np.asarray
    spline = scipy.interpolate.Akima1DInterpolator(axis(nodes), logs, method="makima")
    return lambda values: spline(axis(np.clip(values, nodes[0], nodes[-1])))
