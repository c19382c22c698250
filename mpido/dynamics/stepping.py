"""Time steps for a batch of rows."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import product
from typing import Any, NamedTuple, TypeVar

import numpy as np

from mpido.arrays import Array, kept_if_small
from mpido.dynamics.interface import Batch, Dynamics
from mpido.dynamics.runge_kutta import fractions
from mpido.dynamics.semi_implicit import ROOM, semi_implicit_step
from mpido.errors import Diverged
from mpido.kernels.simd import aligned_zeros

STEPS_PER_REVIEW = 5  # between choices of the time step
STEPS_PER_STRETCH = 50  # between the places at which a checkpoint can be taken
MAX_STEPS = 10**8
RUNAWAY = 100.0  # times larger than the first guess and its scale, with steps as many times shorter
STEP_DIVISORS = (1.0, 2.0, 4.0)  # by which the time step is cut, before a blow-up is believed
MOST_LOST = 0.25  # of the members
T = TypeVar("T")
NOTHING = np.zeros(0)


class Snapshot(NamedTuple):
    """Deterministic members, part of the way through a job."""

    time: float
    step_divisor: float
    blocks: Sequence[Array]  # of rows: the members, then whatever else the job has gathered
    values: Array = NOTHING  # the same on every process


class Checkpointer:
    """Holds a state that a long job could resume from. This one holds none; see `session/checkpointer.py`.

    A job constrains its rows whenever it goes on from such a state, so that a restart changes no digit.
    """

    def check_stop(self) -> None:
        """Raise Stopped if the job must stop. It is called at least every few steps."""

    def keep(self, dynamics: Dynamics, place: Any) -> None:
        """Take a Snapshot or a filter state that the job could go on from, and will not change."""

    def forget(self) -> None:
        """Drop the state last kept: its arrays are about to be overwritten, so it must not be saved."""

    def recall(self, dynamics: Dynamics, step_divisor: float, since: float = -math.inf) -> Snapshot | None:
        """Return the snapshot that an earlier run left, if it is of these dynamics and not before `since`."""
        return None


def _a_few_at_a_time(batch: Batch, few: int | None) -> list[Batch]:
    """Return the parts that each take several steps in turn, while they are in cache."""
    if batch.is_expansion or few is None:
        return [batch]
    spans = (slice(at, at + few) for at in range(0, len(batch.fields), few))
    return [Batch(batch.fields[span], batch.parameters[span]) for span in spans]


class Stepper:
    """Advances a batch in place by Runge-Kutta, or semi-implicitly, in the longest stable steps."""

    def __init__(
        self,
        dynamics: Dynamics,
        step_divisor: float = 1.0,
        max_step: float = math.inf,
        checkpointer: Checkpointer | None = None,
    ) -> None:
        self.dynamics, self.step_divisor, self.max_step = dynamics, step_divisor, max_step
        self.checkpointer = checkpointer or Checkpointer()
        self._limits: dict[tuple[int, float], float] = {}  # from `stretch`, for the `plan` that follows it
        self.room = dynamics.zeros(0), dynamics.zeros(0)
        self._stages = dynamics.zeros(0)
        self._other: Stepper | None = None  # for the ensemble-parallel layout
        self._taken = 0

    @property
    def steps_taken(self) -> int:
        return self._taken + (self._other.steps_taken if self._other else 0)

    def with_retries(self, job: Callable[[], T]) -> T:
        """Do a job that takes time steps, and again with shorter ones if it blows up."""
        for self.step_divisor in STEP_DIVISORS[:-1]:
            with suppress(Diverged):
                return job()
        self.step_divisor = STEP_DIVISORS[-1]
        return job()

    @contextmanager
    def using(self, checkpointer: Checkpointer) -> Iterator[None]:
        """Use another checkpointer, within a block."""
        usual, self.checkpointer = self.checkpointer, checkpointer
        try:
            yield
        finally:
            self.checkpointer = usual

    def plan(self, batch: Batch, time: float, end: float) -> Iterator[tuple[float, float]]:
        """Yield the start and the end of the next few steps, which land exactly on `end` in due course."""
        limit = self._limits.pop((id(batch.fields), time), None) or self.dynamics.stable_step(batch, time)
        longest = min(limit, self.max_step) / self.step_divisor
        if not longest > (end - time) / MAX_STEPS or self._running_away(batch, time, limit):
            raise Diverged(f"the state blew up at t = {time:g}")
        count = max(1, math.ceil((end - time) / longest - 1e-9))
        for k in range(min(count, STEPS_PER_REVIEW)):
            step = (end - time) / count
            yield time + k * step, end if k + 1 == count else time + (k + 1) * step

    def _running_away(self, batch: Batch, time: float, limit: float) -> bool:
        """Say whether the steps are only following a blow-up, ever more slowly."""
        dynamics = self.dynamics

        def size(rows: Array) -> float:
            return dynamics.ensemble_ranks.max(float(np.sqrt(dynamics.space.squares(rows).max())))

        if limit < 1e-7 * dynamics.time_scale:
            return True
        if limit > dynamics.time_scale / RUNAWAY or (now := size(batch.fields)) < RUNAWAY:
            return False
        guess = Batch(dynamics.first_guess(batch.parameters[:1], time), batch.parameters[:1])
        return now > RUNAWAY * size(guess.fields) and limit < dynamics.stable_step(guess, time) / RUNAWAY

    def stretch(self, batch: Batch, time: float, end: float) -> float:
        """Return the next time on the way to `end` at which to offer a checkpoint, or else `end`."""
        with np.errstate(all="ignore"):
            limit = self.dynamics.stable_step(batch, time)
        self._limits, longest = {(id(batch.fields), time): limit}, min(limit, self.max_step)
        if not longest > (end - time) / MAX_STEPS:  # `plan` will find that it blew up
            return end
        count = math.ceil((end - time) / (STEPS_PER_STRETCH * longest))
        return time + (end - time) / count if count > 1 else end

    def step(self, batch: Batch, time: float, end: float) -> None:
        self.checkpointer.check_stop()
        self._step(batch, time, end)

    def take(self, batch: Batch, steps: Sequence[tuple[float, float]]) -> float:
        """Take some steps of a `plan`, and return the time after them."""
        for part, (start, stop) in product(_a_few_at_a_time(batch, self.dynamics.members_at_once), steps):
            self.step(part, start, stop)
        self._taken += len(steps)
        return steps[-1][1]

    def trial_step(self, batch: Batch, time: float, end: float) -> Array:
        """Return the rows after a rough step, which shows their rates. The batch's own may be spoilt."""
        if self.dynamics.split:
            self._step(batch, time, end)
            return batch.fields
        out = Batch(self.dynamics.zeros(len(batch.fields)), *batch[1:])
        self.dynamics.euler_step(batch.fields, batch, time, end - time, out.fields)
        self.dynamics.constrain(out, end)
        return out.fields

    def _step(self, batch: Batch, time: float, end: float) -> None:
        rows = len(batch.fields)
        if self.dynamics.split:
            if len(self._stages) < ROOM * rows:
                self._stages = aligned_zeros(ROOM * rows, self.dynamics.stepped)
            room = self._stages[: ROOM * rows].reshape(ROOM, rows, -1)
            semi_implicit_step(self.dynamics, batch, time, end - time, room)
            return
        dynamics, (first, second) = self.dynamics, self.room
        if len(first) < rows:
            first, second = dynamics.zeros(rows), dynamics.zeros(rows)
            self.room = kept_if_small(first), kept_if_small(second)
        one, other = Batch(first[:rows], *batch[1:]), Batch(second[:rows], *batch[1:])
        stage, now, step = batch, time, end - time
        for fraction, out in zip(fractions(step * dynamics.diffusion), (one, other, one, batch), strict=True):
            dynamics.euler_step(batch.fields, stage, now, fraction * step, out.fields)
            stage, now = out, time + fraction * step
            dynamics.constrain(stage, now)

    def _for(self, dynamics: Dynamics) -> "Stepper":
        if dynamics is self.dynamics:
            return self
        self._other = self._other or Stepper(dynamics)
        self._other.step_divisor, self._other.max_step = self.step_divisor, self.max_step
        return self._other

    def advance(self, members: Batch, time: float, end: float) -> Array:
        """Carry deterministic members from `time` to `end`, and return which of them were lost.

        Where each is carried by itself, the others' mean stands in for a few that blow up.
        """
        is_lost = np.zeros(len(members.fields), bool)
        if time >= end:
            return is_lost
        if self.dynamics.carries_members:
            self.checkpointer.check_stop()
            carried = self.dynamics.carry(members.fields.T[:, None], members.parameters, time, end)[:, 0].T
            is_lost, time = ~np.isfinite(carried).all(axis=1), end
            if 0 < is_lost.mean() <= MOST_LOST:
                carried[is_lost] = carried[~is_lost].mean(axis=0)
            members.fields[:] = carried
        with np.errstate(all="ignore"), self.dynamics.ensemble_parallel(members) as (dynamics, mine):
            stepper = self._for(dynamics)
            while time < end:
                if stepper is not self:  # ranks that work alone meet only to choose their steps
                    self.checkpointer.check_stop()
                time = stepper.take(mine, list(stepper.plan(mine, time, end)))
        if self.dynamics.space.communicator.max(float(not np.isfinite(members.fields).all())):
            raise Diverged(f"the state blew up at t = {time:g}")
        return is_lost

    def advance_and_keep(self, members: Batch, time: float, end: float, *gathered: Array) -> None:
        """Advance members, and offer them to the checkpointer on the way, with any rows gathered so far."""
        while time < end:
            fields = members.fields.copy()
            self.checkpointer.keep(self.dynamics, Snapshot(time, self.step_divisor, [fields, *gathered]))
            self.dynamics.constrain(members, time)
            start, time = time, self.stretch(members, time, end)
            self.advance(members, start, time)
