"""The few members that stand for an expansion with Gaussian coefficients."""

from abc import ABC, abstractmethod
from functools import cache, cached_property

import numpy as np

from mpido.arrays import Array
from mpido.do.expansion import Expansion

# Of a deviation. Modes err by that share of the bend, and the mean's rounding grows by 1 / its square.
NARROW = 0.003


class Design(ABC):
    """Which combinations of the rows to put through a model, and how the results give the new rows.

    `fixed` rows hold the mean and the parameters' modes, and `free` more follow.
    """

    def __init__(self, fixed: int, free: int) -> None:
        self.fixed, self.free = fixed, free

    @classmethod
    def of(cls, state: Expansion) -> "Design":
        return _design(cls, state.fixed, len(state.fields) - state.fixed)

    @property
    @abstractmethod
    def spread(self) -> Array:
        """(member, row)"""

    @property
    @abstractmethod
    def collect(self) -> Array:
        """(row, member)"""


class Simplex(Design):
    """As many members as rows, each of which keeps its identity from cycle to cycle.

    All have the parameters' mean, but for the last ones. Each of those shadows the first member, with one
    parameter moved, so that its mode holds nothing of the other members' curvature.
    """

    @cached_property
    def spread(self) -> Array:
        out = np.zeros((self.fixed + self.free,) * 2)
        out[:, 0] = 1
        out[: self.free + 1, self.fixed :] = _cosines(self.free).T
        out[self.free + 1 :] = out[0] + np.eye(len(out))[1 : self.fixed]
        return out

    @cached_property
    def collect(self) -> Array:
        return np.linalg.inv(self.spread)


class CentralDifferences(Design):
    """The DO equations without third moments: the mean, and a step either way along each mode.

    For a quadratic rate, the mean gains the modes' products and each mode follows the tangent at the mean.
    """

    @cached_property
    def spread(self) -> Array:
        unit = np.eye(self.fixed + self.free)
        return unit[0] + np.vstack([0 * unit[0], unit[1:], -unit[1:]])

    @cached_property
    def collect(self) -> Array:
        rank = self.fixed + self.free - 1
        halves = np.eye(rank) / 2
        mean = np.r_[1 - rank, np.full(2 * rank, 0.5)]
        return np.vstack([mean, np.hstack([np.zeros((rank, 1)), halves, -halves])])


class NarrowSimplex(Design):
    """The mean, and a simplex so close around it that its members follow the tangent.

    Their own mean still drifts from the first member by the modes' products, in miniature (the scaled
    unscented transform of Julier, 2002). That takes one member more than there are rows.
    """

    @cached_property
    def spread(self) -> Array:
        rank = self.fixed + self.free - 1
        corners = NARROW * np.sqrt(1 + 1 / rank) * _cosines(rank).T
        return np.c_[np.ones(rank + 2), np.vstack([np.zeros(rank), corners])]

    @cached_property
    def collect(self) -> Array:
        out = self.spread.T / (NARROW**2 * (len(self.spread) - 1))
        out[0, 0] = 1 - out[0, 1:].sum()
        return out


@cache
def _design(kind: type[Design], fixed: int, free: int) -> Design:
    return kind(fixed, free)


def _cosines(modes: int) -> Array:
    """Return coefficients (mode, member) of one member more, with zero mean and unit sample covariance."""
    angles = np.pi / (modes + 1) * np.outer(np.arange(1, modes + 1), np.arange(modes + 1) + 0.5)
    return np.sqrt(2 * modes / (modes + 1)) * np.cos(angles)
