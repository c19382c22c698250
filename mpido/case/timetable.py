"""Which readings a run uses, and when it stops for them. This is decided once, from the whole case."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd
import shapely

from mpido.arrays import Array
from mpido.case.case import Case
from mpido.case.complaints import dotted, suggestion
from mpido.case.model import Model
from mpido.case.quantities import measure
from mpido.case.resolved import Mistake, solid
from mpido.errors import InputError
from mpido.observations.read import read_observations
from mpido.observations.readings import COLUMNS, Readings

MAX_TIMES = 1_000_000
MAX_SIMULATED = 50_000_000
KIND = ["variable", "instrument", "lognormal"]


@dataclass(frozen=True)
class Timetable:
    times: Array  # of the cycles
    readings: Readings  # in order of time; a twin's have no values until its truth has run

    @cached_property
    def starts(self) -> Array:
        """The first reading of each cycle, and one past the last."""
        return np.r_[np.searchsorted(self.readings.table["time"], self.times), len(self.readings)]

    @cached_property
    def columns(self) -> dict[str, Array]:
        """The numeric columns, as arrays."""
        table = self.readings.table
        return {name: table[name].to_numpy(float) for name in table if name not in ("time", *KIND)}

    @cached_property
    def kinds(self) -> tuple[Array, list[tuple[str, str, bool]]]:
        """For each reading an index into a list of (variable, instrument, log-normal)."""
        groups = self.readings.table.groupby(KIND, observed=True)
        return groups.ngroup().to_numpy(), list(groups.size().index)

    def rows(self, cycle: int) -> slice:
        return slice(self.starts[cycle], self.starts[cycle + 1])

    def with_values(self, values: Array) -> "Timetable":
        return replace(self, readings=replace(self.readings, table=self.readings.table.assign(value=values)))


def plan_timetable(case: Case) -> Timetable:
    """Read the case's files, or lay out its twin's readings, less those that a candidate cannot see."""
    observations, time = case.settings.observations, case.settings.time
    if observations.files:
        sources = [
            source.model_copy(update={"path": case.folder / source.path}) for source in observations.files
        ]
        readings = read_observations(sources, observations.errors, _observable(case))
    else:
        readings = _twin_readings(case)
    if readings.dated:
        raise InputError(
            f"{readings.origin(0)}: the times are dates, but {case.name} counts time in plain numbers"
        )
    readings = readings.without(readings.table["time"] < time.start, "before_start")
    if time.end is not None:
        readings = readings.without(readings.table["time"] > time.end, "after_end")
    models = [*case.candidates.values(), *([case.truth] if case.is_twin else [])]
    for reason, rejects in (("outside_domain", _outside), ("on_land", _on_land)):
        readings = readings.without(np.any([rejects(model, readings) for model in models], axis=0), reason)
    if readings.read and not len(readings):
        counts = ", ".join(f"{count} {reason}" for reason, count in readings.rejected.items())
        raise InputError(f"{', '.join(readings.files) or case.name}: no reading can be used ({counts})")
    timetable = Timetable(np.unique(readings.table["time"]) if len(readings) else _even_times(case), readings)
    _check_measures(case, models, timetable)
    return timetable


def _observable(case: Case) -> list[str]:
    first, *others = case.candidates.values()
    shared = [name for name in first.variables if all(name in model.variables for model in others)]
    return list(dict.fromkeys([*shared, *case.settings.quantities]))


def _even_times(case: Case) -> Array:
    time = case.settings.time
    if time.end is None:
        raise InputError(f"{case.name}: time.end: this setting is needed when there are no observation files")
    count = (time.end - time.start) / time.every + 1e-9
    if not 1 <= count <= MAX_TIMES:
        raise InputError(
            f"{case.name}: time.end: it must be 1 to {MAX_TIMES:,} times time.every after the start"
        )
    times = [float(f"{time.start + k * time.every:.14g}") for k in range(1, int(count) + 1)]
    return np.minimum(times, time.end)


def _twin_readings(case: Case) -> Readings:
    times, known = _even_times(case), _observable(case)
    rows: list[dict[str, object]] = []
    for number, array in enumerate(case.settings.truth.sensors, 1):
        place = f"{case.name}: truth.sensors[{number}]"
        for name in set(array.variables).difference(known):
            raise InputError(f"{place}.variables: not every candidate has {name}; {suggestion(name, known)}")
        if case.truth.grid and not (array.x and array.y):
            raise InputError(f"{place}: give x and y")
        if len(times) * (len(rows) + len(array.variables) * len(array.x) * len(array.y)) > MAX_SIMULATED:
            raise InputError(f"{place}: a twin may have {MAX_SIMULATED:,} readings at most")
        rows += [
            {
                "x": x,
                "y": y,
                "variable": name,
                "value": 1.0,
                "error": array.error,
                "instrument": array.instrument,
            }
            | {"lognormal": False, **{column.lower(): value for column, value in array.columns.items()}}
            for name, x, y in product(array.variables, array.x or [np.nan], array.y or [np.nan])
        ]
    sensors = pd.DataFrame(rows) if rows else pd.DataFrame(columns=COLUMNS[1:])
    return Readings(pd.DataFrame({"time": times}).merge(sensors, how="cross")).in_order()


def _outside(model: Model, readings: Readings) -> Array:
    x, y = (readings.table[name].to_numpy(float) for name in "xy")
    length = model.system.size // len(model.variables) if model.system else 1
    if model.grid or length > 1:
        for row in np.flatnonzero(np.isnan(x + y if model.grid else x))[:1]:
            raise InputError(f"{readings.origin(row)}: the reading needs a position")
    if model.grid:
        return (x < 0) | (x > model.grid.size[0]) | (y < 0) | (y > model.grid.size[1])
    return (length > 1) & ((x.round() < 0) | (x.round() >= length))


def _on_land(model: Model, readings: Readings) -> Array:
    if not model.obstacle:
        return np.zeros(len(readings), bool)
    return shapely.intersects_xy(
        solid(model.obstacle), *(readings.table[name].to_numpy(float) for name in "xy")
    )


def _check_measures(case: Case, models: list[Model], timetable: Timetable) -> None:
    codes, kinds = timetable.kinds
    for (code, kind), model in product(enumerate(kinds), models):
        try:
            found = measure(case.settings, model, kind, timetable.columns.keys() - {"value", "error"})
        except Mistake as mistake:
            raise InputError(f"{case.name}: {dotted(mistake.args[0])}: {mistake.args[1]}") from None
        for name in (found.formula.names | found.offset.names) & timetable.columns.keys() - {"x", "y"}:
            for row in np.flatnonzero((codes == code) & np.isnan(timetable.columns[name]))[:1]:
                raise InputError(
                    f"{timetable.readings.origin(row)}: {kind[0]} needs a value in the column {name}"
                )
