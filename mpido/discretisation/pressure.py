"""The projection that makes a flow divergence-free, and the choice of its solver."""

import math
from functools import cached_property

import numpy as np
from petsc4py import PETSc

from mpido.arrays import Array
from mpido.discretisation.anchors import anchors
from mpido.discretisation.dissection import DissectionSolver
from mpido.discretisation.grid import FACES, GHOSTS, Grid, Stagger, X, Y
from mpido.discretisation.redistribution import RedistributedSolver
from mpido.discretisation.transform import Rectangle, TransformSolver
from mpido.errors import Diverged, InputError, MpidoError
from mpido.kernels.differences import Faces, convergence, subtract_gradient
from mpido.kernels.palette import palette_of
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


class PressureProjection:
    """Subtracts inverse_mass * grad p from a flow so that no cell gains or loses any of depth * flow.

    `inverse_mass` (2, point) is zero on faces whose flow is given. The pressure is zero beyond the others
    on the domain's edge.

    With a `leak`, each cell takes in that times its pressure, as under a free surface: see `relax`.
    """

    def __init__(
        self, grid: Grid, inverse_mass: Array, depth: Array | None = None, leak: Array | None = None
    ) -> None:
        self.grid, self.depth, self.leak = grid, depth, leak
        self.conductance = conductance = inverse_mass if depth is None else inverse_mass * depth
        self.cells = grid.inside(Stagger.CENTRE)
        along_x, along_y = (conductance[axis] + grid.shifted(conductance[axis], axis, 1) for axis in (X, Y))
        self.diagonal = self.cells * (along_x + along_y + (0 if leak is None else leak))
        self.wet = self.diagonal > 0
        self.open_ends = tuple(
            (self._is_open(axis, 0), self._is_open(axis, grid.cells[axis])) for axis in (X, Y)
        )
        options = PETSc.Options()
        own_ksp = any(name.startswith("ksp_") for name in options.getAll())
        own_pc = options.hasName("pc_type")
        slabs = grid.split[Y] == 1 and not own_ksp  # whole lines need none of a KSP's copies
        exact = None if own_pc else self._transform_solver(slabs) or self._dissection_solver(inverse_mass)
        self.direct = exact is not None and not options.hasName("ksp_type")
        self._slab = exact if slabs and isinstance(exact, TransformSolver) else None
        self._dissection = exact if not own_ksp and isinstance(exact, DissectionSolver) else None
        # A row at a time stays in cache, but then each row reads the whole capacitance matrix.
        cached, alone = 2 * max(grid.size, CACHED_POINTS), grid.comm.size == 1
        self._by_rows = alone and self._slab is not None and self._slab.matrix_size <= cached
        self.ksp = None if self._slab or self._dissection else self._ksp(exact)
        if self._dissection:  # which has all that it needs, for the water alone
            del self.conductance, self.diagonal, self.depth, self.leak
        self._room: dict[int, tuple] = {}
        self._pressure = aligned_zeros(0, grid.size)

    @cached_property
    def faces(self) -> Faces:
        grid = self.grid
        palette = palette_of(self.conductance * grid.owned, grid.run)
        return Faces(palette, grid.size, grid.stride, GHOSTS, grid.cells[Y], grid.periodic[Y])

    def _is_open(self, axis: int, index: int) -> bool:
        faces = self.conductance[axis, self.grid.owned & (self.grid.index[axis] == index)]
        return not self.grid.periodic[axis] and bool(self.grid.communicator.max(float(faces.any())))

    def _anchoring(self) -> Array:
        """Return what to add to the diagonal, to fix the pressure in closed bodies of water. Collective."""
        if self.leak is not None:
            return np.zeros(self.grid.size)
        return self.diagonal * anchors(self.grid, self.conductance, self.diagonal)

    def _entries(self) -> tuple[Array, Array, Array]:
        """Return this rank's rows, columns and values, in PETSc's order. Land has none."""
        grid, own = self.grid, np.flatnonzero(self.grid.owned & self.wet)
        columns, values = [grid.numbers[own]], [(self.diagonal + self._anchoring())[own]]
        for axis in (X, Y):
            for side in (-1, 1):
                neighbour = own + side * grid.offset(axis)
                columns.append(grid.numbers[neighbour])
                values.append(-self.conductance[axis, np.maximum(own, neighbour)] * self.wet[neighbour])
        real = np.concatenate(values) != 0
        return np.tile(columns[0], 5)[real], np.concatenate(columns)[real], np.concatenate(values)[real]

    def _matrix(self) -> PETSc.Mat:
        grid, (rows, columns, values) = self.grid, self._entries()
        land = grid.numbers[grid.owned & ~self.wet]
        matrix = PETSc.Mat().createAIJ(((math.prod(grid.owned_shape), None),) * 2, comm=grid.comm)
        matrix.setPreallocationCOO(np.r_[rows, land], np.r_[columns, land])
        matrix.setValuesCOO(np.r_[values, np.ones(len(land))])
        matrix.setOption(PETSc.Mat.Option.SPD, True)
        return matrix

    def _altered_faces(self) -> tuple[Array, Array, Array]:
        """Return this rank's faces that differ from the rectangle's, as `TransformSolver` takes them."""
        grid, found = self.grid, []
        number = (grid.index[X] % grid.cells[X]) * grid.cells[Y] + grid.index[Y] % grid.cells[Y]
        number = np.where(self.cells, number, -1)
        for axis in (X, Y):
            plain = np.ones(grid.size)
            if not grid.periodic[axis]:
                for index, is_open in zip((0, grid.cells[axis]), self.open_ends[axis], strict=True):
                    plain[grid.index[axis] == index] = is_open
            change = self.conductance[axis] - plain
            matters = (self.wet | grid.shifted(self.wet, axis, -1)) & grid.owned & grid.inside(FACES[axis])
            faces = np.flatnonzero(matters & (change != 0))
            found.append((number[faces - grid.offset(axis)], number[faces], change[faces]))
        behind, ahead, changes = (np.concatenate(column) for column in zip(*found, strict=True))
        return behind, ahead, changes

    def _transform_solver(self, slabs: bool) -> TransformSolver | None:
        if self.leak is not None:
            return None
        grid, mine = self.grid, self._altered_faces()
        sizes = {"cells": math.prod(grid.cells), "height": grid.cells[Y], "ranks": grid.comm.size}
        sizes["faces"] = grid.comm.allreduce(len(mine[0]))
        if any(sizes[name] > limit for name, limit in TRANSFORM_LIMITS.items()):
            return None
        behind, ahead, changes = (grid.communicator.gather(column) for column in mine)
        box, faces = Rectangle(grid.cells, self.open_ends, grid.periodic), (behind, ahead, changes)
        if slabs:
            return TransformSolver(box, faces, grid.cuts[X], grid.comm.rank)
        return TransformSolver(box, faces)

    def _dissection_solver(self, inverse_mass: Array) -> DissectionSolver:
        depth = np.broadcast_to(1.0 if self.depth is None else self.depth, inverse_mass.shape)
        ground = self._anchoring() if self.leak is None else self.leak
        return DissectionSolver(self.grid, self.wet, inverse_mass, depth, ground)

    def _ksp(self, exact: TransformSolver | DissectionSolver | None) -> PETSc.KSP:
        grid, options = self.grid, PETSc.Options()
        ksp = PETSc.KSP().create(grid.comm)
        ksp.setOperators(self._matrix())
        ksp.setTolerances(rtol=1e-14, atol=TOLERANCE, max_it=1000)
        pc = ksp.getPC()
        if exact:
            ksp.setType("preonly")
            pc.setType("python")
            pc.setPythonContext(
                RedistributedSolver(grid, exact) if isinstance(exact, TransformSolver) else exact
            )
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

    def _sizes(self, rows: Array, source: Array | None) -> Array:
        """Return the norm of each row's flow and source, or one where it has none."""
        parts = [rows, rows[:, self.grid.size :], *([] if source is None else [source])]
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

    def _pressure_for(self, rows: Array) -> Array:
        if len(self._pressure) != len(rows):
            self._pressure = aligned_zeros(len(rows), self.grid.size)
        return self._pressure

    def project(self, rows: Array) -> None:
        """Project in place contiguous rows that start with the flows. Their ghosts are left unfilled."""
        TRAFFIC["projections"] += 1
        TRAFFIC["solves"] += len(rows)
        if self._dissection:
            self._dissection.project(rows)
        elif self.depth is None:
            self._project_transports(rows)
        else:
            flows = rows.reshape(len(rows), -1, self.grid.size, copy=False)[:, : Y + 1]
            flows *= self.depth
            self._project_transports(rows)
            flows /= np.where(self.depth, self.depth, 1)

    def _project_transports(self, rows: Array) -> None:
        if self._slab is None:
            self._project_by(self.ksp, rows)
        elif self._by_rows:
            self._slab.project_whole(rows, self.faces)
        else:
            self._slab.project_slab(rows, self.faces, self.grid.communicator)

    def _project_by(self, ksp: PETSc.KSP, rows: Array, source: Array | None = None) -> None:
        self.grid.exchange(rows)
        self.grid.exchange(pressure := self._solve(ksp, rows, source))
        subtract_gradient(self.faces, pressure, rows)

    def relax(self, rows: Array, source: Array) -> Array:
        """Project so that each cell's inflow and source (row, point) leak away, and return the pressure.

        The rows must hold transports, with no `depth` given.
        """
        TRAFFIC.update(projections=1, solves=len(rows))
        if self._dissection:
            self._dissection.project(rows, source, self._pressure_for(rows))
        else:
            self._project_by(self.ksp, rows, source)
        return self._pressure

    def close(self) -> None:
        """Free the solver, which PETSc would put off on several ranks. Collective."""
        if self.ksp:
            self.ksp.destroy()
        PETSc.garbage_cleanup(self.grid.comm)

    @property
    def at_once(self) -> int | None:
        """The number of members that are best taken together, if not all."""
        return max(CACHED_POINTS // self.grid.size, 1) if self._by_rows else None

    def _solve(self, ksp: PETSc.KSP, rows: Array, source: Array | None = None) -> Array:
        grid = self.grid
        (right, solution, matrices), pressure = self._room_for(len(rows)), self._pressure_for(rows)
        convergence(self.faces, rows, right)
        if source is not None:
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
        grid.block(pressure)[:] = solution
        return pressure
