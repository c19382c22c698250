"""What a run keeps of each candidate's settings, to judge its probability and its parameters by."""

import math
from typing import NamedTuple, Self

import numpy as np

from mpido.arrays import Array, reflected
from mpido.do.parameters import Distribution
from mpido.models.model import Model

PILED = 1.5  # standard deviations from the mean to a bound; a Gaussian that is cut at its peak has 1.32
NARROWED = 0.5  # of the prior's standard deviation
GRID_SHIFT = 0.8  # of a parameter's size, over the square of the cells across a body
WIDEST = 5.0  # of the prior's standard deviations: a value farther from zero owes its size to its origin


class Traits(NamedTuple):
    cells_across: float | None = None  # its smallest body
    priors: dict[str, tuple[str, float, float]] = {}  # noqa: RUF012
    turns: dict[str, float] = {}  # noqa: RUF012  # of its angles
    spacing: float | None = None  # of its grid

    @classmethod
    def of(cls, model: Model) -> Self:
        priors = {name: (p.kind, p.first, p.second) for name, p in model.given_priors.items()}
        turns = {angle.name: angle.turn for angle in model.angles}
        whole = [angle.name for angle in model.angles if math.isinf(angle.arc[0])]
        # An angle that may go all the way round has no bounds.
        priors |= {name: ("normal", 0.0, Distribution(*priors[name]).deviation) for name in whole}
        return cls(model.cells_across, priors, turns, model.domain.width if model.domain else None)

    def widening(self, name: str, means: Array, deviations: Array, for_misfit: Array, cells: Array) -> Array:
        """Return the factors on a parameter's standard deviations, which stay within its prior's.

        What a parameter takes up of the grid's error shows as no misfit, and no more readings shrink it.
        """
        if name not in self.priors:
            return np.ones_like(deviations)
        prior = Distribution(*self.priors[name]).deviation
        size = self.turns[name] / (2 * np.pi) if name in self.turns else np.abs(means)
        shift = GRID_SHIFT * np.minimum(size, WIDEST * prior) / cells**2
        with np.errstate(all="ignore"):
            return np.fmax(np.fmin(np.hypot(for_misfit, shift / deviations), prior / deviations), 1)

    def widened(self, name: str, samples: Array, factors: Array) -> Array:
        """Return samples (..., sample) spread about their mean, within the prior's support."""
        if np.all(factors == 1):
            return samples
        mean = samples.mean(axis=-1, keepdims=True)
        return reflected(
            mean + factors[..., None] * (samples - mean), *Distribution(*self.priors[name]).support
        )

    def bound_met(self, name: str, mean: float, deviation: float) -> float | None:
        """Return the bound of its prior against which the readings have pressed a parameter, if any."""
        prior = Distribution(*self.priors.get(name, ("normal", 0.0, 1.0)))
        if prior.kind != "uniform" or deviation > NARROWED * prior.deviation:
            return None
        return next((bound for bound in prior.support if abs(mean - bound) < PILED * deviation), None)
