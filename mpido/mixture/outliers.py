"""A heavy-tailed likelihood: each reading is, with a small probability, an outlier that says nothing.

The evidence is then a sum over all the sets of outliers. We find the most probable set, and add the
sets that differ from it as though the readings' chances were independent.
"""

from typing import NamedTuple

import numpy as np

from mpido.arrays import Array
from mpido.mixture.mixture import Mixture
from mpido.mixture.update import Observed, PredictedReadings, condense, log_sum
from mpido.parallel.communicator import SOLO, Communicator

OUTLIER_WIDTH = 10.0  # of the Cauchy distribution of an outlier, in its stated errors
MAX_ROUNDS = 30


class Screening(NamedTuple):
    outliers: Array  # (reading,) bool
    log_factor: float  # the evidence is this factor times the other readings' Gaussian evidence
    prediction: PredictedReadings  # of those others


def log_outlier_density(misses: Array, rate: float) -> Array:
    """Return the log density of being an outlier and missing by so many stated errors."""
    widths = np.minimum(np.abs(misses) / OUTLIER_WIDTH, 1e150)  # whose square is finite
    return np.log(rate / (np.pi * OUTLIER_WIDTH)) - np.log1p(widths**2)


def log_left_out(prediction: PredictedReadings, levels: Array, log_weights: Array) -> Array:
    """Return the log density of each reading given the others, under one Gaussian, over the noise levels."""
    condensed = prediction.condensed
    directions = condensed.basis @ prediction.whiteners[0].T
    weights = 1 / (1 + levels * prediction.variances[0][:, None])  # (axis, level)
    precisions = np.maximum(1 - (condensed.basis**2).sum(axis=1), 0)[:, None] + directions**2 @ weights
    pulls = condensed.residual[:, None] + directions @ (prediction.white_errors[0][:, None] * weights)
    conditional = (np.log(precisions / (2 * np.pi)) - pulls**2 / precisions) / 2
    joint = log_weights + prediction.log_likelihoods(levels)
    return log_sum(joint) - log_sum(joint - conditional, axis=1)


def screen(
    prior: Mixture,
    observed: Observed,
    levels: Array,
    log_weights: Array,
    rate: float,
    ranks: Communicator = SOLO,
) -> Screening:
    """Find the outliers among readings, of which a share `rate` are expected to be.

    A reading is one if the Cauchy density of outliers explains it better than the `prior` does, given the
    other readings. `levels` of process noise have the probabilities exp(log_weights). The `ranks` each bring
    their own readings, and learn which of those are outliers.
    """
    outliers = np.zeros(len(observed.innovations), bool)
    if not rate:
        return Screening(outliers, 0.0, PredictedReadings(prior, condense(observed, ranks)))
    gaussian = prior.collapsed()
    errors = observed.innovations - observed.modes @ gaussian.means[0]
    log_outlier = log_outlier_density(errors, rate)
    # Readings beyond all doubt go first: their size would drown the others in rounding error.
    widest = ((observed.modes @ gaussian.covariances[0]) * observed.modes).sum(axis=1)
    widest += 1 + (observed.forcing**2).sum(axis=1) + levels.max() * (observed.noise**2).sum(axis=1)
    outliers = np.abs(errors) > 100 * np.sqrt(widest)
    log_odds = np.full(len(outliers), np.inf)
    for rounds_left in reversed(range(MAX_ROUNDS)):
        inliers = np.flatnonzero(~outliers)
        prediction = PredictedReadings(gaussian, condense(observed.only(inliers), ranks))
        log_odds[inliers] = (
            log_outlier[inliers] - np.log1p(-rate) - log_left_out(prediction, levels, log_weights)
        )
        if (worst := ranks.max(log_odds[inliers].max(initial=0))) <= 0 or not rounds_left:
            break
        # An outlier makes its neighbours look wrong too, so only the worst go in each round.
        outliers[inliers] = log_odds[inliers] >= (
            worst if prediction.condensed.size < MAX_ROUNDS else worst / 2
        )
    log_factor = log_outlier[outliers].sum() + np.count_nonzero(~outliers) * np.log1p(-rate)
    log_factor += np.logaddexp(0, -np.abs(log_odds)).sum()
    if len(prior.weights) > 1:
        prediction = PredictedReadings(prior, prediction.condensed)
    return Screening(outliers, float(ranks.sum(np.array([log_factor]))[0]), prediction)
