"""A layer's equations behind the dynamics interface."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg.blas import daxpy

from mpido.arrays import Array
from mpido.discretisation.compiled import RowLayout
from mpido.discretisation.grid import FACES, Stagger
from mpido.discretisation.grid_dynamics import TURN_PER_STEP, GridDynamics
from mpido.discretisation.grid_space import GridSpace
from mpido.discretisation.pressure import PressureProjection
from mpido.discretisation.terms import Equations
from mpido.dynamics.interface import Batch
from mpido.dynamics.state_space import Points
from mpido.models.ocean.basin import Basin
from mpido.models.ocean.drying import dry_place
from mpido.models.ocean.model import OceanModel
from mpido.models.ocean.plane_waves import plane_waves
from mpido.models.ocean.side_levels import SideLevel
from mpido.models.ocean.waters import depth_of


class OceanSpace(GridSpace):
    """The state's vectors lie along the grid's axes, and maps show them eastward and northward.

    `parts` are the fields that add up to a variable wherever that is read.
    """

    def __init__(
        self, basin: Basin, layout: RowLayout, weights: Array, parts: Mapping[str, Sequence[str]]
    ) -> None:
        super().__init__(basin.grid, layout, weights, basin.wet)
        self.parts = parts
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
        def whole(variable: str) -> Array:
            first, *others = (
                GridSpace.to_output(self, rows, name) for name in self.parts.get(variable, [variable])
            )
            return sum(others, first)

        if variable not in self.vectors:
            return whole(variable)
        along_x, along_y = map(whole, self.vectors[variable])
        turned = (along_x + 1j * along_y) * self.turn
        return np.real(turned) if variable == self.vectors[variable][0] else np.imag(turned)


class OceanDynamics(GridDynamics):
    """An ocean's equations. The flow is projected only under a rigid `lid`."""

    def __init__(
        self,
        model: OceanModel,
        basin: Basin,
        equations: Equations,
        lid: PressureProjection | None,
        side_levels: Sequence[SideLevel] = (),
    ) -> None:
        self.model, self.basin, self.lid, self.side_levels = model, basin, lid, side_levels
        self.plane_waves = plane_waves(model, equations) if model.takes_maps else None
        super().__init__(basin.grid, lambda _: equations, list(model.uncertain), model.typical_time.length)

    def _space(self, weights: Array, wet: Array) -> GridSpace:
        parts = {name: [name, *(f"{own}_{name}" for own in self.model.ocean.currents)] for name in "uv"}
        if waves := self.plane_waves:
            parts = {name: [name] for name in waves.flow}
            for process in waves.processes:
                for variable, component in np.argwhere(process.shows):
                    parts[waves.flow[variable]].append(process.fields[component][0])
        return OceanSpace(self.basin, self.layout, weights, parts)

    def _pressure(self) -> tuple[PressureProjection | None, Array]:
        return self.lid, self.basin.wet

    def euler_step(self, start: Array, batch: Batch, time: float, step: float, out: Array) -> None:
        super().euler_step(start, batch, time, step, out)
        self._add_others(batch, time, step, out)

    def _add_others(self, batch: Batch, time: float, step: float, out: Array) -> None:
        """Add the slow terms that are not stencils."""
        for level in self.side_levels:
            level.add(batch, time, step, out)
        for changed, source, rate in self.plane_waves.couplings if self.plane_waves else ():
            for row, new in zip(batch.fields, out, strict=True):
                daxpy(row[self.layout.whole(source)], new[self.layout.whole(changed)], a=step * rate)

    def first_guess(self, parameters: Array, time: float) -> Array:
        rows, analysis = super().first_guess(parameters, time), self.model.series.get("initial", {})
        for name in analysis.keys() & self.layout.fields.keys():
            entries, points = self.space.entries(name)
            places = np.column_stack([points["x"], points["y"]])
            if name == "eta":
                rows[:, entries] += analysis[name].at(places)(time)
                continue
            bearings = self.basin.bearings["uv".index(name)][:, entries % self.grid.size]
            rows[:, entries] += sum(
                analysis[own].at(places)(time) * bearings[k] for k, own in enumerate("uv")
            )
        if analysis:
            self.constrain(Batch(rows, parameters), time)
        return rows

    def breach(self, row: Array, parameters: Array) -> str:
        if not self.model.ocean.has_surface:
            return ""
        return dry_place(self.model, self.layout, self._at_rest, row, parameters)

    @cached_property
    def _at_rest(self) -> list[Array]:
        x, y = self.grid.positions(Stagger.CENTRE)
        return [self.basin.wet * depth_of(self.model, x, y, k) for k in range(len(self.model.ocean.floors))]

    def _decay(self, batch: Batch, time: float) -> float:
        return max([super()._decay(batch, time), *(level.decay(batch) for level in self.side_levels)])

    def stable_step(self, batch: Batch, time: float) -> float:
        """Without waves the drag may set the step, and a decay at the limit of stability is far too slow."""
        step = super().stable_step(batch, time) / (1 if self.equations.waves else 2)
        fadings = [-rate for *_, rate in self.plane_waves.couplings] if self.plane_waves else []
        return min(step, TURN_PER_STEP * self.time_scale, 1 / max([1e-300, *fadings]))

    def perturbations(self) -> Array:
        """Random processes start at their own full size, though the prior multiplies these by its spread."""
        families = [self._rows_of(make(self.model.filter.noise_shapes)) for make in self.equations.shapes]
        families += [
            self._rows_of(field.shapes()) / self.model.prior.spread for field in self.equations.random
        ]
        return self._joined(families)

    @cached_property
    def _alone(self) -> None:
        """The equations are written for this split of the grid."""

    def coarsened(self) -> None:
        """A coarser coast would be another basin."""
