"""The fields as maps: a film for the page, and stills for a paper."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from mpido.arrays import Array
from mpido.report.fields import Fields, Views
from mpido.report.film import LAND, Film, Reel, dots, strokes
from mpido.report.findings import Findings, evenly
from mpido.report.outline import Outline, outline_of
from mpido.report.page import Plot, new_figure
from mpido.report.scales import scales_of

MOST_SENSORS = 1000  # on one frame
CROWD = 60  # sensors, beyond which their dots are small
TITLES = {"mean": "Mean", "truth": "Truth", "spread": "Spread", "error": "Error"}


def sensor_rows(run: Findings, cycles: Array) -> Array:
    """Return the readings whose places the maps of these cycles show."""
    ends = zip(run.starts[cycles], run.starts[cycles + 1], strict=True)
    return np.concatenate([first + evenly(end - first, MOST_SENSORS) for first, end in ends])


def _sensors(run: Findings, readings: pd.DataFrame, cycles: Array) -> list[Array]:
    """Return each cycle's places (sensor, 2) on the map."""
    shown, projection = readings.loc[sensor_rows(run, cycles)], run.frame.map_projection
    x, y = shown["x"].to_numpy(float), shown["y"].to_numpy(float)
    places = np.column_stack(projection.to_xy(x, y) if projection and run.geographic else (x, y))
    return [np.unique(places[shown["cycle"] == cycle], axis=0) for cycle in cycles]


def _moment(run: Findings, cycle: int) -> str:
    return run.when(run.times[cycle]) + (" (forecast)" if 0 < run.informed <= cycle else "")


def _is_signed(run: Findings, name: str) -> bool:
    """Say whether a field is a sea's current or level, for which zero has a meaning."""
    return bool(run.units) and name.rpartition("_")[2] in ("u", "v", "eta", "rise", "error")


def film(fields: Fields, cycles: Array, maps: dict[str, Views], readings: pd.DataFrame) -> Film:
    run, outline, reels = fields.run, outline_of(fields, maps), {}
    for name, views in maps.items():
        scales = scales_of(views, _is_signed(run, name))
        reels[name] = [
            Reel.of(f"{title} of {run.with_unit(name)}", list(views[view]), scales[view])
            for view, title in TITLES.items()
            if view in views
        ]
    sensors = _sensors(run, readings, cycles)
    return Film(
        moments=[_moment(run, cycle) for cycle in cycles],
        sensors=[dots(outline.shares(places)) for places in sensors],
        crowded=max(map(len, sensors)) > CROWD,
        fields=reels,
        aspect=outline.aspect,
        x_ticks={float(outline.across.share(at)): label for at, label in outline.x_ticks.items()},
        y_ticks={float(outline.up.share(at)): label for at, label in outline.y_ticks.items()},
        graticule=strokes(map(outline.shares, outline.graticule)),
        coast=strokes(map(outline.shares, outline.coast)),
        caption=_caption(fields, cycles),
    )


def _caption(fields: Fields, cycles: Array) -> str:
    run = fields.run
    sentences = {
        "The candidates are averaged by their probabilities at each time.": len(run.names) > 1,
        "u is eastward, and v northward.": run.frame.map_projection,
        "Spread is the standard deviation.": True,
        "Error is the mean less the truth.": run.truth,
        f"The scale of the spread{' and the error' * bool(run.truth)} changes with time.": len(cycles) > 1,
        "Dots are the sensors that reported.": run.informed,
        f"Grey is {'land' if run.units else 'solid'}, or has no such field.": True,
        f"The maps show one cell in {fields.stride} each way.": fields.stride > 1,
        f"The slider stops at {len(cycles)} of the {run.cycles:,} cycles.": len(cycles) < run.cycles,
    }
    return " ".join(sentence for sentence, applies in sentences.items() if applies)


def stills(fields: Fields, cycle: int) -> list[Plot]:
    """Return a figure of each field at one cycle."""
    run, cycles = fields.run, np.array([cycle])
    maps, (sensors,) = fields.over(cycles), _sensors(run, run.readings(sensor_rows(run, cycles)), cycles)
    outline, plots = outline_of(fields, maps), []
    height = float(np.clip(3.3 / outline.aspect, 0.7, 4.5))
    for name, views in maps.items():
        scales, rows = scales_of(views, _is_signed(run, name)), len(views) // 2
        title = f"{run.with_unit(name)}, {_moment(run, cycle)}"
        figure = new_figure(min(9, 2.4 + 2 * height * outline.aspect), 0.7 + rows * (0.35 + height))
        figure.suptitle(title)
        panes = figure.subplots(rows, 2, sharex=True, sharey=True, squeeze=False)
        for pane, view in zip(panes.flat, (view for view in TITLES if view in views), strict=True):
            (colours, low, high), extent = scales[view][0], (*outline.across, *outline.up)
            image = pane.imshow(views[view][0], colours, vmin=low, vmax=high, origin="lower", extent=extent)
            figure.colorbar(image, cax=pane.inset_axes((1.03, 0, 0.03, 1)), label=run.with_unit(name))
            frame(pane, outline, sensors, TITLES[view])
        plots.append(Plot(f"map-{name}", figure, title))
    return plots


def frame(pane: Axes, outline: Outline, sensors: Array, title: str) -> None:
    size = 1.2 if len(sensors) > CROWD else 3.5
    pane.plot(*sensors.T, "o", color="white", markeredgecolor="black", markersize=size, mew=size / 5)
    pane.add_collection(LineCollection(outline.graticule, colors="black", alpha=0.3, linewidths=0.4))
    pane.add_collection(LineCollection(outline.coast, colors="black", linewidths=0.6))
    pane.set_xticks(list(outline.x_ticks), list(outline.x_ticks.values()))
    pane.set_yticks(list(outline.y_ticks), list(outline.y_ticks.values()))
    pane.set(title=title, xlim=outline.across, ylim=outline.up, facecolor=LAND)
    if not outline.graticule:
        pane.set(xlabel="x", ylabel="y")
    pane.label_outer()
