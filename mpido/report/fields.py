"""The fields, averaged over the candidates and thinned as they are read to what a page can hold."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from mpido.arrays import Array
from mpido.report.findings import Findings, evenly
from mpido.storage.history import Axes
from mpido.storage.maps import average_maps, finest_axes, on_axes

MOST_FIELDS = 8
MOST_CELLS, LONGEST_SIDE = 60_000, 800  # of one map
MOST_FRAMES, LEAST_FRAMES = 100, 10
MOST_PIXELS = 16_000_000  # of all the frames
MOST_PIECES = 1500  # to read
MOST_MOMENTS = 200  # of a model without a grid
NEGLECTED = 1e-4  # the probability that the candidates left out of an average may hold together

Views = dict[str, Array]  # mean, spread and, in a twin, truth and error


class Accuracy(NamedTuple):
    """A twin's root-mean-square error and spread, over the observed fields."""

    times: Array
    error: Array
    spread: Array


def _thinning(columns: int, lines: int, sharpness: int) -> tuple[slice, slice]:
    """Return the columns and lines to keep, centred on the grid."""
    excess = max(math.sqrt(columns * lines / MOST_CELLS), max(columns, lines) / LONGEST_SIDE)
    stride = math.ceil(excess / sharpness)
    return slice((columns - 1) % stride // 2, None, stride), slice((lines - 1) % stride // 2, None, stride)


def _mattering(probabilities: Array) -> Array:
    order = np.argsort(shares := np.nan_to_num(probabilities))
    return order[shares[order].cumsum() > NEGLECTED]


class Fields:
    def __init__(self, run: Findings, sharpness: int = 1) -> None:
        """A `sharpness` of 2 keeps twice as many cells each way as a page needs."""
        self.run, self.sharpness, manifest = run, sharpness, run.manifest
        helpers = {f"{name}_lag" for name in run.units}  # of an ocean's oscillating forcing
        self.worthy = [name for name in manifest.variables if name not in helpers]
        self.variables = sorted(self.worthy, key=lambda name: name not in manifest.observed)[:MOST_FIELDS]
        self.whole = finest_axes(run.histories[name] for name in run.names)
        across, up = _thinning(len(self.whole.x), len(self.whole.y), sharpness)
        self.axes, self.stride = Axes(self.whole.x[across], self.whole.y[up]), across.step

    def cycles(self) -> Array:
        """Return the cycles to show: spread over the run for maps, and the last ones for curves."""
        run = self.run
        pieces = np.mean([len(_mattering(p)) for p in run.probabilities.T[evenly(run.cycles, MOST_FRAMES)]])
        if not run.manifest.gridded:
            return np.arange(run.cycles)[-int(np.clip(MOST_PIECES / pieces, LEAST_FRAMES, MOST_MOMENTS)) :]
        pixels = len(self.axes.x) * len(self.axes.y) * len(self.variables) * (4 if run.truth else 2)
        affordable = min(MOST_PIXELS / pixels, MOST_PIECES / pieces / self.stride)
        return evenly(run.cycles, int(np.clip(affordable, LEAST_FRAMES, MOST_FRAMES)))

    def over(self, cycles: Sequence[int] | Array) -> dict[str, Views]:
        """Return each variable's views as (cycle, y, x)."""
        blank = partial(np.empty, (len(cycles), len(self.axes.y), len(self.axes.x)), "f4")
        out: dict[str, Views] = {name: defaultdict(blank) for name in self.variables}
        for frame, cycle in enumerate(cycles):
            for name, views in self._at(cycle).items():
                for view, values in views.items():
                    out[name][view][frame] = values[0]
        return {name: dict(views) for name, views in out.items()}

    def _at(self, cycle: int) -> dict[str, Views]:
        rows = _mattering(probabilities := self.run.probabilities[:, cycle])
        each = [self._read(self.run.names[row], cycle) for row in rows]
        truth, out = self._read(None, cycle) if self.run.truth else None, {}
        for name in self.variables:
            means, spreads = ([maps[f"{name}_{moment}"] for maps in each] for moment in ("mean", "std"))
            alone = len(rows) == 1  # as in most cycles of most runs
            mean, spread = (
                (*means, *spreads) if alone else average_maps(probabilities[rows, None], means, spreads)
            )
            out[name] = {"mean": mean, "spread": spread}
            if truth:
                out[name] |= {"truth": truth[f"{name}_mean"], "error": mean - truth[f"{name}_mean"]}
        return out

    def _read(self, candidate: str | None, cycle: int) -> dict[str, Array]:
        names = [f"{name}_{moment}" for name in self.variables for moment in ("mean", "std")]
        history, everything = self.run.histories[candidate], slice(0, len(self.axes.y))
        across, up = _thinning(len(history.axes.x), len(history.axes.y), self.sharpness)
        thinned, out = Axes(history.axes.x[across], history.axes.y[up]), {}
        for name in names:
            out[name] = np.full((1, len(self.axes.y), len(self.axes.x)), np.nan, "f4")
            if name in history.map_names:  # HDF5 is quick to skip whole lines, and slow to skip within them
                values = history.maps(name, range(cycle, cycle + 1), up)[:, :, across]
                out[name] = on_axes(partial(_lines, values), thinned, self.axes, everything)
        return out


def _lines(maps: Array, lines: slice) -> Array:
    return maps[:, lines]


def twin_accuracy(run: Findings, cycles: Array, fields: dict[str, Views]) -> Accuracy | None:
    """Take it from the summary of a finished run, or else from the fields that were read."""
    stored = run.summary.get("twin", {})
    error, spread = (np.array(stored.get(key, []), float) for key in ("rmse", "spread"))
    if len(error) == run.cycles and np.isfinite(error[-1]):
        return Accuracy(*np.array([run.times, error, spread])[:, np.isfinite(error)])
    observed = [views for name, views in fields.items() if name in run.manifest.observed]
    if not (run.truth and observed):
        return None
    mean, spread, truth = (np.stack([v[view] for v in observed], 1) for view in ("mean", "spread", "truth"))
    error, spread = (
        np.sqrt(np.mean(np.square(values, dtype=float), axis=(1, 2, 3), where=np.isfinite(truth)))
        for values in (np.nan_to_num(mean) - truth, np.nan_to_num(spread))
    )
    return Accuracy(run.times[cycles], error, spread)
