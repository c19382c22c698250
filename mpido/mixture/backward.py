"""The backward pass of the GMM-DO smoother (Lolla and Lermusiaux 2017).

Each forecast and each analysis leaves a link: the distribution of the coefficients before it, given those
after. Later readings bear on the earlier coefficients only through the later ones, so samples given all the
readings go back through the links one at a time. One component gives the Rauch-Tung-Striebel smoother.
"""

from typing import NamedTuple

import numpy as np

from mpido.arrays import Array
from mpido.mixture.mixture import Mixture, square_root


class Link(NamedTuple):
    """In component k of the later ones, earlier = offsets[k] + gains[k] @ later + factors[k] @ normals."""

    later: Mixture
    offsets: Array
    gains: Array
    factors: Array

    @classmethod
    def of(cls, joint: Mixture, size: int) -> "Link":
        """Return the link of a joint mixture, whose first `size` coordinates are the later ones."""
        later, across = joint.marginal(np.arange(size)), joint.covariances[:, size:, :size]
        gains = across @ np.linalg.pinv(later.covariances, rtol=1e-12, hermitian=True)
        offsets = joint.means[:, size:] - np.matvec(gains, later.means)
        return cls(later, offsets, gains, square_root(joint.covariances[:, size:, size:] - gains @ across.mT))

    @classmethod
    def between(cls, earlier: Array, later: Array, mixture: Mixture) -> "Link":
        """Return the link of paired samples (coordinate, sample), given a mixture of the later ones."""
        both = np.vstack([later, earlier])
        # One sample's worth of them all keeps a small component's regression in bounds.
        shares = mixture.responsibilities(later) + 1 / both.shape[1]
        means = shares @ both.T / shares.sum(axis=1, keepdims=True)
        covariances = np.array([np.cov(both, aweights=own, ddof=0) for own in shares])
        return cls.of(Mixture(mixture.weights, means, covariances), len(later))._replace(later=mixture)

    def draw(self, later: Array, rng: np.random.Generator) -> Array:
        """Return earlier coordinates for each sample of the later ones."""
        count, below = later.shape[1], self.later.responsibilities(later).cumsum(axis=0)[:-1]
        components = (below < rng.uniform(size=count)).sum(axis=0)
        normals = _unrelated_normals(later, self.offsets.shape[1], rng)
        for k in np.unique(components):
            own = components == k
            moved = self.gains[k] @ later[:, own] + self.factors[k] @ normals[:, own]
            normals[:, own] = self.offsets[k, :, None] + moved
        return normals


def _unrelated_normals(samples: Array, size: int, rng: np.random.Generator) -> Array:
    """Return draws that are exactly white, and uncorrelated with the samples if there are enough of them."""
    count = samples.shape[1]
    normals = rng.standard_normal((size, count))
    if count <= len(samples) + size:
        return normals
    basis, triangle = np.linalg.qr(np.vstack([np.ones(count), samples, normals]).T)
    return np.sqrt(count) * (basis * np.sign(triangle.diagonal())).T[-size:]
