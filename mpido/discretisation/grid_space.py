"""The state space of fields on a staggered grid."""

import numpy as np
from scipy import sparse

from mpido.arrays import Array
from mpido.discretisation.compiled import RowLayout
from mpido.discretisation.grid import FACES, GHOSTS, Grid, Stagger, X, Y
from mpido.dynamics.state_space import OutputGrid, Points, StateSpace


class GridSpace(StateSpace):
    coordinates = ("x", "y")

    def __init__(self, grid: Grid, layout: RowLayout, weights: Array, wet: Array) -> None:
        super().__init__(weights, grid.communicator)
        self.grid, self.layout = grid, layout
        across, up = (slice(*np.minimum(grid.ranges[axis], grid.cells[axis]).tolist()) for axis in (X, Y))
        self._cells = slice(across.stop - across.start), slice(up.stop - up.start)
        x, y = (grid.origin[axis] + (np.arange(grid.cells[axis]) + 0.5) * grid.spacing for axis in (X, Y))
        self.output_grid = OutputGrid(x, y, (across, up), grid.block(wet)[self._cells])

    @property
    def periods(self) -> Array:
        return self.grid.spacing * np.multiply(self.grid.cells, self.grid.periodic)

    def usable(self, variable: str) -> Array | None:
        """Return the points to read from. In a solid a velocity is zero, but a concentration is none."""
        field = self.layout.fields[variable]
        if field.usable is not None:
            return field.usable
        return field.inverse_mass > 0 if field.stagger is Stagger.CENTRE else None

    def entries(self, variable: str) -> tuple[Array, Points]:
        points = np.flatnonzero(self.layout.inverse_mass[list(self.layout.fields).index(variable)])
        x, y = self.grid.positions(self.layout.fields[variable].stagger)[:, points]
        return self.layout.starts[variable] + points, {"x": x, "y": y}

    def _in_cells(self, points: Points) -> Array:
        """Return (2, point): how many cells each point lies from the domain's corner, along x and y."""
        positions = np.array([points["x"], points["y"]], float)
        return (positions - np.array(self.grid.origin)[:, None]) / self.grid.spacing

    def _owns(self, points: Points) -> Array:
        """Mark the points that lie in this rank's cells."""
        grid, marked = self.grid, np.ones(len(points["x"]), bool)
        for axis, cell in enumerate(self._in_cells(points)):
            marked &= (cell >= 0) & (cell <= grid.cells[axis] + 0.5)  # the domain was rounded to whole cells
            cell = np.minimum(np.floor(cell), grid.cells[axis] - 1)
            marked &= (cell >= grid.ranges[axis][0]) & (cell < grid.ranges[axis][1])
        return marked

    def holders(self, points: Points) -> Array:
        cells = zip(self.grid.cuts, self._in_cells(points), strict=True)
        along = [np.searchsorted(starts[1:], cell, "right") for starts, cell in cells]
        return along[X] * self.grid.split[Y] + along[Y]

    @property
    def cuts(self) -> list[Array]:
        grid = self.grid
        return [
            grid.origin[axis] + grid.spacing * np.r_[grid.cuts[axis], grid.cells[axis]] for axis in (X, Y)
        ]

    def bilinear(self, variable: str, points: Points) -> sparse.csr_array:
        """Return the weights (point, local point) on one field, ghosts included.

        Grid points that are not `usable` are left out, and the weights of the rest sum to one.
        """
        grid, stagger = self.grid, self.layout.fields[variable].stagger
        first = np.array([grid.ranges[X][0], grid.ranges[Y][0]])[:, None] - GHOSTS
        local = self._in_cells(points) - np.array(stagger.value)[:, None] - first
        corner = np.clip(np.floor(local), 0, np.array(grid.shape)[:, None] - 2).astype(int)
        a, b = local - corner
        around = corner[X] * grid.stride + corner[Y] + np.array([0, 1, grid.stride, grid.stride + 1])[:, None]
        weights = np.array([(1 - a) * (1 - b), (1 - a) * b, a * (1 - b), a * b])
        if (usable := self.usable(variable)) is not None:
            weights *= usable[around]
            weights /= np.maximum(weights.sum(axis=0), 1e-300)
        rows = np.broadcast_to(np.arange(len(a)), around.shape)
        return sparse.csr_array((weights.ravel(), (rows.ravel(), around.ravel())), shape=(len(a), grid.size))

    def interpolation(self, variable: str, points: Points) -> sparse.csr_array:
        weights = self.bilinear(variable, points)
        weights.data *= np.repeat(self._owns(points), np.diff(weights.indptr))
        columns = weights.indices + self.layout.starts[variable]
        return sparse.csr_array((weights.data, columns, weights.indptr), shape=(weights.shape[0], self.size))

    def to_output(self, rows: Array, variable: str) -> Array:
        start, stagger = self.layout.starts[variable], self.layout.fields[variable].stagger
        values = self.grid.block(rows[:, start:])
        if stagger in FACES:
            ahead = start + self.grid.offset(FACES.index(stagger))
            values = 0.5 * (values + self.grid.block(rows[:, ahead:]))
        return values[:, *self._cells]

    def owned_view(self, rows: Array) -> tuple[Array, tuple[int, ...], tuple[slice, ...]]:
        grid, count = self.grid, len(self.layout.fields)
        window = (slice(None), slice(*grid.ranges[X]), slice(*grid.ranges[Y]))
        return grid.block(rows.reshape(len(rows), count, grid.size)), (count, *grid.points), window
