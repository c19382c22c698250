"""What frames a map: its edges and ticks and, on a mesh, the coast, meridians and parallels."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from contourpy import contour_generator
from matplotlib.ticker import MaxNLocator

from mpido.arrays import Array
from mpido.report.fields import Fields, Views

GRATICULE_POINTS = 21  # each way: the lines are nearly straight


class Extent(NamedTuple):
    """The outer edges of the cells along one axis."""

    low: float
    high: float

    @property
    def length(self) -> float:
        return self.high - self.low

    def share(self, places: Array | float) -> Array:
        return np.subtract(places, self.low) / self.length


class Outline(NamedTuple):
    across: Extent
    up: Extent
    x_ticks: dict[float, str]
    y_ticks: dict[float, str]
    graticule: list[Array]  # lines (point, 2)
    coast: list[Array]

    @property
    def aspect(self) -> float:
        return self.across.length / self.up.length

    def shares(self, points: Array) -> Array:
        """Return points (point, 2) as shares of the map's width and height."""
        return np.column_stack([self.across.share(points[:, 0]), self.up.share(points[:, 1])])


def _round_values(low: float, high: float, most: int) -> list[float]:
    values, slack = MaxNLocator(most, steps=[1, 2, 5, 10]).tick_values(low, high), (high - low) / 100
    return [float(value) + 0 for value in values if low - slack <= value <= high + slack]


def _degrees(value: float, letters: str) -> str:
    value = round((value + 180) % 360 - 180, 6)
    return f"{abs(value):g}°{letters[value < 0] if value % 180 else ''}"


def outline_of(fields: Fields, maps: dict[str, Views]) -> Outline:
    """The coast goes around the cells where any of the last maps has a value."""
    spacing = (fields.whole.x[1] - fields.whole.x[0]) * fields.stride
    across, up = (Extent(centres[0] - spacing / 2, centres[-1] + spacing / 2) for centres in fields.axes[:2])
    aspect = across.length / up.length
    most = int(np.clip(5 * aspect, 1, 6)), int(np.clip(10 / aspect, 1, 6))
    if not (projection := fields.run.frame.map_projection):
        unit, suffix = (1000, " km") if fields.run.units else (1, "")
        x_ticks, y_ticks = (
            {at * unit: f"{at:g}{suffix}" for at in _round_values(span.low / unit, span.high / unit, count)}
            for span, count in zip((across, up), most, strict=True)
        )
        return Outline(across, up, x_ticks, y_ticks, [], [])
    x, y = (np.linspace(*span, GRATICULE_POINTS) for span in (across, up))
    lon, lat = projection.to_lonlat(x, y[:, None])
    x_ticks, meridians = _graticule(x, y, lon, min(most[0], 5), lambda value: _degrees(value, "EW"))
    y_ticks, parallels = _graticule(y, x, lat.T, most[1], lambda value: _degrees(value, "NS"))
    graticule = [*meridians, *(line[:, ::-1] for line in parallels)]
    wet = np.any([np.isfinite(views["mean"][-1]) for views in maps.values()], axis=0)
    return Outline(
        across,
        up,
        x_ticks,
        y_ticks,
        graticule,
        _contours(fields.axes.x, fields.axes.y, wet.astype(float), 0.5),
    )


def _contours(x: Array, y: Array, values: Array, level: float) -> list[Array]:
    return [np.asarray(line) for line in contour_generator(x, y, values, line_type="Separate").lines(level)]


def _graticule(
    along: Array, away: Array, degrees: Array, most: int, label: Callable[[float], str]
) -> tuple[dict[float, str], list[Array]]:
    """Return lines of round degrees (away, along), and ticks where they meet the first edge."""
    levels, edge = _round_values(degrees.min(), degrees.max(), most), degrees[0]
    ticks = {float(np.interp(at, edge, along)): label(at) for at in levels if edge[0] <= at <= edge[-1]}
    return ticks, [line for level in levels for line in _contours(along, away, degrees, level)]
