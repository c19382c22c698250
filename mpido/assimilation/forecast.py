"""The second seam: carrying an uncertain state from one time to another."""

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np

from mpido.arrays import Array
from mpido.assimilation.analysis import FilterState
from mpido.assimilation.prior import make_prior
from mpido.do.closure import advance_gaussian
from mpido.do.evolution import evolve
from mpido.do.members import expansion_of, members_of
from mpido.do.rank import RankRule
from mpido.dynamics.interface import Batch, Dynamics
from mpido.dynamics.stepping import Stepper
from mpido.errors import Diverged
from mpido.mixture.noise_levels import NoiseLevels
from mpido.models.model import Model

MOST_LOST = 0.05  # of the members, which may blow up in one forecast
ABSURD = 1e4  # times larger in one stretch


class Forecast(ABC):
    """A way to move an uncertain state with a model's equations: by the DO equations, or by members, say."""

    def prior(self, model: Model, stepper: Stepper, seed: int, time: float) -> FilterState:
        """Return the state before any reading."""
        state = make_prior(model, stepper, seed, time)
        return FilterState(state, time, NoiseLevels.start(model.filter.process_noise))

    @abstractmethod
    def advance(self, stepper: Stepper, estimate: FilterState, end: float) -> FilterState:
        """Return the estimate some way on, at `end` at most.

        A checkpoint may be taken there, so `estimate` must stay as it is, and a long way is best gone in
        stretches. Collective. After raising Diverged, it is called again with a stepper of shorter steps.
        """

    def sturdier(self) -> "Forecast | None":
        """Return a rougher forecast that may get through where this one diverges."""
        return None


class DOForecast(Forecast):
    """The dynamically orthogonal equations of `do/evolution.py`, which add modes as the rule asks."""

    def __init__(self, rule: RankRule) -> None:
        self.rule = rule

    def advance(self, stepper: Stepper, estimate: FilterState, end: float) -> FilterState:
        state, time, dynamics = estimate.state, estimate.time, stepper.dynamics
        may_drop = dynamics.may_drop_moments and not dynamics.linear and end > time
        if may_drop and (gaussian := advance_gaussian(stepper, state, time, end)):
            return replace(estimate, state=gaussian[0], time=gaussian[1])
        new = replace(state, fields=dynamics.copy_of(state.fields), coefficients=state.coefficients.copy())
        dynamics.constrain(rows := Batch(new.fields, state.parameters, is_expansion=True), time)
        evolve(stepper, new, time, stop := stepper.stretch(rows, time, end), self.rule)
        return replace(estimate, state=new, time=stop)

    def sturdier(self) -> Forecast:
        return TangentForecast()


class TangentForecast(Forecast):
    """Carries the mean, and a nearby member for each mode. No sample far out in the tails can blow it up."""

    nudge = 0.01  # of a mode, in its standard deviations

    def advance(self, stepper: Stepper, estimate: FilterState, end: float) -> FilterState:
        if end <= estimate.time:
            return estimate
        state, dynamics = estimate.state, stepper.dynamics
        members = Batch(dynamics.copy_of(state.fields), state.parameters.copy())
        for rows in (members.fields, members.parameters):
            rows[1:] = rows[0] + self.nudge * rows[1:]
        dynamics.constrain(members, estimate.time)
        stop = self.carry(stepper, members, estimate.time, end)
        if not _size(dynamics, members.fields) < ABSURD * max(_size(dynamics, state.fields), 1):
            raise Diverged(f"the state blew up by t = {stop:g}")
        members.fields[1:] = (members.fields[1:] - members.fields[0]) / self.nudge
        return replace(estimate, state=replace(state, fields=members.fields), time=stop)

    def carry(self, stepper: Stepper, members: Batch, time: float, end: float) -> float:
        """Take the members some way on, and return the time that they have reached."""
        stepper.advance(members, time, stop := stepper.stretch(members, time, end))
        return stop


def _size(dynamics: Dynamics, rows: Array) -> float:
    return float(dynamics.space.squares(rows).sum()) ** 0.5


class MemberForecast(Forecast):
    """Carries each sample as a member, through the equations as they are, and finds the modes afresh."""

    def __init__(self, rule: RankRule) -> None:
        self.rule = rule

    def advance(self, stepper: Stepper, estimate: FilterState, end: float) -> FilterState:
        if end <= estimate.time:
            return estimate
        dynamics = stepper.dynamics
        stepper.checkpointer.check_stop()
        states, parameters = members_of(estimate.state, dynamics.space.communicator)
        for variable in dynamics.non_negative:
            entries = dynamics.space.entries(variable)[0]
            states[:, entries] = np.maximum(states[:, entries], 0)
        states = dynamics.carry(states.T[:, None], parameters, estimate.time, end)[:, 0].T
        is_lost = ~np.isfinite(states).all(axis=1)
        if is_lost.mean() > MOST_LOST:
            raise Diverged(f"{is_lost.mean():.0%} of its members blew up by t = {end:g}")
        stand_ins = np.flatnonzero(~is_lost)[: is_lost.sum()]
        states[is_lost], parameters[is_lost] = states[stand_ins], parameters[stand_ins]
        new = expansion_of(dynamics, states, parameters, self.rule)
        return replace(estimate, state=new, time=end, departures=estimate.state.coefficients[1:])
