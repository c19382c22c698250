"""Where a NetCDF variable's values lie: by longitude and latitude, on a projected map, or in a plane."""

import json
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import xarray as xr

from mpido.arrays import Array
from mpido.errors import InputError
from mpido.io.axes import Axes, find_axes
from mpido.io.coordinates import as_degrees, as_lengths, from_sphere, on_sphere
from mpido.io.netcdf import attribute, numbers, units_of
from mpido.io.settings import FileSettings
from mpido.io.staggering import at_centres, on_faces

if TYPE_CHECKING:
    import pyproj

PROJECTION_TEXTS = (
    "crs_wkt",
    "spatial_ref",
    "proj4",
    "proj4_string",
    "proj4text",
    "proj4_params",
    "epsg_code",
)


class Positions(NamedTuple):
    """Coordinates that broadcast against their variable."""

    x: Array
    y: Array
    geographic: bool  # x and y are degrees east and north, and otherwise metres or plain numbers


class Projected(NamedTuple):
    """A variable's coordinates on a map, and the way from there to longitude and latitude."""

    x: Array
    y: Array
    to_degrees: Callable[[Array, Array], tuple[Array, Array]]
    small_step: float  # about 10 m, in the units of x and y
    is_in_degrees: bool  # the map is one of longitude and latitude themselves


def positions_of(data: xr.Dataset, like: xr.DataArray, axes: Axes, source: FileSettings) -> Positions | None:
    """Return a variable's positions, or None if the file gives none."""
    centres = at_centres(data, like)
    if "longitude" in axes and "latitude" in axes:
        x, y = (
            as_degrees(numbers(axes[role], like), units_of(axes[role], source))
            for role in ("longitude", "latitude")
        )
        if centres.dims == like.dims or not _is_blank(x, y):
            return Positions(x, y, True)
    elif projected := projected_positions(data, like, axes, source):
        return Positions(*projected.to_degrees(projected.x, projected.y), True)
    if centres.dims != like.dims:
        found = positions_of(data, centres, find_axes(data, centres, source), source)
        if found and found.geographic:
            return Positions(
                *from_sphere([on_faces(data, part, like) for part in on_sphere(*found[:2])]), True
            )
    if "longitude" in axes and "latitude" in axes:
        raise InputError(f"{source.path}: {axes['longitude'].name} gives all of {like.name} the same place")
    return plane_positions(like, axes, source)


def plane_positions(like: xr.DataArray, axes: Axes, source: FileSettings) -> Positions | None:
    """Return x and y as lengths, whatever projection they belong to."""
    if "x" not in axes:
        return None
    x, y = (_lengths(axes[role], like, source) if role in axes else np.array(np.nan) for role in "xy")
    return Positions(x, y, False)


def _lengths(axis: xr.DataArray, like: xr.DataArray, source: FileSettings) -> Array:
    return as_lengths(numbers(axis, like), str(axis.name), units_of(axis, source, "x"), source)


def _is_blank(x: Array, y: Array) -> bool:
    """Say whether a grid's positions were never filled in."""
    return x.size > 1 and all(np.isnan(part).all() or np.nanmin(part) == np.nanmax(part) for part in (x, y))


def projected_positions(
    data: xr.Dataset, like: xr.DataArray, axes: Axes, source: FileSettings
) -> Projected | None:
    """Return the coordinates of a variable that has a `grid_mapping` (CF 5.6), a rotated pole included."""
    if "x" not in axes or "y" not in axes or (mapping := _grid_mapping(data, like, axes, source)) is None:
        return None
    units = units_of(axes["x"], source, "x") or ""
    is_scan_angle = "perspective_point_height" in mapping and units.startswith("rad")
    crs, transformer = _reference_system(mapping, "m" if is_scan_angle else units, like, source)
    if crs.is_geographic:
        x, y = (as_degrees(numbers(axes[role], like), units) for role in "xy")
    elif is_scan_angle:
        x, y = (numbers(axes[role], like) * float(mapping["perspective_point_height"]) for role in "xy")
    else:  # coordinates without units are in those of the projection
        metres = crs.axis_info[0].unit_conversion_factor if units else 1.0
        x, y = (_lengths(axes[role], like, source) / metres for role in "xy")

    def to_degrees(x: Array, y: Array) -> tuple[Array, Array]:
        x, y = np.broadcast_arrays(x, y)
        east, north = transformer.transform(x, y)
        return np.where(np.isfinite(east), east, np.nan), np.where(np.isfinite(north), north, np.nan)

    return Projected(
        x, y, to_degrees, 1e-4 if crs.is_geographic else 10.0, crs.is_geographic and not crs.is_derived
    )


def _grid_mapping(data: xr.Dataset, like: xr.DataArray, axes: Axes, source: FileSettings) -> dict | None:
    """Return the attributes that describe a variable's projection."""
    words = attribute(like, "grid_mapping").split()
    if str(axes["x"].name) in words[1:]:  # the long form, "crs: x y other: lat lon"
        words = [word for word in words[: words.index(str(axes["x"].name))] if word.endswith(":")][-1:]
    name = words[0].rstrip(":") if words else ""
    if name in data.variables:
        return dict(data[name].attrs)
    keys = {"grid_mapping_name", *PROJECTION_TEXTS}
    everything = [data.attrs, *(variable.attrs for variable in data.variables.values())]
    described = [attributes for attributes in everything if not keys.isdisjoint(attributes)]
    if len(described) == 1:
        return dict(described[0])
    if name or described or attribute(axes["x"], "standard_name") == "grid_longitude":
        raise InputError(
            f"{source.path}: {like.name} lies on a projected or rotated grid, and the file lacks its "
            "grid_mapping; keep that variable, or longitude and latitude, in the file"
        )
    return None


def _reference_system(
    mapping: dict, units: str, like: xr.DataArray, source: FileSettings
) -> tuple["pyproj.CRS", "pyproj.Transformer"]:
    import pyproj

    offsets = {  # CF gives them in the units of x and y, and pyproj takes metres
        key: float(as_lengths(np.array(float(mapping[key])), key, units, source))
        for key in ("false_easting", "false_northing")
        if key in mapping
    }
    try:
        plain = {key: np.asarray(value).tolist() for key, value in (mapping | offsets).items()}
        return _transformation(json.dumps(plain, default=str))
    except (pyproj.exceptions.ProjError, KeyError) as error:
        raise InputError(
            f"{source.path}: the grid_mapping of {like.name} is not understood ({error}); give it a crs_wkt "
            "attribute, or add longitude and latitude to the file"
        ) from None


@lru_cache(maxsize=8)  # PROJ takes most of a second to look a datum up
def _transformation(mapping_as_json: str) -> tuple["pyproj.CRS", "pyproj.Transformer"]:
    import pyproj

    mapping = json.loads(mapping_as_json)
    text = next((mapping[key] for key in PROJECTION_TEXTS if key in mapping), None)
    crs = pyproj.CRS.from_user_input(text) if text else pyproj.CRS.from_cf(mapping)
    return crs, pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True)
