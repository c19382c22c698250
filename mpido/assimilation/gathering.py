"""The readings of a case's files, and those that a twin will take."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from mpido.arrays import Array
from mpido.assimilation.experiment import Experiment, ExperimentSettings
from mpido.assimilation.measures import needs_of
from mpido.assimilation.settings import ObservationSettings, error_parameter
from mpido.errors import InputError
from mpido.io.tables import plain_name
from mpido.models.model import Model
from mpido.observations.coded_numbers import column_of, table_column
from mpido.observations.compact import either
from mpido.observations.merge import bin_in_time
from mpido.observations.quantities import ALIASES
from mpido.observations.read import read_observations
from mpido.observations.readings import (
    AUTO,
    COLUMNS,
    ERROR_FORMULA,
    WITHHELD,
    Readings,
    Stamp,
    error_columns,
    formula_number,
)
from mpido.observations.wildcards import file_stamps
from mpido.settings.mistakes import suggestion

MAX_SIMULATED = 50_000_000


class Reader(NamedTuple):
    """What a case's models ask of its files."""

    wanted: tuple[str, ...]
    aliases: tuple[tuple[str, str], ...]  # other names, each with the one that is wanted
    in_formulas: frozenset[str]
    at: Stamp
    in_seconds: bool
    have_depth: frozenset[bool]  # what is found among the models
    station: tuple[float, float] | None  # the position of readings that give none


def observable(settings: ExperimentSettings, models: Sequence[Model]) -> tuple[str, ...]:
    first, *others = models
    shared = [name for name in first.variables if all(name in model.variables for model in others)]
    return tuple(dict.fromkeys([*shared, *settings.quantities]))


def file_readings(settings: ExperimentSettings, models: Sequence[Model], folder: Path) -> Readings:
    """Return the files' readings. They are read once, though a case needs them twice."""
    stamps = tuple(file_stamps(folder / source.path) for source in settings.observations.files)
    entries = settings.observations.model_dump_json(include={"files", "errors"}, exclude_unset=True)
    wanted = observable(settings, models)
    aliases = {old: new for model in models for old, new in model.aliases.items() if new in wanted}
    needs, withhold = needs_of(settings, models), settings.observations.withhold
    reader = Reader(
        wanted,
        tuple(aliases.items()),
        frozenset(withhold.names).union(*needs.variables.values(), *needs.instruments.values()),
        _stamp(settings),
        in_seconds=any(model.counts_seconds or model.frame.origin for model in models),
        have_depth=frozenset(model.has_depth for model in models),
        station=next(filter(None, (model.station for model in models)), None),
    )
    return _with_depths(_read(entries, folder, reader, stamps), models)


def _with_depths(readings: Readings, models: Sequence[Model]) -> Readings:
    """For a model that has depth, a reading without one is at the surface."""
    table = readings.table
    if not any(model.has_depth for model in models) or ("depth" in table and table["depth"].notna().all()):
        return readings
    depth = table["depth"].fillna(0.0) if "depth" in table else 0.0
    return replace(readings, table=table.assign(depth=depth)).in_order()


def binned(settings: ExperimentSettings, models: Sequence[Model], readings: Readings) -> Readings:
    """Return the readings averaged over `observations.bin`, if that is set."""
    if not (width := settings.observations.bin):
        return readings
    needs = needs_of(settings, models)
    needs = replace(needs, always=needs.always | {WITHHELD, *settings.observations.withhold.names})
    stamp = "end" if any(model.reads_means for model in models) else _stamp(settings)
    return bin_in_time(readings, width, settings.observations.correlation, stamp, needs)


def _stamp(settings: ExperimentSettings) -> Stamp:
    return "end" if settings.forecast.leads else "centre"  # a forecast must use nothing later


@lru_cache(maxsize=1)
def _read(entries: str, folder: Path, reader: Reader, stamps: tuple) -> Readings:
    observations = ObservationSettings.model_validate_json(entries)
    sources = [source.model_copy(update={"path": folder / source.path}) for source in observations.files]
    sources = sources if reader.in_seconds else [source.in_model_time() for source in sources]
    if any(reader.have_depth):
        sources = [source.with_depths_kept(are_kept=all(reader.have_depth)) for source in sources]
    errors = dict(observations.errors)
    for one, other in (names for pair in reader.aliases for names in (pair, pair[::-1])):
        errors |= {other: errors[one]} if one in errors and other not in errors else {}
    unusual = {old: new for old, new in reader.aliases if plain_name(old) not in ALIASES}
    wanted = (*reader.wanted, *unusual)
    readings = read_observations(sources, errors, wanted, reader.at, reader.in_formulas, reader.station)
    if unusual:
        table = readings.table.assign(variable=readings.table["variable"].astype(str).replace(unusual))
        readings = replace(readings, table=table).in_order()
    return _with_error_parameters(readings)


def _with_error_parameters(readings: Readings) -> Readings:
    """Make each error that is to be learned a formula of its own variable's parameter."""
    table = readings.table
    if ERROR_FORMULA not in table or not (is_auto := table[ERROR_FORMULA] == formula_number(AUTO)).any():
        return readings
    variable = column_of(table["variable"])
    numbers = np.array([formula_number(error_parameter(name)) for name in variable.values])
    formulas = either(is_auto.to_numpy(), variable.standing_for(numbers), column_of(table[ERROR_FORMULA]))
    table = table.assign(**{ERROR_FORMULA: pd.Series(table_column(formulas, len(table)), copy=False)})
    return replace(readings, table=table)


def twin_readings(experiment: Experiment, times: Array) -> Readings:
    """Return a twin's readings, without their values. On a mesh they have dates, longitudes and latitudes."""
    settings, truth, frame = experiment.settings, experiment.truth, experiment.truth.frame
    known = observable(settings, list(experiment.candidates.values()))
    rows: list[dict[str, object]] = []
    if truth.map_projection and not frame.origin and settings.truth.sensors:
        raise experiment.error("time.start: a twin on a map needs a date here, or else give --observations")
    for number, array in enumerate(settings.truth.sensors, 1):
        place = f"{experiment.name}: truth.sensors[{number}]"
        variables = [truth.aliases.get(name, name) for name in array.variables]
        for variable in set(variables).difference(known):
            advice = suggestion(variable, known)
            raise InputError(f"{place}.variables: not every candidate has {variable}; {advice}")
        usual_x, usual_y = truth.station or (np.nan, np.nan)
        listed = product(array.x or [usual_x], array.y or [usual_y])
        positions = truth.spread_sensors(array.count) if array.count else listed
        if array.count and (array.x or array.y or not positions):
            raise InputError(f"{place}.count: it places sensors in an ocean, and takes no x or y")
        if truth.domain and not (array.count or (array.x and array.y)):
            raise InputError(f"{place}: give x and y")
        if array.depth and not all(model.has_depth for model in experiment.models):
            raise InputError(f"{place}.depth: not every candidate has depth")
        levels = [{"depth": depth} for depth in array.depth] or [{}]
        sensors = len(variables) * len(levels) * (array.count or len(array.x) * len(array.y))
        if len(times) * (len(rows) + sensors) > MAX_SIMULATED:
            raise InputError(f"{place}: a twin may have {MAX_SIMULATED:,} readings at most")
        rest = {
            "value": 1.0,
            **error_columns(array.error),
            "instrument": array.instrument,
            "lognormal": False,
        }
        rest |= {column.lower(): value for column, value in array.columns.items()}
        for variable, (x, y), level in product(variables, positions, levels):
            rows.append({"x": x, "y": y, "variable": variable, **rest, **level})
    table = pd.DataFrame(rows) if rows else pd.DataFrame(columns=COLUMNS[1:])
    when = pd.DataFrame({"time": frame.dates(times) if frame.origin else times})
    readings = Readings(when.merge(table, how="cross"), geographic=bool(truth.map_projection))
    return _with_depths(readings.in_order(), experiment.models)
