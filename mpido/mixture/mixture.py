"""A Gaussian mixture, and draws from it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from mpido.arrays import Array
from mpido.parallel.portion import BLOCK


class Mixture(NamedTuple):
    weights: Array  # (component,)
    means: Array  # (component, coordinate)
    covariances: Array  # (component, coordinate, coordinate)

    @property
    def mean(self) -> Array:
        return self.weights @ self.means

    @property
    def covariance(self) -> Array:
        apart = self.means - self.mean
        return np.tensordot(self.weights, self.covariances, 1) + (self.weights * apart.T) @ apart

    def collapsed(self) -> "Mixture":
        """Return the one Gaussian with the same mean and covariance."""
        return Mixture(np.ones(1), self.mean[None], self.covariance[None])

    def mapped(self, matrix: Array, shift: Array | float = 0.0) -> "Mixture":
        """Return the distribution of matrix @ x + shift."""
        return Mixture(self.weights, self.means @ matrix.T + shift, matrix @ self.covariances @ matrix.T)

    def marginal(self, coordinates: Array) -> "Mixture":
        covariances = self.covariances.take(coordinates, axis=1).take(coordinates, axis=2)
        return Mixture(self.weights, self.means[:, coordinates], covariances)

    def with_normals(self, count: int) -> "Mixture":
        """Return the joint distribution with some more coordinates, independent and standard normal."""
        components, size = self.means.shape
        covariances = np.tile(np.eye(size + count), (components, 1, 1))
        covariances[:, :size, :size] = self.covariances
        return Mixture(self.weights, np.pad(self.means, ((0, 0), (0, count))), covariances)

    def responsibilities(self, samples: Array) -> Array:
        """Return the probability (component, sample) that each of some samples came from each component."""
        ridge = 1e-12 * np.diag(self.covariance.diagonal())
        whiteners = np.linalg.inv(np.linalg.cholesky(self.covariances + ridge))
        logs = [
            np.log(whitener.diagonal()).sum()
            - np.square(whitener @ (samples - mean[:, None])).sum(axis=0) / 2
            for mean, whitener in zip(self.means, whiteners, strict=True)
        ]
        return softmax(np.log(self.weights)[:, None] + logs, axis=0)

    def only(self, chosen: Array) -> "Mixture":
        weights = self.weights[chosen]
        return Mixture(weights / weights.sum(), self.means[chosen], self.covariances[chosen])


def pooled(mixtures: Sequence[Mixture]) -> Mixture:
    """Return the average of several mixtures."""
    weights, means, covariances = map(np.concatenate, zip(*mixtures, strict=True))
    return Mixture(weights / len(mixtures), means, covariances)


def square_root(covariances: Array) -> Array:
    """Return the symmetric root, which a singular covariance has too."""
    variances, axes = np.linalg.eigh(covariances)
    return (axes * np.sqrt(np.maximum(variances, 0))[..., None, :]) @ axes.mT


def draw(mixture: Mixture, count: int, rng: np.random.Generator) -> Array:
    """Return (coordinate, sample), in random order, with each component's share as exact as can be."""
    return _draw(mixture, _ends(mixture, count), rng)


def draw_share(mixture: Mixture, count: int, rng: np.random.Generator, share: slice) -> Array:
    """As `draw`, but only a `share` of the samples. They are the same however they are shared out.

    Many samples are dealt in turn into blocks, which have generators of their own.
    """
    if (blocks := -(-count // BLOCK)) == 1:
        return draw(mixture, count, rng)[:, share]
    ends, parts, start = _ends(mixture, count), [np.zeros((mixture.means.shape[1], 0))], 0
    for block, own in enumerate(rng.spawn(blocks)):
        dealt = -((block - ends) // blocks)
        if max(start, share.start) < min(start + dealt[-1], share.stop):
            parts.append(_draw(mixture, dealt, own)[:, max(share.start - start, 0) : share.stop - start])
        start += dealt[-1]
    return np.hstack(parts)


def _ends(mixture: Mixture, count: int) -> Array:
    """Return where each component's samples end, if they come one component after another."""
    return np.r_[np.rint(np.cumsum(mixture.weights[:-1]) * count).astype(int), count]


def _draw(mixture: Mixture, ends: Array, rng: np.random.Generator) -> Array:
    order = rng.permutation(ends[-1])
    normal = rng.standard_normal((mixture.means.shape[1], ends[-1]))
    ridge = 1e-12 * np.diag(mixture.covariance.diagonal())
    factors = np.linalg.cholesky(mixture.covariances + ridge)
    for mean, factor, start, end in zip(mixture.means, factors, np.r_[0, ends[:-1]], ends, strict=True):
        normal[:, start:end] = factor @ normal[:, start:end] + mean[:, None]
    return normal.take(order, axis=1)
