"""The sections for what was asked of a finished run: its smoothed past, and where to measure next."""

import copy
import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mpido.report import maps
from mpido.report.charts import PALETTE, LineChart
from mpido.report.fields import Accuracy, Fields
from mpido.report.findings import Findings
from mpido.report.outline import outline_of
from mpido.report.page import Block, PageSection, PageTable, Panels, Plot, new_figure
from mpido.storage.formats import reading
from mpido.storage.hdf5 import open_netcdf
from mpido.storage.history import History
from mpido.storage.ownership import is_own

if TYPE_CHECKING:
    import xarray as xr

MOST_MAPS = 4
SLIGHT = 1e-3  # a change of a probability that leaves an answer standing


def afterwards_sections(run: Findings, accuracy: Accuracy | None) -> Iterator[PageSection]:
    if is_own(run.folder, run.folder.smoothed) and run.standing:
        yield PageSection("Looking back", _smoothed(run, accuracy))
    if is_own(run.folder, run.folder.suggestions) and run.standing:
        yield PageSection("Where to measure next", _suggested(run))


def _is_current(run: Findings, cycles: int, shares: Mapping[str, float], notes: Mapping[Any, Any]) -> bool:
    if notes.get("basis", run.manifest.basis) != run.manifest.basis:
        return False
    same = all(abs(shares.get(name, 0) - run.final.get(name, 0)) < SLIGHT for name in {*shares, *run.final})
    return same and cycles == run.informed <= run.cycles


def _outdated(path: Path, command: str) -> list[Block]:
    return [f"The run has changed since {path.name} was made. Run mpido {command} again."]


def _smoothed(run: Findings, accuracy: Accuracy | None) -> list[Block]:
    from mpido.storage.smoothed import SmoothingFiles  # brings in the smoother

    with reading(run.folder.smoothed), open_netcdf(run.folder.smoothed, decode_times=False) as file:
        shares = file["probability"].to_series().to_dict()
        cycles = len(file["time"])
        histories = {
            name: History(SmoothingFiles(run.folder, name, cycles).path).verified() for name in shares
        }
        if not _is_current(run, cycles, shares, file.attrs) or min(map(len, histories.values())) < cycles:
            return _outdated(run.folder.smoothed, "smooth")
        plots = [_accuracy(run, accuracy, file)] if accuracy and "rmse" in file else []
    blocks: list[Block] = [
        "Elsewhere on this page, each time is given the readings up to it. Here it is given all of them, "
        f"and the candidates have their final probabilities. {run.folder.smoothed.name} holds every time."
    ]
    past = copy.copy(run)
    past.histories = run.histories | histories
    past.probabilities = np.tile([[shares.get(name, 0.0)] for name in run.names], run.cycles)
    if run.on_own_grid:
        return [*blocks, *plots]
    if run.manifest.gridded:
        stills = maps.stills(Fields(past), 0)[:MOST_MAPS]
        return [*blocks, *plots, *(replace(plot, name=f"smoothed-{plot.name}") for plot in stills)]
    return [*blocks, Panels([*plots, *_curves(run, past, cycles)])]


def _accuracy(run: Findings, accuracy: Accuracy, file: "xr.Dataset") -> Plot:
    chart = LineChart.over_time(run, "root mean square")
    both = {"filter": accuracy, "smoother": [file[key].values for key in ("time", "rmse", "spread")]}
    for (name, (times, error, spread)), colour in zip(both.items(), PALETTE, strict=False):
        chart.line(times, error, color=colour, label=f"{name}'s error")
        chart.line(times, spread, color=colour, linestyle=":", label=f"{name}'s spread")
    chart.for_sizes()
    return chart.finish("smoothed-error", "The error against the truth, with and without the later readings.")


def _curves(run: Findings, past: Findings, count: int) -> Iterator[Plot]:
    """Each variable's first entry, over the first cycles, where hindsight adds most."""
    cycles = np.arange(min(count, len(Fields(run).cycles())))
    both = {"filter": Fields(run).over(cycles), "smoother": Fields(past).over(cycles)}
    for name in list(both["filter"])[:MOST_MAPS]:
        chart = LineChart.over_time(run, run.with_unit(name))
        for (label, states), colour in zip(both.items(), PALETTE, strict=False):
            mean, spread = (states[name][view][:, 0, 0] for view in ("mean", "spread"))
            chart.line(run.times[cycles], mean, color=colour, label=label)
            chart.band(run.times[cycles], mean, spread, colour)
        caption = f"{name} with two standard deviations; of a vector, its first entry."
        yield chart.finish(f"smoothed-{name}", caption)


def _suggested(run: Findings) -> list[Block]:
    from mpido.report.advice_words import advice_in_words, advice_rows, moment  # brings in xarray
    from mpido.storage.suggestions import best_time

    found = open_netcdf(run.folder.suggestions).load()
    if not _is_current(run, found.attrs["cycles"], json.loads(found.attrs["probabilities"]), found.attrs):
        return _outdated(run.folder.suggestions, "suggest")
    (header, *sensors), best = advice_rows(found), found.isel(time=best_time(found))
    blocks: list[Block] = [advice_in_words(found), PageTable(header, sensors)]
    if found.sizes["time"] > 1:
        totals = zip(found["time"].values, found["together"].values[:, -1].tolist(), strict=True)
        rows = [[moment(time), total] for time, total in totals]
        blocks.append(PageTable(["Time", "Nats from its best set"], rows, folded="Other times"))
    return [*blocks, *(_information_maps(run, best) if run.manifest.gridded and not run.on_own_grid else [])]


def _information_maps(run: Findings, best: "xr.Dataset") -> Iterator[Plot]:
    fields, projection = Fields(run), run.frame.map_projection
    outline = outline_of(fields, fields.over([run.informed - 1]))
    x, y = best["x"].values, best["y"].values
    places = np.column_stack(projection.to_xy(x, y) if projection else (x, y))
    worth, names, chosen = (best[key].values for key in ("information", "variable", "chosen"))
    height = float(np.clip(6 / outline.aspect, 1.2, 5))
    for name in list(dict.fromkeys([*names[chosen], *names]))[:MOST_MAPS]:
        figure, own = new_figure(min(8, 2 + height * outline.aspect), height + 0.9), names == name
        pane = figure.subplots()
        size = min(4500 * height**2 * outline.aspect / max(own.sum(), 600), 220)
        x, y = places[own].T
        dots = pane.scatter(x, y, size, worth[own], marker="s", vmin=0, vmax=worth.max() or 1, lw=0)
        figure.colorbar(dots, cax=pane.inset_axes((1.02, 0, 0.02, 1)), label="nats")
        for number, sensor in enumerate(chosen, 1):
            if own[sensor]:
                ring = {"boxstyle": "circle,pad=0.15", "facecolor": "white"}
                x, y = places[sensor]
                pane.text(x, y, str(number), ha="center", va="center", fontsize=8, bbox=ring)
        maps.frame(pane, outline, places[:0], name)
        pane.set_aspect("equal")
        caption = f"What one reading of {name} would tell. Numbers mark those picked."
        yield Plot(f"suggested-{name}", figure, caption)
