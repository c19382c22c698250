"""Maps at a few depths, and vertical sections, on a model's own grid."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from mpido.arrays import Array, near
from mpido.io.coordinates import on_sphere
from mpido.models.external.nodes import Nodes
from mpido.report.fields import Views
from mpido.report.film import LAND
from mpido.report.findings import Findings, evenly
from mpido.report.maps import MOST_SENSORS, TITLES
from mpido.report.page import Block, Plot, new_figure
from mpido.report.scales import scales_of
from mpido.storage.own_grid import CommonGrid, at_depths

MOST_FIELDS = 5
LONGEST_SIDE = 300  # cells of a map
EARTH_RADIUS = 6371.0  # km


class OwnGridFigures:
    """The candidates' average at the kept cycle that is nearest to a `time`, or else the last."""

    def __init__(self, run: Findings, readings: pd.DataFrame, time: float | None = None) -> None:
        self.run = run
        self.grid = CommonGrid(
            {name: run.histories[name] for name in run.names}, run.probabilities, run.frame
        )
        kept, wanted = np.array(self.grid.cycles, int), run.times[-1] if time is None else time
        self.cycle = int(kept[np.abs(run.times[kept] - wanted).argmin()]) if len(kept) else None
        self.readings = readings if self.cycle is None else readings[readings["cycle"] <= self.cycle]
        self.cells, self.nodes = self.grid.cells, Nodes(*self.grid.cells[:3])

    def blocks(self, depths: Sequence[float] = ()) -> Iterator[Block]:
        run, manifest = self.run, self.run.manifest
        if self.cycle is None:
            yield "No maps have been kept yet."
            return
        average = "The candidates are averaged by their probabilities, on" if len(run.names) > 1 else "On"
        yield (
            f"{average} the grid of {self.grid.owner}, at {run.when(run.times[self.cycle])}. Spread is the "
            "standard deviation, dots are readings, and grey is land or lies below the floor."
        )
        for name in sorted(manifest.variables, key=lambda name: name not in manifest.observed)[:MOST_FIELDS]:
            views = dict(zip(("mean", "spread"), self.grid.average(name, self.cycle), strict=True))
            if not (views["spread"] > 1e-6 * np.abs(views["mean"])).any():  # as for one stored run
                del views["spread"]
            if run.truth:
                views["error"] = views["mean"] - self.grid.read(run.histories[None], name, "mean", self.cycle)
            if min(self.nodes.shape) > 1:
                yield self._maps(name, views, depths)
            if self.grid.has_depth(name) and len(self.cells.depth) > 1:
                yield from self._sections(name, views)

    def _usual_depths(self) -> list[float]:
        """Return the top level's depth, and two that the readings cover, or else that the levels do."""
        levels = np.nanmedian(self.cells.depth.reshape(len(self.cells.depth), -1), axis=1)
        deep = self.readings["depth"][self.readings["depth"] > levels[0]]
        wanted = np.quantile(deep if len(deep) else levels, [0.3, 0.7])
        if self.cells.depth.ndim == 1:
            return sorted({levels[0], *levels[np.abs(levels[:, None] - wanted).argmin(axis=0)]})
        return sorted({0.0, *(float(f"{depth:.1g}") for depth in wanted)})

    def _on_page(self, x: Array, y: Array) -> tuple[Array, Array]:
        """A grid of meridians and parallels is drawn as it is, and another in km on the case's map."""
        projection = self.run.frame.map_projection
        if not (projection and self.cells.geographic):
            return x, y
        if self.nodes.is_rectilinear:
            return near(x, float(np.unwrap(self.cells.x[0], period=360).mean())), y
        x, y = projection.to_xy(x, y)
        return x / 1000, y / 1000

    def _places(self, readings: pd.DataFrame) -> tuple[Array, Array]:
        x, y = readings["x"].to_numpy(float), readings["y"].to_numpy(float)
        projection = self.run.frame.map_projection
        return projection.to_lonlat(x, y) if projection and not self.run.geographic else (x, y)

    def _maps(self, name: str, views: Views, depths: Sequence[float]) -> Plot:
        titles = [""]
        if self.grid.has_depth(name):
            depths = depths or self._usual_depths()
            views = {view: at_depths(values, self.cells, np.array(depths)) for view, values in views.items()}
            titles = [f" at {depth:.4g} m" for depth in depths]
        shown = (slice(None, None, max(self.nodes.shape) // LONGEST_SIDE + 1),) * 2
        x, y = self._on_page(self.cells.x[shown], self.cells.y[shown])
        sensors = self.readings[self.readings["variable"] == name].drop_duplicates(["x", "y"])
        dots = self._on_page(*self._places(sensors.iloc[evenly(len(sensors), MOST_SENSORS)]))
        figure = new_figure(1 + 8 * len(views) / 3 + (len(views) < 3), 0.6 + 2.5 * len(titles))
        panes = figure.subplots(len(titles), len(views), sharex=True, sharey=True, squeeze=False)
        for level, (row, title) in enumerate(zip(panes, titles, strict=True)):
            own = {view: values[level : level + 1, *shown] for view, values in views.items()}
            for pane, (view, values) in zip(row, own.items(), strict=True):
                _shade(pane, x, y, values[0], own, view)
                pane.plot(*dots, "o", color="white", mec="black", mew=0.4, ms=1 if len(sensors) > 60 else 3)
                pane.set_title(TITLES[view] + title)
                self._frame(pane, x, y, shown)
        figure.suptitle(self.run.with_unit(name))
        return Plot(f"map-{name}", figure, f"Maps of {name}.")

    def _frame(self, pane: Axes, x: Array, y: Array, shown: tuple[slice, ...]) -> None:
        if not self.cells.geographic:
            pane.set(xlabel="x", ylabel="y")
        elif self.nodes.is_rectilinear:
            pane.set(xlabel="longitude", ylabel="latitude")
        else:
            pane.set(xlabel="km", ylabel="km", aspect="equal")
            lon, lat = self.cells.x[shown], self.cells.y[shown]
            lon = near(lon, float(lon[lon.shape[0] // 2, lon.shape[1] // 2]))
            for degrees, form in ((lon, "%g°E"), (lat, "%g°N"))[int(np.nanmax(np.abs(lat)) > 88) :]:
                lines = pane.contour(x, y, degrees, MaxNLocator(4).tick_values(degrees.min(), degrees.max()),
                                     colors="black", linewidths=0.3, linestyles="solid")  # fmt: skip
                pane.clabel(lines, fmt=form, fontsize=6)
        pane.label_outer()

    def _sections(self, name: str, views: Views) -> Iterator[Plot]:
        """Yield the sections along both of the grid's axes, through the column with most readings."""
        readings = self.readings[self.readings["variable"] == name]
        corners = self.nodes.corners(*self._places(readings))
        columns = corners.columns[np.arange(len(readings)), corners.weights.argmax(axis=1)]
        wet_levels = np.isfinite(views["mean"]).sum(axis=0).ravel()
        busiest = np.bincount(columns).argmax() if len(columns) else wet_levels.argmax()
        line, column = np.unravel_index(busiest, self.nodes.shape)
        numbers = np.arange(self.nodes.size).reshape(self.nodes.shape)
        paths = [path for path in (numbers[line], numbers[:, column]) if len(path) > 1]
        if not paths:
            return
        figure = new_figure(9, 0.6 + 2.2 * len(paths))
        for row, path in zip(
            figure.subplots(len(paths), len(views), sharey=True, squeeze=False), paths, strict=True
        ):
            own = {view: values.reshape(len(values), -1)[None, :, path] for view, values in views.items()}
            depth = self.cells.depth.reshape(len(self.cells.depth), -1)
            along, depth = np.broadcast_arrays(
                self._distances(path), depth[:, path] if depth.shape[1] > 1 else depth
            )
            on_path = np.isin(columns, path)
            dots = readings[on_path].assign(along=along[0, np.searchsorted(path, columns[on_path])])
            for pane, (view, values) in zip(row, own.items(), strict=True):
                _shade(pane, along, depth, values[0], own, view, dots.tail(MOST_SENSORS))
                pane.set(title=TITLES[view], xlabel=self._path_label(path))
            row[0].set_ylabel("depth (m)")
        wet = np.isfinite(views["mean"]).reshape(len(self.cells.depth), -1)[:, np.concatenate(paths)]
        deepest = np.nanmax(self.cells.depth[: max(np.count_nonzero(wet.any(axis=1)), 2)])
        row[0].set_ylim(1.05 * deepest, 0)
        figure.suptitle(self.run.with_unit(name))
        caption = (
            f"Sections of {name} along the grid's axes. Dots have the colours of the readings on the way."
        )
        yield Plot(f"section-{name}", figure, caption)

    def _distances(self, path: Array) -> Array:
        x, y = self.cells.x.ravel()[path], self.cells.y.ravel()[path]
        points = EARTH_RADIUS * np.array(on_sphere(x, y)) if self.cells.geographic else np.array([x, y])
        return np.r_[0, np.nancumsum(np.linalg.norm(np.diff(points), axis=0))]

    def _path_label(self, path: Array) -> str:
        x, y = self.cells.x.ravel()[path[0]], self.cells.y.ravel()[path[0]]
        return f"km from {x:.4g}°E {y:.4g}°N" if self.cells.geographic else f"distance from ({x:g}, {y:g})"


def _corners(centres: Array) -> Array:
    """Return the corners of cells that may be curved. Land without a position takes a neighbour's."""
    centres = pd.DataFrame(centres).ffill().bfill().ffill(axis=1).bfill(axis=1).to_numpy()
    around = np.pad(centres, 1, "reflect", reflect_type="odd")
    return (around[:-1, :-1] + around[1:, :-1] + around[:-1, 1:] + around[1:, 1:]) / 4


def _shade(
    pane: Axes, x: Array, y: Array, values: Array, views: Views, view: str, dots: pd.DataFrame | None = None
) -> None:
    colours, low, high = scales_of(views)[view][0]
    image = pane.pcolormesh(_corners(x), _corners(y), values, cmap=colours, vmin=low, vmax=high)
    pane.figure.colorbar(image, cax=pane.inset_axes((1.03, 0, 0.04, 1)))
    pane.set_facecolor(LAND)
    if dots is not None and view == "mean":
        style = {"cmap": colours, "vmin": low, "vmax": high, "edgecolors": "white", "linewidths": 0.4}
        pane.scatter(dots["along"], dots["depth"], 14, dots["value"], **style)  # type: ignore[arg-type]
