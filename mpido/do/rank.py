"""How many modes to carry.

The smallest free mode is a spare: the dynamics turn it towards whatever the others miss. When it holds a real
share of the variance another is added, and modes below that share, but for one spare, are dropped.
"""

from typing import NamedTuple

import numpy as np

from mpido.arrays import Array
from mpido.do.expansion import Expansion, mean_products, principal_axes
from mpido.dynamics.interface import Dynamics
from mpido.dynamics.state_space import StateSpace
from mpido.kernels.pairs import pair_indices, quadratic_forms


class RankRule(NamedTuple):
    """Bounds on the number of modes, and the share of the variance that makes a mode worth carrying."""

    least: int
    most: int
    tolerance: float = 0.0

    def bounds(self, parameters: int, space: StateSpace) -> tuple[int, int]:
        """Return the least and the greatest number of free modes."""
        most = min(max(self.most - parameters, 1), space.dimension)
        return min(max(self.least - parameters, 1), most), most

    def free_modes(self, variances: Array, total: float, parameters: int, space: StateSpace) -> int:
        """Return how many of these free modes to keep."""
        least, most = self.bounds(parameters, space)
        wanted = int(np.count_nonzero(variances > self.tolerance * total)) + 1
        return min(max(wanted, least), most, len(variances))

    def is_short(self, state: Expansion, space: StateSpace) -> bool:
        """Say whether the state needs another mode, and may have one."""
        if state.rank + 1 - state.fixed >= self.bounds(state.fixed - 1, space)[1]:
            return False
        variances = space.inner(state.fields[1:], state.fields[1:]).diagonal()
        return bool(variances[-1] > self.tolerance * variances.sum())


def add_mode(state: Expansion, dynamics: Dynamics) -> None:
    """Add a mode of no amplitude, whose coefficient follows the larger modes' products. No sample moves."""
    space, a = dynamics.space, state.coefficients
    sizes = np.r_[0.0, np.sqrt(space.inner(state.fields[1:], state.fields[1:]).diagonal())]
    sizes[1 : state.fixed] = np.maximum(sizes[1 : state.fixed], 0.05 * sizes.max())  # they have yet to act
    first, second = pair_indices(len(a))
    form = sizes[first] * sizes[second] * np.cos(np.arange(len(first)) ** 2)
    new = quadratic_forms(form[None], a)
    new /= np.sqrt(mean_products(new, new, state.samples, space.communicator))
    # Products alone can lie within the span of the coefficients that there are.
    new += 0.01 * np.sin(np.arange(state.samples)[space.communicator.share(state.samples)] ** 2.0 * len(a))
    new -= mean_products(new, a, state.samples, space.communicator) @ a
    new /= np.sqrt(mean_products(new, new, state.samples, space.communicator))
    fields = dynamics.zeros(len(a) + 1)
    fields[:-1] = state.fields
    state.fields, state.coefficients = fields, np.vstack([a, new])
    state.parameters = np.vstack([state.parameters, np.zeros(state.fixed - 1)])


def truncate(gram: Array, parameters: int, rule: RankRule, space: StateSpace) -> tuple[Array, float]:
    """Choose the modes of a state with white coordinates w, whose directions have this Gram matrix.

    The first coordinates carry the parameters and are kept whole, with the leading part of the others.
    Return the matrix (mode, coordinate) from w to the new coefficients, and the share of the variance lost.
    """
    variances, axes = principal_axes(gram[parameters:, parameters:])
    total = float(np.trace(gram))
    free = rule.free_modes(variances, total, parameters, space)
    kept = np.eye(parameters + free, len(gram))
    kept[parameters:, parameters:] = axes[:, :free].T
    return kept, float(variances[free:].sum() / total) if total else 0.0
