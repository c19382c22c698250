"""The density of a miss: Student's, with a small share of outliers."""

from typing import NamedTuple

import numpy as np
from scipy import special

from mpido.arrays import Array
from mpido.assimilation.misfit.process import Conditionals
from mpido.mixture.outliers import OUTLIER_WIDTH, log_outlier_density

TAILS = np.array([1e-4, 1 / 40, 1 / 16, 1 / 8, 1 / 5, 1 / 3])  # one over the degrees of freedom
TRUST = 0.2  # the chance that a wild reading was right, and is a good neighbour
FARTHEST = 0.7  # that a setting may move before it is fitted again


class Density(NamedTuple):
    misses: Array
    scales: Array
    freedom: Array | float
    outlier_rate: float

    def logs(self) -> tuple[Array, Array]:
        """Return the logarithms of its two terms: for a sound reading, and for an outlier."""
        white, freedom, rate = self.misses / self.scales, self.freedom, self.outlier_rate
        sound = -special.betaln(freedom / 2, 0.5) - np.log(freedom) / 2 + np.log1p(-rate)
        sound = sound - (freedom + 1) * np.log(np.hypot(1, white / np.sqrt(freedom)))
        outlier = log_outlier_density(white, rate) if rate else np.full(len(white), -np.inf)
        return sound - np.log(self.scales), outlier - np.log(self.scales)

    def log_total(self) -> float:
        return float(np.logaddexp(*self.logs()).sum())

    def normal_scores(self) -> Array:
        white = self.misses / self.scales
        beyond = np.maximum(special.stdtr(self.freedom, -np.abs(white)), 1e-300)
        return -np.sign(white) * special.ndtri(beyond)


def scoring(found: Conditionals, tail: float, outlier_rate: float) -> tuple[Array, Array]:
    """Return each reading's slope of the log density in the settings, and its expected curvature."""
    scales = np.sqrt(found.variances)
    sound, outlier = Density(found.misses, scales, 1 / tail, outlier_rate).logs()
    white, shares = found.misses / scales, special.expit(sound - outlier)
    pulls = shares * (1 + tail) * white / (1 + tail * white**2)
    pulls += (1 - shares) * 2 * white / (OUTLIER_WIDTH**2 + white**2)
    of_misses, of_variances = found.miss_slopes / scales[:, None], found.log_variance_slopes
    slopes = (pulls * white - 1)[:, None] / 2 * of_variances - pulls[:, None] * of_misses
    both = np.stack([np.sqrt(1 + tail) * of_misses, np.sqrt(0.5) * of_variances], axis=2)
    return slopes, shares[:, None, None] / (1 + 3 * tail) * (both @ both.mT)


class Turns(NamedTuple):
    """Readings that were each predicted with the settings as those before had moved them, to first order."""

    log_densities: Array
    log_odds: Array  # of being an outlier
    white: Array
    slope: Array  # of the settings' log posterior, after them all
    precision: Array


def in_turn(
    either: tuple[Conditionals, Conditionals],
    slope: Array,
    precision: Array,
    tail: float,
    outlier_rate: float,
) -> Turns:
    """Score readings as predicted without wild neighbours and with. The likelier teaches the settings."""
    plain = [
        np.logaddexp(*Density(own.misses, np.sqrt(own.variances), 1 / tail, outlier_rate).logs())
        for own in either
    ]
    is_second = plain[1] > plain[0]
    likelier = Conditionals(*(np.where(is_second, b.T, a.T).T for a, b in zip(*either, strict=True)))
    slopes, precisions = (
        np.cumsum(np.concatenate([first[None], each]), axis=0)
        for first, each in zip((slope, precision), scoring(likelier, tail, outlier_rate), strict=True)
    )
    covariances = np.linalg.inv(precisions[:-1])
    steps = np.vecdot(covariances, slopes[:-1, None])
    steps /= np.maximum(np.abs(steps).max(axis=1, keepdims=True) / FARTHEST, 1)

    def moved(found: Conditionals) -> Density:
        """The doubt that is left about the settings widens the scale, and thickens the tails."""
        of_centre, of_scale = (np.vecdot(np.vecdot(covariances, own[:, None]), own) for own in found[2:])
        freedom = 1 / np.minimum(tail + of_scale / (1 + np.sqrt(1 + 2 * of_scale)), 1)
        variances = found.variances * np.exp(np.vecdot(found.log_variance_slopes, steps)) + of_centre
        return Density(
            found.misses + np.vecdot(found.miss_slopes, steps), np.sqrt(variances), freedom, outlier_rate
        )

    first, second = map(moved, either)
    sound, outlier = np.logaddexp(first.logs() + np.log1p(-TRUST), second.logs() + np.log(TRUST))
    white = np.where(is_second, second.normal_scores(), first.normal_scores())
    return Turns(np.logaddexp(sound, outlier), outlier - sound, white, slopes[-1], precisions[-1])
