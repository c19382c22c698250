"""From a split grid to whole fields on each rank and back, and a transform that works so inside a KSP."""

import math
from functools import lru_cache, partial

import numpy as np
from petsc4py import PETSc

from mpido.arrays import Array
from mpido.discretisation.grid import Grid
from mpido.discretisation.transform import TransformSolver
from mpido.parallel.mpi_communicator import TRAFFIC

KEPT_COUNTS = 3  # of rows. A cycle solves for two or three, which change with the rank.


class Redistribution:
    """Each rank holds its part of some items, of so many fields each, and gets its share of them whole."""

    def __init__(self, grid: Grid, items: int, fields: int = 1) -> None:
        self.comm = comm = grid.comm
        self.parts = [tuple(slice(*span) for span in ranges) for ranges in comm.allgather(grid.ranges)]
        shares = (grid.communicator.share(items, rank) for rank in range(comm.size))
        counts = fields * np.array([share.stop - share.start for share in shares])
        self.whole = np.zeros((counts[comm.rank], *grid.points))
        shapes = [self.whole[:, *part].shape for part in self.parts]
        self.sent, self.received = counts * np.prod(grid.owned_shape), np.array([*map(math.prod, shapes)])
        self.buffer = np.zeros(self.whole.size)
        pieces = np.split(self.buffer, self.received.cumsum()[:-1])
        self.pieces = [piece.reshape(shape) for piece, shape in zip(pieces, shapes, strict=True)]

    def out(self, parts: Array) -> Array:
        """Return this rank's whole fields, given its contiguous part of them all."""
        away = parts.nbytes - self.pieces[self.comm.rank].nbytes
        TRAFFIC.update(messages=2 * (self.comm.size - 1), bytes=2 * away)
        self.comm.Alltoallv([parts, self.sent], [self.buffer, self.received])
        for piece, part in zip(self.pieces, self.parts, strict=True):
            self.whole[:, *part] = piece
        return self.whole

    def back(self, parts: Array) -> None:
        for piece, part in zip(self.pieces, self.parts, strict=True):
            piece[:] = self.whole[:, *part]
        self.comm.Alltoallv([self.buffer, self.received], [parts, self.sent])


class RedistributedSolver:
    """A preconditioner that gives each rank some whole right-hand sides, and solves each exactly."""

    def __init__(self, grid: Grid, solver: TransformSolver) -> None:
        self.grid, self.solver = grid, solver
        self._redistribution = lru_cache(KEPT_COUNTS)(partial(Redistribution, grid))

    def apply(self, _: PETSc.PC, right: PETSc.Vec, out: PETSc.Vec) -> None:
        self.solve(right.array_r[None], out.array_w[None])

    def matApply(self, _: PETSc.PC, right: PETSc.Mat, out: PETSc.Mat) -> None:
        self.solve(right.getDenseArray(readonly=True).T, out.getDenseArray().T)

    def solve(self, right: Array, out: Array) -> None:
        grid, rows = self.grid, len(right)
        if grid.comm.size == 1:
            self.solver.solve(right.reshape(rows, *grid.points), out.reshape(rows, *grid.points))
            return
        whole = (spread := self._redistribution(rows)).out(right)
        self.solver.solve(whole, whole)
        spread.back(out)
