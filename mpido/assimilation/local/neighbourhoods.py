"""Which readings lie near which places. Distances are in units of the localisation's half-widths."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
import scipy  # which loads each part on first use, and so shortens the start-up
from scipy import sparse

from mpido.arrays import Array

SUPPORT = 2.0  # half-widths, beyond which a reading counts for nothing
NODE_SPACING = 0.5
MOST_NEIGHBOURS = 1000
PAIRS_AT_ONCE = 20_000  # of a place and a reading, whose work stays in cache
MOST_COLUMNS, LEAST_SHARE = 1000, 1e-3  # of a factor; and of a variance, that is worth a column


def gaspari_cohn(distance: Array) -> Array:
    """Return the taper of Gaspari and Cohn (1999), which falls from 1 to 0 over two half-widths."""
    z = np.clip(distance, 1e-12, SUPPORT)
    near = 1 + z**2 * (-5 / 3 + z * (5 / 8 + z * (1 / 2 - z / 4)))
    far = 4 - 2 / (3 * z) + z * (-5 + z * (5 / 3 + z * (5 / 8 + z * (-1 / 2 + z / 12))))
    return np.maximum(np.where(z < 1, near, far), 0)


class Neighbours(NamedTuple):
    """The readings around some places. Rows are filled up with reading 0, at a distance that tapers to 0."""

    places: slice
    readings: Array  # (place, neighbour)
    offsets: Array  # (place, neighbour, axis)

    def taper(self) -> Array:
        return gaspari_cohn(np.sqrt(np.einsum("ijk,ijk->ij", self.offsets, self.offsets)))


class ReadingPlaces:
    """`positions` are (reading, axis). `periods` are zero along an axis that does not wrap around."""

    def __init__(self, positions: Array, periods: Array) -> None:
        self.periods, self.wraps = periods, periods > 0
        self.positions = self.wrapped(positions)
        self.tree = scipy.spatial.KDTree(self.positions, boxsize=periods if self.wraps.any() else None)

    def wrapped(self, positions: Array) -> Array:
        out = positions.copy()
        for _ in range(2):  # just below zero, the first remainder rounds to the period itself
            out[..., self.wraps] %= self.periods[self.wraps]
        return out

    def shortest(self, offsets: Array) -> Array:
        """Return offsets, taken the short way round."""
        return self.wrapped(offsets + self.periods / 2) - self.periods / 2

    def counts(self, places: Array) -> Array:
        """Return how many readings each place would be given."""
        counts = self.tree.query_ball_point(self.wrapped(places), SUPPORT, return_length=True)
        return np.minimum(counts, MOST_NEIGHBOURS)

    def around(self, places: Array) -> Iterator[Neighbours]:
        """Yield the readings within reach of a few places at a time."""
        places, most = self.wrapped(places), int(self.counts(places).max(initial=1))
        for first in range(0, len(places), at_once := max(PAIRS_AT_ONCE // most, 1)):
            own = slice(first, min(first + at_once, len(places)))
            distances, found = self.tree.query(places[own], range(1, most + 1), distance_upper_bound=SUPPORT)
            found[is_absent := np.isinf(distances)] = 0
            offsets = self.shortest(self.positions[found] - places[own, None])
            offsets[is_absent] = 100 * SUPPORT
            yield Neighbours(own, found, offsets)


def tapered_factor(modes: Array, readings: ReadingPlaces) -> tuple[Array, Array]:
    """Return `pivoted_factor` of the modes' tapered covariance."""

    def column(pivot: int) -> Array:
        distances = np.linalg.norm(readings.shortest(readings.positions - readings.positions[pivot]), axis=1)
        return gaspari_cohn(distances) * (modes @ modes[pivot])

    return pivoted_factor(np.vecdot(modes, modes), column)


def pivoted_factor(variances: Array, column_of: Callable[[int], Array]) -> tuple[Array, Array]:
    """Return a factor (reading, column) of a covariance, and the variances that it leaves.

    It is Cholesky's with pivots, which needs only the columns that it takes.
    """
    rest, factor = variances.copy(), np.zeros((min(len(variances), MOST_COLUMNS), len(variances)))
    for number, column in enumerate(factor):
        pivot = int(np.argmax(shares := rest / np.maximum(variances, 1e-300)))
        if shares[pivot] < LEAST_SHARE:
            return factor[:number].T, rest
        column[:] = column_of(pivot) - factor[:number, pivot] @ factor[:number]
        # A taper that reaches right round a period, or a table that ends, is not quite a covariance.
        column[:] = np.clip(column / np.sqrt(rest[pivot]), -np.sqrt(rest), np.sqrt(rest))
        rest = np.maximum(rest - column**2, 0)
    return factor.T, rest


def lattice(places: Array, periods: Array) -> tuple[Array, sparse.csr_array]:
    """Return the nodes (node, axis) of a lattice around some places, and the weights (node, place).

    These interpolate linearly from the nodes. The lattice is the same whichever places a rank holds.
    """
    counts = np.where(periods > 0, np.ceil(periods / NODE_SPACING), 0).astype(int)
    spacing = np.where(counts, periods / np.maximum(counts, 1), NODE_SPACING)
    cells, within = np.divmod(places / spacing, 1)
    corners = np.array(list(product((0, 1), repeat=places.shape[1])))[:, None]
    weights = np.where(corners, within, 1 - within).prod(axis=2)
    around = cells.astype(int) + corners
    around = np.where(counts, around % np.maximum(counts, 1), around)
    corner, place = np.nonzero(weights > 1e-9)
    nodes, numbers = distinct_rows(around[corner, place])
    shape = (len(nodes), len(places))
    return nodes * spacing, sparse.csr_array((weights[corner, place], (numbers, place)), shape=shape)


def distinct_rows(cells: Array) -> tuple[Array, Array]:
    """As `np.unique` along the first axis with the inverse, for integers, and far quicker."""
    if not len(cells):
        return cells, np.zeros(0, int)
    shifted = cells - cells.min(axis=0)
    keys = np.ravel_multi_index(shifted.T, shifted.max(axis=0) + 1)
    _, first, numbers = np.unique(keys, return_index=True, return_inverse=True)
    return cells[first], numbers
