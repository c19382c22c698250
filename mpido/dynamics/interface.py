"""What the filter needs from a model's equations."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from mpido.arrays import Array, release_heap_for
from mpido.dynamics.collocation_samples import CollocationSamples
from mpido.dynamics.member_files import MemberFiles
from mpido.dynamics.plane_waves import PlaneWaves
from mpido.dynamics.state_space import StateSpace
from mpido.kernels.simd import aligned_zeros
from mpido.kernels.thin import multiply
from mpido.parallel.communicator import SOLO, Communicator

SPREAD_REACH = 2.0  # standard deviations
NO_MOMENTS = np.zeros((0, 0))


class Batch(NamedTuple):
    """Rows of states, with the uncertain parameters that go with them.

    By default each row is a member: a state of its own. The rows of an expansion make one random state,
    the sum of a_j * fields[j], where a_0 = 1 and the other a_j have zero mean and unit covariance. The rate
    of row i is then E[a_i * rate], for which equations that are not linear need the third moments,
    moments[i, pair (j, k)] = E[a_i a_j a_k]. Moments with rows but no columns stand for Gaussian a.
    """

    fields: Array  # (row, entry)
    parameters: Array  # (row, parameter)
    is_expansion: bool = False
    moments: Array = NO_MOMENTS
    collocation: Callable[[], CollocationSamples] | None = None  # collective, and made on first use

    @property
    def reach(self) -> float:
        """The standard deviations that a bound on the time step allows for; members have none."""
        # Without third moments, waves run at the mean's speed and one deviation to either side.
        return self.is_expansion * (1.0 if len(self.moments) and not self.moments.size else SPREAD_REACH)

    def largest(self, rows: Array) -> Array:
        """Return how large in magnitude each column of these rows gets."""
        if not self.is_expansion:
            return reduce(np.maximum, map(np.abs, rows))
        return np.abs(rows[0]) + self.reach * np.sqrt(np.einsum("ij,ij->j", rows[1:], rows[1:]))


class Dynamics(ABC):
    """A model's equations, on the ranks that share it. Every method is collective over `space.communicator`.

    The same code steps members and expansions, since both are a `Batch` of rows.
    """

    space: StateSpace
    variables: tuple[str, ...]
    parameters: tuple[str, ...]  # the uncertain ones, in the order of a batch's columns
    time_scale: float  # the time over which the state changes by about its own size
    non_negative: tuple[str, ...] = ()
    linear: bool = False  # in the state and the parameters together, so that the coefficients never move
    may_drop_moments: bool = False  # of an expansion whose spread is small, which saves much on a grid
    prefers_members: bool = False  # to rows without third moments; the same on any number of ranks
    diffusion: float = 0.0  # the fastest rate of a uniform viscosity, if that alone damps every field
    carries_members: bool = False  # by `carry`, in place of steps of Runge-Kutta
    member_files: MemberFiles | None = None  # the rest of carried members' states, if rows are not all
    split: bool = False  # into `slow_rate`, `fast_rate` and `drift`, for semi-implicit steps
    stepped: int  # of a split state: the first entries, which have those rates
    members_at_once: int | None = None  # if a step is quicker for taking them a few at a time
    plane_waves: PlaneWaves | None = None  # for the filter of maps
    ensemble_ranks: Communicator = SOLO  # in the ensemble-parallel layout, those that hold the other members

    @abstractmethod
    def euler_step(self, start: Array, batch: Batch, time: float, step: float, out: Array) -> None:
        """Set out = start + step * (the rate of change of the batch's rows)."""

    @abstractmethod
    def galerkin_projection(self, batch: Batch, tests: Array, time: float) -> Array:
        """Return this process's part of the inner products (test, pair) of the tests with the rate.

        The rate is written as a quadratic in a, and a pair (j, k) names the coefficient of a_j a_k. The
        pairs with j = 0, the constant and linear parts, are not used. Tests satisfy the constraints with
        zero boundary values, so a pressure does no work on them.
        """

    @abstractmethod
    def stable_step(self, batch: Batch, time: float) -> float:
        """Return the longest step that is stable: by `runge_kutta.py`, unless the rate is `split`."""

    @abstractmethod
    def first_guess(self, parameters: Array, time: float) -> Array:
        """Return a member's initial state for each row of parameters."""

    @abstractmethod
    def perturbations(self) -> Array:
        """Return rows whose sum, with standard normal weights, is an error typical of a first guess."""

    @abstractmethod
    def noise_basis(self, count: int) -> Array:
        """Return about `count` rows a field, whose standard normal sum has each field's typical size."""

    def slow_rate(self, batch: Batch, time: float, out: Array) -> None:
        """Set `out` to the part of the rate that a semi-implicit step takes explicitly."""
        raise NotImplementedError

    def fast_rate(self, batch: Batch, time: float, step: float, out: Array) -> None:
        """Set `out` to the rest, which is linear, as it is at the batch's rows + step * out."""
        raise NotImplementedError

    def drift(self, batch: Batch, step: float) -> None:
        """Advance the entries beyond those that are `stepped`, in place. They depend on no others."""
        raise NotImplementedError

    def first_members(self, parameters: Array, time: float, rng: np.random.Generator) -> Array:
        """Return the first guesses, with draws of whatever a given start leaves unknown."""
        return self.first_guess(parameters, time)

    def noise_around(self, state: Array, count: int) -> Array | None:
        """Return as many rows as `noise_basis` has, for the errors of this state, if they depend on it."""
        return None

    def carry(self, states: Array, parameters: Array, start: float, end: float) -> Array:
        """Return whole states (entry, copy, member) at `end`, with NaN for the members that blow up.

        `parameters` are (member, parameter). A member's copies lie close together, and take the same steps.
        """
        raise NotImplementedError

    def forcing_interval(self, parameters: Array, time: float) -> float:
        """Return how often carried members must meet their random forcing, for it to act as if unbroken."""
        return self.time_scale

    def constrain(self, batch: Batch, time: float | None) -> None:  # noqa: B027
        """Impose boundary values, or zeros without a time, and constraints on the rows, in place."""

    def constrain_combinations(self, members: Batch, time: float) -> None:
        """As `constrain`, for members that are sums of an expansion's constrained rows."""
        self.constrain(members, time)

    def constrain_for_fast_rate(self, batch: Batch, time: float) -> None:
        """As `constrain`, as far as `fast_rate` needs it."""
        self.constrain(batch, time)

    def review(self, batch: Batch, time: float) -> None:  # noqa: B027
        """Choose how to treat an expansion for the next few steps."""

    def breach(self, row: Array, parameters: Array) -> str:
        """Say where a state is one that the equations do not hold for, if it is."""
        return ""

    def random_forcing(self) -> Array:
        """Return the rows that multiply independent Wiener processes in the model's own equations."""
        return self.zeros(0)

    def perturb(self, size: float, count: int, rng: np.random.Generator) -> Array:
        """Return so many random errors of a first guess, of this size as a share of the scales."""
        shapes = self.perturbations()
        return multiply(size * rng.standard_normal((count, len(shapes))), shapes)

    def draw_forcing(self, count: int, rng: np.random.Generator) -> Array:
        """Return so many draws of what the random forcing adds in a unit of time, or none if it has none."""
        return rng.standard_normal((count, len(rows))) @ rows if len(rows := self._forcing) else rows

    @cached_property
    def is_forced(self) -> bool:
        return len(self.draw_forcing(1, np.random.default_rng(0))) > 0

    @cached_property
    def _forcing(self) -> Array:
        return self.random_forcing()

    @contextmanager
    def ensemble_parallel(self, members: Batch) -> "Iterator[tuple[Dynamics, Batch]]":
        """Yield the dynamics and the members to step for a while: perhaps a few whole ones for each rank."""
        yield self, members

    def coarsened(self) -> "tuple[Dynamics, Callable[[Array], Array]] | None":
        """Return a cheaper model to spin up on, and the map from its rows to ours, if there is one."""
        return None

    @property
    def slow_step(self) -> float:
        """The longest step for the coefficients, which a fine grid's limit on stability does not bind."""
        return self.time_scale / 6

    def zeros(self, rows: int) -> Array:
        release_heap_for(8 * rows * self.space.size)
        return aligned_zeros(rows, self.space.size)

    def copy_of(self, rows: Array) -> Array:
        out = self.zeros(len(rows))
        out[:] = rows
        return out
