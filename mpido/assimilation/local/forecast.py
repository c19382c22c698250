"""The prior and the forecast of a state that is analysed locally."""

from dataclasses import replace

import numpy as np

from mpido.arrays import Array
from mpido.assimilation.analysis import FilterState
from mpido.assimilation.bounds import Region
from mpido.assimilation.forecast import Forecast
from mpido.assimilation.prior import HAIR, spin_up_plan
from mpido.do.designs import CentralDifferences, Design, Simplex
from mpido.do.expansion import Expansion
from mpido.do.parameters import stratified
from mpido.do.priors import spin_up
from mpido.do.rebuild import Reduced, expand
from mpido.dynamics.interface import Batch, Dynamics
from mpido.dynamics.stepping import Stepper
from mpido.mixture.noise_levels import NoiseLevels
from mpido.models.model import Model
from mpido.randomness import generator

TANGENT_TIME = 0.25  # of a time scale, for which the DO equations' members are followed at a time
SHORTEST_FORCED = 0.1  # of a time scale, between draws of the random forcing


def combined(dynamics: Dynamics, matrix: Array, rows: Array) -> Array:
    """Return matrix @ rows, as rows that the dynamics can step."""
    return np.matmul(matrix, rows, out=dynamics.zeros(len(matrix)))


def around_first_guess(model: Model, dynamics: Dynamics, free: int, seed: int, time: float) -> Expansion:
    """Return the first guess with its parameters' modes, and so many free modes of no size."""
    values = stratified(model.distributions, model.samples, seed, "sample")
    fixed, centre = 1 + len(values), values.mean(axis=1)
    parameters = np.zeros((fixed + free, len(values)))
    factor = np.linalg.cholesky((values.T - centre).T @ (values.T - centre) / model.samples)
    parameters[:fixed] = np.vstack([centre, factor.T])
    tried = centre + np.vstack([0 * centre, factor.T])
    guesses = dynamics.first_guess(within_bounds(model, tried), time)
    fields = dynamics.zeros(fixed + free)
    fields[0], fields[1:fixed] = guesses[0], guesses[1:] - guesses[0]
    draws = np.vstack([values, generator(seed, "free modes").standard_normal((free, model.samples))])
    reduced, ranks = Reduced(fields, parameters, np.zeros(0), 0.0), dynamics.space.communicator
    return expand(reduced, draws[:, ranks.share(model.samples)], model.samples, ranks)


def within_bounds(model: Model, parameters: Array) -> Array:
    """Return rows of parameters, kept just inside their supports."""
    if not parameters.size:
        return parameters
    low, high = Region.of(model.distributions).box[:, :, 0]
    centre = np.clip(parameters.mean(axis=0), low, high)
    return np.clip(parameters, centre + 0.99 * (low - centre), centre + 0.99 * (high - centre))


class LocalForecast(Forecast):
    """Carries the rows by a few members, or by the DO equations without their third moments."""

    def __init__(self, model: Model, seed: int) -> None:
        self.model, self.seed = model, seed
        self.design: type[Design] = CentralDifferences if model.method == "do" else Simplex

    def prior(self, model: Model, stepper: Stepper, seed: int, time: float) -> FilterState:
        """Every free mode is a random draw, so that each region gets its share of all of them."""
        dynamics, rng = stepper.dynamics, generator(seed, "prior")
        free = model.ensemble_size - 1 - len(model.uncertain)
        state = around_first_guess(model, dynamics, free, seed, time)
        is_exact = model.prior_kind == "given" and not (model.filter.process_noise and model.start_is_a_guess)
        kicks = _kicks(dynamics, HAIR if is_exact else model.prior.spread, free, rng)
        if model.prior_kind in ("spun_up", "file"):
            members = self._members(stepper, state, seed, time)
            state.fields[0], state.fields[1 : state.fixed] = members.mean(axis=0), 0
            members -= state.fields[0]
            state.fields[state.fixed :] = _mixing(free, len(members), rng) @ members
        # Members that have run together, as under strong forcing, would leave nothing to correct.
        have, least = (
            dynamics.space.inner(rows, rows).trace() for rows in (state.fields[state.fixed :], kicks)
        )
        state.fields[state.fixed :] += np.sqrt(max(1 - have / least, 0)) * kicks
        return FilterState(state, time, NoiseLevels.start(False))

    def _members(self, stepper: Stepper, state: Expansion, seed: int, time: float) -> Array:
        model, dynamics = self.model, stepper.dynamics
        if model.prior_kind == "file":
            from mpido.models.ensemble_file import read_ensemble  # brings in xarray

            return read_ensemble(model, dynamics, time)[0].reshape(-1, dynamics.space.size)
        parameters = np.tile(state.parameters[0], (len(state.fields) - state.fixed + 1, 1))
        plan = spin_up_plan(model, dynamics)[0]
        members = spin_up(stepper, parameters, plan, time, generator(seed, "spin-up")).fields
        stepper.checkpointer.forget()
        return members

    def advance(self, stepper: Stepper, estimate: FilterState, end: float) -> FilterState:
        if end <= estimate.time:
            return estimate
        dynamics, state, time = stepper.dynamics, estimate.state, estimate.time
        design, legs = (
            self.design.of(state),
            np.ceil((end - time) / self._longest_leg(dynamics, estimate) - 1e-6),
        )
        parameters = within_bounds(self.model, design.spread @ state.parameters)
        members = Batch(combined(dynamics, design.spread, state.fields), parameters)
        end = stepper.stretch(members, time, time + (end - time) / legs if legs > 1 else end)
        # Half of the random forcing joins in before the leg, and half after it.
        if dynamics.is_forced:
            rng = generator(self.seed, f"forcing from {time:.12g}")
            size = np.sqrt((end - time) / (2 * design.free))
            members.fields[:] += (
                size * design.spread[:, state.fixed :] @ dynamics.draw_forcing(design.free, rng)
            )
        if isinstance(design, Simplex):
            for variable in dynamics.non_negative:
                entries = dynamics.space.entries(variable)[0]
                members.fields[:, entries] = np.maximum(members.fields[:, entries], 0)
        dynamics.constrain(members, time)
        is_lost = stepper.advance(members, time, end)
        fields = combined(dynamics, design.collect, members.fields)
        if is_lost.any():  # a stand-in would pass for a parameter's effect
            spoilt = 1 + np.flatnonzero(np.abs(design.collect[1 : state.fixed]) @ is_lost > 1e-9)
            fields[spoilt] = state.fields[spoilt]
        if dynamics.is_forced:
            fields[state.fixed :] += size * dynamics.draw_forcing(design.free, rng)
        return replace(estimate, state=replace(state, fields=fields), time=end)

    def _longest_leg(self, dynamics: Dynamics, estimate: FilterState) -> float:
        longest = np.inf if self.design is Simplex else TANGENT_TIME * dynamics.time_scale
        if not dynamics.is_forced:
            return longest
        interval = dynamics.forcing_interval(estimate.state.parameters[:1], estimate.time)
        return min(longest, max(interval, SHORTEST_FORCED * dynamics.time_scale))


def _kicks(dynamics: Dynamics, size: float, free: int, rng: np.random.Generator) -> Array:
    """Return modes for the errors of a first guess: exact if they are enough, and otherwise draws."""
    if dynamics.space.dimension <= free and len(shapes := dynamics.perturbations()) <= free:
        return size * np.linalg.qr(rng.standard_normal((free, len(shapes))))[0] @ shapes
    return dynamics.perturb(size / np.sqrt(free), free, rng)


def _mixing(free: int, count: int, rng: np.random.Generator) -> Array:
    """Return (mode, member), from so many members' anomalies to modes that hold their variance."""
    if count == free + 1:
        return Simplex(1, free).collect[1:]
    axes, _, turns = np.linalg.svd(rng.standard_normal((free, count)), full_matrices=False)
    return axes @ turns * np.sqrt(max(count / free, 1) / max(count - 1, 1))
