"""What the method needs from a model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import sparse

from mpido.arrays import Array
from mpido.dynamics.panel import Panel
from mpido.dynamics.space import SOLO, Space, Team
from mpido.kernels.simd import aligned_zeros

SPREAD_REACH = 2.0  # standard deviations that a bound on the time step allows for


class Batch(NamedTuple):
    """Rows of states, with the uncertain parameters that go with them.

    Without `moments`, each row is a member: a state of its own. With them, the rows expand one random
    state, sum of a_j * fields[j], where a_0 = 1 and the other a_j have zero mean and unit covariance.
    The rate of row i is then E[a_i * rate], and moments[i, pair (j, k)] = E[a_i a_j a_k].
    """

    fields: Array  # (row, entry)
    parameters: Array  # (row, parameter)
    moments: Array | None = None
    panel: Callable[[], Panel] | None = None  # with moments; collective, and made on first use

    def largest(self, rows: Array) -> Array:
        """Return how large in magnitude each column of these rows gets."""
        if self.moments is None:
            return reduce(np.maximum, map(np.abs, rows))
        return np.abs(rows[0]) + SPREAD_REACH * np.sqrt(np.einsum("ij,ij->j", rows[1:], rows[1:]))


class Canvas(NamedTuple):
    """The cells on which variables are reported, and this process's window on them."""

    x: Array  # (column,) centres
    y: Array  # (line,)
    window: tuple[slice, slice]  # in x and y
    wet: Array  # the window's shape


class Dynamics(ABC):
    """A model. Every method is collective over `space.team`."""

    space: Space
    canvas: Canvas
    variables: tuple[str, ...]
    parameters: tuple[str, ...]  # the uncertain ones, in the order of a batch's columns
    time_scale: float  # the time over which the state changes by about its own size
    non_negative: tuple[str, ...] = ()
    linear: bool = False  # in the state and the parameters together, so that the coefficients never move
    members_at_once: int | None = None  # if a step is quicker for taking them a few at a time
    dealers: Team = SOLO  # the processes that hold the rest of a batch, if its members are dealt out whole

    @abstractmethod
    def euler_step(self, start: Array, batch: Batch, time: float, step: float, out: Array) -> None:
        """Set out = start + step * (the rate of change of the batch's rows)."""

    @abstractmethod
    def test_pairs(self, batch: Batch, tests: Array, time: float) -> Array:
        """Return this process's part of the inner products (test, pair) of the tests with the rate.

        The rate is written as a quadratic in a, and a pair (j, k) names the coefficient of a_j a_k. The
        pairs with j = 0, the constant and linear parts, are not used. Tests satisfy the constraints with
        zero boundary values, so a pressure does no work on them.
        """

    @abstractmethod
    def stable_step(self, batch: Batch, time: float) -> float:
        """Return the longest step that classical Runge-Kutta can take."""

    @abstractmethod
    def first_guess(self, parameters: Array, time: float) -> Array:
        """Return a member's initial state for each row of parameters."""

    @abstractmethod
    def perturbations(self) -> Array:
        """Return rows whose sum, with standard normal weights, is an error typical of a first guess."""

    @abstractmethod
    def noise_basis(self, count: int) -> Array:
        """Return about `count` rows a field, whose standard normal sum has each field's typical size."""

    @abstractmethod
    def probe(self, variable: str, x: Array, y: Array) -> sparse.csr_array:
        """Return this process's part of the matrix that reads a variable at some points from a state."""

    @abstractmethod
    def paint(self, rows: Array, variable: str) -> Array:
        """Return a variable on the canvas's window, for each row."""

    @abstractmethod
    def unknowns(self, variable: str) -> tuple[Array, Array]:
        """Return the entries of a row that are this process's unknowns of a variable, and their x and y."""

    @abstractmethod
    def part(self, rows: Array) -> tuple[Array, tuple[int, ...], tuple[slice, ...]]:
        """Return a view of this process's entries, the shape of a whole state, and their window on that.

        `constrain` restores whatever else a row holds.
        """

    def constrain(self, batch: Batch, time: float) -> None:  # noqa: B027
        """Impose boundary values and constraints on the rows, in place."""

    def review(self, batch: Batch, time: float) -> None:  # noqa: B027
        """Choose how to treat an expansion for the next few steps."""

    def random_forcing(self) -> Array:
        """Return the rows that multiply independent Wiener processes in the model's own equations."""
        return self.zeros(0)

    @contextmanager
    def dealt(self, members: Batch) -> "Iterator[tuple[Dynamics, Batch]]":
        """Lend the members for a stretch of time, perhaps as some whole ones for each process."""
        yield self, members

    def coarsened(self) -> "tuple[Dynamics, Callable[[Array], Array]] | None":
        """Return a cheaper model to spin up on, and the map from its rows to ours, if there is one."""
        return None

    @property
    def slow_step(self) -> float:
        """The longest step for the coefficients, which a fine grid's limit on stability does not bind."""
        return self.time_scale / 6

    def zeros(self, rows: int) -> Array:
        return aligned_zeros(rows, self.space.size)
