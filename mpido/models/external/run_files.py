"""The files of runs that were already made: which holds each member's fields at each time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xarray as xr

from mpido.arrays import Array
from mpido.errors import InputError
from mpido.io.axes import find_axes
from mpido.io.netcdf import attribute, open_netcdf, units_of
from mpido.io.settings import blaming_units
from mpido.io.time_axis import calendar_of, time_counts
from mpido.io.times import counts_from_date, dates_since
from mpido.io.units import converted
from mpido.models.external.fields import FileField, read_field, settings_for
from mpido.models.external.geometry import Geometry, read_geometry
from mpido.observations.wildcards import file_stamps, matching_files

GAP = 2.5  # times the intervals on either side, beyond which records are missing
MOST_MEMBERS = 1000


class Clock(NamedTuple):
    """How the files count time."""

    is_dated: bool  # the times are then seconds since 1970
    in_seconds: bool


@dataclass(frozen=True, eq=False)
class Records:
    """Where one member's field is stored at each of its times. A field without time has one, which is NaN."""

    field: FileField
    times: Array
    places: Sequence[tuple[Path, int]]  # the file, and the record in it
    member: int = 0  # within those files

    @cached_property
    def _is_gap(self) -> Array:
        steps = np.diff(self.times)
        beside = np.fmax(np.r_[np.nan, steps[:-1]], np.r_[steps[1:], np.nan])
        return steps > GAP * beside

    def around(self, times: Array) -> tuple[Array, Array]:
        """Return the record before each time and the share of the next, which is NaN outside the run."""
        if np.isnan(self.times[0]):
            return np.zeros(len(times), int), np.zeros(len(times))
        steps = np.r_[np.diff(self.times), np.nan]
        slack = 1e-5 * np.nan_to_num(np.fmin.reduce(steps), nan=min(abs(self.times[0]), 1e3))
        before = np.maximum(np.searchsorted(self.times, times + slack, "right") - 1, 0)
        since = times - self.times[before]
        is_between = (since > 0) & ~np.r_[self._is_gap, True][before]
        return before, np.where(
            np.abs(since) <= slack, 0, np.where(is_between, since / steps[before], np.nan)
        )


@dataclass(frozen=True, eq=False)
class StoredRuns:
    geometry: Geometry
    members: Sequence[Mapping[str, Records]]  # by mpido's name of the field
    clock: Clock

    def since(self, origin: datetime | None) -> "StoredRuns":
        """Return the runs with their dates as seconds from a case's start."""
        if not (self.clock.is_dated and origin):
            return self
        start = (origin - datetime(1970, 1, 1)).total_seconds()
        members = [
            {name: replace(own, times=own.times - start) for name, own in member.items()}
            for member in self.members
        ]
        return replace(self, members=members)

    def covers(self, name: str, times: Array) -> Array:
        """Say at which times every member has a variable."""
        is_covered = np.ones(len(times), bool)
        for own, _ in self.geometry.components(name):
            for member in self.members:
                is_covered &= np.isfinite(member[own].around(times)[1])
        return is_covered

    @cached_property
    def times(self) -> Array:
        """Those of the first member's records."""
        times = np.unique(np.concatenate([own.times for own in self.members[0].values()]))
        return times[np.isfinite(times)]


def read_runs(entries: Sequence[Path], labels: Sequence[str] | None) -> StoredRuns:
    """Index some runs, each a file or a name with wildcards. Raises InputError."""
    return _read_runs(tuple(entries), labels and tuple(labels), tuple(map(file_stamps, entries)))


@lru_cache(maxsize=32)
def _read_runs(entries: tuple[Path, ...], labels: tuple[str, ...] | None, stamps: tuple) -> StoredRuns:
    contents = [{path: _contents(path) for path in matching_files(entry)} for entry in entries]
    # A run may keep its fields in separate files, so each kind of file is looked at.
    kinds = {frozenset(held): path for path, held in reversed(contents[0].items())}
    if not (geometry := read_geometry(sorted(kinds.values()), labels)):
        cause = (
            "these variables have no positions or depths"
            if labels
            else "it has no temperature, salinity, u, v, sea level or chlorophyll on a grid"
        )
        raise InputError(f"{entries[0]}: {cause}" + "; name its variables in `fields`" * (not labels))
    members: list[dict[str, Records]] = []
    clocks: dict[Clock, Path] = {}
    for entry, files in zip(entries, contents, strict=True):
        found = {name: _records(entry, files, name, geometry, clocks) for name in geometry.fields}
        count = max(len(own) for own in found.values())
        members += [{name: own[min(k, len(own) - 1)] for name, own in found.items()} for k in range(count)]
        if len(members) > MOST_MEMBERS:
            raise InputError(f"{entry}: a candidate may have {MOST_MEMBERS:,} runs at most")
    if len({clock.is_dated for clock in clocks}) > 1:
        raise InputError(f"of {' and '.join(map(str, clocks.values()))}, only one has dates for its times")
    runs = StoredRuns(geometry, members, max(clocks, default=Clock(False, False)))
    if len(runs.times) and not any(runs.covers(name, runs.times).any() for name in geometry.fields):
        raise InputError(
            f"{entries[0]} and the other runs have no time in common. Each entry is a whole run: for one "
            'that is split over files, give a single name with a wildcard, such as "his_*.nc"'
        )
    return runs


class Held(NamedTuple):
    """What a file has of a variable."""

    sizes: dict
    times: Array | InputError  # a fault counts only if the variable is used
    clock: Clock | None = None


def _contents(path: Path) -> dict[str, Held]:
    found: dict[str, Held] = {}
    with open_netcdf(path) as data:
        alike: dict[tuple, Held] = {}
        for label, variable in data.data_vars.items():
            key = variable.dims, attribute(variable, "coordinates"), attribute(variable, "cell_methods")
            if variable.ndim and key not in alike:
                try:
                    alike[key] = Held(dict(variable.sizes), *_times(data, variable, path))
                except InputError as fault:
                    alike[key] = Held(dict(variable.sizes), fault)
            if variable.ndim:
                found[str(label)] = alike[key]
    return found


def _times(data: xr.Dataset, like: xr.DataArray, path: Path) -> tuple[Array, Clock | None]:
    source = settings_for(data, path)
    if (axis := find_axes(data, like, source).get("time")) is None:
        return np.array([np.nan]), None
    if axis.dtype.kind not in "fiu" or axis.squeeze().ndim > 1:
        raise InputError(f'{path}: {axis.name} must be one list of numbers, such as "days since 2020-01-01"')
    counts, units = time_counts(data, like, axis, source).ravel(), units_of(axis, source, "time") or ""
    if not (len(counts) and np.isfinite(counts).all()):
        raise InputError(f"{path}: {axis.name} is empty or has missing values")
    with blaming_units(source, str(axis.name), units):
        if counts_from_date(units):
            dates = dates_since(counts, units, None, calendar_of(axis, source))
            return dates.astype(np.int64) / 1e9, Clock(True, True)
        has_unit = units not in ("", "1")
        return converted(counts, units, "s") if has_unit else counts, Clock(False, has_unit)


def _records(
    entry: Path, files: Mapping[Path, Mapping[str, Held]], name: str, geometry: Geometry, clocks: dict
) -> list[Records]:
    """Return a field's records for each member in some files. A restarted run's later file counts."""
    label = geometry.fields[name].label
    if not (holders := {path: held[label] for path, held in files.items() if label in held}):
        raise InputError(f"{entry}: it has no {label}, which {geometry.fields[name].path} has")
    field = _on_same_grid(next(iter(holders)), name, geometry.fields[name])
    places: dict[float, tuple[Path, int]] = {}
    shapes = {path: held.sizes | {field.layout.time: 0} for path, held in holders.items()}
    for path, (sizes, times, clock) in holders.items():
        if isinstance(times, InputError):
            raise times
        if list(shapes[path].items()) != list(shapes[field.path].items()):
            raise InputError(f"{path}: {label} has other dimensions than in {field.path}")
        if len(times) != sizes.get(field.layout.time, 1):
            raise InputError(f"{path}: {label} varies along {field.layout.time}, which has no times")
        if places and (clock is None or places.keys() >= set(times.tolist())):
            raise InputError(
                f"{path}: it has {label} for the same times as another file of {entry.name}. If they are "
                "members of an ensemble, list them one by one"
            )
        places |= {time: (path, record) for record, time in enumerate(times.tolist())}
        clocks |= {clock: path} if clock else {}
    in_order, where = zip(*sorted(places.items()), strict=True)
    return [Records(field, np.array(in_order), where, k) for k in range(sizes.get(field.layout.member, 1))]


def _on_same_grid(path: Path, name: str, first: FileField) -> FileField:
    """Return a field as another member's file lays it out."""
    if path == first.path:
        return first
    with open_netcdf(path) as data:
        field = read_field(data, first.label, name, settings_for(data, path))
    if not (field and field.shape == first.shape and all(_agreements(field, first))):
        raise InputError(
            f"{path}: {first.label} lies on another grid than in {first.path}; make them two candidates"
        )
    return replace(field, cells=first.cells, angle=first.angle)


def _agreements(one: FileField, other: FileField) -> Iterator[bool]:
    a, b = one.cells, other.cells
    pairs = [(a.nodes.x, b.nodes.x), (a.nodes.y, b.nodes.y)]
    yield a.levels.terms.keys() == b.levels.terms.keys()
    pairs += [(a.levels.terms[term], b.levels.terms[term]) for term in a.levels.terms if term != "eta"]
    yield from (p.shape == q.shape and np.allclose(p, q, rtol=1e-5, equal_nan=True) for p, q in pairs)
