"""Keeping parameters within their bounds without wearing their spread away.

A mixture fitted to bounded samples spills over the bounds. Cutting or folding the spill back at every cycle
would narrow a parameter that the data say nothing about. So the cut mixture is tilted until it has the
samples' mean and variance again, the posterior is cut and tilted alike, and draws move to their quantiles.

Bounds are taken in turn, as in expectation propagation. The other parameters follow their regression on the
one that moves, or samples would leave the thin ridge on which readings often put them.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from mpido.arrays import Array, near, reflected
from mpido.do.parameters import Distribution
from mpido.mixture.mixture import Mixture, draw
from mpido.models.phases import Component, Phase
from mpido.parallel.communicator import SOLO, Communicator

Marginal = tuple[Array, Array, Array]  # a mixture of one variable: weights, means and standard deviations
NEGLIGIBLE_SPILL = 1e-7
CELLS = 400
REACH = 7.0  # standard deviations
SETTLING_ROUNDS = 4
PUSHED = 0.05  # of a posterior, beyond a bound


class Region(NamedTuple):
    """The values that the parameters may have together."""

    normals: Array  # (bound, parameter)
    supports: list[tuple[float, float]]  # of normals @ parameters
    box: Array  # (2, parameter, 1): each one's own least and greatest
    phases: list[tuple[Phase, list[int]]]  # with the places of their two components

    @classmethod
    def of(cls, priors: Mapping[str, Distribution]) -> "Region":
        bounds = [bound for name, prior in priors.items() for bound in prior.bounds(name)]
        normals = [[bound.terms.get(name, 0.0) for name in priors] for bound in bounds]
        box = np.reshape([prior.support for prior in priors.values()], (-1, 2)).T[:, :, None]
        phases = {prior.phase: None for prior in priors.values() if isinstance(prior, Component)}
        pairs = [(phase, [list(priors).index(name) for name in phase.components]) for phase in phases]
        return cls(np.reshape(normals, (len(bounds), len(priors))), [b.support for b in bounds], box, pairs)

    def gain_from_cutting(self, forecast: Mixture) -> float:
        """Return the log-likelihood a sample that cutting and tilting add to a mixture of the parameters."""
        bounds = zip(self.normals, self.supports, strict=True)
        return sum(_gain(_along(forecast, normal), support) for normal, support in bounds)

    def confine(
        self, values: Array, forecast: Mixture, posterior: Mixture, ranks: Communicator = SOLO
    ) -> Array:
        """Return this rank's draws (parameter, sample) from the posterior, moved within the bounds."""
        cuts = 0
        for normal, support in zip(self.normals, self.supports, strict=True):
            before, after = _along(forecast, normal), _along(posterior, normal)
            if max(_spill(before, support), _spill(after, support)) < NEGLIGIBLE_SPILL:
                continue
            cuts += 1
            own, slopes = normal @ values, _slopes(posterior, normal)
            moved, mean, deviation = confined(own, before, after, support)
            values = values + np.outer(slopes, moved - own)
            stretch = deviation / np.sqrt(normal @ posterior.covariance @ normal)
            posterior = posterior.mapped(
                np.eye(len(normal)) + (stretch - 1) * np.outer(slopes, normal),
                slopes * (mean - stretch * normal @ posterior.mean),
            )
        for _ in range(SETTLING_ROUNDS if cuts > 1 else 0):  # each move has disturbed the earlier ones
            values = _with_moments(values, posterior, ranks)
            for normal, support in zip(self.normals, self.supports, strict=True):
                own = normal @ values
                values += np.outer(_slopes(posterior, normal), reflected(own, *support) - own)
        values = reflected(values, *self.box)
        for phase, pair in self.phases:
            points = ranks.gather(values[pair])  # each moves by its place in the order of them all
            earlier = draw(forecast.marginal(np.array(pair)), points.shape[1], np.random.default_rng(0))
            values[pair] = _within_sector(phase, points, earlier)[:, ranks.share(points.shape[1])]
        return values


def _within_sector(phase: Phase, points: Array, earlier: Array) -> Array:
    """Return a phase's components (2, sample), with its amplitude and its angle moved within bounds."""
    now, before = (np.array([1, 1j]) @ own for own in (points, earlier))
    radii = _confined_by_rank(np.abs(now), np.abs(before), phase.radius.support)
    low, high = np.multiply(phase.arc, 2 * np.pi / phase.turn)
    angles = np.angle(now)
    if np.isfinite(high - low):
        angles, old = (near(np.angle(own), (low + high) / 2, 2 * np.pi) for own in (now, before))
        angles = _confined_by_rank(angles, old, (low, high))
    return radii * np.array([np.cos(angles), np.sin(angles)])


def _confined_by_rank(values: Array, earlier: Array, support: tuple[float, float]) -> Array:
    """As `confined`, where only draws from the posterior and the forecast are known.

    The forecast's tilt would not suit a posterior that is no Gaussian update of it. So a spill like the
    forecast's is the fit's, and keeps its moments. A greater one is the readings' wish, and is cut off.
    """
    if support[0] <= values.min() and values.max() <= support[1]:
        return values
    before, after = ((np.ones(1), own.mean()[None], own.std()[None]) for own in (earlier, values))
    scores = ndtri((values.argsort().argsort() + 0.5) / len(values))
    is_pushed = _spill(after, support) > _spill(before, support) + PUSHED
    return confined(after[1] + after[2] * scores, None if is_pushed else after, after, support)[0]


def _along(mixture: Mixture, normal: Array) -> Marginal:
    weights, means, variances = mixture.mapped(normal[None])
    return weights, means.ravel(), np.sqrt(variances.ravel())


def _slopes(mixture: Mixture, normal: Array) -> Array:
    """Return the parameters' regression on a weighted sum of them."""
    shared = mixture.covariance @ normal
    return shared / (normal @ shared)


def _with_moments(values: Array, mixture: Mixture, ranks: Communicator) -> Array:
    """Return samples (parameter, sample), mapped linearly to have a mixture's mean and covariance."""
    rows = np.vstack([np.ones(values.shape[1]), values - mixture.mean[:, None]])
    products = ranks.sum(rows @ rows.T)
    white = np.linalg.solve(np.linalg.cholesky(products / products[0, 0]), rows)[1:]
    return np.linalg.cholesky(mixture.covariance) @ white + mixture.mean[:, None]


def _below(marginal: Marginal, values: Array) -> Array:
    weights, means, deviations = marginal
    return weights @ ndtr((values - means[:, None]) / deviations[:, None])


def _spill(marginal: Marginal, support: tuple[float, float]) -> float:
    return 1 - np.diff(_below(marginal, np.array(support)))[0]


def _cells(marginal: Marginal, low: float, high: float) -> tuple[Array, Array, Array]:
    """Return the edges and centres of cells that cover the part within bounds, and the log density there."""
    weights, means, deviations = marginal
    inside = np.clip(means, low, high)
    first, last = (inside - REACH * deviations).min(), (inside + REACH * deviations).max()
    edges = np.linspace(max(first, low), min(last, high), CELLS + 1)
    centres = (edges[1:] + edges[:-1]) / 2
    logs = np.log(weights / deviations)[:, None] - ((centres - means[:, None]) / deviations[:, None]) ** 2 / 2
    return edges, centres, np.logaddexp.reduce(logs, axis=0)


def _normalised(logs: Array) -> Array:
    return np.exp(logs - np.logaddexp.reduce(logs))


def _tilt(forecast: Marginal, low: float, high: float) -> Callable[[Array], Array]:
    """Return the quadratic that, added to the log density within bounds, restores its mean and variance."""
    weights, means, deviations = forecast
    mean = weights @ means
    scale = np.sqrt(weights @ (deviations**2 + (means - mean) ** 2))

    def powers(values: Array) -> Array:
        z = (values - mean) / scale
        return np.array([z, z**2 - 1])

    _, centres, logs = _cells(forecast, low, high)
    features, strengths = powers(centres), np.zeros(2)
    for _ in range(12):  # Newton's method, with short steps
        shares = _normalised(logs + strengths @ features)
        error = features @ shares
        hessian = (features * shares) @ features.T - np.outer(error, error) + 1e-9 * np.eye(2)
        step = np.linalg.solve(hessian, error)
        strengths -= step / max(1.0, 2 * np.abs(step).max())
    return lambda values: strengths @ powers(values)


def _gain(forecast: Marginal, support: tuple[float, float]) -> float:
    if (spill := _spill(forecast, support)) < NEGLIGIBLE_SPILL:
        return 0.0
    _, centres, logs = _cells(forecast, *support)
    tilted = np.logaddexp.reduce(logs + _tilt(forecast, *support)(centres)) - np.logaddexp.reduce(logs)
    return -float(np.log(1 - spill) + tilted)


def confined(
    values: Array, forecast: Marginal | None, posterior: Marginal, support: tuple[float, float]
) -> tuple[Array, float, float]:
    """Return draws from the posterior mixture, moved within the support, and their mean and deviation."""
    edges, centres, logs = _cells(posterior, *support)
    shares = _normalised(logs + _tilt(forecast, *support)(centres) if forecast else logs)
    whole, mean = _cells(posterior, -np.inf, np.inf)[0], float(shares @ centres)
    moved = np.interp(np.interp(values, whole, _below(posterior, whole)), np.r_[0, shares.cumsum()], edges)
    return moved, mean, np.sqrt(shares @ (centres - mean) ** 2 + (edges[1] - edges[0]) ** 2 / 12)
