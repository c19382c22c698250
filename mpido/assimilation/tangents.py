"""The prior and the forecast of a flow that its forcing governs, such as a strait between two gauges."""

from dataclasses import replace

import numpy as np

from mpido.assimilation.analysis import FilterState
from mpido.assimilation.forecast import TangentForecast
from mpido.assimilation.prior import HAIR, rank_rule, spin_up_plan
from mpido.do import priors
from mpido.do.rank import RankRule
from mpido.do.rebuild import expansion_in
from mpido.dynamics.interface import Batch
from mpido.dynamics.stepping import Stepper
from mpido.mixture.fit import clusters_of
from mpido.mixture.noise_levels import NoiseLevels
from mpido.models.model import Model
from mpido.randomness import generator

UNKNOWN_PAST = 2.0  # times the parameters' effect on the start, by which that is in doubt whatever they are


class ForcedForecast(TangentForecast):
    """The DO equations without their products of modes, for a flow that its forcing governs."""

    nudge = 0.05

    def prior(self, model: Model, stepper: Stepper, seed: int, time: float) -> FilterState:
        """Spin the first guess up, and add the doubt that a spin-up forgets.

        Members would run together under one forcing. The start would then seem to follow from the parameters
        alone, and they would take the blame for its errors.
        """
        if model.prior_kind != "spun_up":
            return super().prior(model, stepper, seed, time)
        dynamics, start = stepper.dynamics, time - spin_up_plan(model, stepper.dynamics)[0].duration
        request = priors.PriorRequest(
            model.distributions, model.samples, RankRule(1, 1), seed, start, clusters_of
        )
        levels = NoiseLevels.start(model.filter.process_noise)
        estimate = FilterState(priors.kl_prior(dynamics, request, HAIR), start, levels)
        while estimate.time < time:
            estimate = self.advance(stepper, estimate, time)
        state, fixed = estimate.state, estimate.state.fixed
        doubts = np.vstack(
            [UNKNOWN_PAST * state.fields[1:fixed], model.prior.spread * dynamics.perturbations()]
        )
        draws = generator(seed, "start").standard_normal((len(doubts), model.samples))
        z = np.vstack([dynamics.space.communicator.gather(state.coefficients[1:fixed]), draws])
        rule = rank_rule(model)._replace(least=model.do.modes)
        directions = np.vstack([state.fields[1:fixed], doubts])
        state = expansion_in(dynamics, state.fields[0], directions, state.parameters[:fixed], z, rule)
        return replace(estimate, state=state)

    def carry(self, stepper: Stepper, members: Batch, time: float, end: float) -> float:
        """The mean alone sets the steps."""
        mean = Batch(members.fields[:1], members.parameters[:1])
        end = stepper.stretch(mean, time, end)
        with np.errstate(all="ignore"):
            while time < end:
                time = stepper.take(members, list(stepper.plan(mean, time, end)))
        return end
