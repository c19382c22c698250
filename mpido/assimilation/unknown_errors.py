"""Readings whose errors are formulas of uncertain parameters, in an analysis that needs to know the errors.

The state is updated with the errors that the readings make likeliest. The likelihood of other values, found
for one parameter at a time, then moves the parameters' samples and corrects the evidence.

Hundreds of readings make a likelihood that is narrower than the gaps between samples, or lies beyond them
all. So a smooth distribution with Gaussian tails stands in for the samples. It is that of the forecast's
samples: a mixture's fit to them would cut off the long tail that a few readings leave an error.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import scipy  # which loads each part on first use, and so shortens the start-up
from scipy.special import ndtr, ndtri

from mpido.arrays import Array
from mpido.assimilation.analysis import CycleReadings
from mpido.do.parameters import Distribution
from mpido.mixture.mixture import Mixture

NODES = np.linspace(-4, 4, 9)  # the normal scores at which the likelihood is worked out first
KNOTS = np.linspace(-2.5, 2.5, 11)  # those at which the smooth distribution has the samples' quantiles
FARTHEST = 40.0  # score
STEEPEST = 1.5  # fall of the log posterior from its best node to the next
MOST_NODES = 40
CELLS = 32  # between two nodes
CLOSEST = 1e-9  # as a share of their size: samples that differ by less do so only by rounding
LEAST = 1e-4  # of the prior's typical error. Exact readings would take it to zero, and a normal prior below.


class Axis(NamedTuple):
    """Lays a parameter's support along the whole line. Every kind of prior is Gaussian there."""

    low: float
    high: float

    def places(self, values: Array) -> Array:
        if np.isfinite(self.high - self.low):
            return ndtri(np.clip((values - self.low) / (self.high - self.low), 1e-12, 1 - 1e-12))
        return np.log(np.maximum(values - self.low, 1e-100)) if np.isfinite(self.low) else values

    def values(self, places: Array) -> Array:
        if np.isfinite(self.high - self.low):
            return self.low + (self.high - self.low) * ndtr(places)
        return self.low + np.exp(places) if np.isfinite(self.low) else places


class Smoothed(NamedTuple):
    """The distribution of some samples, as their places along an axis against their normal scores."""

    knots: Array
    quantiles: Array

    @classmethod
    def of(cls, places: Array) -> Self:
        knots = KNOTS[ndtr(-np.abs(KNOTS)) * len(places) >= min(2, len(places) / 2)]
        quantiles = np.quantile(places, ndtr(knots), method="hazen") + CLOSEST * places.std() * knots
        tail = (FARTHEST - knots[-1]) * places.std()
        return cls(
            np.r_[-FARTHEST, knots, FARTHEST], np.r_[quantiles[0] - tail, quantiles, quantiles[-1] + tail]
        )

    def places(self, scores: Array) -> Array:
        return np.interp(scores, self.knots, self.quantiles)

    def scores(self, places: Array) -> Array:
        return np.interp(places, self.quantiles, self.knots)


class Likelihood(NamedTuple):
    """Of one parameter: a smooth curve through some nodes along its axis, and level beyond them."""

    axis: Axis
    prior: Smoothed
    nodes: Array
    logs: Array

    def log(self, places: Array) -> Array:
        spline = scipy.interpolate.Akima1DInterpolator(self.nodes, self.logs, method="makima")
        return spline(np.clip(places, self.nodes[0], self.nodes[-1]))

    def cells(self, places: Array = NODES[:0]) -> tuple[Array, Array, Array]:
        """Return fine cells' edges as scores, their middle values, and the log of prior times likelihood.

        They are finest between the nodes and any further `places`.
        """
        ends = np.unique(np.r_[self.prior.scores(np.r_[self.nodes, places]), 2 * NODES].round(9))
        edges = np.interp(np.arange((len(ends) - 1) * CELLS + 1) / CELLS, np.arange(len(ends)), ends)
        centres = (edges[1:] + edges[:-1]) / 2
        masses = np.log(np.diff(edges) / np.sqrt(2 * np.pi)) - centres**2 / 2
        middles = self.prior.places(centres)
        return edges, self.axis.values(middles), masses + self.log(middles)


class ErrorFit(NamedTuple):
    factors: Array  # (reading,) of the errors to go on with
    log_factor: float  # the evidence over all values of the parameters, less that with these errors
    likelihoods: dict[int, Likelihood]  # by the parameter's number

    def moved(self, samples: Array, forecast: Mixture, posterior: Mixture) -> Array:
        """Return an analysis's samples (parameter, sample), with the errors' moved. Each keeps its rank.

        The mixtures are the parameters', and their ratio is what the analysis itself has learned of each.
        """
        samples = samples.copy()
        for number, found in self.likelihoods.items():
            edges, values, logs = found.cells(Smoothed.of(found.axis.places(samples[number])).places(NODES))
            logs += _log_density(posterior, number, values) - _log_density(forecast, number, values)
            below = np.r_[0, scipy.special.softmax(logs).cumsum()]
            shares = (samples[number].argsort().argsort() + 0.5) / samples.shape[1]
            samples[number] = found.axis.values(found.prior.places(np.interp(shares, below, edges)))
        return samples


def _log_density(mixture: Mixture, number: int, values: Array) -> Array:
    """Return that of one coordinate, but for a constant."""
    means, variances = mixture.means[:, number, None], mixture.covariances[:, number, number, None]
    logs = -(np.log(variances) + (values - means) ** 2 / variances) / 2
    return scipy.special.logsumexp(logs, axis=0, b=mixture.weights[:, None])


def fit_errors(
    readings: CycleReadings,
    samples: Array,
    priors: Sequence[Distribution],
    log_likelihood: Callable[[Array], float],
) -> ErrorFit:
    """Take the samples (parameter, sample), their priors, and the log likelihood given the factors."""
    best, log_factor, likelihoods = np.median(samples, axis=1), 0.0, {}
    typical = best.copy()
    for number in readings.error_parameters:
        typical[number] = priors[number].quantile(np.array(0.5))
    least = LEAST * readings.factors(typical[None])[0]

    def factors(values: Array) -> Array:
        return np.maximum(readings.factors(values[None])[0], least)

    def with_value(number: int, value: Array) -> Array:
        return factors(np.where(np.arange(len(best)) == number, value, best))

    def log_at(number: int, axis: Axis, place: Array) -> float:
        return log_likelihood(with_value(number, axis.values(place)))

    for number in readings.error_parameters:
        axis, own = Axis(*priors[number].support), samples[number]
        if own.std() <= CLOSEST * np.abs(own).max():
            continue
        prior = Smoothed.of(axis.places(own))
        if np.array_equal(with_value(number, own.min()), with_value(number, own.max())):  # no reading has it
            likelihoods[number] = Likelihood(axis, prior, prior.places(NODES), np.zeros(len(NODES)))
            continue
        found = likelihoods[number] = Likelihood(axis, prior, *_explore(prior, partial(log_at, number, axis)))
        _, values, logs = found.cells()
        best[number] = scipy.special.softmax(logs) @ values
        log_factor += float(scipy.special.logsumexp(logs) - found.log(axis.places(best[number])))
    return ErrorFit(factors(best), log_factor, likelihoods)


def _explore(prior: Smoothed, log_likelihood: Callable[[Array], float]) -> tuple[Array, Array]:
    """Return places and the log likelihood there, with more until the posterior's peak is resolved."""
    found: dict[float, float] = {}
    wanted = list(NODES)
    while wanted and len(found) < MOST_NODES:
        found |= {score: log_likelihood(prior.places(np.array(score))) for score in wanted}
        scores, logs = np.transpose(sorted(found.items()))
        top = int(np.argmax(heights := logs - scores**2 / 2))
        wanted = []
        for beside in (top - 1, top + 1):
            if not 0 <= beside < len(scores):
                wanted += [1.5 * scores[top]] * bool(1.5 * abs(scores[top]) < FARTHEST)
            elif heights[top] - heights[beside] > STEEPEST:
                wanted.append((scores[top] + scores[beside]) / 2)
    return prior.places(scores), logs
