"""CF NetCDF: grids, swaths, time series, trajectories and profiles, Argo's included."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from mpido.arrays import Array
from mpido.errors import InputError
from mpido.observations import flags
from mpido.observations.channel import Channel, Contents, Offer
from mpido.observations.coordinates import blaming_units, setting_for
from mpido.observations.formats.netcdf_axes import (
    aligned,
    find_axes,
    fits,
    frame_of,
    is_dated,
    numbers,
    units_of,
)
from mpido.observations.formats.netcdf_layouts import regular
from mpido.observations.quantities import ALIASES
from mpido.observations.source import Source
from mpido.observations.units import error_scale, tidy
from mpido.tables import plain_name

MAX_VALUES = 100_000_000  # in one variable, gaps included
ERROR_NAMES = ("{}_error", "{}_err", "err_{}", "{}_uncertainty")
SST_ERRORS = ("analysis_error", "sses_standard_deviation")
MASKS = ("mask", "land_mask", "landmask", "sea_mask", "mask_rho", "lsm")


@contextmanager
def opened(source: Source) -> Iterator[Contents]:
    """Yield the file's contents, which can be loaded until the block ends."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", xr.SerializationWarning)
            with xr.open_dataset(
                source.path, decode_times=False, decode_timedelta=False, cache=False
            ) as data:
                for name, variable in data.variables.items():
                    if variable.size > MAX_VALUES:
                        raise InputError(
                            f"{source.path}: {name} has more than {MAX_VALUES:,} values; "
                            "cut out your region and dates"
                        )
                yield _contents(regular(data), source)
    except (OSError, ValueError, TypeError, IndexError, KeyError, RuntimeError) as error:
        cause = str(error).strip().split("\n")[0]
        raise InputError(
            f"{source.path}: cannot be read as NetCDF-3 or NetCDF-4; is it whole? ({cause})"
        ) from None


def _contents(data: xr.Dataset, source: Source) -> Contents:
    axes = find_axes(data, None, source)
    roles = {axis.name for axis in axes.values()}
    offers = [
        Offer(str(name), _standard_name(variable), partial(_load, data, variable, source))
        for name, variable in data.data_vars.items()
        if name not in roles and variable.dtype.kind in "fiu" and not _is_companion(variable)
    ]
    words = " ".join(
        map(str, [*data.variables, *map(data.attrs.get, ("title", "platform", "platform_type"))])
    )
    if (longitude := axes.get("longitude")) is None:
        return Contents("NetCDF", offers, is_dated(axes.get("time"), source))
    along = max(axes.values(), key=lambda axis: axis.size if fits(longitude, axis) else 0)
    drifter = "drifter" in words.lower() or not any(data[offer.label].size >= along.size for offer in offers)
    return Contents("NetCDF", offers, True, partial(_track, data, along, source), drifter)


def _standard_name(variable: xr.DataArray) -> str:
    """Return the CF standard name, which some files give as the long name."""
    long_name = plain_name(str(variable.attrs.get("long_name", "")).split("(")[0])
    stand_in = long_name if long_name in ALIASES and long_name.count("_") > 1 else ""
    return str(variable.attrs.get("standard_name", "")).strip() or stand_in


def _is_companion(variable: xr.DataArray) -> bool:
    return str(variable.name).lower().endswith((*flags.SUFFIXES, "_error"))


def _track(data: xr.Dataset, along: xr.DataArray, source: Source) -> Channel:
    axes = find_axes(data, along, source)
    axes.pop("depth", None)
    frame = frame_of(data, along, axes, source)
    if "instrument" not in axes and along.ndim > 1:
        frame = replace(frame, instrument=(np.indices(along.shape)[0] + 1).astype(str).astype(object))
    faults = {"flagged": _flagged(data, along, list(axes.values()), source)}
    if "drogue_status" in data:  # without its drogue a drifter sails before the wind
        faults["undrogued"] = aligned(data["drogue_status"], along) == 0
    return replace(frame, faults=faults, exists=~np.isnat(frame.time))


def _load(data: xr.Dataset, variable: xr.DataArray, source: Source) -> Channel:
    axes = find_axes(data, variable, source)
    frame = frame_of(data, variable, axes, source)
    value, units = numbers(variable, variable), units_of(variable, source)
    if "scale_factor" in variable.encoding:
        value = tidy(value)
    present = np.isfinite(value)
    unplaced = pd.isna(frame.time) | (frame.depth is not None and np.isnan(frame.depth))
    return replace(
        frame,
        value=value,
        units=units,
        error=_errors(data, variable, units, source),
        faults={
            "flagged": _flagged(data, variable, [variable, *axes.values()], source),
            "out_of_range": _invalid(variable, value),
            "masked": _masked(data, variable, present),
        },
        exists=present | ~unplaced,
    )


def _named(data: xr.Dataset, like: xr.DataArray, names: list[str]) -> list[xr.DataArray]:
    """Return those of the named variables that exist and fit."""
    spelling = {str(name): name for name in data.variables}
    found = dict.fromkeys(filter(None, (setting_for(spelling, name) for name in names)))
    return [data[name] for name in found if fits(data[name], like)]


def _ancillaries(data: xr.Dataset, variable: xr.DataArray, like: xr.DataArray) -> list[xr.DataArray]:
    return _named(data, like, str(variable.attrs.get("ancillary_variables", "")).replace(",", " ").split())


def _flagged(data: xr.Dataset, like: xr.DataArray, judged: list[xr.DataArray], source: Source) -> Array:
    """Return where the flags of a variable or of its coordinates reject it."""
    names = [f"{variable.name}{suffix}" for variable in judged for suffix in flags.SUFFIXES]
    found = _named(data, like, [*names, "position_qc", "quality_level", "qcflag", "qc_flag"])
    for variable in judged:
        found += [other for other in _ancillaries(data, variable, like) if _is_flag(other)]
    flagged = np.array(False)
    for flag in {flag.name: flag for flag in found}.values():
        codes = aligned(flag, like)
        if codes.dtype.kind in "OSU":  # Argo's flags are characters
            digits = {key: digit for digit in range(10) for key in (str(digit), str(digit).encode())}
            codes = pd.Series(codes.ravel(), dtype=object).map(digits).to_numpy(float).reshape(codes.shape)
        flagged = flagged | flags.unfit(codes.astype(float), str(flag.name), flag.attrs, source)
    return flagged


def _is_flag(variable: xr.DataArray) -> bool:
    return "flag_meanings" in variable.attrs or _standard_name(variable).endswith(
        ("status_flag", "quality_flag")
    )


def _errors(data: xr.Dataset, variable: xr.DataArray, units: str | None, source: Source) -> Array | float:
    names = [form.format(variable.name) for form in ERROR_NAMES]
    if variable.name in ("analysed_sst", "sea_surface_temperature"):
        names += SST_ERRORS
    found = [
        other for other in _ancillaries(data, variable, variable) if "standard_error" in _standard_name(other)
    ]
    if not (found := found or _named(data, variable, names)):
        return np.nan
    errors, own = numbers(found[0], variable), units_of(found[0], source)
    if own in ("%", "percent") and units != own:
        errors = errors / 100 * np.abs(numbers(variable, variable))
    elif own and units and own != str(variable.attrs.get("units", units)):
        with blaming_units(source, str(found[0].name), own):
            errors = errors * error_scale(own, units)
    return np.where(errors > 0, errors, np.nan)


def _invalid(variable: xr.DataArray, value: Array) -> Array:
    """Return where values are outside the valid range, which packed variables state in packed numbers."""
    attributes, encoding = variable.attrs, variable.encoding
    limits = np.ravel(
        attributes.get("valid_range", [attributes.get("valid_min"), attributes.get("valid_max")])
    )
    scale, offset = float(encoding.get("scale_factor", 1)), float(encoding.get("add_offset", 0))
    invalid = np.array(False)
    for limit, sign in zip(limits, (-1, 1), strict=False):
        if isinstance(limit, np.integer | int):
            invalid = invalid | (sign * ((value - offset) / scale - limit) > (1e-6 if scale == 1 else 0.5))
        elif isinstance(limit, np.floating | float):
            invalid = invalid | (sign * (value - limit) > 1e-6 * abs(float(limit)))
    return invalid


def _masked(data: xr.Dataset, variable: xr.DataArray, present: Array) -> Array:
    """Return where the file's own mask has land or ice."""
    for mask in _named(data, variable, list(MASKS)):
        codes = aligned(mask, variable).astype(float)
        if (masked := flags.unfit_by_meaning(codes, mask.attrs)) is not None:
            return masked
        if set(np.unique(codes)) == {0, 1}:  # either may be the sea, which is where the values are
            ones = np.broadcast_to(codes == 1, present.shape)
            on_ones, on_zeros = present[ones].mean(), present[~ones].mean()
            if min(on_ones, on_zeros) < 0.1 * max(on_ones, on_zeros):
                return codes == (on_ones < on_zeros)
    return np.array(False)
