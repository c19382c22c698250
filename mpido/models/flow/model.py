"""The kind of model that `[flow]` selects."""

import math
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import shapely
from shapely import affinity

from mpido.arrays import Array
from mpido.errors import InputError
from mpido.mesh.outlines import built_in_outlines, read_outline
from mpido.models.domain import REFINEMENT, GridSettings
from mpido.models.flow.settings import Boundaries, FlowSettings, Obstacle
from mpido.models.fluid import FluidModel
from mpido.models.magnitudes import TimeScale
from mpido.models.model import CaseContext, Workload
from mpido.parallel.installed import require_petsc
from mpido.settings.mistakes import Key, Mistake
from mpido.settings.sections import setting

if TYPE_CHECKING:
    from mpi4py import MPI

    from mpido.dynamics.interface import Dynamics

PERTURBATIONS = 100
FIRST_CELLS = 10  # across a body, on the first grid of "auto"; with fewer the ranking is often wrong
USUAL_REYNOLDS = 100.0  # up to which the errors of a grid were measured


class FlowModel(FluidModel):
    table = "flow"

    flow: FlowSettings = setting(..., "The flow.")
    boundaries: Boundaries = setting(Boundaries(), "The four sides.")
    obstacle: Obstacle | None = setting(None, "A solid in the flow. One outline may hold several polygons.")

    @property
    def variables(self) -> tuple[str, ...]:
        return ("u", "v", *self.tracers)

    def build(self, comm: "MPI.Comm") -> "Dynamics":
        require_petsc()
        from mpido.models.flow.navier_stokes import flow_dynamics

        return flow_dynamics(self, comm)

    def names_allowed(self, key: Key) -> set[str]:
        sees_state = key[-1] == "reaction" or "forcing" in key
        return super().names_allowed(key) | set(self.variables if sees_state else ())

    def prepared(self, context: CaseContext) -> Self:
        if not self.grid:
            raise Mistake(("flow",), "[flow] needs [grid]")
        if not self.obstacle:
            return self
        if isinstance(outline := self.obstacle.outline, str) and outline.lower() not in built_in_outlines():
            outline = str(context.folder / outline)
        try:
            solid(obstacle := self.obstacle.model_copy(update={"outline": outline}))
        except InputError as error:
            raise Mistake(("obstacle", "outline"), str(error)) from None
        return self.model_copy(update={"obstacle": obstacle})

    def completed(self, context: CaseContext) -> Self:
        self.check_signs(self.diffusivities(), context.start)
        for name, side in self.boundaries:
            self.check_tracer_names(side.tracers, ("boundaries", name))
        if self.obstacle:
            _check_obstacle(self.obstacle, self.domain, self.boundaries)
        return self

    def is_land(self, x: Array, y: Array) -> Array:
        return shapely.intersects_xy(solid(self.obstacle), x, y) if self.obstacle else super().is_land(x, y)

    def own_time_scale(self) -> TimeScale:
        return TimeScale(self.flow.length / self.flow.speed, ("flow", "speed"), "flow.length over flow.speed")

    @property
    def feature_size(self) -> float:
        """The width of the smallest body, or else of a typical eddy."""
        if not self.obstacle:
            return min(self.flow.length, *self.domain.size)
        boxes = shapely.bounds(shapely.get_parts(solid(self.obstacle)))
        return float(np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(axis=1)).min())

    @property
    def cells_across(self) -> float | None:
        """Cells count for less where the boundary layer is thinner, as one over the root of Re."""
        if not self.obstacle:
            return None
        reynolds = self.flow.speed * self.feature_size / max(self.typical(self.flow.viscosity), 1e-300)
        return min(math.sqrt(USUAL_REYNOLDS / reynolds), 1) * self.feature_size / self.domain.width

    def cells_across_state(self, dynamics: Any, row: Array) -> float | None:
        from mpido.models.flow.resolution import cells_across_features

        return None if self.obstacle else cells_across_features(dynamics, row)

    def refined(self, times: int) -> Self:
        # Bodies of about one size get the same grid, so that its errors are alike for them.
        size = min(self.feature_size, min(self.domain.size) / 2)
        spacing = REFINEMENT ** (round(math.log(size, REFINEMENT)) - times) / FIRST_CELLS
        try:
            grid = GridSettings(size=self.domain.size, spacing=spacing, origin=self.domain.origin)
        except ValueError:
            raise Mistake(("grid", "spacing"), f'"auto" wants {spacing:g}, which is too fine here') from None
        model = self.model_copy(update={"grid": grid})
        model._refinements = times
        return model

    def workload(self) -> Workload:
        return Workload(self.likely_step(), 4, len(self.variables) - 1, PERTURBATIONS)


def _check_obstacle(obstacle: Obstacle, grid: GridSettings, boundaries: Boundaries) -> None:
    body, domain = solid(obstacle), shapely.box(*grid.bounds)
    if body.intersection(domain).area == 0 or body.covers(domain):
        raise Mistake(("obstacle",), "it lies outside the domain, or covers all of it")
    if max(np.ptp(np.reshape(body.bounds, (2, 2)), axis=0)) < grid.width:
        raise Mistake(("obstacle",), "it is smaller than a cell: lower grid.spacing")
    corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)]) * grid.size + grid.origin
    anticlockwise = ("south", "east", "north", "west")
    sides = {name: shapely.LineString(corners[k : k + 2]) for k, name in enumerate(anticlockwise)}
    for water in shapely.get_parts(domain.difference(body)):
        kinds = {side.kind for name, side in boundaries if water.intersection(sides[name]).length > 0}
        if "inflow" in kinds and not kinds & {"outflow", "periodic"}:
            raise Mistake(("obstacle",), "it cuts the inflow off from every outflow")


@lru_cache(maxsize=64)
def _outline(source: str | tuple, modified: float) -> shapely.Geometry:
    return read_outline(source)


def solid(obstacle: Obstacle) -> shapely.Geometry:
    """Return the obstacle, in its place."""
    source = obstacle.outline if isinstance(obstacle.outline, str) else tuple(obstacle.outline)
    modified = Path(source).stat().st_mtime if isinstance(source, str) and Path(source).is_file() else 0
    shape = affinity.scale(_outline(source, modified), *np.broadcast_to(obstacle.size, 2), origin=(0, 0))
    return affinity.translate(affinity.rotate(shape, obstacle.angle, origin=(0, 0)), *obstacle.centre)
