"""The time, place, depth and instrument of a NetCDF variable."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from mpido.arrays import Array
from mpido.errors import InputError
from mpido.observations import coordinates
from mpido.observations.channel import Channel
from mpido.observations.coordinates import NAMES, setting_for
from mpido.observations.source import Source
from mpido.observations.units import counts_from_date, tidy
from mpido.tables import plain_name
from mpido.tables.cells import BadCell, to_dates

STANDARD_NAMES = {
    "time": ("time",),
    "longitude": ("longitude",),
    "latitude": ("latitude",),
    "x": ("projection_x_coordinate",),
    "y": ("projection_y_coordinate",),
    "depth": ("depth", "altitude", "height", "sea_water_pressure"),
    "instrument": ("platform_id",),
}
UNITS = {"time": r".* since .*", "longitude": r"degrees?[ _]?e(ast)?", "latitude": r"degrees?[ _]?n(orth)?"}


def units_of(variable: xr.DataArray, source: Source, role: str = "") -> str | None:
    """Return a variable's units: the source's, its own, or those in brackets at the end of its long name."""
    own = setting_for({key: str(text).strip() for key, text in variable.attrs.items()}, "units", "unit")
    named = re.search(r"[(\[]([^()\[\]]+)[)\]]\s*$", str(variable.attrs.get("long_name", "")))
    return (
        setting_for(source.units, str(variable.name), role)
        or own
        or (named[1] if named and not role else None)
    )


def aligned(part: xr.DataArray, like: xr.DataArray) -> Array:
    """Return values in a shape that broadcasts against another variable's."""
    part = part.squeeze([dim for dim in part.dims if dim not in like.dims])
    return part.variable.set_dims(like.dims).values


def fits(part: xr.DataArray, like: xr.DataArray) -> bool:
    return all(dim in like.dims or size == 1 for dim, size in part.sizes.items())


def numbers(variable: xr.DataArray, like: xr.DataArray) -> Array:
    """Return doubles, with NaN for NetCDF's own fill value too."""
    values = aligned(variable, like)
    values = tidy(values) if values.dtype == np.float32 else values.astype(float)
    return np.where(np.abs(values) < 1e30, values, np.nan)


def find_axes(data: xr.Dataset, like: xr.DataArray | None, source: Source) -> dict[str, xr.DataArray]:
    """Return the variable that best fills each role, among those that fit `like`."""
    linked = str(like.encoding.get("coordinates", "")).split() if like is not None else []
    candidates = [data[name] for name in data.variables if like is None or fits(data[name], like)]
    axes = {}
    for role in NAMES:
        scores = [_score(variable, role, source) for variable in candidates]
        scores = [s and s + 4 * (v.name in linked) for s, v in zip(scores, candidates, strict=True)]
        if max(scores, default=0) > 0:
            axes[role] = candidates[int(np.argmax(scores))]
    return axes


def _score(variable: xr.DataArray, role: str, source: Source) -> float:
    name, attributes = str(variable.name), variable.attrs
    if renamed := setting_for(source.rename, name):
        return 100 * (renamed == role)
    standard_name, units = str(attributes.get("standard_name", "")), units_of(variable, source) or ""
    if role == "instrument":
        if str(attributes.get("cf_role")) in ("trajectory_id", "timeseries_id"):
            return 10
        return plain_name(name) in NAMES[role] and (variable.ndim > 0 or variable.dtype.kind in "OSU")
    if role != "time" and variable.dtype.kind not in "fiu":
        return 0
    if role == "depth" and not coordinates.is_vertical(name + standard_name, units):
        return 0
    if role == "depth" and re.search(
        "bathy|bottom|floor|water depth", str(attributes.get("long_name")).lower()
    ):
        return 0
    score = 3.0 * (standard_name in STANDARD_NAMES[role])
    if "_" in standard_name and not score:  # something else, such as the depth of the sea floor
        return 0
    if plain_name(name) in NAMES[role] and (plain_name(name) != "t" or name in variable.dims):
        score += 2 - NAMES[role].index(plain_name(name)) / 100
    if role == "depth":
        return score + (attributes.get("axis") == "Z") if score or name in variable.dims else 0
    return score + bool(re.fullmatch(UNITS.get(role, "(?!)"), units, re.IGNORECASE))


def frame_of(data: xr.Dataset, like: xr.DataArray, axes: dict[str, xr.DataArray], source: Source) -> Channel:
    """Return a variable's coordinates, as a channel of zeros."""
    frame = Channel(np.broadcast_to(0.0, like.shape), None, _times(data, like, axes.get("time"), source))
    if "longitude" in axes and "latitude" in axes:
        x, y = (_degrees(axes[role], like, source) for role in ("longitude", "latitude"))
        x = np.where(np.abs(x) <= 720, coordinates.wrapped(x), x)
        frame = replace(frame, x=x, y=y, geographic=True)
        if not frame.dated:
            raise InputError(
                f'{source.path}: the times are not dates; set units.time, as in "days since 2020-01-01"'
            )
    elif "x" in axes:
        x, y = (_lengths(axes.get(role), like, source) for role in ("x", "y"))
        frame = replace(frame, x=x, y=y)
    if (axis := axes.get("depth")) is not None:
        units, positive = units_of(axis, source, "depth"), str(axis.attrs.get("positive", ""))
        depth = coordinates.as_depths(numbers(axis, like), str(axis.name), units, positive, source)
        frame = replace(frame, depth=depth)
    if (axis := axes.get("instrument")) is not None:
        frame = replace(frame, instrument=_texts(aligned(axis, like)))
    placed = {dim for axis in axes.values() for dim in axis.dims}
    if loose := [dim for dim, size in like.sizes.items() if size > 1 and dim not in placed]:
        raise InputError(
            f"{source.path}: {like.name} varies along {loose[0]}, which is no time, place or depth; "
            'if a variable gives one, name it with rename, as in { bin_depth = "depth" }'
        )
    return frame


def _degrees(axis: xr.DataArray, like: xr.DataArray, source: Source) -> Array:
    return coordinates.as_degrees(numbers(axis, like), units_of(axis, source))


def _lengths(axis: xr.DataArray | None, like: xr.DataArray, source: Source) -> Array:
    if axis is None:
        return np.array(np.nan)
    return coordinates.as_lengths(numbers(axis, like), str(axis.name), units_of(axis, source, "x"), source)


def _texts(values: Array) -> Array:
    codes, distinct = pd.factorize(values.ravel(), use_na_sentinel=False)
    words = [
        word.decode(errors="replace") if isinstance(word, bytes) else "" if pd.isna(word) else str(word)
        for word in distinct
    ]
    return np.array([word.strip().removesuffix(".0") for word in words], object)[codes].reshape(values.shape)


def is_dated(axis: xr.DataArray | None, source: Source) -> bool:
    return axis is None or axis.dtype.kind in "OSU" or counts_from_date(units_of(axis, source, "time"))


def _times(data: xr.Dataset, like: xr.DataArray, axis: xr.DataArray | None, source: Source) -> Array:
    if axis is None:  # a satellite's map may give its period alone
        ends = [
            str(data.attrs[key]) for key in ("time_coverage_start", "time_coverage_end") if key in data.attrs
        ]
        if not ends:
            raise InputError(
                f'{source.path}: {like.name} has no time; name it with rename, as in {{ day = "time" }}'
            )
        dates = _spelt_dates(np.array(ends), source)
        return np.asarray(dates[0] + (dates[-1] - dates[0]) / 2)
    if axis.dtype.kind in "OSU":
        return _spelt_dates(_texts(aligned(axis, like)), source)
    units, calendar = units_of(axis, source, "time"), str(axis.attrs.get("calendar", "standard"))
    counts = aligned(axis, like).astype(float) if counts_from_date(units) else numbers(axis, like)
    counts = np.where(np.abs(counts) < 1e30, counts, np.nan)
    times = coordinates.as_times(counts, str(axis.name), units, source, calendar)
    if "sst_dtime" in data and fits(
        data["sst_dtime"], like
    ):  # GHRSST: each pixel's seconds after the map's time
        times = times + np.nan_to_num(aligned(data["sst_dtime"], like)).astype("timedelta64[s]")
    return times


def _spelt_dates(texts: Array, source: Source) -> Array:
    cells = pd.Series(texts.ravel(), dtype=str)
    try:
        return to_dates(cells, source.time_zone, source.date_order).reshape(texts.shape)
    except BadCell as bad:
        raise InputError(f"{source.path}: the time {cells[bad.row]!r} {bad.cause}") from None
