"""How fast an ocean's given forcing changes. Nothing here starts MPI."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mpido.arrays import Array
from mpido.formulas import Formula
from mpido.models.ocean.series import ForcingSeries
from mpido.models.ocean.settings import DAY
from mpido.models.ocean.waters import depth_of, geography, wet_cells

if TYPE_CHECKING:
    from mpido.models.ocean.model import OceanModel

PROBES = 16
ANY_TIMES = np.r_[0, np.geomspace(1e-3, 100 * DAY, 4000)]
PERIODS, PER_PERIOD = 64, 16  # over which a formula's spectrum is taken
FIRST_DAYS = 2 * DAY  # of a series, which a file that grows does not change


class Spectrum(NamedTuple):
    frequencies: Array  # radians a second
    amplitudes: Array


def probes(model: "OceanModel", side: str | None = None) -> dict[str, Array]:
    """Return what formulas know at a few wet points, of one side or of all the sea, with parameters drawn."""
    from mpido.mesh.mesh import EDGES

    marked, window = np.zeros(model.domain.cells, bool), EDGES[side] if side else np.s_[:, :]
    marked[window] = wet_cells(model)[window]
    cells = np.argwhere(marked)
    x, y = ((cells[np.linspace(0, len(cells) - 1, PROBES).astype(int)] + 0.5) * model.domain.width).T
    x, y = x + model.domain.origin[0], y + model.domain.origin[1]
    known = {"x": x, "y": y, "depth": depth_of(model, x, y), **geography(model, x, y)}
    return known | {name: draws[:PROBES] for name, draws in model.extremes().items()}


def values_at(formula: Formula, known: dict[str, Array], times: Array) -> Array:
    """Return (time, probe), with zero where the formula is undefined."""
    with np.errstate(all="ignore"):
        values = np.broadcast_to(formula.evaluate(known | {"t": times[:, None]}), (len(times), PROBES))
    return np.where(np.isfinite(values), values, 0)


class Rhythm:
    """A formula of time. Its frequency is its greatest slope over half its range, as a sinusoid's is."""

    def __init__(self, formula: Formula, known: dict[str, Array]) -> None:
        self.formula, self.slope, self.known = formula, formula.derivative("t"), known
        self.swing = self._swing(ANY_TIMES)

    def _swing(self, times: Array) -> float:
        return float(np.ptp(values_at(self.formula, self.known, times), axis=0).max() / 2)

    def frequency(self, times: Array = ANY_TIMES) -> float:
        swing = max(self.swing, self._swing(times))
        return float(np.abs(values_at(self.slope, self.known, times)).max() / swing) if swing else 0.0

    def spectrum(self) -> Spectrum:
        """What does not last, such as a ramp, is taken to hold all frequencies up to its own."""
        frequency, count = self.frequency(), PERIODS * PER_PERIOD
        if not frequency:
            return Spectrum(np.zeros(1), np.abs(values_at(self.formula, self.known, ANY_TIMES)).max()[None])
        values = values_at(self.formula, self.known, 2 * np.pi / frequency * np.arange(count) / PER_PERIOD)
        window = np.blackman(count)[:, None]
        amplitudes = 2 * np.abs(np.fft.rfft(window * values, axis=0)).max(axis=1) / window.sum()
        if amplitudes[3:].max() < 0.2 * self.swing:
            return Spectrum(np.linspace(0, frequency, 30), np.full(30, self.swing))
        peaks = np.flatnonzero(
            (amplitudes >= np.r_[0, amplitudes[:-1]]) & (amplitudes >= np.r_[amplitudes[1:], 0])
        )
        # A parabola through three logarithms finds a line between the bins.
        before, at, after = np.log(np.pad(amplitudes, 1, "reflect") + 1e-300)[peaks + np.arange(3)[:, None]]
        bins = peaks + 0.5 * (after - before) / np.maximum(2 * at - before - after, 1e-9)
        return Spectrum(bins * frequency / PERIODS, amplitudes[peaks])


def series_frequency(series: ForcingSeries) -> float:
    """Return the root mean square frequency over the run's first days, up to a power of root two.

    A gauge's noise is left out: it adds as much to the changes over two records as to those over one.
    """
    first = max(np.searchsorted(series.times, 0.0, "right") - 1, 0)
    early = slice(first, np.searchsorted(series.times, FIRST_DAYS, "right"))
    times, values = series.times[early], series.values[early]
    if len(times) < 3 or not np.ptp(values, axis=0).any():
        return 0.0
    one, two = (
        np.mean(((values[k:] - values[:-k]) / (times[k:] - times[:-k])[:, None]) ** 2) for k in (1, 2)
    )
    slope = max((4 * two - one) / 3, one / 4)  # squared; a swing from one record to the next looks like noise
    return float(2 ** (np.ceil(np.log2(slope / values.var(axis=0).mean())) / 2))
