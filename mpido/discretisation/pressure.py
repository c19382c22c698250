"""The projection that makes a flow divergence-free, and the choice of its solver."""

import math

import numpy as np
from petsc4py import PETSc

from mpido.arrays import Array
from mpido.discretisation.dissection import NO_ROWS, DissectionSolver
from mpido.discretisation.grid import Grid, X, Y
from mpido.discretisation.pressure_equation import PressureEquation
from mpido.discretisation.redistribution import RedistributedSolver
from mpido.discretisation.transform import Rectangle, TransformSolver
from mpido.errors import Diverged, InputError, MpidoError
from mpido.kernels.differences import convergence, subtract_gradient
from mpido.kernels.simd import aligned_zeros
from mpido.parallel.mpi_communicator import TRAFFIC

# The transform solver works on whole fields, with dense matrices as wide as the grid and the altered faces.
TRANSFORM_LIMITS = {"cells": 1_000_000, "height": 1200, "faces": 2500, "ranks": 32}
MULTIGRID = "hypre" if PETSc.Sys.hasExternalPackage("hypre") else "gamg"  # the best that a user can ask for
# One sweep down and one back up keep the cycle symmetric, at about half the cost of the default.
HYPRE_OPTIONS = {
    "pc_hypre_boomeramg_relax_type_down": "SOR/Jacobi",
    "pc_hypre_boomeramg_relax_type_up": "backward-SOR/Jacobi",
    "pc_hypre_boomeramg_no_CF": "true",
}
CACHED_POINTS = 50_000  # of a field, over the rows that stay in cache together
TOLERANCE = 1e-9  # of an iterative solve: the error left in a flow, as a share of that flow


def _transform_solver(equation: PressureEquation, slabs: bool) -> TransformSolver | None:
    if equation.leak is not None:
        return None
    grid, mine = equation.grid, equation.altered_faces()
    sizes = {"cells": math.prod(grid.cells), "height": grid.cells[Y], "ranks": grid.comm.size}
    sizes["faces"] = grid.comm.allreduce(len(mine[0]))
    if any(sizes[name] > limit for name, limit in TRANSFORM_LIMITS.items()):
        return None
    behind, ahead, changes = (grid.communicator.gather(column) for column in mine)
    box, faces = Rectangle(grid.cells, equation.open_ends, grid.periodic), (behind, ahead, changes)
    if slabs:
        return TransformSolver(box, faces, grid.cuts[X], grid.comm.rank)
    return TransformSolver(box, faces)


def _dissection_solver(equation: PressureEquation) -> DissectionSolver:
    depth = np.broadcast_to(1.0 if equation.depth is None else equation.depth, equation.inverse_mass.shape)
    ground = equation.anchoring() if equation.leak is None else equation.leak
    return DissectionSolver(equation.grid, equation.wet, equation.inverse_mass, depth, ground)


def _ksp(equation: PressureEquation, exact: TransformSolver | DissectionSolver | None) -> PETSc.KSP:
    grid, options = equation.grid, PETSc.Options()
    ksp = PETSc.KSP().create(grid.comm)
    ksp.setOperators(equation.matrix())
    ksp.setTolerances(rtol=1e-14, atol=TOLERANCE, max_it=1000)
    pc = ksp.getPC()
    if exact:
        ksp.setType("preonly")
        pc.setType("python")
        pc.setPythonContext(RedistributedSolver(grid, exact) if isinstance(exact, TransformSolver) else exact)
    else:
        ksp.setType("cg")
        is_hypre = options.getString("pc_type") == "hypre"
        for name, value in HYPRE_OPTIONS.items():
            if is_hypre and not options.hasName(name):
                options.setValue(name, value)
    try:
        ksp.setFromOptions()
        if ksp.getType() == "cg" and not PETSc.Options().hasName("ksp_norm_type"):
            ksp.setNormType(PETSc.KSP.NormType.NATURAL)  # the energy of the flow's error
        ksp.setUp()
    except PETSc.Error as error:
        if not PETSc.Options().getAll():
            raise
        cause = str(error).splitlines()[-1].partition("] ")[2] or error
        raise InputError(f"PETSc refused its options for the pressure: {cause}") from None
    return ksp


def _with_rows(room: Array, rows: int) -> Array:
    return room if len(room) == rows else aligned_zeros(rows, room.shape[1])


class FieldSolver:
    """Projects by way of whole fields of transport and pressure: by a transform of slabs, or by a KSP."""

    def __init__(self, equation: PressureEquation, inner: TransformSolver | PETSc.KSP) -> None:
        self.grid = grid = equation.grid
        self.depth, self.faces, self.inner = equation.depth, equation.faces(), inner
        # A row at a time stays in cache, but then each row reads the whole capacitance matrix.
        cached, alone = 2 * max(grid.size, CACHED_POINTS), grid.comm.size == 1
        self.by_rows = alone and isinstance(inner, TransformSolver) and inner.matrix_size <= cached
        self._room: dict[int, tuple] = {}
        self._pressure = aligned_zeros(0, grid.size)

    def project(self, rows: Array, source: Array = NO_ROWS, pressure: Array = NO_ROWS) -> None:
        """As `DissectionSolver.project`."""
        if self.depth is None:
            self._project_transports(rows, source, pressure)
            return
        flows = rows.reshape(len(rows), -1, self.grid.size, copy=False)[:, : Y + 1]
        flows *= self.depth
        self._project_transports(rows, source, pressure)
        flows /= np.where(self.depth, self.depth, 1)

    def _project_transports(self, rows: Array, source: Array, pressure: Array) -> None:
        if not isinstance(self.inner, TransformSolver):
            self._project_by(self.inner, rows, source, pressure)
        elif self.by_rows:
            self.inner.project_whole(rows, self.faces)
        else:
            self.inner.project_slab(rows, self.faces, self.grid.communicator)

    def _project_by(self, ksp: PETSc.KSP, rows: Array, source: Array, pressure: Array) -> None:
        if not len(pressure):
            pressure = self._pressure = _with_rows(self._pressure, len(rows))
        self.grid.exchange(rows)
        self.grid.block(pressure)[:] = self._solve(ksp, rows, source)
        self.grid.exchange(pressure)
        subtract_gradient(self.faces, pressure, rows)

    def _sizes(self, rows: Array, source: Array) -> Array:
        """Return the norm of each row's flow and source, or one where it has none."""
        parts = [rows, rows[:, self.grid.size :], *([source] if len(source) else [])]
        own = [np.einsum("ijk,ijk->i", block, block) for block in map(self.grid.block, parts)]
        squares = self.grid.communicator.sum(np.sum(own, axis=0))
        return np.sqrt(np.where(squares > 0, squares, 1.0))[:, None, None]

    def _room_for(self, rows: int) -> tuple:
        if rows not in self._room:
            self._room.clear()
            grid = self.grid
            right, solution = (aligned_zeros(rows, *grid.owned_shape) for _ in range(2))
            size = ((right[0].size, None), (None, rows))
            matrices = [
                PETSc.Mat().createDense(size, array=a.ravel(), comm=grid.comm) for a in (right, solution)
            ]
            self._room[rows] = right, solution, matrices
        return self._room[rows]

    def _solve(self, ksp: PETSc.KSP, rows: Array, source: Array) -> Array:
        grid = self.grid
        right, solution, matrices = self._room_for(len(rows))
        convergence(self.faces, rows, right)
        if len(source):
            right += grid.block(source)
        real = tuple(slice(grid.cells[axis] - grid.ranges[axis][0]) for axis in (X, Y))
        right[:, real[X].stop :] = right[:, :, real[Y].stop :] = 0
        if ksp.getType() == "preonly":
            ksp.matSolve(*matrices)
        else:
            right /= (sizes := self._sizes(rows, source))
            ksp.matSolve(*matrices)
            solution *= sizes
            iterations = len(rows) * ksp.getIterationNumber()  # PETSc tells of the last row only
            TRAFFIC["reductions"] += 2 * iterations
        reason = ksp.getConvergedReason()
        if reason == PETSc.KSP.ConvergedReason.DIVERGED_NANORINF:
            raise Diverged("the pressure is no longer finite")
        if reason < 0:
            name = next(k for k, v in vars(PETSc.KSP.ConvergedReason).items() if v == reason)
            raise MpidoError(f"the pressure solve failed: {name} after {ksp.getIterationNumber()} iterations")
        return solution


class PressureProjection:
    """Subtracts inverse_mass * grad p from a flow so that no cell gains or loses any of depth * flow.

    `inverse_mass` (2, point) is zero on faces whose flow is given. The pressure is zero beyond the others
    on the domain's edge.

    With a `leak`, each cell takes in that times its pressure, as under a free surface: see `relax`.
    """

    def __init__(
        self, grid: Grid, inverse_mass: Array, depth: Array | None = None, leak: Array | None = None
    ) -> None:
        equation, options = PressureEquation(grid, inverse_mass, depth, leak), PETSc.Options()
        own_ksp = any(name.startswith("ksp_") for name in options.getAll())
        slabs = grid.split[Y] == 1 and not own_ksp  # whole lines need none of a KSP's copies
        exact = None
        if not options.hasName("pc_type"):
            exact = _transform_solver(equation, slabs) or _dissection_solver(equation)
        self.ksp: PETSc.KSP | None = None
        self.solver: DissectionSolver | FieldSolver
        if isinstance(exact, DissectionSolver) and not own_ksp:
            self.solver = exact
        elif isinstance(exact, TransformSolver) and slabs:
            self.solver = FieldSolver(equation, exact)
        else:
            self.ksp = _ksp(equation, exact)
            self.solver = FieldSolver(equation, self.ksp)
        self.grid, self.wet, self._pressure = grid, equation.wet, aligned_zeros(0, grid.size)
        self.direct = exact is not None and not options.hasName("ksp_type")

    def project(self, rows: Array) -> None:
        """Project in place contiguous rows that start with the flows. Their ghosts are left unfilled."""
        TRAFFIC["projections"] += 1
        TRAFFIC["solves"] += len(rows)
        self.solver.project(rows)

    def relax(self, rows: Array, source: Array) -> Array:
        """Project so that each cell's inflow and source (row, point) leak away, and return the pressure.

        The rows must hold transports, with no `depth` given.
        """
        TRAFFIC.update(projections=1, solves=len(rows))
        self._pressure = _with_rows(self._pressure, len(rows))
        self.solver.project(rows, source, self._pressure)
        return self._pressure

    def close(self) -> None:
        """Free the solver, which PETSc would put off on several ranks. Collective."""
        if self.ksp:
            self.ksp.destroy()
        PETSc.garbage_cleanup(self.grid.comm)

    @property
    def at_once(self) -> int | None:
        """The number of members that are best taken together, if not all."""
        by_rows = isinstance(self.solver, FieldSolver) and self.solver.by_rows
        return max(CACHED_POINTS // self.grid.size, 1) if by_rows else None
