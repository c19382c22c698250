"""A sea's figures for a paper: its currents, its tidal ellipses, and its readings with their misfit."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mpido.arrays import Array
from mpido.errors import InputError
from mpido.report.fields import Fields
from mpido.report.film import LAND
from mpido.report.findings import Findings
from mpido.report.maps import frame
from mpido.report.outline import outline_of
from mpido.report.page import Plot, new_figure
from mpido.report.predictions import MOST_DRAWN, recent_rows

if TYPE_CHECKING:
    from mpido.mesh.mesh import Mesh

FINER, MOST_SEABED_CELLS = 4, 500  # than the model's cells, and along a side
ARROWS = 24  # along the longer side
MOST_TIDAL_CYCLES, MOST_PLACES = 200, 3000
PERIODS = {"M2": 44714.16, "K1": 86164.09}
TIDAL_SHARE = 0.1  # of the currents' variance, below which a constituent is not drawn
NOWHERE = np.zeros((0, 2))


def seabed(run: Findings) -> "Mesh | None":
    """Return the case's mesh, finer if it can be built again, or None if its files have gone."""
    from mpido.mesh import build_mesh, read_mesh
    from mpido.mesh.settings import MeshSettings

    projection, case = run.frame.map_projection, run.manifest.case
    with suppress(InputError, ValueError, OSError):
        if isinstance(options := case.tables.get("mesh"), str):
            return read_mesh(Path(case.folder, options))
        if projection and options:
            spacing = max(projection.spacing / FINER, max(projection.extent) / MOST_SEABED_CELLS)
            settings = MeshSettings.model_validate(options | {"resolution": spacing, "minimum_depth": 0.1})
            return build_mesh(settings.relative_to(Path(case.folder)), projection)
    return None


def ellipses(times: Array, currents: Array, periods: list[float]) -> tuple[Array, Array, Array]:
    """Return (constituent, point): the two semi-axes and the angle of currents u + iv (time, point).

    The minor one is negative where the current turns clockwise.
    """
    turns = np.exp(2j * np.pi * times[:, None] / np.array(periods))
    trend = (times - times.mean()) / np.ptp(times)
    fitted = np.linalg.pinv(np.column_stack([turns, turns.conj(), trend, np.ones(len(times))])) @ currents
    left, right = fitted[:-2].reshape(2, len(periods), -1)
    return np.abs(left) + np.abs(right), np.abs(left) - np.abs(right), np.angle(left * right) / 2


class SeaMaps:
    def __init__(self, run: Findings, cycle: int) -> None:
        self.run, self.cycle, self.fields, self.bed = run, cycle, Fields(run), seabed(run)
        self.fields.variables = ["u", "v"]
        self.outline = outline_of(self.fields, self.fields.over([cycle]))
        x, y = self.fields.axes[:2]
        self.x, self.y = np.meshgrid(x, y)
        stride = math.ceil(max(len(x), len(y)) / ARROWS)
        self.some, self.gap = np.s_[stride // 2 :: stride, stride // 2 :: stride], stride * (x[1] - x[0])

    def plots(self) -> list[Plot]:
        return [self._currents(), *self._tides(), *self._misfits()]

    def _flow(self, cycles: Array) -> Array:
        """Return u + iv (cycle, y, x), along the map's axes."""
        maps, projection = self.fields.over(cycles), self.run.frame.map_projection
        turn = np.exp(1j * projection.north_angle(self.x, self.y)) if projection else 1
        return (maps["u"]["mean"] + 1j * maps["v"]["mean"]) * turn

    def _panes(self, *titles: str) -> tuple[Figure, Array]:
        aspect = self.outline.aspect
        width = min(5.5 * aspect, 7.5 / len(titles))
        figure = new_figure((width + 1.2) * len(titles) + 0.5, max(width / aspect, 1) + 0.8)
        figure.set_layout_engine("compressed")  # which keeps the labels of maps that hold their shape
        panes = figure.subplots(1, len(titles), sharex=True, sharey=True, squeeze=False)[0]
        for pane, title in zip(panes, titles, strict=True):
            if bed := self.bed:
                pane.contourf(bed.x, bed.y, bed.wet.T.astype(float), [-1, 0.5], colors=LAND, zorder=1.5)
                pane.contour(bed.x, bed.y, bed.wet.T.astype(float), [0.5], colors="black", linewidths=0.6)
                if np.ptp(bed.depth[bed.wet]):
                    levels = MaxNLocator(4).tick_values(0, np.quantile(bed.depth[bed.wet], 0.98))[1:]
                    lines = pane.contour(bed.x, bed.y, bed.depth.T, levels, colors="dimgrey", linewidths=0.4)
                    pane.clabel(lines, fmt="%g m", fontsize=6)
            frame(pane, self.outline._replace(coast=[]) if bed else self.outline, NOWHERE, title)
            pane.set(aspect=1, facecolor="white")
        return figure, panes

    def _shade(self, pane: Axes, values: Array, label: str) -> None:
        extent = (*self.outline.across, *self.outline.up)
        image = pane.imshow(values, "YlGnBu", vmin=0, origin="lower", extent=extent, alpha=0.75)
        pane.figure.colorbar(image, cax=pane.inset_axes((1.03, 0, 0.04, 1)), label=label)

    def _currents(self) -> Plot:
        (flow,), when = self._flow(np.array([self.cycle])), self.run.when(self.run.times[self.cycle])
        figure, (pane,) = self._panes(when)
        self._shade(pane, np.abs(flow), "Speed (m/s)")
        shown, typical = flow[self.some], float(np.nanquantile(np.abs(flow), 0.95)) or 1.0
        parts = self.x[self.some], self.y[self.some], shown.real, shown.imag
        arrows = pane.quiver(*parts, scale=typical / self.gap / 1.3, scale_units="x", pivot="mid", zorder=3)
        pane.quiverkey(arrows, 0.12, 0.96, key := float(f"{typical:.1g}"), f"{key:g} m/s", labelpos="S")
        return Plot("currents", figure, f"The current at {when}.")

    def _tides(self) -> Iterator[Plot]:
        cycles = np.arange(self.cycle + 1)[-MOST_TIDAL_CYCLES:]
        times = self.run.times[cycles]
        step = np.median(np.diff(times)) if len(times) > 7 else np.inf
        periods = {name: own for name, own in PERIODS.items() if 4 * step < own < np.ptp(times) / 1.5}
        if not periods:
            return
        flow = self._flow(cycles)
        found = ellipses(times, flow.reshape(len(times), -1), list(periods.values()))
        for name, *parts in zip(periods, *found, strict=True):
            major, minor, angle = (part.reshape(self.x.shape) for part in parts)
            if not np.nansum(major**2 + minor**2) / 2 > TIDAL_SHARE * np.nansum(flow.var(axis=0)):
                continue
            figure, (pane,) = self._panes(f"{name} ellipses, red where clockwise")
            self._shade(pane, major, "Major semi-axis (m/s)")
            wet, size = np.isfinite(major[self.some]), 1.2 * self.gap / np.nanquantile(major, 0.95)
            x, y, major, minor, angle = (own[self.some][wet] for own in (self.x, self.y, major, minor, angle))
            colours = np.where(minor < 0, "firebrick", "black").tolist()
            shapes = {"widths": size * major, "heights": size * np.abs(minor), "angles": np.degrees(angle)}
            style = {"facecolors": "none", "edgecolors": colours, "linewidths": 0.7, "zorder": 3}
            places = {"offsets": np.column_stack([x, y]), "offset_transform": pane.transData}
            pane.add_collection(EllipseCollection(**shapes, units="x", **places, **style))
            yield Plot(f"tide-{name}", figure, f"The ellipses of {name}, fitted to {len(times)} cycles.")

    def _misfits(self) -> Iterator[Plot]:
        run, projection = self.run, self.run.frame.map_projection
        if not (run.standing and len(rows := recent_rows(run))):
            return
        misses = np.hstack(run.histories[run.leader].by_reading("scores", run.recent))[0]
        table = run.readings(rows).assign(miss=misses, square=misses**2)
        for variable in table["variable"].value_counts(sort=False).nlargest(MOST_DRAWN).index:
            own = table[table["variable"] == variable].groupby(["x", "y", "withheld"], as_index=False)
            means = own[["value", "miss", "square"]].mean()
            means = means.iloc[:: len(means) // MOST_PLACES + 1].assign(
                square=lambda own: own["square"] ** 0.5
            )
            x, y = means["x"].to_numpy(float), means["y"].to_numpy(float)
            x, y = projection.to_xy(x, y) if projection and run.geographic else (x, y)
            figure, panes = self._panes("Mean reading", "Mean misfit", "RMS misfit")
            for pane, column in zip(panes, ("value", "miss", "square"), strict=True):
                values, size = means[column].to_numpy(), float(np.clip(6000 / len(means), 3, 70))
                low, high = np.nanmin(values), np.nanmax(np.abs(values))
                is_signed = column == "miss" or low < 0
                scale = {"cmap": "RdBu_r" if is_signed else "viridis", "vmin": -high if is_signed else low}
                for marker, which in (
                    ("o", ~means["withheld"].to_numpy()),
                    ("s", means["withheld"].to_numpy()),
                ):
                    style = {"marker": marker, "edgecolors": "black", "linewidths": size / 100, "zorder": 3}
                    dots = pane.scatter(x[which], y[which], size, values[which], vmax=high, **scale, **style)
                figure.colorbar(dots, cax=pane.inset_axes((1.03, 0, 0.05, 1)), label=run.with_unit(variable))
            caption = f"The readings of {variable}, less {run.leader}'s forecasts. Squares were withheld."
            yield Plot(f"misfit-{variable}", figure, caption)
