"""The prior that a model's settings ask for."""

from mpido.do import priors
from mpido.do.expansion import Expansion
from mpido.do.members import expansion_of
from mpido.do.parameters import stratified
from mpido.do.rank import RankRule
from mpido.dynamics.interface import Dynamics
from mpido.dynamics.stepping import Stepper
from mpido.mixture.fit import clusters_of
from mpido.models.model import Model
from mpido.randomness import generator

ADJUSTMENT, WINDOW = 6.0, 10.0  # in time scales
HAIR = 1e-6  # of the scales: the size of modes that only need a direction


def rank_rule(model: Model) -> RankRule:
    """Return how many modes to keep: as the tolerance asks, if there is one, or else a fixed number."""
    do = model.do
    if do.tolerance:
        return RankRule(1, model.most_modes, do.tolerance)
    return RankRule(do.modes, do.modes)


def spin_up_plan(model: Model, dynamics: Dynamics) -> tuple[priors.SpinUp, float]:
    """Return the plan, and the window that follows it."""
    prior, scale = model.prior, dynamics.time_scale
    if model.prior_kind == "given":
        return priors.SpinUp(0.0, 0.0, 0.0), 0.0
    duration = model.usual_spin_up * scale if prior.spin_up is None else prior.spin_up
    window = WINDOW * scale if prior.window is None else prior.window
    return priors.SpinUp(duration, ADJUSTMENT * scale, prior.spread), window


def make_prior(model: Model, stepper: Stepper, seed: int, time: float) -> Expansion:
    """Return the uncertain state at a time: smooth random fields, a file's ensemble, or spun-up members."""
    prior, dynamics, rule = model.prior, stepper.dynamics, rank_rule(model)._replace(least=model.do.modes)
    request = priors.PriorRequest(model.distributions, model.samples, rule, seed, time, clusters_of)
    if model.prior_kind == "given" and dynamics.carries_members:
        values = stratified(request.parameters, request.samples, seed, "sample").T
        states = dynamics.first_members(values, time, generator(seed, "first members"))
        return expansion_of(dynamics, states, values, rule)
    if model.prior_kind in ("given", "kl"):
        return priors.kl_prior(dynamics, request, prior.spread if model.prior_kind == "kl" else HAIR)
    if prior.kind == "file":
        from mpido.models.ensemble_file import read_ensemble  # brings in xarray

        return priors.ensemble_prior(dynamics, request, *read_ensemble(model, dynamics, time))
    members = max(prior.members, 2 * len(model.uncertain))
    return priors.spun_up_prior(stepper, request, members, *spin_up_plan(model, dynamics))
