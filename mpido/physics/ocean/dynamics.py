"""A layer's equations behind the dynamics interface."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from mpido.arrays import Array
from mpido.dynamics.interface import Batch
from mpido.grid.grid import Place
from mpido.grid.pressure import Projection
from mpido.physics.gridded import TURN_PER_STEP, GridDynamics
from mpido.physics.ocean.basin import Basin, reciprocal
from mpido.physics.terms import Equations


class RigidLid:
    """Makes the transport H u divergence-free. `anchors` mark one cell in each closed body of water."""

    def __init__(self, basin: Basin, mobility: Array, anchors: Array) -> None:
        depth = basin.face_depth / basin.mean_depth
        self.depth, self.per_depth = depth.ravel(), reciprocal(depth).ravel()
        self.projection = Projection(basin.grid, mobility * depth, anchors)

    def project(self, rows: Array) -> None:
        flow = rows[:, : len(self.depth)]
        flow *= self.depth
        self.projection.project(rows)
        flow *= self.per_depth


class OceanDynamics(GridDynamics):
    """The state's vectors lie along the grid's axes, and maps show them eastward and northward.

    `currents` name the random processes that add to u and v wherever those are read. `spread` is the
    factor that the prior will put on the perturbations, of which each field has so many `shapes`.
    """

    def __init__(
        self,
        basin: Basin,
        equations: Equations,
        parameters: Sequence[str],
        time_scale: float,
        lid: RigidLid | None = None,
        currents: Sequence[str] = (),
        spread: float = 1.0,
        shapes: int = 60,
    ) -> None:
        self.basin, self.lid, self.spread, self.shapes = basin, lid, spread, shapes
        super().__init__(basin.grid, lambda _: equations, parameters, time_scale)
        self.parts = {name: [name, *(f"{current}_{name}" for current in currents)] for name in "uv"}
        along_x, along_y = (
            [f.name for f in equations.fields if f.place is p] for p in (Place.WEST, Place.SOUTH)
        )
        self.vectors = {name: pair for pair in zip(along_x, along_y, strict=True) for name in pair}
        x, y = (centres[part] for centres, part in zip(self.canvas[:2], self.canvas.window, strict=True))
        self.turn = np.exp(-1j * basin.chart.north_angle(x[:, None], y)) if basin.chart else 1.0

    def _pressure(self) -> tuple[RigidLid | None, Array]:
        return self.lid, self.basin.wet

    def stable_step(self, batch: Batch, time: float) -> float:
        """Without waves the drag may set the step, and a decay at the limit of stability is far too slow."""
        step = super().stable_step(batch, time) / (1 if self.equations.waves else 2)
        return min(step, TURN_PER_STEP * self.time_scale)

    def perturbations(self) -> Array:
        """Random processes start at their own full size."""
        families = [self._rows_of(make(self.shapes)) for make in self.equations.shapes]
        families += [self._rows_of(field.shapes()) / self.spread for field in self.equations.random]
        return self._joined(families)

    def probe(self, variable: str, x: Array, y: Array) -> sparse.csr_array:
        first, *others = (
            GridDynamics.probe(self, name, x, y) for name in self.parts.get(variable, [variable])
        )
        return sum(others, first)

    def paint(self, rows: Array, variable: str) -> Array:
        if variable not in self.vectors:
            return super().paint(rows, variable)
        along_x, along_y = (
            sum(GridDynamics.paint(self, rows, name) for name in self.parts.get(component, [component]))
            for component in self.vectors[variable]
        )
        turned = (along_x + 1j * along_y) * self.turn
        return np.real(turned) if variable == self.vectors[variable][0] else np.imag(turned)

    def coarsened(self) -> None:
        """A coarser coast would be another basin."""
        return None
