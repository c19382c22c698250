"""A model of the user's own, with no grid."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from mpido.arrays import Array
from mpido.formulas.formula import Formula

Rate = Callable[[Array, Mapping[str, Array], float], Array]
Step = Callable[[Array, Mapping[str, Array], float, float], Array]


@dataclass(frozen=True, kw_only=True)
class System:
    """A dynamical system of one or more vectors of equal length, laid end to end.

    Give `rate`, or `linear` and `bilinear`, or all three: they add. Or give `step`, a solver of your own.
    Each works on many states at once, one a row. Each parameter is a column, with an entry for each row.
    """

    initial: ArrayLike  # the state at the start; an entry may be a formula of the parameters
    variables: Sequence[str] = ("state",)
    rate: Rate | None = None  # rate(states, parameters, time)
    linear: Rate | None = None  # the same, for terms that are linear or constant in the state
    bilinear: Callable[[Array, Array], Array] | None = None  # the rate has bilinear(states, states)
    step: Step | None = None  # step(states, parameters, start, end) gives the states at the end
    scale: ArrayLike = 1.0  # the typical size of each entry's variations
    noise: ArrayLike = 0.0  # of each entry's own random forcing, per square root of time
    time_scale: float = 1.0  # the time over which the state changes by about its scale
    positions: ArrayLike | None = None  # a row of coordinates for each entry of a variable; or else its index
    periods: Sequence[float | None] | None = None  # for each coordinate, the length after which it wraps

    @property
    def forced(self) -> int:
        """How many entries have noise."""
        return int(np.count_nonzero(np.broadcast_to(self.noise, self.size)))

    @cached_property
    def size(self) -> int:
        return int(np.size(self.initial))

    @property
    def scales(self) -> Array:
        """The scale of each entry."""
        return np.broadcast_to(np.asarray(self.scale, float), self.size)

    @cached_property
    def initial_formulas(self) -> dict[int, Formula]:
        """The entries of `initial` that are no plain numbers. Raises ValueError for bad text."""
        if np.asarray(self.initial).dtype.kind in "biuf":
            return {}
        return dict(enumerate(map(Formula, np.asarray(self.initial, object).ravel())))

    def first_guess(self, parameters: Mapping[str, Array], rows: int) -> Array:
        """Return the states at the start, for columns of parameters."""
        if not self.initial_formulas:
            return np.tile(np.ravel(self.initial).astype(float), (rows, 1))
        columns = [formula.evaluate(parameters) for formula in self.initial_formulas.values()]
        return np.hstack([np.broadcast_to(column, (rows, 1)) for column in columns])

    def total_rate(self, states: Array, parameters: Mapping[str, Array], time: float) -> Array:
        if self.rate and not (self.linear or self.bilinear):
            return self.rate(states, parameters, time)
        total = np.zeros_like(states) if self.bilinear is None else self.bilinear(states, states)
        return sum((term(states, parameters, time) for term in (self.rate, self.linear) if term), total)
