"""The local ensemble transform of Hunt, Kostelich and Szunyogh (2007), on the rows of an expansion.

Each node of a lattice finds a transform from the tapered readings around it. Entries between the nodes take
interpolated ones (Yang and others 2009), so that the increments have no seams.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import softmax

from mpido.arrays import Array
from mpido.assimilation.local.neighbourhoods import ReadingPlaces

LOCAL_INFLATIONS = np.geomspace(1, 30, 25)  # of the variance


class Transforms(NamedTuple):
    """What some nodes do to the rows: the mean and the parameters' modes first, and then the free modes."""

    shifts: Array  # (node, first row, free mode): what each first row gains of the free modes
    roots: Array  # (node, free mode, free mode)
    inflations: Array  # (node,) by which the free modes were widened first

    def of_past(self, widened: Array | float = 1.0) -> "Transforms":
        """Return the transforms for an earlier state, which shares none of the inflation since then."""
        factors, unit = (self.inflations * widened)[:, None, None], np.eye(self.roots.shape[1])
        roots = unit + (self.roots / self.inflations[:, None, None] - unit) / factors**2
        return Transforms(self.shifts / (self.inflations[:, None, None] * factors), roots, self.inflations)

    def apply(self, rows: Array, weights: sparse.csr_array) -> Array:
        """Return rows (row, place) transformed, by the nodes' `weights` (node, place)."""
        first, matrices = self.shifts.shape[1], np.concatenate([self.shifts, self.roots], axis=1).mT
        free, out = np.ascontiguousarray(rows[first:].T), np.zeros(rows.shape[::-1])
        for matrix, start, end in zip(matrices, weights.indptr, weights.indptr[1:], strict=False):
            places = weights.indices[start:end]
            out[places] += (weights.data[start:end, None] * free[places]) @ matrix
        return out.T


def local_transforms(
    nodes: Array, readings: ReadingPlaces, modes: Array, misses: Array, inflation: float, guards: bool
) -> Transforms:
    """Return each node's transform.

    `modes` (reading, free mode) and `misses` (reading, first row) are in units of the errors. The misses are
    the innovations, and then what each parameter's mode adds to them. A node without readings changes
    nothing. If it `guards`, one whose readings lie far outside the spread is inflated further.
    """
    count, size = len(nodes), modes.shape[1]
    out = Transforms(np.empty((count, misses.shape[1], size)), np.empty((count, size, size)), np.empty(count))
    for near in readings.around(nodes):
        taper, seen = near.taper(), modes[near.readings]
        weighted = (seen * taper[:, :, None]).mT
        variances, axes = np.linalg.eigh(weighted @ seen)
        pulls = axes.mT @ (weighted @ misses[near.readings])
        squared = inflation ** (2 * np.minimum(taper.sum(axis=1, keepdims=True), 1))
        variances = np.maximum(variances, 0) * squared
        if guards:
            further = _further_inflation(variances, pulls[:, :, 0] ** 2 * squared)
            variances, squared = variances * further, squared * further
        kept = squared / (1 + variances)
        out.shifts[near.places] = (axes @ (kept[:, :, None] * pulls)).mT
        out.roots[near.places] = (axes * np.sqrt(kept)[:, None]) @ axes.mT
        out.inflations[near.places] = np.sqrt(squared[:, 0])
    return out


def _further_inflation(variances: Array, squared_pulls: Array) -> Array:
    """Return (node, 1): the likeliest factor on the variance, given that so few modes estimate it.

    Its prior is the inverse chi-squared of the finite-size filter (Bocquet 2011).
    """
    factors, freedom = LOCAL_INFLATIONS[:, None, None], variances.shape[1]
    widened = 1 + factors * variances
    fit = (factors * squared_pulls / widened - np.log(widened)).sum(axis=2)
    prior = -freedom * (np.log(LOCAL_INFLATIONS) + 1 / LOCAL_INFLATIONS)[:, None]
    sharply = softmax(20 * (fit + prior), axis=0)  # a plain maximum would let rounding choose
    return (LOCAL_INFLATIONS @ sharply)[:, None]
