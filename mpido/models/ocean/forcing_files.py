"""Winds and parent models, from any file that mpido reads observations from."""

import math
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from mpido.arrays import Array
from mpido.errors import InputError
from mpido.models.frame import Frame
from mpido.models.ocean.coverage import Coverage, enclosed, is_grid
from mpido.models.ocean.series import ForcingSeries
from mpido.models.ocean.settings import Wind
from mpido.models.ocean.waters import side_key, wet_cells
from mpido.observations.read import read_as_given
from mpido.observations.readings import Readings
from mpido.observations.source import Source
from mpido.observations.wildcards import file_stamps
from mpido.settings.mistakes import Key, Mistake

if TYPE_CHECKING:
    from mpido.models.ocean.model import OceanModel

AIR_DENSITY = 1.22
FULL_DEPTH = 12_000.0
NEARBY = 100_000.0  # metres beyond the domain, or its size if that is more, in which a station may lie
WIDER = 3  # times as far, in which a coarse grid's points may lie
ROUNDING = 1e-4  # of a variable's greatest value, by which two copies of one record may differ
MOST_CHECKED_CELLS = 250_000

Choices = tuple[tuple[str, ...], ...]  # sets of variables that would do, the best first
STRESSES, WINDS = ("stress_u", "stress_v"), ("wind_u", "wind_v")
PARENT_CHOICES = (("u", "v", "eta"), ("u", "v"), ("eta",))


def forcing_files(model: "OceanModel") -> dict[str, tuple[Key, Source]]:
    """Return the wind's file, the start's and each side's parent, with their keys."""
    files: dict[str, tuple[Key, Source]] = {}
    for name, side in model.sides.items():
        if side.parent:
            files[name] = (*side_key(model.ocean, name), "parent"), side.parent
    if model.ocean.wind.file:
        files["wind"] = ("ocean", "wind", "file"), model.ocean.wind.file
    if model.ocean.initial.file:
        files["initial"] = ("ocean", "initial", "file"), model.ocean.initial.file
    return files


def read_series(
    model: "OceanModel", folder: Path
) -> tuple[dict[str, dict[str, ForcingSeries]], dict[str, list[Coverage]]]:
    """Return the stress as u and v under "wind", and each parent's u, v and eta under its side.

    With them comes where and when each file has values of its own.
    """
    series, coverage = {}, {}
    for name, (key, source) in forcing_files(model).items():
        # Forcing has no use for errors.
        changes: dict[str, object] = {"path": folder / source.path, "error": 1.0}
        if "depth" not in source.model_fields_set:
            changes["depth"] = (0, min(model.ocean.floors[0 if name == "initial" else -1], FULL_DEPTH))
        source = source.model_copy(update=changes)
        choices = _wind_choices(model.ocean.wind) if name == "wind" else PARENT_CHOICES
        try:
            entry = source.model_dump_json(exclude_unset=True)
            found, coverage[name] = _read(entry, file_stamps(source.path), model.frame, choices)
        except InputError as error:
            raise Mistake(key, str(error)) from None
        series[name] = _stress(found, model.ocean.wind.drag_coefficient) if name == "wind" else found
    return series, coverage


def _wind_choices(wind: Wind) -> Choices:
    """A file's stresses come before its winds, unless the user's settings speak of the winds."""
    assert wind.file
    named = any(name.lower().startswith("wind_") for name in wind.file.rename.values())
    own_drag = wind.drag_coefficient != Wind().drag_coefficient
    return (WINDS, STRESSES) if named or own_drag else (STRESSES, WINDS)


@lru_cache(maxsize=8)
def _read(
    entry: str, stamps: tuple, frame: Frame, choices: Choices
) -> tuple[dict[str, ForcingSeries], list[Coverage]]:
    source = Source.model_validate_json(entry)
    readings = read_as_given([source])
    if readings.dated and not frame.origin:
        raise InputError(f"{source.path}: its times are dates, so set time.start to a date")
    table = _in_model_terms(readings, frame)
    series, coverage = {}, []
    for name in _chosen(choices, set(readings.table["variable"]), source):
        own = table[table["variable"] == name]
        points = own[["x", "y", "beyond"]].drop_duplicates()
        near, around = (points.loc[points["beyond"] < limit, ["x", "y"]].to_numpy() for limit in (1, WIDER))
        limit = WIDER if _is_coarse_grid(near, around, frame) else 1
        wide = _by_time_and_point(own[own["beyond"] < limit], frame, source)
        times, positions = wide.index.to_numpy(float), np.array(wide.columns.tolist())
        coverage.append(Coverage.of(name, times, positions, wide.notna().to_numpy(), around, readings.dated))
        if wide.isna().any(axis=None):
            wide = wide.interpolate("index", limit_direction="both")
        series[name] = ForcingSeries(times, positions, wide.to_numpy(float))
    return series, coverage


def _chosen(choices: Choices, present: set[str], source: Source) -> tuple[str, ...]:
    for names in choices:
        if not present.issuperset(names):
            continue
        if names == ("eta",) and (lone := present & {"u", "v"}):
            raise InputError(
                f"{source.path}: it has {min(lone)} without the current's other component; name that with "
                'rename, or set variables = ["eta"]'
            )
        return names
    wanted = ", or ".join(" and ".join(names) for names in choices[-2:])
    raise InputError(f"{source.path}: it needs {wanted}; name them with rename")


def _in_model_terms(readings: Readings, frame: Frame) -> pd.DataFrame:
    """Return rows in seconds and metres. One without a position holds everywhere.

    `beyond` is the distance from the domain, as a share of that within which points are used.
    """
    assert frame.grid
    placed = readings.table["x"].notna().to_numpy()
    if readings.geographic and not frame.map_projection and placed.any():
        raise InputError(f"{readings.files[0]}: it has longitudes and latitudes, and the model has no [mesh]")
    x, y = np.where(placed, frame.positions(readings), np.array(frame.grid.origin)[:, None])
    west, south, east, north = frame.grid.bounds
    beyond = np.max([west - x, x - east, south - y, y - north], axis=0) / max(NEARBY, *frame.grid.size)
    return readings.table[["variable", "value"]].assign(time=frame.seconds(readings), x=x, y=y, beyond=beyond)


def _is_coarse_grid(near: Array, around: Array, frame: Frame) -> bool:
    """Say whether it takes a grid's farther points to surround the domain."""
    assert frame.grid
    if len(near) == len(around) or not is_grid(around):
        return False
    corners = frame.grid.origin + np.array([(0, 0), (0, 1), (1, 0), (1, 1)]) * frame.grid.size
    return bool(not enclosed(near, corners).all() and enclosed(around, corners).all())


def _by_time_and_point(table: pd.DataFrame, frame: Frame, source: Source) -> pd.DataFrame:
    """Return one variable with a row for each time and a column for each point."""
    if table.empty:
        raise InputError(
            f"{source.path}: none of its values lies near the domain, within {NEARBY / 1000:g} km or the "
            "domain's own length; check the file's positions"
        )
    values = table.groupby(["time", "x", "y"])["value"]
    least, greatest = values.min(), values.max()
    for time, x, y in least.index[greatest - least > ROUNDING * table["value"].abs().max()][:1]:
        raise InputError(
            f"{source.path}: {table['variable'].iloc[0]} is both {least[time, x, y]:g} and "
            f"{greatest[time, x, y]:g} at one place at {frame.label(time)}; keep one of them, or if they "
            "are of different stations, give each its position"
        )
    return values.mean().unstack(["x", "y"])


def _stress(found: dict[str, ForcingSeries], drag_coefficient: float) -> dict[str, ForcingSeries]:
    east, north = found.values()
    if "wind_u" in found:
        along_east = north.at(east.positions)
        across = np.array([along_east(time) for time in east.times])
        factor = AIR_DENSITY * drag_coefficient * np.hypot(east.values, across)
        east, north = east._replace(values=factor * east.values), east._replace(values=factor * across)
    return {"u": east, "v": north}


def check_coverage(model: "OceanModel", found: dict[str, list[Coverage]], start: float, end: float) -> None:
    """Refuse a file that misses part of the run, or of the water that it drives."""
    for name, (key, source) in forcing_files(model).items():
        driven = _driven(model, name)
        for coverage in found[name]:
            if cause := coverage.shortfall(driven, start, start if name == "initial" else end, model.frame):
                raise Mistake(key, f"{source.path} {cause}")


def _driven(model: "OceanModel", name: str) -> Array:
    """Return the places (point, 2) at which a file acts on water."""
    wet, (x, y) = wet_cells(model), model.domain.centres
    west, south, east, north = model.domain.bounds
    if name in ("west", "east"):
        y = y[wet[0 if name == "west" else -1]]
        return np.column_stack([np.full(len(y), west if name == "west" else east), y])
    if name in ("south", "north"):
        x = x[wet[:, 0 if name == "south" else -1]]
        return np.column_stack([x, np.full(len(x), south if name == "south" else north)])
    stride = math.ceil(math.sqrt(wet.size / MOST_CHECKED_CELLS))
    i, j = np.nonzero(wet[::stride, ::stride])
    return np.column_stack([x[i * stride], y[j * stride]])
