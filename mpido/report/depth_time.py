"""A water column's variables, as depth against time."""

from collections.abc import Iterator
from datetime import UTC

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes

from mpido.arrays import Array
from mpido.assimilation.records import SCORES
from mpido.report.charts import TRUTH, LineChart
from mpido.report.fields import Views
from mpido.report.findings import Findings, evenly
from mpido.report.page import Block, Plot, new_figure
from mpido.report.scales import scales_of
from mpido.storage.own_grid import CommonGrid

MOST_FIELDS, MOST_TIMES, MOST_DOTS = 6, 400, 6000
LABELS = {"mean": "mean", "spread": "standard deviation", "error": "mean less truth"}


def depth_against_time(run: Findings, grid: CommonGrid) -> Iterator[Block]:
    cycles = np.array(grid.cycles, int)[evenly(len(grid.cycles), MOST_TIMES)]
    if len(cycles) < 2:
        yield "There are too few times to draw."
        return
    if len(run.names) > 1:
        yield "The candidates are averaged by their probabilities at each time."
    variables = sorted(
        run.manifest.variables, key=lambda name: (name not in run.manifest.observed, name in "uv")
    )
    for name in variables[:MOST_FIELDS] if len(variables) > MOST_FIELDS + 1 else variables:
        views = dict(
            zip(("mean", "spread"), np.stack([grid.average(name, k) for k in cycles], 1), strict=True)
        )
        if run.truth:
            views["error"] = views["mean"] - grid.over(run.histories[None], name, "mean", cycles)
        views = {view: values.reshape(1, len(cycles), -1) for view, values in views.items()}
        yield (_shaded if grid.has_depth(name) else _curve)(
            run, name, cycles, views, grid.cells.depth.ravel()
        )


def _curve(run: Findings, name: str, cycles: Array, views: Views, depths: Array) -> Plot:
    chart, times, mean = (
        LineChart.over_time(run, run.with_unit(name)),
        run.times[cycles],
        views["mean"].ravel(),
    )
    chart.line(times, mean)
    chart.band(times, mean, views["spread"].ravel(), "C0")
    if "error" in views:
        chart.line(times, mean - views["error"].ravel(), **TRUTH)
    return chart.finish(f"series-{name}", f"The mean of {name}, and two standard deviations each way.")


def _shaded(run: Findings, name: str, cycles: Array, views: Views, depths: Array) -> Plot:
    rows = np.flatnonzero((run.used["variable"] == name).to_numpy()[: run.starts[run.cycles]])
    readings = run.readings(rows[evenly(len(rows), MOST_DOTS)])
    has_misfits = len(readings) > 0 and bool(run.standing)
    figure = new_figure(8.5, 0.6 + 1.7 * (count := len(views) + has_misfits))
    panes = figure.subplots(count, sharex=True, sharey=True)
    days, scales = dates.date2num(run.frame.dates(run.times[cycles])), scales_of(views)
    for pane, (view, values) in zip(panes, views.items(), strict=False):
        colours, low, high = scales[view][0]
        image = pane.pcolormesh(days, depths, values[0].T, cmap=colours, vmin=low, vmax=high, rasterized=True)
        figure.colorbar(image, ax=pane, label=LABELS[view], pad=0.015, aspect=12)
    caption = f"{name} as depth against time: its mean and standard deviation"
    if has_misfits:
        _misfits(run, panes[-1], readings)
        caption += f", and by how much its readings exceeded the forecasts of {run.leader}"
    for pane in panes:
        pane.set_ylabel("depth (m)")
    locator = dates.AutoDateLocator(UTC)
    panes[-1].xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator, UTC))
    panes[-1].set_ylim(1.5 * depths[-1] - 0.5 * depths[-2], 0)
    panes[0].set_title(run.with_unit(name))
    return Plot(f"depth-time-{name}", figure, f"{caption}.")


def _misfits(run: Findings, pane: Axes, readings: pd.DataFrame) -> None:
    scores = np.hstack(run.histories[run.leader].by_reading("scores", range(run.cycles)))
    misses = scores[SCORES.index("innovation"), readings.index]
    size = float(np.quantile(np.abs(np.nan_to_num(misses)), 0.98)) or 1.0
    days = dates.date2num(run.frame.dates(readings["time"].to_numpy(float)))
    style = {"cmap": "RdBu_r", "vmin": -size, "vmax": size, "linewidths": 0, "rasterized": True}
    dots = pane.scatter(days, readings["depth"], 9, misses, **style)  # type: ignore[arg-type]
    pane.set_facecolor("0.85")
    label = "log of reading\nover forecast" if readings["lognormal"].all() else "reading less forecast"
    pane.figure.colorbar(dots, ax=pane, label=label, pad=0.015, aspect=12, extend="both")
