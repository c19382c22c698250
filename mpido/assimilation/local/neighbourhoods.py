"""Which readings lie near which places. Distances are in units of the localisation's half-widths."""

from collections.abc import Callable, Iterator
from functools import cached_property, reduce
from itertools import product
from typing import NamedTuple

import numpy as np
import scipy  # which loads each part on first use, and so shortens the start-up
from scipy import sparse

from mpido.arrays import Array
from mpido.assimilation.local.search import (
    MOST_NEIGHBOURS,
    Cells,
    along_three_axes,
    find_neighbours,
    gaspari_cohn,
    measure_neighbours,
)
from mpido.kernels.simd import whole_tiles

NODE_SPACING = 0.5
TIE_BREAK = 1e-6  # by which the search for the nearest moves each reading
PAIRS_AT_ONCE = 20_000  # of a place and a reading, whose work stays in cache
MOST_COLUMNS, LEAST_SHARE = 1000, 1e-3  # of a factor; and of a variance, that is worth a column


class Neighbours(NamedTuple):
    """The readings around some places. Rows are filled up with reading 0, at a distance that tapers to 0."""

    places: slice
    readings: Array  # (place, neighbour)
    offsets: Array  # (place, neighbour, axis)
    taper: Array  # (place, neighbour)


class ReadingPlaces:
    """`positions` are (reading, axis). `periods` are zero along an axis that does not wrap around.

    Their `numbers` decide among equally near ones, so that it does not matter which others a rank has.
    """

    def __init__(self, positions: Array, periods: Array, numbers: Array | None = None) -> None:
        self.periods, self.wraps, self.numbers = periods, periods > 0, numbers
        self.positions = self.wrapped(positions)

    @cached_property
    def tree(self) -> "scipy.spatial.KDTree":
        """For the nearest few, however far they are."""
        positions = self.positions
        if self.numbers is not None:
            turns = np.outer(self.numbers + 1, np.sqrt([2, 3, 5])[: len(self.periods)])
            positions = self.wrapped(positions + TIE_BREAK * np.sin(turns))
        return scipy.spatial.KDTree(positions, boxsize=self.periods if self.wraps.any() else None)

    @cached_property
    def cells(self) -> Cells:
        """For all that are within reach."""
        return Cells.of(self.positions, self.periods)

    def nearest(self, readings: Array, count: int) -> Array:
        """Return (reading, neighbour): so many around each of some, itself included."""
        return self.tree.query(self.positions[readings], count)[1]

    def wrapped(self, positions: Array) -> Array:
        out = np.array(positions, float, order="C")
        for axis in np.flatnonzero(self.wraps):
            along, period = out[..., axis], self.periods[axis]
            if (is_outside := (along < 0) | (along >= period)).any():
                # Just below zero, the first remainder rounds to the period itself.
                along[is_outside] = along[is_outside] % period % period
        return out

    def shortest(self, offsets: Array) -> Array:
        """Return offsets, taken the short way round."""
        return self.wrapped(offsets + self.periods / 2) - self.periods / 2

    def _search(self, places: Array, listed: int) -> tuple[Array, Array]:
        found, counts = np.zeros((len(places), listed), int), np.empty(len(places), int)
        find_neighbours(self.cells, along_three_axes(places), MOST_NEIGHBOURS, found, counts)
        return found, counts

    def counts(self, places: Array) -> Array:
        """Return how many readings each place would be given."""
        return np.minimum(self._search(self.wrapped(places), 0)[1], MOST_NEIGHBOURS)

    def around(self, places: Array) -> Iterator[Neighbours]:
        """Yield the readings within reach of a few places at a time."""
        places, sizes = self.wrapped(places), self.counts(places)
        for first in range(0, len(places), at_once := whole_tiles(PAIRS_AT_ONCE // sizes.max(initial=1))):
            own = slice(first, min(first + at_once, len(places)))
            found, counts = self._search(places[own], sizes[own].max())
            if (is_crowded := counts > MOST_NEIGHBOURS).any():
                found[is_crowded] = self.tree.query(places[own][is_crowded], MOST_NEIGHBOURS)[1]
            offsets, taper = np.empty((*found.shape, len(self.periods))), np.empty(found.shape)
            measure_neighbours(self.positions, self.periods, places[own], found, counts, offsets, taper)
            yield Neighbours(own, found, offsets, taper)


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
    cells = np.floor(scaled := places / spacing)
    (boxes, box_of), within = distinct_rows(cells.astype(int)), (scaled - cells).T
    around = boxes[:, None] + np.array(list(product((0, 1), repeat=places.shape[1])))
    around = np.where(counts, around % np.maximum(counts, 1), around)
    nodes, numbers = distinct_rows(around.reshape(-1, places.shape[1]))
    weights = np.stack([reduce(np.multiply, own) for own in product(*((1 - w, w) for w in within))], axis=1)
    weights[weights <= 1e-9] = 0
    numbers, starts = (
        numbers.reshape(len(boxes), weights.shape[1]),
        weights.shape[1] * np.arange(len(places) + 1),
    )
    matrix = sparse.csc_array((weights.ravel(), numbers[box_of].ravel(), starts), (len(nodes), len(places)))
    (matrix := matrix.tocsr()).eliminate_zeros()
    if not (is_used := np.diff(matrix.indptr) > 0).all():
        nodes, matrix = nodes[is_used], matrix[is_used]
    return nodes * spacing, matrix


def distinct_rows(cells: Array) -> tuple[Array, Array]:
    """As `np.unique` along the first axis with the inverse, for integers, and far quicker."""
    if not len(cells):
        return cells, np.zeros(0, int)
    corner = [along.min() for along in cells.T]
    shifted = tuple(along - least for along, least in zip(cells.T, corner, strict=True))
    keys = np.ravel_multi_index(shifted, shape := [along.max() + 1 for along in shifted])
    if keys.max() < 4 * len(keys):  # counting is quicker than sorting
        is_taken = np.bincount(keys) > 0
        distinct, numbers = np.flatnonzero(is_taken), is_taken.cumsum()[keys] - 1
    else:
        distinct, numbers = np.unique(keys, return_inverse=True)
    return np.column_stack(np.unravel_index(distinct, shape)) + corner, numbers
