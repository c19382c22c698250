"""A layer's equations behind the dynamics interface."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from mpido.arrays import Array
from mpido.discretisation.compiled import RowLayout
from mpido.discretisation.grid import FACES
from mpido.discretisation.grid_dynamics import TURN_PER_STEP, GridDynamics
from mpido.discretisation.grid_space import GridSpace
from mpido.discretisation.pressure import PressureProjection
from mpido.discretisation.terms import Equations
from mpido.dynamics.interface import Batch
from mpido.dynamics.state_space import Points
from mpido.models.ocean.basin import Basin, reciprocal
from mpido.models.ocean.model import OceanModel


class RigidLid:
    """Makes the transport H u divergence-free. `anchors` mark one cell in each closed body of water."""

    def __init__(self, basin: Basin, inverse_mass: Array, anchors: Array) -> None:
        depth = basin.face_depth / basin.mean_depth
        self.depth, self.per_depth = depth.ravel(), reciprocal(depth).ravel()
        self.projection = PressureProjection(basin.grid, inverse_mass * depth, anchors)

    def project(self, rows: Array) -> None:
        flow = rows[:, : len(self.depth)]
        flow *= self.depth
        self.projection.project(rows)
        flow *= self.per_depth


class OceanSpace(GridSpace):
    """The state's vectors lie along the grid's axes, and maps show them eastward and northward.

    `currents` name the random processes that add to u and v wherever those are read.
    """

    def __init__(self, basin: Basin, layout: RowLayout, weights: Array, currents: Sequence[str]) -> None:
        super().__init__(basin.grid, layout, weights, basin.wet)
        self.parts = {name: [name, *(f"{current}_{name}" for current in currents)] for name in "uv"}
        along_x, along_y = ([f.name for f in layout.fields.values() if f.stagger is p] for p in FACES)
        self.vectors = {name: pair for pair in zip(along_x, along_y, strict=True) for name in pair}
        x, y, (across, up), *_ = self.output_grid
        self.turn: Array | float = 1.0
        if basin.map_projection:
            self.turn = np.exp(-1j * basin.map_projection.north_angle(x[across, None], y[up]))

    def interpolation(self, variable: str, points: Points) -> sparse.csr_array:
        names = self.parts.get(variable, [variable])
        first, *others = (GridSpace.interpolation(self, name, points) for name in names)
        return sum(others, first)

    def to_output(self, rows: Array, variable: str) -> Array:
        if variable not in self.vectors:
            return super().to_output(rows, variable)
        along_x, along_y = (
            sum(GridSpace.to_output(self, rows, name) for name in self.parts.get(component, [component]))
            for component in self.vectors[variable]
        )
        turned = (along_x + 1j * along_y) * self.turn
        return np.real(turned) if variable == self.vectors[variable][0] else np.imag(turned)


class OceanDynamics(GridDynamics):
    """An ocean's equations. The flow is projected only under a rigid `lid`."""

    def __init__(self, model: OceanModel, basin: Basin, equations: Equations, lid: RigidLid | None) -> None:
        self.model, self.basin, self.lid = model, basin, lid
        super().__init__(basin.grid, lambda _: equations, list(model.uncertain), model.typical_time.length)

    def _space(self, weights: Array, wet: Array) -> GridSpace:
        return OceanSpace(self.basin, self.layout, weights, self.model.ocean.currents)

    def _pressure(self) -> tuple[RigidLid | None, Array]:
        return self.lid, self.basin.wet

    def stable_step(self, batch: Batch, time: float) -> float:
        """Without waves the drag may set the step, and a decay at the limit of stability is far too slow."""
        step = super().stable_step(batch, time) / (1 if self.equations.waves else 2)
        return min(step, TURN_PER_STEP * self.time_scale)

    def perturbations(self) -> Array:
        """Random processes start at their own full size, though the prior multiplies these by its spread."""
        families = [self._rows_of(make(self.model.filter.noise_shapes)) for make in self.equations.shapes]
        families += [
            self._rows_of(field.shapes()) / self.model.prior.spread for field in self.equations.random
        ]
        return self._joined(families)

    def coarsened(self) -> None:
        """A coarser coast would be another basin."""
