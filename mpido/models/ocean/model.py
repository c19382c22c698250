"""The kind of model that `[ocean]` selects."""

import math
import zlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
from pydantic import PrivateAttr, model_validator

from mpido.arrays import Array, release_heap
from mpido.formulas.formula import Formula
from mpido.mesh.settings import MeshSettings
from mpido.models.fluid import FluidModel
from mpido.models.magnitudes import TimeScale, check_size
from mpido.models.method import Method
from mpido.models.model import CaseContext, Workload
from mpido.models.ocean.gauged import with_usual_errors
from mpido.models.ocean.holding import held_fields
from mpido.models.ocean.preparing import with_mesh, with_phases
from mpido.models.ocean.settings import AUTO, DAY, GRAVITY, OceanSettings, OceanSide, RandomProcess
from mpido.models.ocean.spectral_lines import spectral_lines
from mpido.models.ocean.waters import check_ocean, depth_of, error_length, sets_flow, wet_cells
from mpido.parallel.installed import require_petsc
from mpido.settings.mistakes import Key, Mistake, dotted
from mpido.settings.sections import ZERO, File, setting

if TYPE_CHECKING:
    from mpi4py import MPI

    from mpido.dynamics.interface import Dynamics
    from mpido.mesh.mesh import Mesh
    from mpido.models.ocean.coverage import Coverage
    from mpido.models.ocean.series import ForcingSeries

LONGEST_TIME_SCALE = 3 * 3600.0  # tides and inertial motions change the flow this quickly
SHORTEST_SPIN_UP = 8.0  # in time scales
TANGENT_MODES, TANGENT_SAMPLES = 19, 1000
SPLIT_GAIN = 2.5  # times longer, from which a semi-implicit step is worth its cost
MAP_FIELDS = 10  # that the filter for maps adds, about
SPLIT_STAGES = 8  # more copies of the rows than an explicit step keeps
PROCESS_UNITS = {"stress": "Pa", "current": "m/s", "sea_level": "m", "roughness": "1"}


class OceanModel(FluidModel):
    table = "ocean"
    in_si_units = True
    methods = ("do", "tangents")

    mesh: MeshSettings | File | None = setting(
        None, "An ocean's domain: a file from `mpido mesh`, or its options. grid.spacing is its resolution."
    )
    ocean: OceanSettings = setting(..., "An ocean, in place of a flow.")

    _series: "dict[str, dict[str, ForcingSeries]]" = PrivateAttr({})
    _coverage: "dict[str, list[Coverage]]" = PrivateAttr({})

    @model_validator(mode="before")
    @classmethod
    def _spacing_of_mesh(cls, given: Any) -> Any:
        if not given.get("mesh") and not given.get("grid"):
            raise ValueError("[ocean] needs [mesh] or [grid]")
        if "mesh" not in given or not isinstance(grid := given.get("grid"), dict):
            return given
        if grid.keys() != {"spacing"} or not isinstance(given["mesh"], dict):
            cause = "with the options of a [mesh], [grid] takes only spacing; with its file, nothing"
            raise ValueError(cause)
        return {**given, "grid": None, "mesh": {**given["mesh"], "resolution": grid["spacing"]}}

    @property
    def variables(self) -> tuple[str, ...]:
        return (*self.ocean.variables, *self.tracers)

    @property
    def map_projection(self) -> "Mesh | None":
        return cast("Mesh | None", self._map_projection)

    @property
    def series(self) -> "dict[str, dict[str, ForcingSeries]]":
        """What files give of the "wind", and of each side."""
        return self._series

    @property
    def sides(self) -> dict[str, OceanSide]:
        default = self.ocean.boundaries.default or OceanSide(kind="open" if self.mesh else "wall")
        return {name: side or default for name, side in self.ocean.boundaries if name != "default"}

    @property
    def open_sides(self) -> list[str]:
        return [name for name, side in self.sides.items() if side.kind == "open"]

    def build(self, comm: "MPI.Comm") -> "Dynamics":
        require_petsc()
        from mpido.models.ocean.building import OceanBuilder

        dynamics = OceanBuilder(self, comm).dynamics()
        release_heap()
        return dynamics

    def prepared(self, context: CaseContext) -> "OceanModel":
        model = with_mesh(self, context.folder, context.first) if self.mesh else self
        values = model.named_values()
        if not self.mesh and "f" in self.ocean.coriolis.names - {*values, *self.uncertain}:
            cause = "without a [mesh] the latitude is unknown, so give the Coriolis parameter"
            raise Mistake(("ocean", "coriolis"), cause)
        if self.ocean.initial.file and "kind" not in self.prior.model_fields_set:  # a spin-up would forget it
            model = model.model_copy(update={"prior": self.prior.model_copy(update={"kind": "kl"})})
        return model if context.is_truth else with_phases(model, values)

    def names_allowed(self, key: Key) -> set[str]:
        if key == ("ocean", "depth") or (key[0], key[-1]) == ("ocean", "reduced_gravity"):
            return {"x", "y"} if key[-1] == "depth" else set(self.uncertain)
        if "x" in (names := super().names_allowed(key)):
            names |= {"depth", "lon", "lat", "f"} if self.mesh else {"depth"}
        seen = {*self.ocean.variables[: 2 + self.ocean.has_surface], *self.tracers}
        return names | seen if key[-1] == "reaction" else names

    def completed(self, context: CaseContext) -> Self:
        ocean = self.ocean
        gravities = {("ocean", "below", name): own.reduced_gravity for name, own in ocean.below.items()}
        for key, gravity in [(("ocean",), ocean.reduced_gravity), *gravities.items()]:
            if gravity is not None and not np.all(gravity.evaluate(self.extremes()) > 0):
                cause = "it must be positive, for any parameters that the priors allow"
                raise Mistake((*key, "reduced_gravity"), cause)
        drags: dict[Key, Formula] = {("ocean", "drag", law): formula for law, formula in ocean.drag}
        drags |= {("ocean", "below", name, "coupling"): own.coupling for name, own in ocean.below.items()}
        self.check_signs(self.diffusivities() | drags, context.start)
        if ocean.wind.file or ocean.initial.file or any(side.parent for side in self.sides.values()):
            from mpido.models.ocean.forcing_files import read_series  # brings in pandas

            self._series, self._coverage = read_series(self, context.folder)
        check_ocean(self)
        check_size(self._greatest_depth(), ("ocean", "depth"))
        # Snapshots from other times would have the wrong tide and wind.
        prior = self.prior.model_copy(update={"window": self.prior.window or 0.0})
        is_plain = not (context.is_twin or self.prior.file or self.takes_maps)
        if self.gauged_sides and self.filter.process_noise and is_plain:
            ocean = with_usual_errors(self)
        return self.model_copy(update={"prior": prior, "ocean": ocean})

    def check_span(self, start: float, end: float) -> None:
        from mpido.models.ocean.forcing_files import check_coverage

        check_coverage(self, self._coverage, start, end)

    def derived_inputs(self, start: float, until: float) -> dict[str, Any]:
        mesh = self.map_projection
        derived: dict[str, Any] = {"the mesh's depth": mesh.depth} if mesh else {}
        for place, variables in self.series.items():
            for name, series in variables.items():
                past = (series.times >= 0) & (series.times <= until)
                checksum = zlib.crc32(series.times[past].tobytes() + series.values[past].tobytes())
                derived[f"the checksum of {name} in the {place} file, up to the last reading,"] = checksum
            if place in self.open_sides and "eta" in variables and not sets_flow(self, place):
                cycles = " ".join(f"{own * DAY / math.tau:.1f}" for own in self.lines_of_level(place))
                derived[f"the set of cycles a day at which the {place} side is held"] = cycles
        return derived

    @property
    def units(self) -> dict[str, str]:
        """Its tracers are in the units that their readings come in."""
        from mpido.observations.quantities import QUANTITIES

        units = {name: QUANTITIES[name].units for name in self.variables if name in QUANTITIES}
        for name in self.ocean.below:
            units |= {f"{name}_u": "m/s", f"{name}_v": "m/s", f"{name}_rise": "m"}
        for name, process in self.ocean.random.items():
            units |= dict.fromkeys(process.variables(name), PROCESS_UNITS[process.kind])
        return {name: {"psu": "1"}.get(unit, unit) for name, unit in units.items()}

    def is_land(self, x: Array, y: Array) -> Array:
        return depth_of(self, x, y) == 0

    def spread_sensors(self, count: int) -> list[tuple[float, float]]:
        from scipy.cluster.vq import kmeans2, vq

        cells = (np.argwhere(wet_cells(self)) + 0.5) * self.domain.width
        first = cells[np.linspace(0, len(cells) - 1, min(count, len(cells))).astype(int)]
        chosen = np.unique(vq(kmeans2(cells, first, minit="matrix")[0], cells)[0])
        x, y = (cells[chosen] + self.domain.origin).T
        if self.map_projection:
            lon, y = self.map_projection.to_lonlat(x, y)
            x, y = np.round((lon + 180) % 360 - 180, 5), y.round(5)
        return list(zip(x, y, strict=True))

    @property
    def error_shapes(self) -> int:
        of_currents = [self.ocean.random[name].shapes for name in self.ocean.currents]
        return max([self.filter.noise_shapes, *of_currents])

    @property
    def point_error(self) -> float:
        return self.ocean.point_error or 0.0

    @property
    def mappable(self) -> tuple[str, ...]:
        is_uniform = not (self.tracers or self.ocean.below) and all(
            own.kind in ("stress", "current") for own in self.ocean.random.values()
        )
        return (
            self.ocean.variables[: 2 + self.ocean.has_surface]
            if is_uniform and (self.filter.process_noise or self.ocean.random)
            else ()
        )

    @property
    def needs_local_analysis(self) -> bool:
        return self.takes_maps

    @property
    def ensemble_size(self) -> int:
        return 1 + len(self.uncertain) if self.takes_maps else super().ensemble_size

    def guessed(self, process: RandomProcess) -> dict[str, float]:
        """Return a process's size, length and memory, with first guesses for those that are to be learned."""
        size, memory = {
            "stress": (0.1, DAY),
            "current": (self.ocean.speed / 2, 30 * DAY),
            "sea_level": (0.1, 2 * DAY),
            "roughness": (0.5, 10 * DAY),
        }[process.kind]
        guesses = {
            "size": size,
            "length": error_length(self),
            "memory": 3 * process.period if process.period else memory,
        }
        return {
            key: guess if (own := getattr(process, key)) == AUTO else own or math.inf
            for key, guess in guesses.items()
        }

    @property
    def gauged_sides(self) -> list[str]:
        """The sides whose level a file gives, without their current."""
        levels = [name for name in self.open_sides if "eta" in self.series.get(name, {})]
        return [name for name in levels if self.ocean.layer == "free_surface" and not sets_flow(self, name)]

    def lines_of_level(self, side: str) -> list[float]:
        """Return the frequencies of a file's level, if they are few and no random surge adds more."""
        series = self.series.get(side, {}).get("eta")
        return spectral_lines(series) if series and not self.ocean.has_surge else []

    @property
    def method(self) -> Method:
        if self.filter.method != "auto":
            return self.filter.method
        return "tangents" if self.gauged_sides and not (self.reactions or self.is_local) else "do"

    @property
    def samples(self) -> int:
        return TANGENT_SAMPLES if self.method == "tangents" and not self._sets_samples else super().samples

    @property
    def most_modes(self) -> int:
        is_stated = self.method != "tangents" or self._sets_rank
        return super().most_modes if is_stated else TANGENT_MODES + len(self.uncertain)

    @property
    def usual_spin_up(self) -> float:
        """A sea that only files drive has nothing to follow before they begin, and soon settles."""
        usual, given = super().usual_spin_up, self.ocean.given_formulas
        starts = [
            series.times[0] for key, own in self.series.items() if key != "initial" for series in own.values()
        ]
        is_steady = not any(side.tides for side in self.sides.values()) and not any(
            "t" in f.names for f in given
        )
        if self.ocean.layer != "free_surface" or not (starts and is_steady):
            return usual
        return float(np.clip(-min(starts) / self.typical_time.length, SHORTEST_SPIN_UP, usual))

    @property
    def has_third_moments(self) -> bool:
        return self.ocean.advection and self.method == "do"

    def own_time_scale(self) -> TimeScale:
        memories = [own.memory / 2 for own in self.ocean.random.values() if own.memory and own.memory != AUTO]
        scale = min(error_length(self) / self.ocean.speed, LONGEST_TIME_SCALE, *memories)
        meaning = "the time scale, from ocean.length, ocean.speed and the memories,"
        return TimeScale(scale, ("ocean",), meaning)

    def _greatest_depth(self) -> float:
        if self.map_projection and not self.ocean.thickness:
            return float(self.map_projection.depth.max())
        x, y = self.domain.centres
        return float(
            np.sum([depth_of(self, x[:, None], y, k) for k in range(len(self.ocean.floors))], 0).max()
        )

    @property
    def gravity(self) -> float:
        """What the layer's waves typically feel."""
        reduced = self.ocean.reduced_gravity if self.ocean.layer == "reduced_gravity" else None
        return GRAVITY if reduced is None else self.typical(reduced)

    def _wave_speed(self) -> float:
        return math.sqrt(self.gravity * self._greatest_depth()) if self.ocean.has_surface else 0.0

    def _slow_step(self) -> float:
        """Return a guess at the step that all but gravity waves allow."""
        return min(0.55 * self.likely_step(), self.typical_time.length / 5, self.max_step or math.inf)

    @property
    def is_split(self) -> bool:
        """Whether gravity waves are stepped implicitly, which takes a speed that all samples share."""
        is_shared = self.ocean.layer != "reduced_gravity" or not (self.ocean.reduced_gravity or ZERO).names
        if self.takes_maps:  # whose errors' statistics are those of waves that nothing damps
            return False
        return is_shared and self._slow_step() > SPLIT_GAIN * self.likely_step(self._wave_speed())

    def step_bounds(self) -> Iterator[TimeScale]:
        yield from super().step_bounds()
        if self.ocean.layer == "free_surface":
            meaning = "the time in which a wave over this depth crosses a cell"
            yield TimeScale(self.domain.width / self._wave_speed(), ("ocean", "depth"), meaning)
        for name, process in self.ocean.random.items():
            if process.period:
                key = ("ocean", "random", name, "period")
                yield TimeScale(process.period / (2 * math.pi), key, f"a radian of {dotted(key)}")

    def workload(self) -> Workload:
        step = min(self.likely_step(self._wave_speed()), self.typical_time.length / 5)
        step = self._slow_step() if self.is_split else step
        solves = 4 if self.ocean.layer == "rigid_lid" or self.is_split else 0
        return Workload(
            step,
            solves,
            len(self.tracers) + 2,
            0 if self.takes_maps else self.filter.noise_shapes,
            snapshots=1,
            stages=SPLIT_STAGES * self.is_split,
            hidden_fields=MAP_FIELDS * self.takes_maps + held_fields(self),
        )
