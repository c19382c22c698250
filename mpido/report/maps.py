"""The fields as maps: a film for the page, and stills for a paper."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from mpido.arrays import Array
from mpido.report.fields import Fields, Views
from mpido.report.film import LAND, Film, Reel, Tick, marks
from mpido.report.findings import Findings, evenly
from mpido.report.page import Plot, new_figure
from mpido.report.scales import scales_of

MOST_SENSORS = 300  # on one frame
TITLES = {"mean": "Mean", "truth": "Truth", "spread": "Spread", "error": "Error"}


class Span(NamedTuple):
    """The outer edges of the cells along one axis."""

    low: float
    high: float

    @classmethod
    def of(cls, centres: Array, spacing: float) -> "Span":
        return cls(centres[0] - spacing / 2, centres[-1] + spacing / 2)

    @property
    def length(self) -> float:
        return self.high - self.low

    def share(self, places: Array) -> Array:
        return (places - self.low) / self.length

    def ticks(self, most: int) -> list[Tick]:
        values = np.asarray(MaxNLocator(most, steps=[1, 2, 5, 10]).tick_values(*self))
        ticks = zip(self.share(values).round(3).tolist(), values.tolist(), strict=True)
        return [Tick(share, f"{value + 0:g}") for share, value in ticks if -0.01 <= share <= 1.01]


def spans(fields: Fields) -> tuple[Span, Span]:
    spacing = (fields.whole.x[1] - fields.whole.x[0]) * fields.stride
    return Span.of(fields.axes.x, spacing), Span.of(fields.axes.y, spacing)


def sensor_rows(run: Findings, cycles: Array) -> Array:
    """Return the readings whose places the maps of these cycles show."""
    counts = np.diff(run.starts)
    return np.concatenate([run.starts[cycle] + evenly(counts[cycle], MOST_SENSORS) for cycle in cycles])


def _sensors(run: Findings, readings: pd.DataFrame, cycle: int) -> Array:
    return readings.loc[sensor_rows(run, np.array([cycle])), ["x", "y"]].to_numpy(float).T


def film(fields: Fields, cycles: Array, maps: dict[str, Views], readings: pd.DataFrame) -> Film:
    run, (across, up), reels = fields.run, spans(fields), {}
    for name, views in maps.items():
        scales = scales_of(views)
        reels[name] = [
            Reel.of(f"{title} of {name}", list(views[view]), scales[view])
            for view, title in TITLES.items()
            if view in views
        ]
    places = (_sensors(run, readings, cycle) for cycle in cycles)
    aspect = across.length / up.length
    return Film(
        moments=[run.when(time) for time in run.times[cycles]],
        sensors=[marks(across.share(x), up.share(y)) for x, y in places],
        fields=reels,
        aspect=aspect,
        x_ticks=across.ticks(int(np.clip(6 * aspect, 1, 6))),
        y_ticks=up.ticks(int(np.clip(10 / aspect, 1, 6))),
        caption=_caption(fields, cycles),
    )


def _caption(fields: Fields, cycles: Array) -> str:
    run = fields.run
    sentences = {
        "The candidates are averaged by their probabilities at each time.": len(run.names) > 1,
        "Spread is the standard deviation.": True,
        "Error is the mean less the truth.": run.truth,
        f"The scale of the spread{' and the error' * bool(run.truth)} changes with time.": len(cycles) > 1,
        "Dots are the sensors that reported, and grey is solid.": True,
        f"The maps show one cell in {fields.stride} each way.": fields.stride > 1,
        f"The slider stops at {len(cycles)} of the {run.cycles:,} cycles.": len(cycles) < run.cycles,
    }
    return " ".join(sentence for sentence, applies in sentences.items() if applies)


def stills(fields: Fields, cycle: int) -> list[Plot]:
    """Return a figure of each field at one cycle."""
    run = fields.run
    sensors = _sensors(run, run.readings(sensor_rows(run, np.array([cycle]))), cycle)
    moment = run.when(run.times[cycle])
    return [_still(fields, name, views, sensors, moment) for name, views in fields.over([cycle]).items()]


def _still(fields: Fields, name: str, views: Views, sensors: Array, moment: str) -> Plot:
    (across, up), scales, rows = spans(fields), scales_of(views), len(views) // 2
    figure = new_figure(9, 0.4 + rows * (0.35 + float(np.clip(3.4 * up.length / across.length, 0.7, 4.5))))
    panes = figure.subplots(rows, 2, sharex=True, sharey=True, squeeze=False)
    for pane, view in zip(panes.flat, (view for view in TITLES if view in views), strict=True):
        colours, low, high = scales[view][0]
        image = pane.imshow(
            views[view][0], colours, vmin=low, vmax=high, origin="lower", extent=(*across, *up)
        )
        pane.plot(*sensors, "o", color="white", markeredgecolor="black", markersize=3.5, markeredgewidth=0.7)
        pane.set(title=f"{TITLES[view]} of {name}, {moment}", xlabel="x", ylabel="y", facecolor=LAND)
        pane.label_outer()
        figure.colorbar(image, cax=pane.inset_axes((1.03, 0, 0.03, 1)))
    return Plot(f"map-{name}", figure, f"The field {name} at {moment}.")
