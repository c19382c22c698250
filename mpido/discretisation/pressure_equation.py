"""The equation of the pressure on a rank's points, in the forms that its solvers take."""

import math

import numpy as np
from petsc4py import PETSc

from mpido.arrays import Array
from mpido.discretisation.anchors import anchors
from mpido.discretisation.grid import FACES, GHOSTS, Grid, Stagger, X, Y
from mpido.kernels.differences import Faces
from mpido.kernels.palette import palette_of


class PressureEquation:
    """As `PressureProjection` describes. It is large, and is kept only while a solver is made. Collective."""

    def __init__(
        self, grid: Grid, inverse_mass: Array, depth: Array | None = None, leak: Array | None = None
    ) -> None:
        self.grid, self.inverse_mass, self.depth, self.leak = grid, inverse_mass, depth, leak
        self.conductance = conductance = inverse_mass if depth is None else inverse_mass * depth
        self.cells = grid.inside(Stagger.CENTRE)
        along_x, along_y = (conductance[axis] + grid.shifted(conductance[axis], axis, 1) for axis in (X, Y))
        self.diagonal = self.cells * (along_x + along_y + (0 if leak is None else leak))
        self.wet = self.diagonal > 0
        self.open_ends = tuple(
            (self._is_open(axis, 0), self._is_open(axis, grid.cells[axis])) for axis in (X, Y)
        )

    def faces(self) -> Faces:
        grid = self.grid
        palette = palette_of(self.conductance * grid.owned, grid.run)
        return Faces(palette, grid.size, grid.stride, GHOSTS, grid.cells[Y], grid.periodic[Y])

    def _is_open(self, axis: int, index: int) -> bool:
        faces = self.conductance[axis, self.grid.owned & (self.grid.index[axis] == index)]
        return not self.grid.periodic[axis] and bool(self.grid.communicator.max(float(faces.any())))

    def anchoring(self) -> Array:
        """Return what to add to the diagonal, to fix the pressure in closed bodies of water. Collective."""
        if self.leak is not None:
            return np.zeros(self.grid.size)
        return self.diagonal * anchors(self.grid, self.conductance, self.diagonal)

    def _entries(self) -> tuple[Array, Array, Array]:
        """Return this rank's rows, columns and values, in PETSc's order. Land has none."""
        grid, own = self.grid, np.flatnonzero(self.grid.owned & self.wet)
        columns, values = [grid.numbers[own]], [(self.diagonal + self.anchoring())[own]]
        for axis in (X, Y):
            for side in (-1, 1):
                neighbour = own + side * grid.offset(axis)
                columns.append(grid.numbers[neighbour])
                values.append(-self.conductance[axis, np.maximum(own, neighbour)] * self.wet[neighbour])
        real = np.concatenate(values) != 0
        return np.tile(columns[0], 5)[real], np.concatenate(columns)[real], np.concatenate(values)[real]

    def matrix(self) -> PETSc.Mat:
        grid, (rows, columns, values) = self.grid, self._entries()
        land = grid.numbers[grid.owned & ~self.wet]
        matrix = PETSc.Mat().createAIJ(((math.prod(grid.owned_shape), None),) * 2, comm=grid.comm)
        matrix.setPreallocationCOO(np.r_[rows, land], np.r_[columns, land])
        matrix.setValuesCOO(np.r_[values, np.ones(len(land))])
        matrix.setOption(PETSc.Mat.Option.SPD, True)
        return matrix

    def altered_faces(self) -> tuple[Array, Array, Array]:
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
