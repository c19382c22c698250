"""An exact projection for any coast, depth and split of the grid, which passes the land by.

Each rank writes the equations of the faces that it owns, so no ghosts are needed. It eliminates its cells by
a sparse factor, all but those that other ranks' faces touch too, which are left to `SharedCells`.
"""

from typing import NamedTuple

import numpy as np
from mpi4py import MPI
from petsc4py import PETSc
from scipy import sparse

from mpido.arrays import Array
from mpido.discretisation.factor import (
    Factor,
    dissection_order,
    eliminate,
    factorise,
    substitute,
    without_rim,
)
from mpido.discretisation.grid import FACES, Grid, X, Y
from mpido.discretisation.rim_coupling import coupling_of, from_rim, to_rim
from mpido.discretisation.shared_cells import SharedCells, channel_of
from mpido.kernels.compiling import Frequent, inlined, kernel
from mpido.kernels.simd import TILE, aligned_zeros, load, prefetch_line, splat, store

CHUNK = 128  # faces whose flows are turned from rows into tiles at once, in cache
NO_ROWS = np.zeros((0, 0))


class Network(NamedTuple):
    """A rank's faces that touch water, and its wet cells. A last unknown, of zero, stands for all else."""

    entries: Array  # of the faces, in a row
    behind: Array  # the unknown on either side
    ahead: Array
    depth: Array
    inverse_mass: Array
    points: Array  # of the cells
    unknowns: Array


@inlined
def _add_inflow(network: Network, rows: Array, lanes: Array, tiles: Array) -> None:
    for start in range(0, len(network.entries), CHUNK):
        entries = network.entries[start : start + CHUNK]
        for row in range(len(rows)):
            for k in range(len(entries)):
                lanes[k, row] = rows[row, entries[k]]
        for k in range(len(entries)):
            face = np.uint64(start + k)
            flux = splat(network.depth[face]) * load(lanes, k * TILE)
            behind, ahead = np.int64(network.behind[face]) * TILE, np.int64(network.ahead[face]) * TILE
            store(tiles, behind, load(tiles, behind) - flux)
            store(tiles, ahead, load(tiles, ahead) + flux)


@inlined
def _subtract_gradient(network: Network, tiles: Array, lanes: Array, rows: Array) -> None:
    for start in range(0, len(network.entries), CHUNK):
        entries = network.entries[start : start + CHUNK]
        for k in range(len(entries)):
            face = np.uint64(start + k)
            behind, ahead = np.int64(network.behind[face]) * TILE, np.int64(network.ahead[face]) * TILE
            store(
                lanes,
                k * TILE,
                splat(network.inverse_mass[face]) * (load(tiles, ahead) - load(tiles, behind)),
            )
        for row in range(len(rows)):
            for k in range(0, len(entries) - 1, 16):  # the next chunk's lines, of either flow
                prefetch_line(rows, row * rows.shape[1] + np.int64(entries[k]) + CHUNK // 2)
                prefetch_line(rows, row * rows.shape[1] + np.int64(entries[k + 1]) + CHUNK // 2)
            for k in range(len(entries)):
                rows[row, entries[k]] -= lanes[k, row]


@kernel
def _begin(network: Network, factor: Factor, rows: Array, source: Array, lanes: Array, tiles: Array) -> None:
    """Lay the inflows and sources of up to a tile of rows side by side, and eliminate."""
    for unknown in range(len(tiles)):
        store(tiles, unknown * TILE, splat(0.0))
    for k in range(CHUNK):
        store(lanes, k * TILE, splat(0.0))
    for cell in range(len(network.points) if len(source) else 0):
        for row in range(len(source)):
            tiles[network.unknowns[cell], row] = source[row, network.points[cell]]
    _add_inflow(network, rows, lanes, tiles)
    eliminate(factor, tiles)


@kernel
def _finish(
    network: Network, factor: Factor, rows: Array, pressure: Array, lanes: Array, tiles: Array
) -> None:
    store(tiles, (len(tiles) - 1) * TILE, splat(0.0))
    substitute(factor, tiles)
    _subtract_gradient(network, tiles, lanes, rows)
    for cell in range(len(network.points) if len(pressure) else 0):
        for row in range(len(pressure)):
            pressure[row, network.points[cell]] = tiles[network.unknowns[cell], row]


def _touching_ranks(grid: Grid, carries: Array) -> Array:
    """Return each cell's owner, and the ranks of its eastern and northern faces, if they carry any flow.

    `carries` (axis, point) marks this rank's faces.
    """
    rank = grid.comm.rank
    grid.exchange(marks := carries * (rank + 1.0))
    beyond = np.array([grid.shifted(marks[axis], axis, 1) for axis in (X, Y)]) - 1
    grid.exchange(ranks := np.vstack([np.full(grid.size, rank), np.where(beyond < 0, rank, beyond)]))
    return ranks.astype(np.int32)


def _in_order(grid: Grid, numbers: Array, is_shared: Array) -> Array:
    """Return the order of elimination of cells with these rising numbers. Shared ones keep their order."""
    index = np.divmod(numbers, grid.points[Y])
    seams = [(index[axis] == 0) & (grid.periodic[axis] and grid.split[axis] == 1) for axis in (X, Y)]
    on_seam = (seams[X] | seams[Y]) & ~is_shared  # a seam joins halves that a line would part
    plain = np.flatnonzero(~on_seam & ~is_shared)
    plain = plain[dissection_order(index[X][plain], index[Y][plain])]
    return np.concatenate([plain, np.flatnonzero(on_seam), np.flatnonzero(is_shared)])


def _equations(network: Network, ground: Array, size: int) -> tuple[sparse.csr_array, Array]:
    """Return the matrix of so many unknowns: what lies below its diagonal, and the sums of its rows."""
    conductance = network.depth * network.inverse_mass
    first, last = np.minimum(network.behind, network.ahead), np.maximum(network.behind, network.ahead)
    sums = np.bincount(first, conductance * (last == size), size + 1).astype(float)
    sums[network.unknowns] += ground[network.points]
    joins = (last < size) & (conductance > 0)
    return sparse.csr_array((-conductance[joins], (last[joins], first[joins])), (size, size)), sums[:size]


class DissectionSolver:
    """Solves as `PressureProjection` describes. Each cell takes in `ground` times its pressure.

    It is also a preconditioner, for a KSP that a user has asked for.
    """

    def __init__(self, grid: Grid, wet: Array, inverse_mass: Array, depth: Array, ground: Array) -> None:
        carries = np.array([(wet | grid.shifted(wet, k, -1)) & grid.inside(FACES[k]) for k in (X, Y)])
        carries &= grid.owned & (depth != 0)
        ahead, axes = np.nonzero(carries.T)
        behind, own = (
            ahead - np.array([grid.offset(X), grid.offset(Y)])[axes],
            np.flatnonzero(wet & grid.owned),
        )
        touched = np.r_[own, behind[wet[behind] & ~grid.owned[behind]]]
        i, j = (grid.index[axis][touched] % grid.points[axis] for axis in (X, Y))
        numbers, firsts, cells = np.unique(i * grid.points[Y] + j, return_index=True, return_inverse=True)
        ranks = _touching_ranks(grid, carries)[:, touched[firsts]]
        is_shared = (ranks != ranks[0]).any(axis=0)
        unknowns = np.full(grid.size, size := len(numbers), np.uint32)
        unknowns[touched] = _in_order(grid, numbers, is_shared).argsort()[cells]

        self.network = Network(
            entries=(axes * grid.size + ahead).astype(np.uint64),
            behind=unknowns[behind],
            ahead=unknowns[ahead],
            depth=depth[axes, ahead].astype(float),
            inverse_mass=inverse_mass[axes, ahead].astype(float),
            points=own.astype(np.uint64),
            unknowns=unknowns[own],
        )
        self.rim = rim = size - int(is_shared.sum())  # its first unknown
        self.factor, matrix, sums = factorise(*_equations(self.network, ground, size), rim)
        self.shared: SharedCells | None = None
        if grid.comm.allreduce(bool(is_shared.any()), op=MPI.LOR):
            self.factor, rest = without_rim(self.factor, size)
            self.outward = coupling_of(rest, rim, 0, size)
            self.inward = coupling_of((rest * (1 / self.factor.scales)).T, 0, rim, size)
            cells, ranks = numbers[is_shared], ranks[:, is_shared]
            self.shared = SharedCells(channel_of(grid.comm), grid.split, cells, ranks, matrix, sums)
        self.grid, self._lanes = grid, aligned_zeros(CHUNK, TILE)
        self._tiles = aligned_zeros(1, size + 1, TILE)
        self._begin, self._finish = Frequent(_begin), Frequent(_finish)
        self._to_rim, self._from_rim = Frequent(to_rim), Frequent(from_rim)

    def project(self, rows: Array, source: Array = NO_ROWS, pressure: Array = NO_ROWS) -> None:
        """Project in place. With a `source` (row, point), the `pressure` is set in this rank's wet cells."""
        parts = [slice(start, start + TILE) for start in range(0, len(rows), TILE)]
        tables = self.network, self.factor
        if not self.shared:  # one tile at a time stays nearer the cache
            for part in parts:
                self._begin(*tables, rows[part], source[part], self._lanes, self._tiles[0])
                self._finish(*tables, rows[part], pressure[part], self._lanes, self._tiles[0])
            return
        if len(self._tiles) < len(parts):
            self._tiles = aligned_zeros(len(parts), *self._tiles.shape[1:])
        work = list(zip(parts, all_tiles := self._tiles[: len(parts)], strict=True))
        for part, tiles in work:
            self._begin(*tables, rows[part], source[part], self._lanes, tiles)
        self._to_rim(self.outward, all_tiles, self.rim, room := self.shared.room(len(rows)))
        self.shared.solve(len(rows))
        self._from_rim(self.inward, room, self.rim, all_tiles)
        for part, tiles in reversed(work):  # the last may still be in cache
            self._finish(*tables, rows[part], pressure[part], self._lanes, tiles)

    def apply(self, _: PETSc.PC, right: PETSc.Vec, out: PETSc.Vec) -> None:
        grid = self.grid
        source, pressure = np.zeros((2, 1, grid.size))
        grid.block(source)[:] = right.array_r.reshape(grid.owned_shape)
        self.project(np.zeros((1, 2 * grid.size)), source, pressure)
        out.array_w[:] = grid.block(pressure).ravel()
