"""The GMM-DO update (25) and marginal likelihood (35) of Lu and Lermusiaux (2021), with process noise.

The readings, in units of their errors, are

    innovations = modes @ x + forcing @ f + sqrt(level) * noise @ w + e

where x follows the mixture, and f, w and e are standard normal.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from mpido.arrays import Array
from mpido.mixture.mixture import Mixture
from mpido.parallel.communicator import SOLO, Communicator

NEGLIGIBLE_WEIGHT = 1e-7
PRECISE = 300.0  # a spread, in the readings' errors
QR_ROWS = 2048  # that stay in cache


class Observed(NamedTuple):
    """The innovations, and the linearised observation operator on x, f and w, over the readings' errors."""

    innovations: Array  # (reading,)
    modes: Array  # (reading, coordinate)
    forcing: Array  # (reading, shape) of known size
    noise: Array  # (reading, shape) of unknown size

    def only(self, chosen: Array) -> "Observed":
        return Observed(*(part[chosen] for part in self))


class Condensed(NamedTuple):
    """Readings turned so that no more of them than there are unknowns depend on any unknown.

    Ranks that divide the readings each have the rows of `basis` and `residual` for their own.
    """

    observed: Observed
    basis: Array  # (reading, condensed reading), orthonormal
    residual: Array  # (reading,) the part of the innovations that only errors can explain
    squares: float  # of all the readings' residuals
    size: int  # the number of all the readings


def _tall_qr(matrix: Array) -> tuple[Array, Array]:
    """Factor blocks of rows, and then their triangles. A tall matrix becomes the basis."""
    if (count := len(matrix) // max(QR_ROWS, 8 * matrix.shape[1])) < 2:
        return np.linalg.qr(matrix)
    blocks, triangles = np.array_split(matrix, count), []
    for block in blocks:
        block[:], triangle = np.linalg.qr(block)
        triangles.append(triangle)
    turns, triangle = _tall_qr(np.vstack(triangles))
    for block, turn in zip(blocks, np.split(turns, count), strict=True):
        block[:] = block @ turn
    return matrix, triangle


def condense(observed: Observed, ranks: Communicator = SOLO) -> Condensed:
    """Project the readings on the range of the observation operator, by a QR factorisation.

    Nothing is lost, and the cost of all that follows is independent of the number of readings. The `ranks`
    each bring their own.
    """
    count, operator = len(observed.innovations), np.hstack(observed[1:])
    if ranks.size == 1 and count <= operator.shape[1]:
        return Condensed(observed, np.eye(count), np.zeros(count), 0.0, count)
    basis, triangle = _tall_qr(operator)
    if ranks.size > 1:
        ends = ranks.gather(np.array([len(triangle)])).cumsum()
        turns, triangle = _tall_qr(ranks.gather(triangle.T).T)
        basis = basis @ turns[ends[ranks.rank] - basis.shape[1] : ends[ranks.rank]]
    parts = np.split(triangle, np.cumsum([observed.modes.shape[1], observed.forcing.shape[1]]), axis=1)
    seen = ranks.sum(observed.innovations @ basis)
    residual = observed.innovations - basis @ seen
    squares, total = ranks.sum(np.array([residual @ residual, count]))
    return Condensed(Observed(seen, *parts), basis, residual, squares, int(total))


def log_sum(logs: Array, axis: int | None = None) -> Array:
    """Return log(sum(exp(logs))); SciPy's takes too long on arrays this small."""
    return np.logaddexp.reduce(logs, axis=axis)


class PredictedReadings:
    """The predictive distribution of the readings, from which their evidence and the posterior follow.

    Under component k of the prior, N(m, P), the innovations are Gaussian with the mean modes @ m and the
    covariance modes P modes' + forcing forcing' + level * noise noise' + I. It is held in axes where that is
    diagonal for every level at once.
    """

    def __init__(self, prior: Mixture, condensed: Condensed) -> None:
        self.prior, self.condensed, seen = prior, condensed, condensed.observed
        expected = prior.mapped(seen.modes)
        self.covariances = expected.covariances + seen.forcing @ seen.forcing.T + np.eye(len(seen.modes))
        factors = np.linalg.cholesky(self.covariances)
        self.volumes = np.log(np.einsum("kii->ki", factors)).sum(axis=1)
        whiteners = np.array([lapack.dtrtri(f, lower=True)[0] for f in factors]) if factors.size else factors
        noise = whiteners @ seen.noise
        variances, axes = np.linalg.eigh(noise @ noise.mT)
        self.variances = np.maximum(variances, 0)  # (component, axis) that a level of 1 adds
        self.whiteners = axes.mT @ whiteners
        self.errors = seen.innovations - expected.means
        self.white_errors = np.einsum("kij,kj->ki", self.whiteners, self.errors)

    def log_joint(self, levels: Array) -> Array:
        """Return log p(component, readings | level) as (level, component)."""
        spread, rest = 1 + levels[:, None, None] * self.variances, self.condensed
        misfit = (self.white_errors**2 / spread + np.log(spread)).sum(axis=2) + rest.squares
        return np.log(self.prior.weights) - self.volumes - (misfit + rest.size * np.log(2 * np.pi)) / 2

    def log_likelihoods(self, levels: Array) -> Array:
        """Return log p(readings | level): the marginal likelihood, equation (35), for each level."""
        return log_sum(self.log_joint(levels), axis=1)

    def posterior(self, weights: Array, level: float) -> Mixture:
        """Return the mixture of (x, f, w) given the readings: equation (25).

        Each component gets a Kalman update at this `level`. `weights` are their posterior probabilities.
        """
        kept, seen = weights > NEGLIGIBLE_WEIGHT, self.condensed.observed
        operator = np.hstack([seen.modes, seen.forcing, np.sqrt(level) * seen.noise])
        _, means, covariances = self.prior.only(kept).with_normals(operator.shape[1] - seen.modes.shape[1])
        shrink = (1 + level * self.variances[kept]) ** -0.5
        gains = shrink[:, :, None] * (self.whiteners[kept] @ operator @ covariances)
        means += np.einsum("ki,kij->kj", shrink * self.white_errors[kept], gains)
        covariances -= gains.mT @ gains
        if np.abs(operator).max(initial=0) > PRECISE:  # so little is left that rounding can make it negative
            variances, axes = np.linalg.eigh(covariances)
            covariances = (axes * np.maximum(variances, 1e-13)[:, None]) @ axes.mT
        return Mixture(weights[kept] / weights[kept].sum(), means, covariances)
