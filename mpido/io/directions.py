"""Which way a grid's axes point, and how two staggered grids lie to each other."""

import re
from typing import NamedTuple

import numpy as np
import xarray as xr

from mpido.arrays import Array
from mpido.io.axes import Axes
from mpido.io.coordinates import in_degrees, on_sphere
from mpido.io.netcdf import attribute, description, fits, numbers, units_of
from mpido.io.positions import projected_positions
from mpido.io.settings import FileSettings, setting_for
from mpido.io.staggering import is_staggered

COSINES_AND_SINES = [("COSALPHA", "SINALPHA"), ("AngleCS", "AngleSN"), ("CS", "SN")]  # WRF and MITgcm
ALONG_GRID = r"grid.relative|relative to (the )?grid|along (the )?(grid|[ij].axis)|^(vozocrtx|vomecrty)\b"
EAST_OR_NORTH = r"east|north|earth.relative|^(ewct|nsct|water_[uv]|[uv]cur|[uv]gos|[uv]as|v[en])\b"
X_DIMENSIONS = r"xi?(_.*)?|x[hq]|xp1|n?i(_g)?|nx|west_east.*|s?rlon"


class GridAxes(NamedTuple):
    """Which of a variable's axes run along its grid's x and y."""

    x: int
    y: int


def is_along_grid(data: xr.Dataset, component: xr.DataArray) -> bool | None:
    """Say whether a component points along its grid's axes and not east or north, if the file tells."""
    if relative := attribute(component, "GRIB_uvRelativeToGrid"):  # converters call both kinds eastward
        return relative != "0"
    standard_name, words = attribute(component, "standard_name"), description(component)
    if re.search("(^|_)([xy]|grid)_", standard_name):
        return True
    if re.search("(east|north)ward", standard_name):
        return False
    if re.search(ALONG_GRID, words):
        return True
    if re.search(EAST_OR_NORTH, words):
        return False
    return True if "MAP_PROJ" in data.attrs or is_staggered(component) else None


def grid_axes(like: xr.DataArray, axes: Axes, longitude: Array, latitude: Array) -> GridAxes | None:
    """Return the axes of a grid, or None for stations and tracks."""
    times = axes["time"].dims if "time" in axes else ()
    shape = np.broadcast_shapes(np.shape(longitude), np.shape(latitude), (1,) * like.ndim)
    spatial = [k for k, dim in enumerate(like.dims) if shape[k] > 1 and dim not in times]
    if len(spatial) != 2:
        return None
    first = like.dims[spatial[0]]
    if "x" in axes and axes["x"].ndim == 1:
        x_is_first = first in axes["x"].dims
    else:
        x_is_first = bool(re.fullmatch(X_DIMENSIONS, str(first), re.IGNORECASE))
    return GridAxes(*spatial) if x_is_first else GridAxes(*spatial[::-1])


def stated_angle(data: xr.Dataset, like: xr.DataArray, source: FileSettings) -> Array | None:
    """Return the angle from east to the grid's x axis that the file holds, in radians anticlockwise."""
    usable = {str(name): name for name, variable in data.variables.items() if fits(variable, like)}
    for names in COSINES_AND_SINES:
        cosine, sine = (setting_for(usable, name) for name in names)
        if cosine and sine:
            return np.arctan2(numbers(data[sine], like), numbers(data[cosine], like))
    if name := setting_for(usable, "angle"):
        angle = data[name]
        if "xi_rho" in angle.dims or re.search(r"\bxi?\b.*east|east.*\bxi?\b", description(angle)):
            values = numbers(angle, like)
            return np.radians(values) if in_degrees(units_of(angle, source)) else values
    return None


def angle_names(data: xr.Dataset) -> set[str]:
    """Return the variables that give a grid's angle."""
    names = {name for pair in COSINES_AND_SINES if set(pair) <= set(data.variables) for name in pair}
    return names | ({"angle"} if "xi_rho" in data.dims else set())


def projection_angle(data: xr.Dataset, like: xr.DataArray, axes: Axes, source: FileSettings) -> Array | None:
    """Return the angle from east to the x axis of a variable's map projection, if it has one."""
    if (projected := projected_positions(data, like, axes, source)) is None:
        return None
    x, y, to_degrees, step, _ = projected
    ahead, behind = (on_sphere(*to_degrees(x + sign * step, y)) for sign in (1, -1))
    return _angle_of(np.subtract(ahead, behind), *to_degrees(x, y))


def grid_line_angle(longitude: Array, latitude: Array, axis: int) -> Array:
    """Return the angle from east to the lines of a curvilinear grid that run along an axis."""
    points = np.array(on_sphere(longitude, latitude))
    along = np.gradient(points, axis=axis + 1, edge_order=2 if points.shape[axis + 1] > 2 else 1)
    return _angle_of(along, longitude, latitude)


def _angle_of(step: Array, longitude: Array, latitude: Array) -> Array:
    lon, lat = np.radians(longitude), np.radians(latitude)
    east = step[1] * np.cos(lon) - step[0] * np.sin(lon)
    north = step[2] * np.cos(lat) - np.sin(lat) * (step[0] * np.cos(lon) + step[1] * np.sin(lon))
    return np.arctan2(north, east)


def shift_between(points: list[Array], centres: list[Array], axis: int) -> float:
    """Return by how many cells one grid's points lie after another's of the same index, along an axis.

    Both are unit vectors, as `on_sphere` gives them.
    """
    shared = tuple(slice(min(sizes)) for sizes in zip(points[0].shape, centres[0].shape, strict=True))
    cell = np.array([np.gradient(part, axis=axis)[shared] for part in centres])
    apart = np.array([own[shared] - other[shared] for own, other in zip(points, centres, strict=True)])
    with np.errstate(invalid="ignore", divide="ignore"):  # land may have no positions
        return float(np.nanmedian((apart * cell).sum(axis=0) / (cell * cell).sum(axis=0)))
