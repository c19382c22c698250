"""How an open side keeps to a level that comes without its current. Nothing here starts MPI.

Flather's condition needs the current outside. A held side takes its own for that, as far as that has the
level's frequencies. So the level is imposed at those, and waves of all others still leave. Each `Hold` is a
filter that follows the side's current. About zero frequency it is that of Blumberg and Kantha (1985) with a
second stage, and about any other a resonator. With them a side never gives back more energy than it has
taken, so it is stable in any basin.

A pulse that lasts a time T is reflected in the share T * rate / 3 by the first, and T * rate / 2 by a
resonator. The rates are therefore the least that deliver the level. A measured level has all periods down
to some, which takes the first kind at a high rate. The side then lags by the basin's admittance over that
rate, so its file is read ahead by the middle of what that lag may be.
"""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mpido.arrays import Array
from mpido.models.ocean.admittance import admittances
from mpido.models.ocean.rhythms import Rhythm, Spectrum, probes, series_frequency, values_at
from mpido.models.ocean.settings import DAY
from mpido.models.ocean.tides import astronomy
from mpido.models.ocean.waters import Waters, sets_flow

if TYPE_CHECKING:
    from mpido.models.ocean.model import OceanModel

LEVEL_ERROR = 0.035  # at any of the level's frequencies, as a share of its amplitude there
LAG_ERROR = 0.045  # the same at a measured level's highest, where the basin's admittance is bounded
SLIGHT = 0.02  # of the greatest amplitude: what is less is not held
SLOW = 2 * math.pi / (3 * DAY)  # frequencies below it are held with the steady level
SUBTIDAL = 2 * math.pi / (30 * 3600)  # the same for a file, which gives no spin-up to a slow resonator
BAND = 0.25  # of a resonator's frequency, on either side
MOST_RESONATORS = 3
MOST_LOAD = 10.0
SEMIDIURNAL = 2 * math.pi / (12 * 3600)  # which any gauge may come to show


class Hold(NamedTuple):
    """Two numbers. The first stands for the current outside, and the excess over it feeds them."""

    frequency: float  # radians a second
    rate: float  # at which it takes up the side's current
    lead: float = 0.0  # the seconds by which the side's file is read ahead

    @property
    def turning(self) -> Array:
        """The matrix of their rates of change while nothing feeds them."""
        if self.frequency:
            return self.frequency * np.array([[0, -1], [1, 0]])
        return self.rate * np.array([[-1, 1], [0, 0]])

    @property
    def intake(self) -> Array:
        """Their rates of change for a unit of excess."""
        return self.rate * np.array([1, 0] if self.frequency else [0, 1])


def holds(model: "OceanModel") -> dict[str, list[Hold]]:
    """Return the holds of each side whose level is given without its current."""
    if not model.ocean.has_surface:
        return {}
    wet = [name for name, bodies in Waters.of(model).touching.items() if bodies]
    held = [name for name in wet if _has_level(model, name) and not sets_flow(model, name)]
    # Between two levels, water that only has its inertia takes more current than a wave does.
    spans = [model.domain.size[name in ("south", "north")] for name in held]
    crossing = 0.0
    if len(held) > 1:
        depth = float(probes(model)["depth"].mean())
        crossing = 2 * math.sqrt(model.gravity * depth) / min(spans)
    return {name: _tuned(model, name, crossing) for name in held}


def held_fields(model: "OceanModel") -> int:
    """Return about how many fields the holds take, from the settings alone: two for each band of periods."""
    held = [name for name in model.open_sides if _has_level(model, name) and not sets_flow(model, name)]
    species = (len({tide[-1] for tide in model.sides[name].tides}) for name in held)  # as in M2 and K1
    bands = [max(min(count, MOST_RESONATORS) + model.ocean.has_surge, 1) for count in species]
    return 2 * max(bands, default=0) * model.ocean.has_surface


def _has_level(model: "OceanModel", name: str) -> bool:
    side = model.sides[name]
    return side.states_level or bool(side.tides) or "eta" in model.series.get(name, {})


def _spectrum(model: "OceanModel", name: str, of_file: list[float]) -> Spectrum:
    """Return the lines of a side's formula and tides that matter, and all those of its file."""
    side, known = model.sides[name], probes(model, name)
    frequencies, amplitudes = Rhythm(side.eta, known).spectrum()
    for constituent, tide in side.tides.items():
        frequencies = np.r_[frequencies, astronomy(constituent, None, 45.0, None).frequency]
        amplitudes = np.r_[amplitudes, np.abs(values_at(tide.amplitude, known, np.zeros(1))).max()]
    frequencies = np.r_[frequencies, of_file]
    amplitudes = np.r_[amplitudes, np.full(len(of_file), amplitudes.max() or 1)]
    matters = amplitudes >= SLIGHT * amplitudes.max()
    return Spectrum(frequencies[matters], amplitudes[matters])


def _tuned(model: "OceanModel", name: str, crossing: float) -> list[Hold]:
    def load(frequency: float) -> float:
        """Return the current that the basin may take at a frequency, over that of a wave of that level."""
        return min(max(crossing / frequency, 1), MOST_LOAD) if frequency else 1

    def steady(top: float) -> Hold:
        """Return the hold for all frequencies up to one, whose error is a lag."""
        return Hold(0.0, max(top * load(top) / LEVEL_ERROR, 6 / model.typical_time.length))

    series = model.series.get(name, {}).get("eta")
    frequencies, amplitudes = _spectrum(model, name, lines := model.lines_of_level(name))
    if series and not lines:
        top = max(series_frequency(series), SEMIDIURNAL, *frequencies)
        return [steady(top) if crossing or frequencies.any() else _measured(model, name, top)]
    is_slow = frequencies < (SUBTIDAL if lines else SLOW)
    found = [steady(frequencies[is_slow].max(initial=0))] if is_slow.any() or model.ocean.has_surge else []
    left = ~is_slow
    for _ in range(MOST_RESONATORS):
        if left.any():
            band = left & (np.abs(frequencies / frequencies[np.argmax(left * (1 + amplitudes))] - 1) < BAND)
            low, high = frequencies[band].min(), frequencies[band].max()
            centre = (low + high) / 2
            settling = 2 * centre / math.pi * (1 + load(centre) ** 2)  # by e in half a period
            found.append(Hold(centre, max(settling, (high - low) * load(centre) / LEVEL_ERROR)))
            left &= ~band
    whole = steady(frequencies.max())
    return [whole] if left.any() or whole.rate <= sum(hold.rate for hold in found) else found


def _measured(model: "OceanModel", name: str, top: float) -> Hold:
    """Return the hold of the one held side, whose file has all frequencies up to `top`.

    Drag and narrows move the admittance from its steady value towards zero, within the circle through both.
    """
    frequencies = np.linspace(0, 8 * top, 400)
    found = admittances(model, name, frequencies)
    middle = found[0].real / 2
    loads = np.clip(np.abs(found - middle), max(middle, 0.5), MOST_LOAD)
    loads /= np.maximum(frequencies / top, 1) ** 2  # the little that is faster may meet a seiche
    rate = max(float((frequencies * loads).max()) / LAG_ERROR, 6 / model.typical_time.length)
    return Hold(0.0, rate, middle / rate)
