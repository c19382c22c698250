"""Direct solvers inside a PETSc KSP."""

import math

import numpy as np
from petsc4py import PETSc

from mpido.arrays import Array
from mpido.grid.factor import FactorSolver
from mpido.grid.grid import Grid
from mpido.grid.transform import TransformSolver
from mpido.parallel.team import TRAFFIC


class DealtSolver:
    """A preconditioner that deals whole right-hand sides out to the ranks, and solves each exactly."""

    def __init__(self, grid: Grid, solver: TransformSolver | FactorSolver) -> None:
        self.grid, self.solver = grid, solver
        self.parts = [tuple(slice(*span) for span in ranges) for ranges in grid.comm.allgather(grid.ranges)]
        self.plans: dict[int, tuple] = {}

    def apply(self, _: PETSc.PC, right: PETSc.Vec, out: PETSc.Vec) -> None:
        self.solve(right.array_r[None], out.array_w[None])

    def matApply(self, _: PETSc.PC, right: PETSc.Mat, out: PETSc.Mat) -> None:
        self.solve(right.getDenseArray(readonly=True).T, out.getDenseArray().T)

    def solve(self, right: Array, out: Array) -> None:
        grid, rows = self.grid, len(right)
        if grid.comm.size == 1:
            self.solver.solve(right.reshape(rows, *grid.points), out.reshape(rows, *grid.points))
            return
        if rows not in self.plans:
            self.plans[rows] = self._plan(rows)
        whole, pieces, buffer, received, sent = self.plans[rows]
        TRAFFIC.update(
            messages=2 * (grid.comm.size - 1), bytes=2 * (right.nbytes - pieces[grid.comm.rank].nbytes)
        )
        grid.comm.Alltoallv([right, sent], [buffer, received])
        for piece, part in zip(pieces, self.parts, strict=True):
            whole[:, *part] = piece
        self.solver.solve(whole, whole)
        for piece, part in zip(pieces, self.parts, strict=True):
            piece[:] = whole[:, *part]
        grid.comm.Alltoallv([buffer, received], [out, sent])

    def _plan(self, rows: int) -> tuple:
        comm = self.grid.comm
        dealt = np.diff(rows * np.arange(comm.size + 1) // comm.size)
        whole = np.zeros((dealt[comm.rank], *self.grid.points))
        shapes = [whole[:, *part].shape for part in self.parts]
        received, buffer = np.array([math.prod(shape) for shape in shapes]), np.zeros(whole.size)
        pieces = [p.reshape(s) for p, s in zip(np.split(buffer, received.cumsum()[:-1]), shapes, strict=True)]
        return whole, pieces, buffer, received, dealt * np.prod(self.grid.owned_shape)
