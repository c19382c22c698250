"""The candidates' maps on a model's own grid, which may be curvilinear and have depth."""

import math
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

import numpy as np

from mpido.arrays import Array
from mpido.dynamics.state_space import OwnCells
from mpido.models.external.cells import SURFACE, Cells, Levels
from mpido.models.external.nodes import Corners, Nodes
from mpido.models.frame import Frame
from mpido.storage.history import Axes, History

SMALL_BLOCK = 16_384  # values
Moments = tuple[Array, Array]  # the mean and the standard deviation, (level, y, x)


def has_own_grid(histories: Mapping[str, History]) -> bool:
    return any(len(history) and history.axes.own for history in histories.values())


def levels_of(cells: OwnCells) -> Levels:
    return Levels({"depth": cells.depth.reshape(len(cells.depth), -1)}) if len(cells.depth) else SURFACE


class CommonGrid:
    """The grid of the likeliest candidate that brings its own, and has depth if any has.

    `probabilities` are (model, cycle). Maps are (level, y, x), with one level for a variable without depth.
    """

    def __init__(self, histories: Mapping[str, History], probabilities: Array, frame: Frame) -> None:
        self.histories, self.probabilities, self.frame = histories, np.nan_to_num(probabilities), frame
        ranked = [
            (len(own.depth) > 0, share, name, own)
            for (name, history), share in zip(histories.items(), self.probabilities[:, -1], strict=True)
            if len(history) and (own := history.axes.own)
        ]
        *_, self.owner, self.cells = max(ranked, key=lambda entry: entry[:2])
        self.axes = histories[self.owner].axes
        self._corners: dict[History, Corners] = {}
        self._blocks: dict[tuple[History, str], dict[int, Array]] = {}

    @cached_property
    def cycles(self) -> list[int]:
        """Those whose maps were kept, by every candidate that got so far."""
        histories, count = self.histories.values(), self.probabilities.shape[1]
        kept = {cycle for history in histories for cycle in history.mapped if cycle < count}
        return sorted(k for k in kept if all(k in own.mapped or k >= len(own) for own in histories))

    def has_depth(self, variable: str) -> bool:
        return any(len(own.map_shapes.get(f"{variable}_mean", ())) > 2 for own in self.histories.values())

    def shape(self, variable: str) -> tuple[int, ...]:
        return (len(self.cells.depth) if self.has_depth(variable) else 1, *self.cells.x.shape)

    def read(self, history: History, variable: str, moment: str, cycle: int) -> Array:
        """Return one candidate's map, or a twin's truth's, with NaN where it has none."""
        name = f"{variable}_{moment}"
        if cycle not in history.mapped or name not in history.map_shapes:
            return np.full(self.shape(variable), np.nan, "f4")
        values = self._stored(history, name, cycle)
        own = self._cells_of(history.axes)
        if values.ndim == 2:
            values, own = values[None], own._replace(depth=np.zeros(0))
        depth = own.depth
        if not Nodes(*own[:3]).equals(Nodes(*self.cells[:3])):
            if history not in self._corners:
                self._corners[history] = Nodes(*own[:3]).corners(self.cells.x.ravel(), self.cells.y.ravel())
            values = _moved(values, self._corners[history])
            depth = _moved(depth, self._corners[history]) if depth.ndim > 1 else depth
        if self.has_depth(variable) and not np.array_equal(depth, self.cells.depth, equal_nan=True):
            values = at_depths(values, self.cells._replace(depth=depth), self.cells.depth)
        return values.reshape(self.shape(variable))

    def over(self, history: History, variable: str, moment: str, cycles: Iterable[int]) -> Array:
        return np.array([self.read(history, variable, moment, cycle) for cycle in cycles])

    def _stored(self, history: History, name: str, cycle: int) -> Array:
        """Small maps, such as a column's, are read for many cycles at once."""
        if (count := SMALL_BLOCK // math.prod(history.map_shapes[name])) < 2:
            return history.maps(name, range(cycle, cycle + 1))[0]
        if cycle not in self._blocks.get((history, name), {}):
            cycles = range(cycle, min(cycle + count, len(history)))
            kept = (number for number in cycles if number in history.mapped)
            self._blocks[history, name] = dict(zip(kept, history.maps(name, cycles), strict=True))
        return self._blocks[history, name][cycle]

    def _cells_of(self, axes: Axes) -> OwnCells:
        if axes.own:
            return axes.own
        x, y = np.meshgrid(axes.x, axes.y)
        x, y = self.frame.map_projection.to_lonlat(x, y) if self.frame.map_projection else (x, y)
        return OwnCells(x, y, bool(self.frame.map_projection), np.zeros(0))

    def each(self, variable: str, cycle: int, least: float = -1.0) -> Iterator[tuple[int, Moments]]:
        """Yield the number and the maps of each candidate whose probability is above `least`."""
        for model, history in enumerate(self.histories.values()):
            if self.probabilities[model, cycle] > least:
                mean, deviation = (self.read(history, variable, key, cycle) for key in ("mean", "std"))
                yield model, (mean, deviation)

    def average(self, variable: str, cycle: int) -> Moments:
        total = MapAverage(self.shape(variable))
        for model, moments in self.each(variable, cycle, least=1e-6):
            total.add(self.probabilities[model, cycle], *moments)
        return total.moments()


class MapAverage:
    """Averages maps a candidate at a time, over those with water at a point, if that is likelier than not."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.weight, self.first, self.second = np.zeros((3, *shape))

    def add(self, probability: float | Array, mean: Array, deviation: Array) -> None:
        self.weight += probability * np.isfinite(mean)
        self.first += probability * (mean := np.nan_to_num(mean).astype(float))
        self.second += probability * (mean**2 + np.nan_to_num(deviation) ** 2)

    def moments(self) -> Moments:
        weight = np.where(self.weight >= 0.5, self.weight, np.nan)
        mean = self.first / weight
        return mean.astype("f4"), np.sqrt(np.maximum(self.second / weight - mean**2, 0)).astype("f4")


def _moved(values: Array, corners: Corners) -> Array:
    """Interpolate each level to other points, from the corners with water if they are the nearer half."""
    moved = np.full((len(values), len(corners.columns)), np.nan, "f4")
    for level, out in zip(values, moved, strict=True):
        around = level.ravel()[corners.columns]
        wet = np.vecdot(np.isfinite(around), corners.weights)
        np.divide(np.vecdot(np.nan_to_num(around), corners.weights), wet, out=out, where=wet >= 0.5)
    return moved


def at_depths(values: Array, cells: OwnCells, depths: Array) -> Array:
    """Interpolate a map within its columns, to depths (level,) or (level, y, x)."""
    values, columns = values.reshape(len(values), -1), np.arange(cells.x.size)
    known = Cells(Nodes(*cells[:3]), levels_of(cells), np.isfinite(values))
    out = np.empty((len(depths), len(columns)), "f4")
    for level, depth in zip(out, depths, strict=True):
        levels, weights = known.within_columns(columns, np.broadcast_to(depth, cells.x.shape).ravel())
        between = np.vecdot(np.nan_to_num(values[levels, columns[:, None]]), weights)
        level[:] = np.where(weights.any(axis=1), between, np.nan)
    return out.reshape(len(depths), *cells.x.shape)
