"""The fields of a model's files, and how readings and results see them."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import xarray as xr

from mpido.arrays import Array
from mpido.dynamics.state_space import OutputGrid, OwnCells, Points
from mpido.errors import InputError
from mpido.io.coordinates import from_sphere, on_sphere
from mpido.io.netcdf import open_netcdf
from mpido.mesh.map_projection import MapProjection
from mpido.models.external.cells import Cells, CellWeights
from mpido.models.external.fields import FileField, quantity_in, read_field, settings_for
from mpido.models.external.nodes import Corners
from mpido.settings.mistakes import suggestion

MAX_OUTPUT_CELLS = 4_000_000  # a larger grid's results keep every second or third line and column
WIDEST_MAP = 4e7  # metres


@dataclass(frozen=True, eq=False)
class Geometry:
    """`fields` are by mpido's names. Its u and v are read as eastward and northward."""

    fields: Mapping[str, FileField]

    @cached_property
    def centres(self) -> Cells:
        """The cells on which results are given: those of a tracer with depth, if there is one."""
        name = max(self.fields, key=lambda name: (self.fields[name].has_depth, name not in ("u", "v", "w")))
        return self.fields[name].cells

    @property
    def geographic(self) -> bool:
        return self.centres.nodes.geographic

    @property
    def has_depth(self) -> bool:
        return any(field.has_depth for field in self.fields.values())

    @cached_property
    def own_map(self) -> MapProjection | None:
        """A stereographic map about the grid's middle, which keeps angles and has no seam."""
        if not self.geographic:
            return None
        nodes = self.centres.nodes
        x, y = (part[:: len(part) // 100 + 1, :: part.shape[1] // 100 + 1] for part in (nodes.x, nodes.y))
        lon, lat = from_sphere([np.array(np.nanmean(part)) for part in on_sphere(x, y)])
        centred = f"+proj=stere +lat_0={lat:.2f} +lon_0={lon:.2f} +datum=WGS84 +units=m"
        reach = np.nan_to_num(np.abs(MapProjection(centred, 1.0, (1, 1)).to_xy(x, y)), posinf=WIDEST_MAP)
        half_x, half_y = (math.ceil(min(part.max(), WIDEST_MAP / 2) / 1e3) + 1 for part in reach)
        return MapProjection(f"{centred} +x_0={half_x}000 +y_0={half_y}000", 1e3, (2 * half_x, 2 * half_y))

    def components(self, name: str) -> Iterator[tuple[str, Array | None]]:
        """Yield the fields whose sum is a variable, each with its factor (column,) if it has one."""
        if self.fields[name].angle is None:
            yield name, None
            return
        of_u, of_v = (self.fields[component].angle for component in "uv")
        assert of_u is not None and of_v is not None
        yield "u", np.cos(of_u) if name == "u" else np.sin(of_u)
        yield "v", -np.sin(of_v) if name == "u" else np.cos(of_v)

    @cached_property
    def _components(self) -> dict[str, dict[str, Array | None]]:
        return {name: dict(self.components(name)) for name in self.fields}

    def weights_at(
        self,
        name: str,
        points: Points,
        projection: MapProjection | None,
        cells_of: Callable[[str], Cells] | None = None,
    ) -> dict[str, CellWeights]:
        """Return by field what reads a variable at points of the case's map. Without a depth, at the top."""
        x, y = (np.asarray(points.get(axis, points["x"]), float) for axis in "xy")
        x, y = projection.to_lonlat(x, y) if projection and self.geographic else (x, y)
        depth = np.nan_to_num(points["depth"]) if "depth" in points else np.zeros(len(x))
        factors = self._components[name]
        found = {
            own: (cells_of(own) if cells_of else self.fields[own].cells).weights_at(x, y, depth)
            for own in factors
        }
        faults = np.max([part.faults for part in found.values()], axis=0)
        for own, factor in factors.items():
            weights = found[own].weights * (faults == 0)[:, None]
            if factor is not None:
                weights = np.where(weights > 0, weights * factor[found[own].columns], 0)
            found[own] = found[own]._replace(weights=weights, faults=faults)
        return found

    @cached_property
    def shown(self) -> Array:
        """The columns (y, x) of `centres` that results hold."""
        stride = math.ceil(math.sqrt(self.centres.wet.size / MAX_OUTPUT_CELLS))
        return np.arange(self.centres.nodes.size).reshape(self.centres.nodes.shape)[::stride, ::stride]

    def output_grid(self, is_owner: bool) -> OutputGrid:
        """Return the model's own grid. One rank owns all of it."""
        nodes, levels, shown = self.centres.nodes, self.centres.levels, self.shown
        x, y = nodes.x.ravel()[shown], nodes.y.ravel()[shown]
        depth = levels.at(shown.ravel()[:1] if levels.are_flat else shown.ravel())
        depth = depth[:, 0] if levels.are_flat else depth.reshape(-1, *shown.shape).astype("f4")
        cells = OwnCells(x, y, nodes.geographic, depth if self.has_depth else np.zeros(0))
        axes = (
            (x[0], y[:, 0]) if nodes.is_rectilinear else (shown[0] * 1.0, shown[:, 0] // nodes.shape[1] * 1.0)
        )
        window = (slice(0, shown.shape[1] * is_owner), slice(0, shown.shape[0]))
        return OutputGrid(axes[0], axes[1], window, np.ones(shown.shape[::-1], bool)[window], cells)

    @cached_property
    def _to_centres(self) -> dict[str, Corners | None]:
        nodes, shown = self.centres.nodes, self.shown.ravel()
        x, y = nodes.x.ravel()[shown], nodes.y.ravel()[shown]
        own = {name: field.cells.nodes for name, field in self.fields.items()}
        return {name: None if points.equals(nodes) else points.corners(x, y) for name, points in own.items()}

    def at_centres(self, name: str, level_of: Callable[[str, int], Array]) -> Array:
        """Return a variable as (row, level, y, x) for results, with NaN where there is no water.

        `level_of` gives a field's levels (row, column) in turn. A face on land has no flow through it.
        """
        cells, shown = self.fields[name].cells, self.shown.ravel()
        levels = []
        for level in range(len(cells.wet)):
            total = np.zeros((1, len(shown)))
            for own, factor in self._components[name].items():
                values = level_of(own, level) * (1 if factor is None else factor)
                values = np.where(self.fields[own].cells.wet[level], values, 0)
                corners = self._to_centres[own]
                total = total + (
                    (values[:, corners.columns] * corners.weights).sum(axis=2)
                    if corners
                    else values[:, shown]
                )
            levels.append(total.astype("f4"))
        out = np.stack(levels, axis=1)
        if self.fields[name].has_depth and not self._shares_levels(name):
            out = self._on_centres_levels(name, out)
        wet = (
            cells.wet
            if cells.wet.shape == self.centres.wet.shape and not self._to_centres[name]
            else self.centres.wet
        )
        out[:, ~wet[: out.shape[1], shown]] = np.nan
        return out.reshape(*out.shape[:2], *self.shown.shape)

    def _shares_levels(self, name: str) -> bool:
        own, centres = self.fields[name].cells, self.centres
        if own.levels.are_flat and centres.levels.are_flat:
            return np.array_equal(own.levels.terms["depth"], centres.levels.terms["depth"])
        return len(own.wet) == len(centres.wet)

    def _on_centres_levels(self, name: str, values: Array) -> Array:
        """Interpolate (row, level, column) in depth, as a vertical velocity needs."""
        shown, corners = self.shown.ravel(), self._to_centres[name]
        columns = corners.columns[np.arange(len(shown)), corners.weights.argmax(axis=1)] if corners else shown
        moved = []
        for depth in self.centres.levels.at(shown):
            levels, weights = self.fields[name].cells.within_columns(columns, depth)
            between = (values[:, levels, np.arange(len(shown))[:, None]] * weights).sum(axis=2)
            moved.append(np.where(weights.any(axis=1), between, np.nan).astype("f4"))
        return np.stack(moved, axis=1)


def read_geometry(paths: Sequence[Path], labels: Sequence[str] | None = None) -> Geometry | None:
    """Describe these variables, each by the first file that has it. By default, all that mpido knows.

    Returns None for variables that are plain lists of numbers. Raises InputError.
    """
    stamps = tuple(path.stat().st_mtime_ns if path.is_file() else 0 for path in paths)
    return _read_geometry(tuple(paths), None if labels is None else tuple(labels), stamps)


@lru_cache(maxsize=32)
def _read_geometry(paths: tuple[Path, ...], labels: tuple[str, ...] | None, stamps: tuple) -> Geometry | None:
    fields: dict[str, FileField | None] = {}
    present: list[str] = []
    for path in paths:
        with open_netcdf(path) as data:
            present += map(str, data.variables)
            for name, label in _names(data, labels).items():
                if name not in fields:
                    fields[name] = read_field(data, label, name, settings_for(data, path, labels or ()))
    for label in set(labels or ()).difference(present):
        raise InputError(f"{paths[0]}: it has no variable {label}; {suggestion(label, present)}")
    placed = {name: field for name, field in fields.items() if field}
    if not placed:
        return None
    for name in fields.keys() - placed.keys() if labels else ():
        raise InputError(f"{paths[0]}: {name} has no positions, though {next(iter(placed))} has")
    for name, other in ("uv", "vu"):
        field, partner = placed.get(name), placed.get(other)
        if field and field.angle is not None and (not partner or partner.angle is None):
            if labels:
                raise InputError(
                    f"{paths[0]}: {field.label} points along a rotated grid; name both components"
                )
            del placed[name]
    _share_land(placed)
    return Geometry(placed) if placed else None


def _share_land(fields: Mapping[str, FileField]) -> None:
    """A sea level may be zero in water too, so a field that marks no land takes that of a tracer."""
    tracer = fields.get("temperature") or fields.get("salinity")
    for own in (field.cells for field in fields.values()):
        if tracer and own.wet.all() and own.nodes.equals(tracer.cells.nodes):
            wet = tracer.cells.wet
            own.wet[:] = wet if len(wet) == len(own.wet) else wet.any(axis=0)


def _names(data: xr.Dataset, labels: Sequence[str] | None) -> dict[str, str]:
    """Return the file's names by mpido's. Of rivals for one name, that with most dimensions takes it."""
    variables = [data[label] for label in labels or data.data_vars if label in data.data_vars]
    known = [
        (-variable.ndim, *found, str(variable.name))
        for variable in variables
        if (found := quantity_in(variable))
    ]
    names = {
        label: name
        for name, label in {name: label for _, _, name, label in sorted(known, reverse=True)}.items()
    }
    own = [str(variable.name) for variable in variables]
    return {names.get(label, label): label for label in own if labels or label in names}
