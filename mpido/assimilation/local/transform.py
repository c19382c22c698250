"""The local ensemble transform of Hunt, Kostelich and Szunyogh (2007), on the rows of an expansion.

Each node of a lattice finds a transform from the tapered readings around it. Entries between the nodes take
interpolated ones (Yang and others 2009), so that the increments have no seams.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import softmax

from mpido.arrays import Array
from mpido.assimilation.local.matrices import room
from mpido.assimilation.local.neighbourhoods import ReadingPlaces, table_of
from mpido.assimilation.local.regions import add_transformed, fill_fits, fill_transforms

LOCAL_INFLATIONS = np.geomspace(1, 30, 25)  # of the variance
PLACES_AT_ONCE = 64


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

    def add(self, rows: Array, columns: Array, weights: sparse.csr_array, out: Array) -> None:
        """Add what they make of the free modes to some columns, by the nodes' `weights` (node, column)."""
        matrices, rooms = (
            np.concatenate([self.shifts, self.roots], axis=1),
            room(2, len(rows), PLACES_AT_ONCE),
        )
        starts = weights.indptr.astype(int)
        add_transformed(matrices, starts, columns[weights.indices], weights.data, rows, rooms, out)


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
    table = table_of(modes, misses)
    for near in readings.around(nodes):
        information, rooms = near.information(table, size), room(4, size, table.shape[1])
        factors = inflation ** (2 * np.minimum(near.taper.sum(axis=1), 1))
        if guards:
            factors *= _further_inflation(information, factors)
        fill_transforms(information, factors, rooms, out.shifts[near.places], out.roots[near.places])
        out.inflations[near.places] = np.sqrt(factors)
    return out


def _further_inflation(information: Array, factors: Array) -> Array:
    """Return each node's likeliest further factor on the variance, given that so few modes estimate it.

    Its prior is the inverse chi-squared of the finite-size filter (Bocquet 2011).
    """
    (_, freedom, columns), tried = information.shape, np.outer(factors, LOCAL_INFLATIONS)
    fits, vectors = np.empty_like(tried), room(6, max(columns, len(LOCAL_INFLATIONS)))
    fill_fits(information, tried, room(freedom, columns), vectors, fits)
    prior = -freedom * (np.log(LOCAL_INFLATIONS) + 1 / LOCAL_INFLATIONS)
    return (
        softmax(20 * (fits + prior), axis=1) @ LOCAL_INFLATIONS
    )  # a plain maximum would let rounding choose
