"""The few members that stand for an expansion whose modes keep their support everywhere.

Local analyses give each region its own combination of the modes, so these are never cut to the leading global
ones, and their coefficients are taken as Gaussian. The cost is linear in the rank.
"""

from abc import ABC, abstractmethod
from functools import cache, cached_property

import numpy as np

from mpido.arrays import Array
from mpido.do.expansion import Expansion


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


@cache
def _design(kind: type[Design], fixed: int, free: int) -> Design:
    return kind(fixed, free)


def _cosines(modes: int) -> Array:
    """Return coefficients (mode, member) of one member more, with zero mean and unit sample covariance."""
    angles = np.pi / (modes + 1) * np.outer(np.arange(1, modes + 1), np.arange(modes + 1) + 0.5)
    return np.sqrt(2 * modes / (modes + 1)) * np.cos(angles)
