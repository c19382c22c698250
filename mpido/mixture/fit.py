"""Fitting a mixture by expectation-maximisation, with the number of components chosen by BIC.

The search grows one fit by splitting its widest components until BIC turns, and then merges
components while that helps. That takes a small fraction of the sweeps that fitting every size would.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mpido.arrays import Array, with_fixed_signs
from mpido.kernels.pairs import PAIR_BLOCK, padded, pair_count, pair_numbers, pair_scratch
from mpido.kernels.responsibilities import SweepScratch, density_forms, em_sweep
from mpido.kernels.simd import LANES, aligned_zeros
from mpido.kernels.thin import multiply
from mpido.mixture.mixture import Mixture

VARIANCE_FLOOR = 1e-6  # of a component, as a share of the samples' own in each direction
GROWTH = 1.5
SETTLED = 0.05  # a sweep that gains less than this share of a component's BIC penalty is the last
MAX_SWEEPS = 20
GROWING_SWEEPS = 10
K_MEANS_ROUNDS = 5
FEW_COMPONENTS = 8
SPARSE_SWEEPS = 6  # that pass over what was far, before all is looked at again (Neal and Hinton 1998)
MEMBERS_A_DIRECTION, CLUSTERED_DIRECTIONS, MOST_CLUSTERS = 10, 8, 30

Total = Callable[[Array], Array]  # adds an array up over all who hold samples


class MixtureFit(NamedTuple):
    mixture: Mixture
    rival: Mixture  # the fit that came second
    gain: float  # in log-likelihood a sample, over one Gaussian


class Scored(NamedTuple):
    mixture: Mixture
    score: float  # -BIC / 2

    @property
    def size(self) -> int:
        return len(self.mixture.weights)


class Cloud:
    """Whitened samples, of which this process may hold only some. Fitting reorders them."""

    def __init__(self, rows: Array, total: Total) -> None:
        self.rows, self.total = padded(rows), total  # a row of ones, then the coordinates
        self.size, self._held = len(rows) - 1, rows.shape[1]
        self._likeliest = np.zeros(self.rows.shape[1], np.int64)  # each sample's component in the last sweep
        self._is_far = np.zeros((0, 0), bool)
        self.count = float(total(np.array([float(rows.shape[1])]))[0])
        self.penalty = pair_count(len(rows)) * np.log(self.count) / 2  # of a component, in log-likelihood
        self.gaussian_fit = -self.size * np.log(2 * np.pi * np.e) / 2  # its log-likelihood a sample

    def sweep(self, mixture: Mixture, is_sparse: bool = False) -> tuple[Mixture, float]:
        """Return the next mixture of EM, and the log-likelihood of this one.

        If this one came from the last sweep, a sparse sweep may skip what each block then found far away.
        """
        forms = log_density_forms(mixture)
        if not (is_sparse and self._is_far.shape[1] == len(forms) > FEW_COMPONENTS):
            self._is_far = np.zeros((math.ceil(self.rows.shape[1] / PAIR_BLOCK), len(forms)), bool)
        sums = np.zeros((len(forms) + 1, forms.shape[1]))
        shares = aligned_zeros(len(forms) + 2, PAIR_BLOCK + LANES)
        room = SweepScratch(pair_scratch(len(self.rows)), shares, np.zeros(len(forms), np.int64), sums.copy())
        sums[-1, 0] = em_sweep(forms, self.rows, room, self._likeliest, self._is_far, sums[:-1])
        sums = self.total(sums)
        # A component with too few samples to span the space would collapse on them.
        supported = sums[:-1, 0] >= min(2 * (self.size + 1), sums[:-1, 0].max())
        return from_sums(sums[:-1][supported], self.size), float(sums[-1, 0])

    def _sort(self) -> None:
        """Put like samples side by side, so that a sweep can skip most components in each block of them."""
        order = np.argsort(self._likeliest[: self._held].astype(np.int16), kind="stable")
        self.rows[:, : self._held] = self.rows.take(order, axis=1)

    def settle(
        self, mixture: Mixture, to_beat: float = -np.inf, enough: float = SETTLED, sweeps: int = MAX_SWEEPS
    ) -> Scored:
        """Sweep until little is gained, or little hope is left of beating a score."""
        last = -np.inf
        if len(mixture.weights) > FEW_COMPONENTS:
            self._sort()
        for sweep in range(sweeps):
            mixture, likelihood = self.sweep(mixture, sweep % (1 + SPARSE_SWEEPS) > 0)
            gain, last = likelihood - last, likelihood
            score = likelihood - len(mixture.weights) * self.penalty
            if sweep >= 3 and (gain < enough * self.penalty or score + gain * (sweeps - sweep) < to_beat):
                break
        return Scored(mixture, score)


def log_density_forms(mixture: Mixture) -> Array:
    """Return log(weight * density) of each component as a quadratic form in (1, x)."""
    count, size = mixture.means.shape
    forms = np.empty((count, pair_count(size + 1)))
    density_forms(*map(np.ascontiguousarray, mixture), np.empty((size, size)), forms)
    return forms


def from_sums(sums: Array, size: int) -> Mixture:
    """Return the mixture whose components have these sums (component, pair) of monomials in (1, x)."""
    moments = (sums / sums[:, :1]).take(pair_numbers(size + 1), axis=1)
    means = moments[:, 0, 1:]
    covariances = moments[:, 1:, 1:] - means[:, :, None] * means[:, None] + VARIANCE_FLOOR * np.eye(size)
    return Mixture(sums[:, 0] / sums[:, 0].sum(), means, covariances)


def split(mixture: Mixture, extra: int, metric: Array) -> Mixture:
    """Halve the `extra` components that hold most variance along their longest axes, keeping the moments."""
    variances, axes = np.linalg.eigh(metric @ mixture.covariances @ metric.T)
    chosen = np.argsort(-mixture.weights * variances[:, -1], kind="stable")[:extra]
    longest = with_fixed_signs(axes[chosen, :, -1] @ metric)
    shifts = (
        0.8 * np.einsum("kij,kj->ki", mixture.covariances[chosen], longest) / variances[chosen, -1:] ** 0.5
    )
    weights, means, covariances = (part.copy() for part in mixture)
    weights[chosen] /= 2
    means[chosen] += shifts
    covariances[chosen] -= shifts[:, :, None] * shifts[:, None]
    return Mixture(
        np.r_[weights, weights[chosen]],
        np.vstack([means, means[chosen] - 2 * shifts]),
        np.vstack([covariances, covariances[chosen]]),
    )


def merge_closest(mixture: Mixture) -> Mixture:
    """Join the two components that one Gaussian covers with least added volume (Runnalls 2007)."""
    weights, means, covariances = mixture
    i, j = np.triu_indices(len(weights), 1)
    share, apart = weights[i] / (weights[i] + weights[j]), means[i] - means[j]
    joined = covariances[j] + share[:, None, None] * (covariances[i] - covariances[j])
    joined += (share * (1 - share))[:, None, None] * apart[:, :, None] * apart[:, None]
    volumes = np.linalg.slogdet(covariances)[1]
    pair = np.argmin(np.linalg.slogdet(joined)[1] - share * volumes[i] - (1 - share) * volumes[j])
    others = np.delete(np.arange(len(weights)), [i[pair], j[pair]])
    return Mixture(
        np.r_[weights[others], weights[i[pair]] + weights[j[pair]]],
        np.vstack([means[others], means[j[pair]] + share[pair] * apart[pair]]),
        np.vstack([covariances[others], joined[pair, None]]),
    )


def least_gaussian(cloud: Cloud) -> Array:
    """Return a metric that points along the direction in which the cloud is most skewed or flat."""
    z = cloud.rows[1:]
    radii = np.einsum("ij,ij->j", z, z)
    sums = cloud.total((cloud.rows * radii) @ cloud.rows.T) / cloud.count
    skew, excess = sums[0, 1:], sums[1:, 1:] - (cloud.size + 2) * np.eye(cloud.size)
    return np.linalg.eigh(excess @ excess + np.outer(skew, skew))[1].T[-1:]


def grow(cloud: Cloud, metric: Array, most: int) -> tuple[Scored, Scored]:
    """Split while BIC improves, in strides that shorten when it does not. Return the best, and a rival."""
    gaussian = Mixture(np.ones(1), np.zeros((1, cloud.size)), np.eye(cloud.size)[None])
    best = rival = Scored(gaussian, cloud.count * cloud.gaussian_fit - cloud.penalty)
    stride = 1
    while stride := min(stride, most - best.size):
        trial = cloud.settle(split(best.mixture, stride, metric), best.score, sweeps=GROWING_SWEEPS)
        if trial.score <= best.score and best.size == 1:
            trial = cloud.settle(
                split(gaussian, 1, least_gaussian(cloud) + 1e-3 * np.eye(cloud.size)), best.score
            )
        if trial.score <= best.score and best.size <= 2 and 2 * trial.size <= most:
            trial = cloud.settle(
                split(trial.mixture, trial.size, metric), best.score
            )  # one cut does little for a ring
        if trial.score > best.score and trial.size > best.size:
            best, rival, stride = trial, best, math.ceil(trial.size * (GROWTH - 1))
        else:
            rival, stride = trial, stride // 2
    return best, rival


def evened_out(cloud: Cloud, mixture: Mixture) -> Mixture:
    """Return the mixture after some rounds of k-means, which can undo a poor early split."""
    for _ in range(K_MEANS_ROUNDS):
        count = len(mixture.weights)
        balls = np.tile(0.05 * np.eye(cloud.size), (count, 1, 1))
        mixture = cloud.sweep(Mixture(np.full(count, 1 / count), mixture.means, balls))[0]
    return mixture


def search(cloud: Cloud, metric: Array, most: int) -> MixtureFit:
    """Fit white samples. `metric` maps them to where distances matter."""
    best, rival = grow(cloud, metric, most)
    if best.size > 1:
        best = cloud.settle(best.mixture, enough=SETTLED / 3)
    other = None  # from another start, it shows more of a fit's chance than one of another size
    if best.size > FEW_COMPONENTS:
        evened = cloud.settle(evened_out(cloud, best.mixture), best.score)
        best, other = (evened, best) if evened.score > best.score else (best, evened)
    while best.size > 3:  # splitting several at once may have cut a Gaussian in two
        trial = cloud.settle(merge_closest(best.mixture), best.score, sweeps=4)
        if trial.score <= best.score:
            break
        best, rival = trial, best
    return MixtureFit(
        best.mixture,
        (other or rival).mixture,
        (best.score + best.size * cloud.penalty) / cloud.count - cloud.gaussian_fit,
    )


def whiten(samples: Array, total: Total) -> tuple[Cloud, Array, Array]:
    """Return the white cloud of samples (coordinate, sample), and the factor and mean that undo it."""
    sums = total(np.r_[samples.shape[1], samples.sum(axis=1)])
    mean = sums[1:] / sums[0]
    rows = np.vstack([np.ones(samples.shape[1]), samples - mean[:, None]])
    moments = total(rows @ rows.T) / sums[0]
    factor = np.linalg.cholesky(moments)
    return Cloud(multiply(np.linalg.inv(factor), rows), total), factor[1:, 1:], mean


def fit_mixture(
    samples: Array, most: int, sizes: Array | None = None, total: Total = lambda x: x
) -> MixtureFit:
    """Return the mixture of at most `most` Gaussians that BIC prefers, for samples (coordinate, sample).

    `sizes` say how much a unit of each coordinate matters. If the samples are spread over ranks, `total` sums
    an array over them, and every rank gets the same fit.
    """
    cloud, factor, mean = whiten(samples, total)
    metric = factor if sizes is None else sizes[:, None] * factor
    best, rival, gain = search(cloud, metric, most)
    return MixtureFit(best.mapped(factor, mean), rival.mapped(factor, mean), gain)


def clusters_of(members: Array) -> Array:
    """Number the cluster of each of some members (member, direction), whose largest directions come first."""
    leading = members.T[: min(len(members) // MEMBERS_A_DIRECTION, CLUSTERED_DIRECTIONS)]
    while len(leading) and np.linalg.matrix_rank(leading, tol=1e-6) < len(leading):
        leading = leading[:-1]
    if not len(leading):
        return np.zeros(len(members), int)
    return fit_mixture(leading, MOST_CLUSTERS).mixture.responsibilities(leading).argmax(axis=0)


def refit_halves(samples: Array, first: Array, mixture: Mixture, total: Total = lambda x: x) -> list[Mixture]:
    """Refit a mixture of roughly white samples to those marked `first`, and to the others."""
    rows = np.vstack([np.ones(samples.shape[1]), samples])
    clouds = (Cloud(rows.compress(chosen, axis=1), total) for chosen in (first, ~first))
    return [cloud.sweep(cloud.sweep(mixture)[0])[0] for cloud in clouds]


def fit_with_scikit_learn(samples: Array, most: int, seed: int) -> MixtureFit:
    """Fit every size up to `most` from scratch, and keep the best by BIC: the slow reference."""
    from sklearn.mixture import GaussianMixture

    cloud, factor, mean = whiten(samples, lambda x: x)
    white = cloud.rows[1:, : samples.shape[1]].T
    fits = [GaussianMixture(size, random_state=seed).fit(white) for size in range(1, most + 1)]
    fits.sort(key=lambda fit: fit.bic(white))
    best, rival = (Mixture(f.weights_, f.means_, f.covariances_).mapped(factor, mean) for f in (fits * 2)[:2])
    return MixtureFit(best, rival, fits[0].score(white) - cloud.gaussian_fit)
