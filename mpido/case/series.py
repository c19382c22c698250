"""Winds and parent models, from any file that mpido reads observations from."""

from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from mpido.case.complaints import Key, Mistake
from mpido.case.frame import Frame
from mpido.case.model import Model
from mpido.case.seas import frame_of, side_key
from mpido.errors import InputError
from mpido.observations.read import read_as_given
from mpido.observations.readings import Readings
from mpido.observations.source import Source
from mpido.physics.ocean.series import Series

AIR_DENSITY = 1.22
FULL_DEPTH = 12_000.0
NEARBY = 100_000.0  # metres beyond the domain, or its size if that is more, in which a station may lie


def forcing_files(model: Model) -> dict[str, tuple[Key, Source]]:
    """Return the wind's file and each side's parent, with their keys."""
    assert model.ocean
    files: dict[str, tuple[Key, Source]] = {
        name: ((*side_key(model.ocean, name), "parent"), side.parent)
        for name, side in model.sides.items()
        if side.parent
    }
    return files | (
        {"wind": (("ocean", "wind", "file"), model.ocean.wind.file)} if model.ocean.wind.file else {}
    )


def read_series(model: Model, folder: Path) -> dict[str, dict[str, Series]]:
    """Return the stress as u and v under "wind", and each parent's u, v and eta under its side."""
    assert model.ocean and model.grid
    out = {}
    for name, (key, source) in forcing_files(model).items():
        path = folder / source.path
        layer = (
            {} if "depth" in source.model_fields_set else {"depth": (0, model.ocean.thickness or FULL_DEPTH)}
        )
        source = source.model_copy(update={"path": path, **layer})
        try:
            modified = path.stat().st_mtime if path.is_file() else 0
            found = _read(
                source.model_dump_json(), modified, frame_of(model), model.grid.size, name == "wind"
            )
            out[name] = _stress(found, model.ocean.wind.drag_coefficient) if name == "wind" else found
        except InputError as error:
            raise Mistake(key, str(error)) from None
    return out


@lru_cache(maxsize=8)
def _read(
    entry: str, modified: float, frame: Frame, size: tuple[float, float], wind: bool
) -> dict[str, Series]:
    source = Source.model_validate_json(entry)
    readings = read_as_given([source])
    if readings.dated and not frame.origin:
        raise InputError(f"{source.path}: its times are dates, so set time.start to a date")
    present = set(readings.table["variable"])
    choices = (
        [("stress_u", "stress_v"), ("wind_u", "wind_v")]
        if wind
        else [("u", "v", "eta"), ("u", "v"), ("eta",)]
    )
    for names in choices:
        if present.issuperset(names):
            table = _on_grid(readings, frame, size, names)
            return {name: _series(table[table["variable"] == name], source) for name in names}
    wanted = ", or ".join(" and ".join(names) for names in choices[-2:])
    raise InputError(f"{source.path}: it needs {wanted}; name them with rename")


def _on_grid(
    readings: Readings, frame: Frame, size: tuple[float, float], names: tuple[str, ...]
) -> pd.DataFrame:
    """Return the rows near the domain. One without a position holds everywhere."""
    placed = readings.table["x"].notna().to_numpy()
    if readings.geographic and not frame.chart and placed.any():
        raise InputError(f"{readings.files[0]}: it has longitudes and latitudes, and the model has no [mesh]")
    x, y = np.where(placed, frame.positions(readings), 0)
    beyond = np.maximum(np.abs(x - size[0] / 2) - size[0] / 2, np.abs(y - size[1] / 2) - size[1] / 2)
    table = readings.table[["variable", "value"]].assign(time=frame.seconds(readings), x=x, y=y)
    return table[(beyond < max(NEARBY, *size)) & table["variable"].isin(names)]


def _series(table: pd.DataFrame, source: Source) -> Series:
    if table.empty:
        raise InputError(f"{source.path}: none of its values lies near the domain")
    wide = table.groupby(["time", "x", "y"])["value"].mean().unstack(["x", "y"])
    if wide.isna().any(axis=None):
        wide = wide.interpolate("index", limit_direction="both")
    return Series(wide.index.to_numpy(float), np.array(wide.columns.tolist()), wide.to_numpy(float))


def _stress(found: dict[str, Series], drag_coefficient: float) -> dict[str, Series]:
    east, north = found.values()
    if "wind_u" in found:
        along_east = north.at(east.positions)
        across = np.array([along_east(time) for time in east.times])
        factor = AIR_DENSITY * drag_coefficient * np.hypot(east.values, across)
        east, north = east._replace(values=factor * east.values), east._replace(values=factor * across)
    return {"u": east, "v": north}


def check_coverage(model: Model, start: float, end: float) -> None:
    """Refuse a file that misses part of the run by more than its own interval. One time alone is steady."""
    label = frame_of(model).label
    for name, found in model.series.items():
        times = next(iter(found.values())).times
        slack = float(np.median(np.diff(times))) if len(times) > 1 else np.inf
        if times[0] > start + slack or times[-1] < end - slack:
            key, source = forcing_files(model)[name]
            own, wanted = (f"from {label(a)} to {label(b)}" for a, b in (times[[0, -1]], (start, end)))
            raise Mistake(key, f"{source.path} runs {own}, and the run {wanted}")
