"""The first seam: what the entries of a state are, where they lie, and which rank owns them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from mpido.arrays import Array
from mpido.kernels.thin import weighted_dots, weighted_squares
from mpido.parallel.communicator import SOLO, Communicator

Points = Mapping[str, Array]  # by the name of a coordinate, such as x, y or depth


class OwnCells(NamedTuple):
    """Where the cells lie of a model that brings a grid of its own."""

    x: Array  # (line, column)
    y: Array
    geographic: bool  # they are degrees east and north
    depth: Array  # (level,), or (level, line, column) where levels follow the terrain; empty without depth


class OutputGrid(NamedTuple):
    """The cells on which variables are reported, and this rank's window on them."""

    x: Array  # (column,) centres
    y: Array  # (line,)
    window: tuple[slice, slice]  # in x and y
    wet: Array  # the window's shape
    own: OwnCells | None = None


class StateSpace(ABC):
    """A state is a row of numbers, of which each rank holds a part.

    `weights` define the inner product, in which the modes are orthogonal. An entry of weight zero is no
    unknown of this rank: it is a ghost, land or a fixed value.
    """

    coordinates: tuple[str, ...]  # the names of those that place an entry; none, for plain numbers
    output_grid: OutputGrid

    def __init__(self, weights: Array, ranks: Communicator) -> None:
        self.weights, self.communicator = weights, ranks
        self.size = len(weights)
        self.dimension = int(ranks.sum(np.array([float(np.count_nonzero(weights))]))[0])

    def local_inner(self, a: Array, b: Array) -> Array:
        """Return this rank's part of `inner`."""
        return weighted_dots(a, self.weights, b)

    def inner(self, a: Array, b: Array) -> Array:
        """Return the inner product of each row of a with each row of b, the same on every rank."""
        return self.communicator.sum(self.local_inner(a, b))

    def squares(self, rows: Array) -> Array:
        """Return the inner product of each row with itself."""
        return self.communicator.sum(weighted_squares(rows, self.weights))

    @property
    def axes(self) -> tuple[str, ...]:
        """The names of the directions along which distances are measured."""
        return self.coordinates or ("x",)

    @property
    def periods(self) -> Array:
        """The length after which each axis wraps around, or zero."""
        return np.zeros(len(self.axes))

    def locate(self, points: Points) -> Array:
        """Return (point, axis): where some points lie, for measuring the distances between them."""
        return np.column_stack([points[name] for name in self.axes])

    @abstractmethod
    def entries(self, variable: str) -> tuple[Array, Points]:
        """Return the places in a row of this rank's unknowns of a variable, and where they lie."""

    @abstractmethod
    def interpolation(self, variable: str, points: Points) -> sparse.csr_array:
        """Return this rank's part of the matrix (point, entry) that reads a variable from a state.

        `points` have the space's coordinates, and may have others.
        """

    def holders(self, points: Points) -> Array:
        """Return the rank whose `interpolation` reads each point."""
        return np.zeros(len(points["x"]), int)

    @property
    def cuts(self) -> list[Array] | None:
        """Where the ranks' boxes begin and end along each axis, unless each rank holds the whole state."""
        return None

    def look_up(self, rows: Array, variables: Sequence[str], points: Points) -> Array | None:
        """Return each variable in turn at the points (row, value), if rows only name what files hold."""
        return None

    @abstractmethod
    def to_output(self, rows: Array, variable: str) -> Array:
        """Return a variable as (row, x, y), on this rank's window of the output grid.

        One that has depth is (row, x, y, level), with NaN below the floor.
        """

    @abstractmethod
    def owned_view(self, rows: Array) -> tuple[Array, tuple[int, ...], tuple[slice, ...]]:
        """Return a view of this rank's entries, the shape of a whole state, and their window on that.

        It is what a checkpoint holds. `Dynamics.constrain` restores the rest of a row.
        """


class VectorSpace(StateSpace):
    """Vectors of equal length, laid end to end. Every rank holds them all, and only the first counts them.

    An entry's x is its index. It lies there too, unless `positions` (entry, axis) say otherwise.
    """

    def __init__(
        self,
        variables: Sequence[str],
        scales: Array,
        ranks: Communicator = SOLO,
        positions: ArrayLike | None = None,
        periods: Sequence[float | None] | None = None,
    ) -> None:
        self.variables, self.length, self.counts = variables, len(scales) // len(variables), ranks.rank == 0
        super().__init__(self.counts / (scales**2 * self.length), ranks)
        self.coordinates, shown = ("x",) if self.length > 1 else (), self.length * self.counts
        window = (slice(0, shown), slice(0, 1))
        x, y = np.arange(float(self.length)), np.zeros(1)
        self.output_grid = OutputGrid(x, y, window, np.ones((shown, 1), bool))
        self.positions = np.asarray(x if positions is None else positions, float).reshape(self.length, -1)
        self._periods = [None] * self.positions.shape[1] if periods is None else periods

    @property
    def axes(self) -> tuple[str, ...]:
        return tuple("xyz"[: self.positions.shape[1]])

    @property
    def periods(self) -> Array:
        return np.array([period or 0.0 for period in self._periods], float)

    def locate(self, points: Points) -> Array:
        return self.positions[self._indices(points.get("x", np.zeros(1)))]

    def _indices(self, x: Array) -> Array:
        return np.minimum(np.fmax(x.round(), 0), self.length - 1).astype(int)

    def entries(self, variable: str) -> tuple[Array, Points]:
        along = np.arange(self.length)
        return self.variables.index(variable) * self.length + along, dict.fromkeys(self.coordinates, along)

    def interpolation(self, variable: str, points: Points) -> sparse.csr_array:
        within = self._indices(points["x"])
        entries, ones = self.entries(variable)[0][within], np.full(len(within), float(self.counts))
        return sparse.csr_array((ones, entries, np.arange(len(within) + 1)), shape=(len(within), self.size))

    def to_output(self, rows: Array, variable: str) -> Array:
        start = self.variables.index(variable) * self.length
        return rows[:, start : start + self.length * self.counts, None]

    def owned_view(self, rows: Array) -> tuple[Array, tuple[int, ...], tuple[slice, ...]]:
        return rows, (self.size,), (slice(None),)
