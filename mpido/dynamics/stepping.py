"""Time steps for a batch of rows."""

import math
from collections.abc import Iterator

import numpy as np

from mpido.dynamics.interface import Batch, Dynamics
from mpido.errors import Diverged

# These stages have classical Runge-Kutta's stability and, for linear terms, its accuracy, and keep no sums.
STAGES = (1 / 4, 1 / 3, 1 / 2, 1.0)
STABLE_RADIUS = 2.6  # of the half disc inside the stability region
STEPS_PER_REVIEW = 5  # between choices of the time step
MAX_STEPS = 10**8


class Stepper:
    """Advances rows in place, and keeps the room that takes."""

    def __init__(self, dynamics: Dynamics, caution: float = 1.0, max_step: float = math.inf) -> None:
        self.dynamics, self.caution, self.max_step = dynamics, caution, max_step
        self.room = dynamics.zeros(0), dynamics.zeros(0)

    def plan(self, batch: Batch, time: float, end: float) -> Iterator[tuple[float, float]]:
        """Yield the start and the end of the next few steps, which land exactly on `end` in due course."""
        limit = self.dynamics.stable_step(batch, time)
        longest = min(limit, self.max_step) / self.caution
        if not longest > (end - time) / MAX_STEPS or limit < 1e-7 * self.dynamics.time_scale:
            raise Diverged(f"the state blew up at t = {time:g}")
        count = max(1, math.ceil((end - time) / longest - 1e-9))
        for k in range(min(count, STEPS_PER_REVIEW)):
            step = (end - time) / count
            yield time + k * step, end if k + 1 == count else time + (k + 1) * step

    def step(self, batch: Batch, time: float, end: float) -> None:
        rows = len(batch.fields)
        if len(self.room[0]) < rows:
            self.room = self.dynamics.zeros(rows), self.dynamics.zeros(rows)
        first, second = (room[:rows] for room in self.room)
        stage, now = batch, time
        for fraction, out in zip(STAGES, (first, second, first, batch.fields), strict=True):
            self.dynamics.euler_step(batch.fields, stage, now, fraction * (end - time), out)
            stage, now = batch._replace(fields=out), time + fraction * (end - time)
            self.dynamics.constrain(stage, now)

    def advance(self, members: Batch, time: float, end: float) -> None:
        """Carry deterministic members from `time` to `end`."""
        with np.errstate(all="ignore"):
            while time < end:
                for start, time in self.plan(members, time, end):  # noqa: B020
                    self.step(members, start, time)
        if self.dynamics.space.team.max(float(not np.isfinite(members.fields).all())):
            raise Diverged(f"the state blew up at t = {time:g}")
