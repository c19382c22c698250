"""Carrying members of a `System` through time: by its own solver, or else by integrating its rate."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from mpido.arrays import Array
from mpido.dynamics.integrators import FLOOR, MAX_ATTEMPTS, Equations, Rate, integrate
from mpido.models.equations.system import System
from mpido.parallel.communicator import SOLO, Communicator

STEPS_A_TIME_SCALE, MOST_FORCED_STEPS = 4, 200  # for a rate that depends on the time
SCANNED = 1024  # times in a span at which formulas are searched for short pulses


class Solver:
    """`parameters` name the columns that `carry` is given. Formulas take a column of times too.

    Errors are held to a share of each entry's size, or of `floor` times its scale if that is more.
    """

    def __init__(
        self,
        system: System,
        known: Mapping[str, float],
        parameters: Sequence[str],
        max_step: float | None = None,
        is_formulas: bool = False,
        positive: Sequence[str] = (),
        floor: float = FLOOR,
    ) -> None:
        self.system, self.known, self.parameters = system, known, tuple(parameters)
        self.max_step, self.is_formulas = max_step or math.inf, is_formulas
        self.positive, self.floor = tuple(positive), floor
        is_positive = np.repeat(
            [name in positive for name in system.variables], system.size // len(system.variables)
        )
        self.floors = np.where(is_positive, 0.0, -np.inf)[:, None, None]

    def columns(self, parameters: Array) -> dict[str, Array]:
        """Return all the parameters as a system takes them, given (row, uncertain parameter)."""
        known = {name: np.full((len(parameters), 1), value) for name, value in self.known.items()}
        return known | {name: parameters[:, k, None].copy() for k, name in enumerate(self.parameters)}

    @cached_property
    def is_autonomous(self) -> bool:
        """Whether the rate ignores the time, as it must if it works when given something else."""
        columns = self.columns(np.ones((2, len(self.parameters))))
        try:
            with np.errstate(all="ignore"):
                self.system.total_rate(self.system.first_guess(columns, 2), columns, object())  # type: ignore[arg-type]
        except Exception:
            return False
        return True

    def carry(
        self,
        states: Array,
        parameters: Array,
        start: float,
        end: float,
        ranks: Communicator = SOLO,
        most_attempts: int = MAX_ATTEMPTS,
    ) -> Array:
        """As `Dynamics.carry`."""
        if self.system.step:
            return self._stepped(states, parameters, start, end, ranks)
        size, copies, _ = states.shape
        one_clock = not (self.is_formulas or self.is_autonomous)

        def rate_of(members: Array) -> Rate:
            columns = self.columns(np.tile(parameters[members], (copies, 1)))

            def rate(states: Array, times: Array) -> Array:
                states = np.maximum(states, self.floors) if self.positive else states
                rows, time = states.reshape(size, -1).T, float(times[0])
                if not self.is_formulas:
                    rows = np.ascontiguousarray(rows)  # as compiled code may expect
                elif not self.is_autonomous:
                    time = np.tile(times, copies)[:, None]  # type: ignore[assignment]
                return self.system.total_rate(rows, columns, time).T.reshape(states.shape)

            return rate

        forced = max(self.system.time_scale / STEPS_A_TIME_SCALE, (end - start) / MOST_FORCED_STEPS)
        longest = self.max_step if self.is_autonomous else min(self.max_step, forced)
        if self.is_formulas and not self.is_autonomous:
            longest = min(longest, self._shortest_pulse(states, parameters, start, end))
        equations = Equations(rate_of, self.system.scales, longest, one_clock, most_attempts, self.floor)
        return np.maximum(integrate(equations, states, start, end), self.floors)

    def _shortest_pulse(self, states: Array, parameters: Array, start: float, end: float) -> float:
        """Return about the length of the briefest rise and fall of one member's rate, if it stood still."""
        member = np.isfinite(states).all(axis=(0, 1)).argmax()
        rows, columns = np.tile(states[:, 0, member], (SCANNED, 1)), self.columns(parameters[member, None])
        rates = self.system.total_rate(rows, columns, np.linspace(start, end, SCANNED)[:, None])  # type: ignore[arg-type]
        for reach in 2 ** np.arange(8):
            rise, fall = rates[reach:-reach] - rates[: -2 * reach], rates[reach:-reach] - rates[2 * reach :]
            if ((rise * fall > 0) & (np.minimum(abs(rise), abs(fall)) > 0.1 * np.ptp(rates, axis=0))).any():
                return float(reach * (end - start) / SCANNED)
        return math.inf

    def _stepped(
        self, states: Array, parameters: Array, start: float, end: float, ranks: Communicator
    ) -> Array:
        """The ranks share the rows out. The user's solver never sees one that has blown up."""
        assert self.system.step
        mine = ranks.share(math.prod(states.shape[1:]))
        out = np.array(states.reshape(len(states), -1).T[mine], order="C")
        if (sound := np.isfinite(out).all(axis=1)).any():
            values = np.tile(parameters, (states.shape[1], 1))[mine][sound]
            with np.errstate(all="ignore"):
                out[sound] = self.system.step(out[sound], self.columns(values), start, end)
        out[~sound] = np.nan
        np.copyto(out, np.nan, where=np.isinf(out))
        return ranks.gather(out.T).reshape(states.shape)
