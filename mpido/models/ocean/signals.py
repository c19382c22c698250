"""Forcing that is given: formulas, tides, and series from files."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from mpido.arrays import Array
from mpido.discretisation.terms import Equations, Field, Forcing, product_of
from mpido.formulas import Formula
from mpido.models.ocean.basin import Basin
from mpido.models.ocean.series import ForcingSeries


class Constituent(NamedTuple):
    """factor * amplitude * cos(frequency * t + argument - phase), with only the phase in degrees."""

    frequency: float
    argument: float
    factor: float
    amplitude: Formula
    phase: Formula

    def clock(self, function: Callable[[float], float], time: float) -> float:
        return self.factor * function(self.frequency * time + self.argument)


class Signal(NamedTuple):
    """The sum of a formula, some tides, and a series times a factor."""

    formula: Formula
    tides: tuple[Constituent, ...] = ()
    series: ForcingSeries | None = None
    factor: Formula = Formula(1)

    def feed(self, basin: Basin, into: Field, weights: Array) -> Equations:
        """Return the terms that add weights * this signal to a field."""
        out = Equations(paces=[tide.frequency for tide in self.tides])
        if self.series is not None and len(self.series.times) > 1:
            out.paces.append(0.5 / float(np.median(np.diff(self.series.times))))
        points = np.flatnonzero(basin.grid.owned & (weights != 0))
        if not len(points):
            return out
        x, y = basin.grid.positions(into.stagger)
        places = {"x": x[points], "y": y[points]}
        for formula, clock in self._parts(np.column_stack([*places.values()])):
            if formula.constant != 0:
                known = places | {name: into.maps[name][points] for name in formula.names & into.maps.keys()}
                out.forcings.append(Forcing(into.name, points, formula, known, weights[points], clock))
        return out

    def _parts(self, positions: Array) -> Iterator[tuple[Formula, Callable[[float], Array | float] | None]]:
        """Yield the terms of the sum: each a formula, and any function of time that multiplies it."""
        yield self.formula, None
        for tide in self.tides:
            for name, function in (("cos", np.cos), ("sin", np.sin)):
                part = Formula(f"a * {name}(radians(p))").substitute({"a": tide.amplitude, "p": tide.phase})
                yield part, partial(tide.clock, function)
        if self.series is not None:
            yield self.factor, self.series.at(positions)

    def times(self, factor: Formula) -> "Signal":
        tides = tuple(t._replace(amplitude=product_of(factor, t.amplitude)) for t in self.tides)
        return Signal(product_of(factor, self.formula), tides, self.series, product_of(factor, self.factor))


def feed_vector(
    basin: Basin, into: Field, axis: int, east_and_north: tuple[Signal, Signal], weights: Array
) -> Equations:
    """Return the terms that add weights * the vector's part along an axis."""
    parts = zip(east_and_north, basin.bearings[axis], strict=True)
    return sum((signal.feed(basin, into, weights * share) for signal, share in parts), Equations())
