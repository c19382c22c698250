"""The kind of model that `[column]` selects."""

import zlib
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pydantic import PrivateAttr, model_validator

from mpido.arrays import Array
from mpido.errors import InputError
from mpido.formulas import Formula
from mpido.models.column.forcing import CENTRES, SUN, Forcing
from mpido.models.column.levels import Levels
from mpido.models.column.settings import FLUXES, ColumnSettings
from mpido.models.magnitudes import TimeScale
from mpido.models.method import Method
from mpido.models.model import CaseContext, Model, Workload
from mpido.parallel.communicator import communicator_of
from mpido.settings.mistakes import Key, Mistake
from mpido.settings.sections import Section, setting

if TYPE_CHECKING:
    from mpi4py import MPI

    from mpido.dynamics.interface import Dynamics
    from mpido.dynamics.state_space import Points
    from mpido.models.column.inputs import Input

DAY = 86400.0
SCALES = {"u": 0.3, "v": 0.3, "temperature": 1.0, "salinity": 0.2}
UNITS = {"u": "m/s", "v": "m/s", "temperature": "degC", "salinity": "1"}
RESERVED = (*UNITS, *SUN, "depth", "light")
NEARBY = 100_000.0  # metres, within which a reading is of the column
FROM_FILES = {name: Formula(name) for name in FLUXES}
MEMBERS, MODES = 160, 32


class ColumnModel(Model):
    table = "column"
    in_si_units = True
    vectors_follow_map = False
    reads_means = True
    methods = ("members",)
    most_maps = 100_000

    column: ColumnSettings = setting(..., "A water column.")

    _inputs: "dict[str, Input]" = PrivateAttr({})
    _bin: float | None = PrivateAttr(None)
    _start: float = PrivateAttr(0.0)

    @model_validator(mode="before")
    @classmethod
    def _with_own_defaults(cls, given: Any) -> Any:
        """Members are dear, so they are few: enough for one Gaussian."""
        defaults: dict[str, dict[str, Any]] = {
            "do": {"max_modes": MODES, "tolerance": 1e-4},
            "filter": {"max_components": 1},
            "prior": {"kind": "given"},
        }
        if not all(isinstance(given.get(key, {}), dict) for key in defaults):
            return given
        tables = {key: own | given.get(key, {}) for key, own in defaults.items()}
        do = tables["do"]
        if isinstance(samples := do.get("samples"), int) and "max_modes" not in given["do"]:
            do["max_modes"] = max(min(MODES, samples // 5), 1)
        ranks = [rank for key in ("modes", "max_modes") if isinstance(rank := do.get(key), int)]
        do.setdefault("samples", max([MEMBERS, *(5 * rank for rank in ranks)]))
        return given | tables

    @property
    def profiles(self) -> tuple[str, ...]:
        """The variables that have depth."""
        return (*("uv" if self.column.physics else ""), *self.column.fields)

    @property
    def variables(self) -> tuple[str, ...]:
        return (*self.profiles, *self.column.random)

    @property
    def scales(self) -> dict[str, float]:
        return SCALES | {name: tracer.scale for name, tracer in self.column.tracers.items()}

    @property
    def levels(self) -> Levels:
        return Levels.of(self.column.depth, self.column.levels, self.column.top_cell)

    @property
    def inputs(self) -> "dict[str, Input]":
        """What the files give, by the names that formulas use. One of a variable's own is `given_NAME`."""
        return self._inputs

    @property
    def bin(self) -> float | None:
        """The time over which readings are averaged."""
        return self._bin

    @property
    def step(self) -> float:
        """Turbulent energy spreads by a cell a step at most, so it needs the shortest."""
        usual = 900.0 if self.column.mixing.scheme == "tke" else 1800.0
        return self.max_step or (usual if self.column.physics else 7200.0)

    @property
    def fluxes(self) -> dict[str, Formula]:
        """Those that the case or its files state. Bulk formulae give the others, if there is weather."""
        stated = {name: formula for name in FLUXES if (formula := getattr(self.column.surface, name))}
        return {name: FROM_FILES[name] for name in FLUXES if name in self.inputs} | stated

    @property
    def uses_weather(self) -> bool:
        has_wind = {"wind_u", "wind_v"} <= self.inputs.keys()
        return self.column.physics and has_wind and not {"heat_flux", "stress_u"} <= self.fluxes.keys()

    @property
    def learns_heat_bias(self) -> bool:
        return self.column.physics and not self.column.surface.heat_bias.names.isdisjoint(self.uncertain)

    @property
    def initial_formulas(self) -> dict[str, Formula]:
        return {name: own.initial or Formula(f"given_{name}") for name, own in self.column.fields.items()}

    def first_profiles(self, parameters: Mapping[str, Array], time: float, members: int) -> Array:
        """Return (member, variable, level). The water starts at rest."""
        forcing = Forcing(self, np.array([time]), parameters)
        out = np.zeros((members, len(self.profiles), self.column.levels))
        for name, formula in self.initial_formulas.items():
            out[:, self.profiles.index(name)] = forcing(formula, CENTRES)[0].T
        return out

    def typical_profiles(self) -> Array:
        parameters = {name: np.array([value]) for name, value in self.typical_parameters.items()}
        return self.first_profiles(parameters, self._first_time(self._start), 1)[0]

    def _first_time(self, start: float) -> float:
        return start - self.prior.settle

    def build(self, comm: "MPI.Comm") -> "Dynamics":
        from mpido.models.column.dynamics import ColumnDynamics  # brings in numba

        return ColumnDynamics(self, communicator_of(comm))

    def prepared(self, context: CaseContext) -> Self:
        from mpido.mesh.map_projection import MapProjection

        if not context.origin:
            raise Mistake(("time", "start"), "a column needs a date here, or else dated readings")
        for name in sorted(
            {*self.column.tracers, *self.column.random, *self.parameters, *self.definitions}.intersection(
                RESERVED
            )
        ):
            raise Mistake(("column",), f"{name} already has a meaning in a column's formulas")
        longitude, latitude = self.column.position
        own_map = MapProjection(f"+proj=aeqd +ellps=WGS84 +lon_0={longitude} +lat_0={latitude}", 1.0, (1, 1))
        model = self.model_copy()
        model._map_projection = (context.first and context.first.map_projection) or own_map
        model._bin, model._start = context.bin, context.start
        model._inputs = {}
        for key, name, found in model._read_files(context):
            name = f"given_{name}" if name in self.variables else name
            if name in (*model._inputs, *self.parameters, *self.definitions, *SUN, "depth", "light"):
                raise Mistake(
                    key, f"{found.path} gives {name}, which the case has already; rename or ignore it"
                )
            model._inputs[name] = found
        return model

    def _read_files(self, context: CaseContext) -> "Iterator[tuple[Key, str, Input]]":
        from mpido.models.column.inputs import read_climatology, read_file  # brings in pandas

        assert context.origin
        column, nodes, folder = self.column, self.levels.nodes, self.column.folder or context.folder
        try:
            for number, source in enumerate(column.files):
                key: Key = ("column", "files", number)
                source = source.model_copy(update={"path": folder / source.path})
                yield from (
                    (key, *pair) for pair in read_file(source, self.frame, column.position, nodes).items()
                )
            for name, path in column.climatologies.items():
                key = ("column", "climatologies", name)
                yield key, name, read_climatology(folder / path, context.origin, nodes)
        except InputError as error:
            raise Mistake(key, str(error)) from None

    def names_allowed(self, key: Key) -> set[str]:
        names = {"t", *SUN, *self.uncertain, *self.inputs}
        if key[-1] != "initial":
            names.update(self.column.random)
        if key[-1] in ("initial", "source", "sinking", "shading", "below", "viscosity", "diffusivity"):
            names.add("depth")
        return names | {*self.profiles, "light"} if key[-1] == "source" else names

    def completed(self, context: CaseContext) -> Self:
        from mpido.models.column.checks import check_column

        check_column(self, context.start)
        return self

    def formulas(self) -> Iterator[tuple[Key, Formula]]:
        """Yield all that it evaluates, with the defaults filled in."""

        def within(value: Any, key: Key) -> Iterator[tuple[Key, Formula]]:
            if isinstance(value, Formula):
                yield key, value
            elif isinstance(value, Section | dict):
                for name, inner in dict(value).items():
                    yield from within(inner, (*key, name))

        found = dict(within(self.column, ("column",)))
        found |= {("column", "surface", name): formula for name, formula in self.fluxes.items()}
        for name, formula in self.initial_formulas.items():
            found["column", *["tracers"] * (name in self.column.tracers), name, "initial"] = formula
        yield from found.items()

    def _spans(self, start: float, end: float) -> dict[str, tuple[float, float]]:
        """Return the time over which each input is used."""
        from mpido.models.column.bulk import WEATHER

        first = self._first_time(start)
        formulas = sorted(self.formulas(), key=lambda pair: pair[0][-1] != "initial")
        spans = {
            name: (first, first if key[-1] == "initial" else end)
            for key, own in formulas
            for name in own.names
        }
        spans |= dict.fromkeys(WEATHER if self.uses_weather else (), (first, end))
        return {name: span for name, span in sorted(spans.items()) if name in self.inputs}

    def check_span(self, start: float, end: float) -> None:
        for name, span in self._spans(start, end).items():
            if cause := self.inputs[name].shortfall(*span, self.frame):
                raise Mistake(("column", "files"), f"{name} in {self.inputs[name].path} {cause}")

    def derived_inputs(self, start: float, until: float) -> dict[str, Any]:
        derived = {}
        for name, (first, last) in self._spans(start, until).items():
            own = self.inputs[name]
            used = own.period is not None or (own.times >= first) & (own.times <= last)
            parts = own.at(np.array([first])), own.times[used], own.values[used]
            checksum = zlib.crc32(b"".join(part.tobytes() for part in parts))
            derived[f"the checksum of {name} in the column's files, up to the last reading,"] = checksum
        return derived

    def unreadable(self, variable: str, points: "Points") -> dict[str, Array]:
        assert self.map_projection
        x, y = self.map_projection.to_xy(*self.column.position)
        return {
            "outside_domain": np.hypot(points["x"] - x, points["y"] - y) > NEARBY,
            "beyond_levels": points["depth"] > self.column.depth,
        }

    @property
    def station(self) -> tuple[float, float]:
        return self.column.position

    @property
    def calibrates_forecasts(self) -> bool:
        """Without process noise, the case vouches for the model's own spread."""
        return self.filter.process_noise

    @property
    def station_depths(self) -> Array:
        return self.levels.centres

    @property
    def points(self) -> int:
        return self.column.levels

    @property
    def units(self) -> dict[str, str]:
        units = UNITS | {name: own.units for name, own in (self.column.tracers | self.column.random).items()}
        return {name: units[name] for name in self.variables if units[name]}

    @property
    def is_gridded(self) -> bool:
        return True

    @property
    def has_depth(self) -> bool:
        return True

    @property
    def has_third_moments(self) -> bool:
        return False

    @property
    def method(self) -> Method:
        return "members"

    def own_time_scale(self) -> TimeScale:
        memories = [process.memory / 4 for process in self.column.random.values()]
        scale = min([DAY if self.column.physics else 10 * DAY, *memories])
        return TimeScale(scale, ("column", "random"), "the time scale")

    def workload(self) -> Workload:
        return Workload(self.step)
