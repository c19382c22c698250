"""Refusing speeds, lengths and times that no run could get through, as a slip of an exponent gives."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from mpido.settings.mistakes import Key, Mistake
from mpido.settings.sections import Section

SMALLEST, LARGEST = 1e-30, 1e30  # so that products of several stay within floating point

LENGTHS = {"size", "spacing", "length", "thickness", "patch", "correlation_length", "footprint"}
TIMES = {"time_scale", "max_step", "memory", "period", "spin_up", "window", "settle", "every", "bin"}
MAGNITUDES = LENGTHS | TIMES | {"speed", "density", "drag_coefficient", "scale", "spread"}


class TimeScale(NamedTuple):
    """One of the times that a case implies."""

    length: float
    key: Key  # the setting to name
    meaning: str

    def __str__(self) -> str:
        return f"{self.meaning} is {self.length:.3g}"


def check_size(value: float, key: Key) -> None:
    if not SMALLEST <= value <= LARGEST:
        raise Mistake(key, f"it must be from {SMALLEST:g} to {LARGEST:g}, not {value:g}")


def check_magnitudes(section: Section) -> None:
    for key, value in _magnitudes(section, ()):
        check_size(value or 1, key)


def _magnitudes(value: Any, key: Key) -> Iterator[tuple[Key, float]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _magnitudes(inner, (*key, name))
    elif isinstance(value, Section):
        for name, inner in value:
            if name in MAGNITUDES and inner is not None and not isinstance(inner, str):
                yield from (((*key, name), number) for number in np.ravel(inner))
            else:
                yield from _magnitudes(inner, (*key, name))
