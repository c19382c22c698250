"""Uncertain angles, such as tidal phases, which are circular.

A phase p and its amplitude A are learned as A cos p and A sin p. The forcing is linear in those, so a prior
round the whole circle is as easy as a narrow one. Results give A and p again.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mpido.arrays import Array, near, reflected
from mpido.do.parameters import Distribution

PARTS: dict[str, Callable[[Array], Array]] = {"cos": np.cos, "sin": np.sin}
WHOLE = 0.98  # of a turn, as from 0 to 359


class Phase(NamedTuple):
    name: str
    prior: Distribution
    amplitude: str | None  # the parameter that goes with it; without one, the radius is 1
    radius: Distribution
    turn: float = 360.0  # or 2 pi, or any other period

    @property
    def components(self) -> list[str]:
        return [f"{self.name}_{function}" for function in PARTS]

    @property
    def arc(self) -> tuple[float, float]:
        """The bounds of the angle, which are infinite if it may go all the way round."""
        low, high = self.prior.support
        return (low, high) if high - low < WHOLE * self.turn else (-np.inf, np.inf)

    def radians(self, shares: Array) -> Array:
        """Return the quantiles of its prior."""
        return self.prior.quantile(shares) * (2 * np.pi / self.turn)

    def part(self, function: str) -> "Component":
        """Return the prior of one component. Seen alone, it is the normal one of the same moments."""
        shares = (np.arange(1000) + 0.5) / 1000
        radii, values = self.radius.quantile(shares), PARTS[function](self.radians(shares))
        mean = radii.mean() * values.mean()
        part = Component("normal", mean, np.sqrt((radii**2).mean() * (values**2).mean() - mean**2))
        part.phase, part.function = self, function
        return part


class Component(Distribution):
    phase: Phase
    function: str

    def draw(self, name: str, shares: Callable[[str], Array]) -> Array:
        angles = self.phase.radians(shares(self.phase.name))
        radii = self.phase.radius.quantile(shares(f"radius of {self.phase.name}"))
        return radii * PARTS[self.function](angles)


def as_given(samples: Mapping[str, Array], phases: Sequence[Phase]) -> dict[str, Array]:
    """Return samples of the user's own parameters, by name. An angle's lie around its circular mean.

    An angle that was learned whole, and not by its components, is among the samples as it is.
    """
    out = dict(samples)
    for phase in phases:
        unit = phase.turn / (2 * np.pi)
        if phase.name in out:
            points = np.exp(1j * out[phase.name] / unit)
        else:
            points = out.pop(phase.components[0]) + 1j * out.pop(phase.components[1])
        angles, middle = np.angle(points), phase.prior.quantile(np.array(0.5))
        mean = near(unit * np.angle(np.exp(1j * angles).mean()), middle, phase.turn)
        centre = middle if np.isfinite(phase.arc).all() else mean
        out[phase.name] = reflected(near(unit * angles, centre, phase.turn), *phase.arc)
        if phase.amplitude:
            out[phase.amplitude] = reflected(np.abs(points), *phase.radius.support)
    return dict(sorted(out.items()))
