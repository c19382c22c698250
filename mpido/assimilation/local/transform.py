"""The local ensemble transform of Hunt, Kostelich and Szunyogh (2007), on the rows of an expansion.

Each node of a lattice finds a transform from the tapered readings around it. Entries between the nodes take
interpolated ones (Yang and others 2009), so that the increments have no seams.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from mpido.arrays import Array
from mpido.assimilation.local.matrices import poles, room
from mpido.assimilation.local.neighbourhoods import Neighbours
from mpido.assimilation.local.regions import FURTHER, Room, Table, add_transformed, fill_transforms

PLACES_AT_ONCE = 64


class Transforms(NamedTuple):
    """What some nodes do to the rows: the mean and the parameters' modes first, and then the free modes."""

    # (node, row, free mode): what each first row gains of the free modes, and then what these become
    matrices: Array
    inflations: Array  # (node,) by which the free modes were widened first

    @property
    def shifts(self) -> Array:
        return self.matrices[:, : -self.matrices.shape[2]]

    @property
    def roots(self) -> Array:
        return self.matrices[:, -self.matrices.shape[2] :]

    def of_past(self, widened: Array | float = 1.0) -> "Transforms":
        """Return the transforms for an earlier state, which shares none of the inflation since then."""
        factors, unit = (self.inflations * widened)[:, None, None], np.eye(self.roots.shape[1])
        roots = unit + (self.roots / self.inflations[:, None, None] - unit) / factors**2
        shifts = self.shifts / (self.inflations[:, None, None] * factors)
        return Transforms(np.concatenate([shifts, roots], axis=1), self.inflations)

    def add(self, rows: Array, columns: Array, weights: sparse.csr_array, out: Array) -> None:
        """Add what they make of the free modes to some columns, by the nodes' `weights` (node, column)."""
        starts, rooms = weights.indptr.astype(int), room(2, len(rows), PLACES_AT_ONCE)
        add_transformed(self.matrices, starts, columns[weights.indices], weights.data, rows, rooms, out)


def local_transforms(
    nodes: Iterable[Neighbours], count: int, table: Table, inflation: float, guards: bool
) -> Transforms:
    """Return the transforms of so many nodes.

    The table's misses are the innovations, and then what each parameter's mode adds to them. A node without
    readings changes nothing. If it `guards`, one whose readings lie far outside the spread is inflated more.
    """
    size, tries = table.modes, np.empty((3 * guards, len(FURTHER)))
    matrices, factors = np.empty((count, table.misses + size, size)), np.empty(count)
    own = Room.of(table, size, 6 + matrices.shape[1])
    for near in nodes:
        factors[near.places] = inflation ** (2 * np.minimum(near.taper.sum(axis=1), 1))
        fill_transforms(
            table, near.readings, near.taper, poles(), own, tries, factors[near.places], matrices[near.places]
        )
    return Transforms(matrices, np.sqrt(factors))
