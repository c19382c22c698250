"""A direct Poisson solver for a rectangle with a few altered faces, such as those around an obstacle.

The rectangle's operator is diagonalised along y and tridiagonal along x. The altered faces change it by a
matrix of low rank, which a dense capacitance matrix makes up for (Buzbee and others 1971).
Ranks that each hold a slab of whole lines share a solve with one reduction; `mpido.kernels.slab` says how.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from mpido.arrays import Array
from mpido.kernels import slab
from mpido.kernels.compiling import Frequent
from mpido.kernels.differences import Faces
from mpido.kernels.palette import palette_of
from mpido.kernels.simd import LANES, TILE, aligned_zeros, whole_tiles
from mpido.kernels.thin import in_tiles
from mpido.kernels.waves import EVEN, OPEN, waves_of
from mpido.parallel.communicator import Communicator

NEGLIGIBLE = 1e-100  # a response that is dropped before its products become subnormal, and slow
UNFELT = 1e-18  # the share of a source that is lost in rounding


def _diagonal(cells: int, open_ends: tuple[bool, bool]) -> Array:
    diagonal = np.full(cells, 2.0)
    diagonal[[0, -1]] -= np.logical_not(open_ends)
    return diagonal


def _aligned(values: Array) -> Array:
    out = aligned_zeros(*values.shape)
    out[:] = values * (np.abs(values) > NEGLIGIBLE)
    return out


def _depths(pivots: Array) -> Array:
    """Return how many lines a source reaches in each tile of waves. Each line scales it by a pivot."""
    slowest = pivots.reshape(len(pivots), -1, TILE).max(axis=(0, 2))
    return np.sum(np.minimum(slowest, 1) ** np.arange(len(pivots))[:, None] > UNFELT, axis=0)


class Rectangle:
    """The operator without altered faces, as a tridiagonal matrix along x for each wave along y."""

    def __init__(
        self, cells: tuple[int, int], open_ends: tuple[tuple[bool, bool], ...], periodic: tuple[bool, bool]
    ) -> None:
        (self.nx, self.ny), self.periodic = cells, periodic
        south, north = (OPEN if is_open else EVEN for is_open in open_ends[1])
        self.transform, self.basis, values = waves_of(self.ny, None if periodic[1] else (south, north))
        self.diagonal = _diagonal(self.nx, open_ends[0])[:, None] + values
        if not np.any(open_ends):
            self.diagonal[0, 0] += 1  # fixes the constant, and changes nothing else where a solution exists
        self._pivots = self.pivots(slice(None))
        self._seam = self._unwrapped(0) - self._unwrapped(self.nx - 1) if periodic[0] else None
        self.diagonal[[0, -1]] += periodic[0]

    def pivots(self, lines: slice) -> Array:
        """Return reciprocal pivots, from eliminating these lines alone, last to first."""
        pivots, below = _aligned(self.diagonal[lines]), 0.0
        for line in pivots[::-1]:
            line[:] = below = 1 / (line - below)
        return pivots

    def _unwrapped(self, line: int) -> Array:
        out = np.zeros(self._pivots.shape)
        slab.respond(self._pivots, line, out)
        return out

    def response(self, line: int) -> Array:
        """Return the solution (x, wave) for a unit source of each wave on a line. Line -1 is no line."""
        if line < 0:
            return np.zeros(self._pivots.shape)
        out = self._unwrapped(line)
        if (seam := self._seam) is not None:  # Sherman and Morrison's formula
            out -= seam * (out[0] - out[-1]) / (1 + seam[0] - seam[-1])
        return out

    def beside(self, cuts: Array) -> Array:
        """Return the line before and the line after each slab, or -1."""
        lines = np.stack([cuts[:-1] - 1, cuts[1:]], axis=1)
        return lines % self.nx if self.periodic[0] else np.where(lines < self.nx, lines, -1)

    def capacitance(self, behind: Array, ahead: Array, changes: Array) -> tuple[Array, Array, Array]:
        """Return the lines and columns of the cells beside altered faces, and the capacitance matrix."""
        ends = np.r_[behind, ahead].astype(np.int64)
        touched, where = np.unique(ends[ends >= 0], return_inverse=True)
        face, signs = np.tile(np.arange(len(behind)), 2), np.repeat([-1.0, 1.0], len(behind))
        shape = (len(behind), len(touched))
        difference = sparse.coo_array((signs[ends >= 0], (face[ends >= 0], where)), shape).toarray()
        lines, columns = np.divmod(touched, self.ny)
        green, vectors = np.empty((len(touched), len(touched))), self.basis[columns]
        for line in np.unique(lines):
            green[lines == line] = vectors[lines == line] @ (self.response(line)[lines] * vectors).T
        weighted = changes[:, None] * difference
        # Singular where closed faces cut off the inside of a solid, whose pressure does not matter.
        inverse = np.linalg.pinv(np.eye(len(changes)) + weighted @ green @ difference.T, rcond=1e-10)
        return lines, columns, difference.T @ inverse @ weighted


class TransformSolver:
    """Solves (A + D^T diag(changes) D) p = b, on whole fields or on one of the slabs that `cuts` start.

    A is -h^2 times the Laplacian, with p = 0 beyond open ends and no flux through the others unless they
    are periodic. Each row of D is the difference across one altered face, from `behind` to `ahead`: cells
    numbered x * ny + y, or -1.
    """

    def __init__(
        self, box: Rectangle, faces: tuple[Array, Array, Array], cuts: Sequence[int] = (0,), rank: int = 0
    ) -> None:
        ends = np.array([*cuts, box.nx])
        first, end, beside = ends[rank], ends[rank + 1], box.beside(ends)
        lines, columns, capacitance = box.capacitance(*faces)
        altered, places = np.unique(lines, return_inverse=True)
        watched, pivots = np.r_[beside.ravel(), altered], box.pivots(slice(first, end))
        responses = np.array([box.response(line)[watched] for line in beside[rank]])
        responses[:, watched < 0] = 0
        for side, own in enumerate((first, end - 1)):  # the neighbour watches this slab's own end
            responses[side, np.flatnonzero(beside.ravel() == own)] += 1
        tiled = _aligned(in_tiles(capacitance.T))
        altering = slab.Altered(altered - first, places, columns, _aligned(box.basis), tiled)
        follows, leads = (beside[rank] >= 0).tolist()
        kinds, self._shape = palette_of(pivots.reshape(1, -1), slice(0, pivots.size)), pivots.shape
        self.slab = slab.Slab(
            box.transform, kinds, _depths(pivots), _aligned(responses), altering, rank, follows, leads
        )
        self._found, self.matrix_size = beside.size * pivots.shape[1] + len(lines), capacitance.size
        self._room: slab.SlabScratch | None = None
        self._project, self._begin, self._end = map(
            Frequent, (slab.project, slab.begin_projection, slab.end_projection)
        )

    def _room_for(self, rows: int, stride: int) -> slab.SlabScratch:
        if self._room is None or len(self._room.waves) < rows or self._room.gains.shape[1] != stride:
            (lines, width), watched = self._shape, self.slab.responses.shape[1]
            self._room = slab.SlabScratch(
                aligned_zeros(rows, lines, width),
                aligned_zeros(rows, whole_tiles(self._found)),
                aligned_zeros(rows, len(self.slab.altered.capacitance) * TILE),
                aligned_zeros(watched, width),
                aligned_zeros(3, width),
                *aligned_zeros(2, slab.STRIP, width),
                *aligned_zeros(2, slab.STRIP + 2 + TILE // LANES, stride),
            )
        return self._room

    def solve(self, right: Array, out: Array) -> None:
        """Solve for each whole field of (row, x, y); points beyond the cells are left alone."""
        slab.solve(self.slab, right, self._room_for(1, 0), out)

    def project_whole(self, rows: Array, faces: Faces) -> None:
        """Project rows of whole flows, one by one. Their ghosts are not read, and are left unfilled."""
        self._project(self.slab, faces, rows, self._room_for(1, faces.stride))

    def project_slab(self, rows: Array, faces: Faces, ranks: Communicator) -> None:
        """As `project_whole`, for all rows at once, together with any processes that hold other slabs."""
        room = self._room_for(len(rows), faces.stride)
        self._begin(self.slab, faces, rows, room)
        room.found[: len(rows)] = ranks.sum(room.found[: len(rows)])
        self._end(self.slab, faces, rows, room)
