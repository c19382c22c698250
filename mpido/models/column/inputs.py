"""What a column's files give: series, profiles and climatologies, on the column's own depths."""

import math
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from mpido.arrays import Array
from mpido.errors import InputError
from mpido.io.tables import read_table
from mpido.models.frame import Frame
from mpido.observations.read import read_as_given
from mpido.observations.source import Source
from mpido.observations.wildcards import file_stamps, matching_files

DAY = 86400.0
YEAR = 365.2425 * DAY
NEARBY = 200_000.0  # metres, within which a file's nearest point must lie
LONGEST_GAP = 3 * DAY  # or five of a file's usual intervals, if that is more
MOST_VALUES = 50_000_000


class Input(NamedTuple):
    """One variable. It is linear between its times, and holds its ends beyond them."""

    path: str
    times: Array
    values: Array  # (time, node), with one node for a series
    period: float | None = None

    @property
    def has_depth(self) -> bool:
        return self.values.shape[1] > 1

    def at(self, times: Array) -> Array:
        """Return (time, node)."""
        if self.period:
            times = (times - self.times[0]) % self.period + self.times[0]
        places = np.interp(times, self.times, np.arange(len(self.times)))
        early = places.astype(int)
        late, share = np.minimum(early + 1, len(self.times) - 1), (places - early)[:, None]
        return (1 - share) * self.values[early] + share * self.values[late]

    def shortfall(self, start: float, end: float, frame: Frame) -> str:
        """Return how it fails to cover some time, if it does. A lone profile holds for ever."""
        if self.period or (len(self.times) == 1 and self.has_depth):
            return ""
        gaps = np.diff(self.times)
        usual = float(np.median(gaps)) if len(gaps) else 0.0
        if self.times[0] - usual > start or self.times[-1] + usual < end:
            first, last, since, until = map(frame.label, (*self.times[[0, -1]], start, end))
            needed = f"from {since} to {until}" if end > start else f"at {since}"
            return f"runs from {first} to {last}, but is needed {needed}; set time.start or time.end"
        matters = (self.times[1:] > start) & (self.times[:-1] < end)
        for k in np.flatnonzero(matters & (gaps > max(LONGEST_GAP, 5 * usual)))[:1]:
            return f"has nothing between {frame.label(self.times[k])} and {frame.label(self.times[k + 1])}"
        return ""


def read_file(source: Source, frame: Frame, position: tuple[float, float], nodes: Array) -> dict[str, Input]:
    """Return a file's variables at its point nearest to the column. Raises InputError."""
    entry = source.model_copy(update={"error": 1.0}).model_dump_json(exclude_unset=True)
    out = {}
    for name, table in _tables(entry, file_stamps(source.path), position).items():
        times = (table["time"].to_numpy() - np.datetime64(frame.origin, "ns")) / np.timedelta64(1, "s")
        distinct, firsts = np.unique(times, return_index=True)
        values = table["value"].to_numpy()
        if table["depth"].notna().any():
            if len(distinct) * len(nodes) > MOST_VALUES:
                raise InputError(f"{source.path}: {len(distinct):,} profiles of {name} are too many")
            casts = zip(
                *(np.split(part, firsts[1:]) for part in (table["depth"].to_numpy(), values)), strict=True
            )
            values = np.array([np.interp(nodes, *cast) for cast in casts])
        out[name] = Input(str(source.path), distinct, values.reshape(len(distinct), -1))
    return out


@lru_cache(maxsize=32)
def _tables(entry: str, stamps: tuple, position: tuple[float, float]) -> dict[str, pd.DataFrame]:
    """Return each variable's values, in order of time and depth."""
    from pyproj import Geod

    source = Source.model_validate_json(entry)
    readings = read_as_given([source.with_depths_kept()])
    if not len(readings):
        counts = ", ".join(f"{count} {reason}" for reason, count in readings.rejected.items())
        raise InputError(f"{source.path}: no value can be used ({counts})")
    if not readings.dated:
        raise InputError(f"{source.path}: its times must be dates")
    table = readings.table if "depth" in readings.table else readings.table.assign(depth=np.nan)
    if readings.geographic and table["x"].notna().any():
        longitudes, latitudes = np.full((len(table), 2), position).T
        distances = Geod(ellps="WGS84").inv(longitudes, latitudes, table["x"], table["y"])[2]
        table = table.assign(distance=np.nan_to_num(distances))
        nearest = table.groupby(["variable", "time"], observed=True)["distance"].transform("min")
        if (table := table[(table["distance"] == nearest) & (nearest < NEARBY)]).empty:
            raise InputError(
                f"{source.path}: none of its values lies within {NEARBY / 1000:g} km of the column"
            )
    return {
        str(name): own.groupby(["time", "depth"], dropna=False)["value"].mean().reset_index()
        for name, own in table.groupby("variable", observed=True)
    }


def read_climatology(pattern: Path, origin: datetime, nodes: Array) -> Input:
    """Read a column of depths, of either sign, and then one for each equal part of the year."""
    path, *others = matching_files(pattern)
    if others:
        raise InputError(f"{pattern}: it matches both {path.name} and {others[0].name}")
    table = read_table(path, expect=["depth", "z"])
    if len(table.names) < 2 or not len(table):
        raise InputError(f"{path}: it needs a column of depths, and one or more of values")
    depths, *columns = map(table.numbers, table.names)
    for name, values in zip(table.names, [depths, *columns], strict=True):
        for row in np.flatnonzero(np.isnan(values))[:1]:
            raise table.fault(row, name, "is missing")
    if depths.min() < 0 < depths.max() or len(np.unique(depths)) < len(depths):
        raise InputError(f"{path}: its first column must hold depths that differ, and are of one sign")
    order = np.argsort(depths := np.abs(depths))
    values = np.array([np.interp(nodes, depths[order], column[order]) for column in [*columns, columns[0]]])
    new_year = (datetime(2001, 1, 1) - origin).total_seconds()
    times = math.fmod(new_year, YEAR) + YEAR * (np.arange(len(values)) + 0.5) / len(columns)
    return Input(str(path), times, values, YEAR)
