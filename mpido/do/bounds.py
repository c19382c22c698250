"""Keeping a parameter within its support without wearing its spread away.

A mixture fitted to bounded samples spills over the bounds. Cutting or folding the spill back at every cycle
would narrow a parameter that the data say nothing about. So the cut mixture is tilted until it has the
samples' mean and variance again, the posterior is cut and tilted alike, and draws move to their quantiles.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtr

from mpido.arrays import Array

Marginal = tuple[Array, Array, Array]  # a mixture of one variable: weights, means and standard deviations
NEGLIGIBLE_SPILL = 1e-7
CELLS = 400
REACH = 7.0  # standard deviations


def _below(marginal: Marginal, values: Array) -> Array:
    weights, means, deviations = marginal
    return weights @ ndtr((values - means[:, None]) / deviations[:, None])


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
        step = np.linalg.solve(
            (features * shares) @ features.T - np.outer(error, error) + 1e-9 * np.eye(2), error
        )
        strengths -= step / max(1.0, 2 * np.abs(step).max())
    return lambda values: strengths @ powers(values)


def gain_from_cutting(forecast: Marginal, support: tuple[float, float]) -> float:
    """Return the log-likelihood a sample that cutting and tilting add to a mixture."""
    within = np.diff(_below(forecast, np.array(support)))[0]
    if 1 - within < NEGLIGIBLE_SPILL:
        return 0.0
    _, centres, logs = _cells(forecast, *support)
    return -float(np.log(within * _normalised(logs) @ np.exp(_tilt(forecast, *support)(centres))))


def confined(values: Array, forecast: Marginal, posterior: Marginal, support: tuple[float, float]) -> Array:
    """Return draws from the posterior mixture, moved within the support."""
    spills = (1 - np.diff(_below(marginal, np.array(support)))[0] for marginal in (forecast, posterior))
    if max(spills) < NEGLIGIBLE_SPILL:
        return np.clip(values, *support)
    edges, centres, logs = _cells(posterior, *support)
    shares = np.r_[0, _normalised(logs + _tilt(forecast, *support)(centres)).cumsum()]
    whole = _cells(posterior, -np.inf, np.inf)[0]
    return np.interp(np.interp(values, whole, _below(posterior, whole)), shares, edges)
