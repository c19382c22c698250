"""The tables and plots of a scaling study."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from filelock import FileLock
from matplotlib.ticker import FormatStrFormatter, NullFormatter

from mpido.errors import InputError
from mpido.report.page import Page, PageSection, PageTable, Plot, figure_style, new_figure
from mpido.workflows.scale.projection import BANDWIDTH, CYCLE_STEPS, DISK_BANDWIDTH, LATENCY, projection
from mpido.workflows.scale.study import Point, point_files, read_points

PROJECTED_RANKS = (100, 1000, 10_000)
PROJECTED_SHARE = 20_000  # cells a rank


def measured_table(points: Sequence[Point]) -> PageTable:
    header = ["ranks", "cells", "set-up, s", "step, s", "analysis, s", "checkpoint, s", "efficiency"]
    rows = [
        [p.ranks, p.cells, p.seconds["prior"], p.step, p.seconds["filter"], p.seconds["write"]]
        + [f"{points[0].work / p.work:.0%}", round(p.peak_bytes / 1e6), round(p.extra_bytes / 1e6)]
        + [round(p.traffic[name]) for name in ("messages", "bytes", "reductions")]
        for p in points
    ]
    caption = (
        "Each figure is the greatest over the ranks. Messages, bytes and reductions are those of one rank in "
        "one step, without the messages inside a KSP. Efficiency is that of a step, for each cell."
    )
    return PageTable([*header, "MB", "MB beyond start-up", "messages", "bytes", "reductions"], rows, caption)


def modelled_table(point: Point) -> PageTable:
    rows = []
    for kind in ("strong", "weak"):
        for ranks in PROJECTED_RANKS:
            cells = point.cells if kind == "strong" else PROJECTED_SHARE * ranks
            if cells >= 100 * ranks:
                seconds, efficiency, limit = projection(point, cells, ranks)
                rows.append([kind, ranks, cells, seconds, f"{efficiency:.0%}", limit])
    caption = (
        f"A model, not a measurement: {CYCLE_STEPS} steps, an analysis and the writing, from the counts on "
        f"{point.ranks} ranks, with nested dissection for the pressure, {LATENCY * 1e6:g} microseconds "
        f"a message, {BANDWIDTH / 1e9:g} GB/s a rank, and {DISK_BANDWIDTH / 1e9:g} GB/s to disk."
    )
    return PageTable(["scaling", "ranks", "cells", "cycle, s", "efficiency", "largest loss"], rows, caption)


def _plot(name: str, label: str, ranks: list[int], curves: Mapping[str, list[float]]) -> Plot:
    with figure_style():
        axes = (figure := new_figure()).subplots()
        for title, values in curves.items():
            axes.plot(ranks, values, "o-", label=title)
        axes.set(xscale="log", xlabel="ranks", ylabel=label)
        axes.set(yscale="log") if name == "time" else axes.set_ylim(bottom=0)
        axes.set_xticks(ranks)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(FormatStrFormatter("%g"))
            axis.set_minor_formatter(NullFormatter())
        figure.legend(loc="outside right upper")
    return Plot(name, figure, f"{name.capitalize()} against the number of ranks.")


def write_study(folder: Path) -> PageTable:
    """Write scaling.html and its plots from the points measured so far, and return their table."""
    if not point_files(folder):
        raise InputError(f"{folder} holds no measurement of a scaling study")
    with FileLock(folder / ".lock"):  # each of a study's jobs does this as it ends
        points = read_points(folder)
        ranks, first, last = [point.ranks for point in points], points[0], points[-1]
        phases = {
            phase: title for phase, title in Point.PHASES.items() if all(phase in p.seconds for p in points)
        }
        times = {title: [p.seconds[phase] for p in points] for phase, title in phases.items()}
        efficiency = {"a step": [100 * first.work / point.work for point in points]}
        memory = {"peak": [p.peak_bytes / 1e6 for p in points]}
        memory["beyond start-up"] = [p.extra_bytes / 1e6 for p in points]
        plots = [
            _plot("time", "seconds", ranks, times),
            _plot("efficiency", "per cent", ranks, efficiency),
            _plot("memory", "MB on the largest rank", ranks, memory),
        ]
        page = Page(
            f"{'Strong' if first.cells == last.cells else 'Weak'} scaling",
            f"From {first.ranks} to {last.ranks} ranks, steps are {first.work / last.work:.0%} efficient.",
            [PageSection("Measured", [table := measured_table(points), *plots])]
            + ([PageSection("Modelled", [modelled_table(last)])] if last.ranks > 1 and last.analysis else []),
        )
        page.write(folder / "scaling.html")
        page.save_figures(folder)
    return table
