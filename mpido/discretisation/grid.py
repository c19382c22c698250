"""A uniform staggered grid, split over ranks."""

import math
from enum import Enum
from itertools import pairwise

import numpy as np
from mpi4py import MPI
from petsc4py import PETSc

from mpido.arrays import Array
from mpido.discretisation.splitting import LEAST_CELLS, choose_cuts, choose_split
from mpido.kernels.simd import TILE, whole_tiles
from mpido.kernels.taps import GROUP, copy_points
from mpido.parallel.mpi_communicator import TRAFFIC, MpiCommunicator

X, Y = 0, 1
GHOSTS = 2
Reads = frozenset[tuple[int, int, int]]  # each a field's place in a row, and steps along x and y


class Stagger(Enum):
    """Where in its cell a value sits, in cell widths from the south-west corner."""

    CENTRE = (0.5, 0.5)
    WEST = (0.0, 0.5)
    SOUTH = (0.5, 0.0)
    CORNER = (0.0, 0.0)


FACES = (Stagger.WEST, Stagger.SOUTH)  # by the axis that crosses them


def _share_of_ghosts(reads: Reads) -> float:
    """Return how many fields' whole rings of ghosts would be as many as those that are read, at most."""
    return sum(abs(i) + abs(j) for _, i, j in reads) / (4 * GHOSTS)


class Grid:
    """Point (i, j) stands for a cell, its west and south faces, and the corner between them.

    A direction that is not periodic has one more point than cells, for the last faces. A field is a flat
    array over this rank's points and two rings of ghosts, with y running fastest, so that a stencil is a
    list of offsets.

    `load` counts the wet cells in each column and in each line, so that ranks with more land get more cells.
    `origin` is where the south-west corner lies in the user's coordinates.
    """

    def __init__(
        self,
        comm: MPI.Comm,
        cells: tuple[int, int],
        spacing: float,
        periodic: tuple[bool, bool] = (False, False),
        split: tuple[int, int] | None = None,
        load: tuple[Array, Array] | None = None,
        cuts: list[list[int]] | None = None,
        origin: tuple[float, float] = (0.0, 0.0),
    ) -> None:
        self.comm, self.communicator = comm, MpiCommunicator(comm)
        self.cells, self.spacing, self.periodic = cells, spacing, periodic
        self.origin = origin
        self.points = (cells[X] + (not periodic[X]), cells[Y] + (not periodic[Y]))
        along_x, along_y = (PETSc.Options().getInt(f"da_processors_{axis}", 0) for axis in "xy")
        self.split = split or choose_split(cells, comm.size, (along_x, along_y))
        self.cuts = cuts or [choose_cuts(self._load(axis, load), self.split[axis]) for axis in (X, Y)]
        self.dm = self._decompose()
        self.ranges = self.dm.getRanges()[::-1]
        self.owned_shape = (self.ranges[X][1] - self.ranges[X][0], self.ranges[Y][1] - self.ranges[Y][0])
        self.shape = (self.owned_shape[X] + 2 * GHOSTS, self.owned_shape[Y] + 2 * GHOSTS)
        self.stride = whole_tiles(self.shape[Y], 8)  # lines start on cache lines
        self.size = whole_tiles(self.shape[X] * self.stride) + GROUP + TILE  # by which kernels overrun

        line, column = np.divmod(np.arange(self.size), self.stride)
        self.index = (line + self.ranges[X][0] - GHOSTS, column + self.ranges[Y][0] - GHOSTS)
        self.held = (line < self.shape[X]) & (column < self.shape[Y])
        self.owned = self._within(X, *self.ranges[X]) & self._within(Y, *self.ranges[Y])
        self.numbers = np.full(self.size, -1, PETSc.IntType)  # in PETSc's global order; -1 outside the domain
        self.numbers[self.held] = self.dm.getLGMap().getIndices()
        first_owned = GHOSTS * self.stride
        self.run = slice(first_owned, first_owned + whole_tiles(self.owned_shape[X] * self.stride))
        self._forests: dict[tuple[tuple[int, int], Reads | None], tuple[PETSc.SF, dict[str, int]]] = {}
        self._ghost_sources = self._find_ghost_sources()

    def _load(self, axis: int, wet: tuple[Array, Array] | None) -> Array:
        """Land takes memory and is copied, but most of the arithmetic passes it by."""
        return np.full(self.cells[axis], self.cells[1 - axis]) + (0 if wet is None else wet[axis])

    def _decompose(self) -> PETSc.DMDA:
        cuts = [[*self.cuts[axis], self.points[axis]] for axis in (Y, X)]
        return PETSc.DMDA().create(
            dim=2,
            sizes=self.points[::-1],
            proc_sizes=self.split[::-1],
            ownership_ranges=[[end - start for start, end in pairwise(cut)] for cut in cuts],
            boundary_type=["periodic" if wraps else "ghosted" for wraps in self.periodic[::-1]],
            stencil_type="box",
            stencil_width=GHOSTS,
            comm=self.comm,
        )

    def _within(self, axis: int, start: int, end: int) -> Array:
        return (self.index[axis] >= start) & (self.index[axis] < end)

    def _find_ghost_sources(self) -> tuple[Array, Array, Array, Array]:
        """Return each ghost's point here, and its owner, its point there and the size of a field there."""
        ghosts = np.flatnonzero(~self.owned & (self.numbers >= 0))
        layouts = np.array(self.comm.allgather((*self.owned_shape, self.size, self.stride)))
        firsts = np.r_[0, np.cumsum(layouts[:, X] * layouts[:, Y])]
        owners = np.searchsorted(firsts, self.numbers[ghosts], side="right") - 1
        line, column = np.divmod(self.numbers[ghosts] - firsts[owners], layouts[owners, Y])
        there = (line + GHOSTS) * layouts[owners, 3] + column + GHOSTS
        return ghosts, owners, there, layouts[owners, 2]

    def exchange(self, fields: Array, reads: Reads | None = None) -> None:
        """Fill the ghosts of contiguous fields from their owners: all, or those that a stencil `reads`."""
        count = fields.size // self.size
        TRAFFIC["exchanges"] += 1
        TRAFFIC["fields"] += count if reads is None else math.ceil(len(fields) * _share_of_ghosts(reads))
        if self.comm.size == 1:
            if any(self.periodic):
                copy_points(fields.reshape(-1, self.size, copy=False), *self._ghost_sources[::2])
            return
        shape = (1, count) if reads is None else (len(fields), count // len(fields))
        if (shape, reads) not in self._forests:
            self._forests[shape, reads] = self._forest(shape, reads)
        forest, sent = self._forests[shape, reads]
        TRAFFIC.update(sent)
        forest.bcastBegin(MPI.DOUBLE, fields, fields, MPI.REPLACE)
        forest.bcastEnd(MPI.DOUBLE, fields, fields, MPI.REPLACE)

    def _forest(self, shape: tuple[int, int], reads: Reads | None) -> tuple[PETSc.SF, dict[str, int]]:
        """Return the plan of an exchange of (row, field), and what comes to this rank by it."""
        ghosts, owners, there, sizes = self._ghost_sources
        is_read = np.full((shape[1], len(ghosts)), reads is None)
        for own, i, j in reads or ():
            is_read[own] |= np.roll(self.owned, i * self.stride + j)[ghosts]
        field, k = np.nonzero(np.tile(is_read, (shape[0], 1)))
        leaves, remote = ghosts[k] + field * self.size, np.c_[owners[k], there[k] + field * sizes[k]]
        forest, foreign = PETSc.SF().create(self.comm), owners[k][owners[k] != self.comm.rank]
        forest.setGraph(
            math.prod(shape) * self.size, *(own.astype(PETSc.IntType).ravel() for own in (leaves, remote))
        )
        return forest, {"messages": len(np.unique(foreign)), "bytes": 8 * len(foreign)}

    def offset(self, axis: int) -> int:
        """Return the distance in a flat field to the next point along an axis."""
        return self.stride if axis == X else 1

    def shifted(self, field: Array, axis: int, by: int) -> Array:
        """Return, at each point, the value `by` points further along; meaningless at the outermost ghosts."""
        return np.roll(field, -by * self.offset(axis), axis=-1)

    def positions(self, stagger: Stagger) -> Array:
        """Return x and y of each point, in the user's coordinates."""
        return self.from_corner(stagger) + np.array(self.origin)[:, None]

    def from_corner(self, stagger: Stagger) -> Array:
        """Return how far each point lies from the domain's south-west corner, along x and y."""
        index = [
            np.mod(i, n) if wraps else i
            for i, n, wraps in zip(self.index, self.cells, self.periodic, strict=True)
        ]
        return (np.array(index) + np.array(stagger.value)[:, None]) * self.spacing

    def inside(self, stagger: Stagger) -> Array:
        """Mark the points in the domain or on its edge."""
        marked = self.held.copy()
        for axis in (X, Y):
            if not self.periodic[axis]:
                marked &= self._within(axis, 0, self.cells[axis] + (stagger.value[axis] == 0))
        return marked

    def block(self, fields: Array) -> Array:
        """Return a view of the owned points, with x and y as the last two axes."""
        whole = fields[..., : self.shape[X] * self.stride].reshape(*fields.shape[:-1], -1, self.stride)
        return whole[..., GHOSTS:-GHOSTS, GHOSTS : self.shape[Y] - GHOSTS]

    def unsplit(self) -> "Grid":
        """Return the whole grid, for this rank alone."""
        return Grid(MPI.COMM_SELF, self.cells, self.spacing, self.periodic, (1, 1), origin=self.origin)

    def halved(self) -> "Grid | None":
        """Return the grid of twice the spacing, split alike, if the cells and the ranks allow it."""
        if self.cells[X] % 2 or self.cells[Y] % 2:
            return None
        cells = (self.cells[X] // 2, self.cells[Y] // 2)
        cuts = [[cut // 2 for cut in along] for along in self.cuts]  # each part lies under this grid's
        if any(np.diff([*along, n]).min() < LEAST_CELLS for along, n in zip(cuts, cells, strict=True)):
            return None
        spacing = 2 * self.spacing
        return Grid(self.comm, cells, spacing, self.periodic, self.split, cuts=cuts, origin=self.origin)
