"""One variable of a model's file: what it is, how it is laid out, and where its cells lie."""

import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xarray as xr

from mpido.arrays import Array
from mpido.errors import InputError
from mpido.io import directions
from mpido.io.axes import Axes, find_axes
from mpido.io.coordinates import MEMBERS, as_lengths, in_degrees
from mpido.io.netcdf import UNMARKED_FILL, aligned, attribute, numbers, units_of
from mpido.io.positions import Positions, positions_of
from mpido.io.settings import AsWritten, blaming_units
from mpido.io.staggering import at_centres, on_faces
from mpido.io.tables import plain_name
from mpido.io.units import conversion
from mpido.io.vertical import UnknownLevels, depths_of, level_formula
from mpido.models.external import land
from mpido.models.external.cells import SURFACE, Cells, Levels
from mpido.models.external.nodes import Nodes
from mpido.observations.formats.netcdf_vectors import NEGLIGIBLE, grid_alias
from mpido.observations.quantities import ALIASES, QUANTITIES

KNOWN = ("temperature", "salinity", "u", "v", "eta", "chlorophyll")  # these take mpido's names and units
OTHER_NAMES = {"theta": "temperature", "so": "salinity"}
BLOCK_VALUES = 2**16  # that are worth a call to read
TIME_DIMENSIONS = "t|.*time.*"


class FileLayout(NamedTuple):
    """Which of a variable's dimensions is which. Any may be missing."""

    dims: tuple[Hashable, ...]
    member: Hashable | None
    time: Hashable | None
    level: Hashable | None
    y: Hashable | None
    x: Hashable | None
    is_bottom_first: bool = False

    def view(self, values: Array) -> Array:
        """Return a view (level, y, x), with the top first, of an array's last record."""
        spatial = self.level, self.y, self.x
        kept = [dim for dim in self.dims if dim in spatial]
        values = values[tuple(slice(None) if dim in spatial else -1 for dim in self.dims)]
        values = values.transpose([kept.index(dim) for dim in spatial if dim in kept])
        values = values[tuple(None if dim is None else slice(None) for dim in spatial)]
        return values[::-1] if self.is_bottom_first else values


@dataclass(frozen=True, eq=False)
class FileField:
    label: str  # the file's name for it
    path: Path
    layout: FileLayout
    cells: Cells
    units: str  # mpido's, in which a value is the file's times `scale`, plus `offset`
    scale: float = 1.0
    offset: float = 0.0
    angle: Array | None = None  # (column,) from east to the grid's x axis, for a component along the grid
    surface: str | None = None  # the variable whose height moves the levels

    @property
    def has_depth(self) -> bool:
        return self.cells.levels is not SURFACE

    @property
    def shape(self) -> tuple[int, int, int]:
        lines, columns = self.cells.nodes.shape
        return len(self.cells.wet), lines, columns

    def block_shape(self, data: xr.Dataset) -> tuple[int, int, int]:
        """Return the levels, lines and columns to read at a time: whole chunks, as each is packed as one."""
        layout, (levels, lines, columns) = self.layout, self.shape
        chunks = dict(zip(layout.dims, data[self.label].encoding.get("chunksizes") or (), strict=False))
        deep, high, wide = chunks.get(layout.level, 1), chunks.get(layout.y, 1), chunks.get(layout.x, columns)
        wide = min(wide * max(BLOCK_VALUES // (deep * high * wide), 1), columns)
        high = min(high * max(BLOCK_VALUES // (deep * high * wide), 1), lines)
        return min(deep * max(BLOCK_VALUES // (deep * high * wide), 1), levels), high, wide

    def read(self, data: xr.Dataset, record: int, member: int, window: tuple[slice, ...]) -> Array:
        """Return a window (level, y, x) of an open file, in mpido's units and with NaN for fill values.

        The window's levels count as the file's do, and come back in that order.
        """
        layout = self.layout._replace(is_bottom_first=False)
        at = {layout.member: slice(member, member + 1), layout.time: slice(record, record + 1)}
        at |= dict(zip((layout.level, layout.y, layout.x), window, strict=False))
        at = dict.fromkeys((layout.y, layout.x), slice(None)) | at
        part = data.variables[self.label][tuple(at.get(dim, slice(1)) for dim in layout.dims)]
        values = layout.view(part.values).astype(float)
        return np.where(np.abs(values) < UNMARKED_FILL, values * self.scale + self.offset, np.nan)

    def each_level(self, read: Callable[[slice], Array], at_once: int) -> Iterator[Array]:
        """Yield the levels (column,) from the top, given what reads some in the file's order."""
        order = -1 if self.layout.is_bottom_first else 1
        for first in range(0, self.shape[0], at_once)[::order]:
            yield from (values.ravel() for values in read(slice(first, first + at_once))[::order])


def quantity_in(variable: xr.DataArray) -> tuple[int, str] | None:
    """Return a variable's rank among rivals and mpido's name for it, if it is one of `KNOWN`."""
    label, standard_name = str(variable.name), attribute(variable, "standard_name")
    name = grid_alias(standard_name or label.lower()) or plain_name(standard_name or label)
    rank, quantity = ALIASES.get(OTHER_NAMES.get(name, name), (0, None))
    return (rank, quantity.name) if quantity and quantity.name in KNOWN else None


def settings_for(data: xr.Dataset, path: Path, state: Sequence[str] = ()) -> AsWritten:
    """Name the roles of axes in metres that only their first letter tells, such as Veros's xt and yu.

    What the user names as the `state` is no axis, though it be called x, y or z.
    """
    roles = {
        str(dim): found[1].lower()
        for dim in data.dims
        if (found := re.fullmatch("([xy])_?(?:[tuvhqcgf]|p1)", str(dim), re.IGNORECASE))
        and dim in data.variables
        and not in_degrees(attribute(data[dim], "units"))
    }
    return AsWritten(path, roles | dict.fromkeys(state, "state"))


def read_field(data: xr.Dataset, label: str, name: str, source: AsWritten) -> FileField | None:
    """Describe a variable that mpido calls `name`. It is None if it lies neither on a map nor in depth."""
    like = data[label]
    axes = find_axes(data, like, source)
    positions = positions_of(data, like, axes, source)
    layout = _layout(like, axes, positions, source)
    if layout is None:
        return None
    outer = [dim for dim in (layout.member, layout.time) if like.sizes.get(dim, 1) > 1]
    first, data = (data.isel(dict.fromkeys(outer, end)) for end in (slice(1), slice(-1, None)))
    like, axes = data[label], {role: data[axis.name] for role, axis in axes.items()}
    levels, surface = _levels(data, like, axes, layout, source)
    if len(depths := levels.at(np.arange(1)) if levels.are_flat else _sample(levels)) > 1:
        layout = layout._replace(is_bottom_first=bool(np.nanmean(depths[0] - depths[-1]) > 0))
    if layout.is_bottom_first:
        levels = replace(levels, terms={term: values[::-1] for term, values in levels.terms.items()})
    x, y = (_as_map(part, layout) for part in (positions[:2] if positions else (0.0, 0.0)))
    x, y = (np.nan_to_num(part) if part.size == 1 else part for part in (x, y))
    nodes = Nodes(x, y, bool(positions and positions.geographic))
    cells = Cells(nodes, levels, np.ones((len(depths), nodes.size), bool), _floor(data, like, layout, source))
    field = FileField(label, Path(source.path), layout, cells, *_units(like, name, source), surface=surface)
    _mark_land(field, [first, data] if outer else [data], name)
    if name in ("u", "v") and positions:
        return replace(field, angle=_angle(data, like, axes, field, source))
    return field


def _sample(levels: Levels) -> Array:
    count = max(term.shape[1] for term in levels.terms.values())
    return levels.at(np.arange(0, count, count // 1000 + 1))


def _layout(
    like: xr.DataArray, axes: Axes, positions: Positions | None, source: AsWritten
) -> FileLayout | None:
    dims = [dim for dim, size in like.sizes.items() if size > 1]
    times = axes["time"].dims if "time" in axes else ()
    time = next((d for d in like.dims if d in times or re.fullmatch(TIME_DIMENSIONS, str(d).lower())), None)
    member = next((dim for dim in dims if re.fullmatch(MEMBERS, str(dim).lower()) and dim != time), None)
    y = x = None
    if positions and (grid := directions.grid_axes(like, axes, positions.x, positions.y)):
        y, x = like.dims[grid.y], like.dims[grid.x]
        if np.shape(positions.x)[grid.x] == 1:  # longitude comes first
            y, x = x, y
    elif positions:  # a vertical section has one direction at most
        shape = np.broadcast_shapes(np.shape(positions.x), np.shape(positions.y), (1,) * like.ndim)
        along = next((dim for dim, size in zip(like.dims, shape, strict=True) if size > 1), None)
        y, x = (None, along) if np.size(positions.x) > 1 else (along, None)
    rest = [dim for dim in dims if dim not in (member, time, y, x)]
    level = next((dim for dim in rest if "depth" in axes and dim in axes["depth"].dims), None)
    if level is None and (x is None or y is None):
        return None
    for dim in set(rest) - {level}:
        raise InputError(
            f"{source.path}: {like.name} varies along {dim}, which is no time, depth or position. If it is "
            f'the depth, give it a coordinate variable with units = "m" and positive = "down" or "up"'
        )
    if positions and (x is None or y is None) and min(np.size(positions.x), np.size(positions.y)) > 1:
        raise InputError(f"{source.path}: {like.name} lies on an unstructured mesh; put it on a grid first")
    return FileLayout(like.dims, member, time, level, y, x)


def _as_columns(values: Array | float, layout: FileLayout) -> Array:
    """Return values that are aligned with a variable as (level or 1, column or 1)."""
    view = layout.view(np.array(values, ndmin=len(layout.dims), copy=None))
    return view.reshape(len(view), -1)


def _as_map(values: Array | float, layout: FileLayout) -> Array:
    return layout.view(np.array(values, ndmin=len(layout.dims), copy=None))[0]


def _levels(
    data: xr.Dataset, like: xr.DataArray, axes: Axes, layout: FileLayout, source: AsWritten
) -> tuple[Levels, str | None]:
    """Return the levels in the file's order, and the name of the surface that they follow."""
    if (axis := axes.get("depth")) is None:
        return SURFACE, None
    try:
        if parametric := level_formula(data, like, axis, source):
            terms = {term: _as_columns(values, layout) for term, values in parametric.terms.items()}
            terms["eta"] = np.nan_to_num(terms["eta"])
            return Levels(terms, parametric.heights), parametric.surface
        depths = _as_columns(depths_of(data, like, axis, source), layout)
    except UnknownLevels as cause:
        if layout.level is None:
            return SURFACE, None
        raise InputError(f"{source.path}: {like.name} lies on {axis.name}, which {cause}") from None
    is_shallow = layout.level is None and not (depths > 10).any()
    return (SURFACE if is_shallow else Levels({"depth": depths})), None


def _floor(data: xr.Dataset, like: xr.DataArray, layout: FileLayout, source: AsWritten) -> Array | None:
    if (floor := land.sea_floor(data, like)) is None or layout.level is None:
        return None
    values = as_lengths(
        numbers(floor, at_centres(data, like)), str(floor.name), units_of(floor, source), source
    )
    return np.abs(_as_columns(on_faces(data, values, like), layout)[0])


def _units(like: xr.DataArray, name: str, source: AsWritten) -> tuple[str, float, float]:
    """Readings are in mpido's units, so the state is too."""
    units = units_of(like, source)
    if name not in KNOWN:
        try:
            scale, offset, target = conversion(units or "1", None)
        except ValueError:
            return units or "1", 1.0, 0.0
        return target, scale, offset
    if not units or name == "salinity":
        return QUANTITIES[name].units, 1.0, 0.0
    with blaming_units(source, str(like.name), units):
        scale, offset, target = conversion(units, QUANTITIES[name].units)
    return target, scale, offset


def _mark_land(field: FileField, records: Sequence[xr.Dataset], name: str) -> None:
    """Land is where values are missing from all these records, since a run may have blown up by its last.

    If none is missing at the top, a mask or zeros tell.
    """
    data = records[-1]
    wet, like = field.cells.wet, data[field.label]
    filled = np.zeros(wet.shape[1], np.int32)  # the levels down to the last that is not zero

    def read(levels: slice) -> Array:
        """Of each cell's values, that which is furthest from the file's zero."""
        return reduce(np.fmax, (np.abs(field.read(own, 0, 0, (levels,)) - field.offset) for own in records))

    for level, sizes in enumerate(field.each_level(read, field.block_shape(data)[0])):
        wet[level], filled[sizes != 0] = np.isfinite(sizes), level + 1
    is_unmarked = wet[0].all()
    if is_unmarked and name in ("temperature", "salinity") and filled.any():  # MITgcm writes zeros on land
        for level, own in enumerate(wet):
            own &= level < filled
    if is_unmarked and (found := land.water_mask(data, like, name)):
        mask, marks_land = found
        points = like if set(mask.dims) <= set(like.dims) else at_centres(data, like)
        is_water = (np.nan_to_num(aligned(mask, points)) > 1e-3) != marks_land
        if points is not like:
            is_water = on_faces(data, is_water.astype("f4"), like) > 0.99
        wet &= _as_columns(is_water, field.layout)
    if not wet.any():
        raise InputError(f"{field.path}: {field.label} has no values in water")


def _angle(
    data: xr.Dataset, like: xr.DataArray, axes: Axes, field: FileField, source: AsWritten
) -> Array | None:
    along_grid, nodes = directions.is_along_grid(data, like), field.cells.nodes
    if along_grid is False:
        return None
    if (
        nodes.geographic
        and (stated := directions.stated_angle(data, at_centres(data, like), source)) is not None
    ):
        sine, cosine = (on_faces(data, part(stated), like) for part in (np.sin, np.cos))
        return np.broadcast_to(_as_map(np.arctan2(sine, cosine), field.layout), nodes.shape).ravel()
    if nodes.is_rectilinear or 1 in nodes.shape:
        return None
    if nodes.geographic:
        angle = directions.grid_line_angle(nodes.x, nodes.y, 1)
    else:
        angle = np.arctan2(np.gradient(nodes.y, axis=1), np.gradient(nodes.x, axis=1))
    if not (along_grid and nodes.geographic) and np.nanmax(np.abs(np.sin(2 * angle))) < 2 * NEGLIGIBLE:
        return None
    if along_grid is None:
        raise InputError(
            f"{source.path}: {like.name} lies on a rotated grid, and the file does not say which way it "
            "points; give it a standard_name such as sea_water_x_velocity or eastward_sea_water_velocity"
        )
    runs_backwards = (x := axes.get("x")) is not None and x.ndim == 1 and x.values[0] > x.values[-1]
    return angle.ravel() + np.pi * runs_backwards
