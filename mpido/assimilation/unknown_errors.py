"""Readings whose errors are formulas of uncertain parameters, in an analysis that needs to know the errors.

The state is updated with the errors that the readings make likeliest. The likelihood of other values, found
for one parameter at a time, then moves the parameters' samples and corrects the evidence.

Hundreds of readings make a likelihood that is narrower than the gaps between samples, or lies beyond them
all. So a smooth distribution with Gaussian tails stands in for the samples.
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
    nodes: Array
    logs: Array

    def log(self, places: Array) -> Array:
        spline = scipy.interpolate.Akima1DInterpolator(self.nodes, self.logs, method="makima")
        return spline(np.clip(places, self.nodes[0], self.nodes[-1]))

    def times(self, prior: Smoothed) -> tuple[Array, Array]:
        """Return the edges of fine cells of normal scores, and the log of prior times likelihood in each."""
        ends = np.unique(np.r_[prior.scores(self.nodes), 2 * NODES].round(9))
        edges = np.interp(np.arange((len(ends) - 1) * CELLS + 1) / CELLS, np.arange(len(ends)), ends)
        centres = (edges[1:] + edges[:-1]) / 2
        masses = np.log(np.diff(edges) / np.sqrt(2 * np.pi)) - centres**2 / 2
        return edges, masses + self.log(prior.places(centres))


class ErrorFit(NamedTuple):
    factors: Array  # (reading,) of the errors to go on with
    log_factor: float  # the evidence over all values of the parameters, less that with these errors
    likelihoods: dict[int, Likelihood]  # by the parameter's number

    def moved(self, samples: Array) -> Array:
        """Return samples (parameter, sample) that follow the likelihoods too. Each keeps its rank."""
        samples = samples.copy()
        for number, likelihood in self.likelihoods.items():
            prior = Smoothed.of(places := likelihood.axis.places(samples[number]))
            edges, logs = likelihood.times(prior)
            below = np.r_[0, scipy.special.softmax(logs).cumsum()]
            shares = ndtr(np.clip(prior.scores(places), NODES[0], NODES[-1]))
            samples[number] = likelihood.axis.values(prior.places(np.interp(shares, below, edges)))
        return samples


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
        is_idle = np.array_equal(with_value(number, own.min()), with_value(number, own.max()))
        if is_idle or own.std() <= CLOSEST * np.abs(own).max():
            continue
        prior = Smoothed.of(axis.places(own))
        found = likelihoods[number] = Likelihood(axis, *_explore(prior, partial(log_at, number, axis)))
        edges, logs = found.times(prior)
        best[number] = scipy.special.softmax(logs) @ axis.values(prior.places((edges[1:] + edges[:-1]) / 2))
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
