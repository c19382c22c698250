"""The DO equations against Monte Carlo ensembles and exact solutions."""

import numpy as np
import pytest
from engines import REACTING, assimilator_of, probe
from numpy.testing import assert_allclose, assert_array_equal

from mpido.case.case import Case
from mpido.do.evolution import evolve
from mpido.do.rank import RankRule, add_mode
from mpido.dynamics.interface import Batch
from mpido.models.equations.system import System

WAKE = {
    "grid.spacing": 0.4,
    "prior.kind": "kl",
    "do.modes": 3,
    "do.tolerance": 0,
    "do.samples": 300,
    "flow.viscosity": 0.04,
}


def members_of(state, dynamics):
    fields = dynamics.zeros(state.samples)
    fields[:] = state.coefficients.T @ state.fields
    return Batch(fields, state.coefficients.T @ state.parameters)


def errors_against_members(assimilator, ranks, end):
    """Return the errors of the mean and of the variance, relative to the members' variance, at each rank."""
    dynamics, prior = assimilator.dynamics, assimilator.prior(0.0).state
    members, weights, out = members_of(prior, dynamics), dynamics.space.weights, []
    assimilator.stepper.advance(members, 0.0, end)
    mean, variance = members.fields.mean(axis=0), members.fields.var(axis=0)
    for rank in ranks:
        state = prior.copy()
        while state.rank < rank:
            add_mode(state, dynamics)
        evolve(assimilator.stepper, state, 0.0, end, RankRule(rank, rank))
        of_mean = np.sqrt(weights @ (state.fields[0] - mean) ** 2 / (weights @ variance))
        out.append(
            (of_mean, weights @ np.abs((state.fields[1:] ** 2).sum(axis=0) - variance) / (weights @ variance))
        )
    return np.array(out)


@pytest.mark.slow
def test_mean_and_variance_converge_to_an_ensembles_as_modes_are_added():
    """The inflow is uncertain, so this also fails if the pressure's work on the modes is mishandled."""
    errors = errors_against_members(
        assimilator_of(Case.load("obstacle", WAKE | {"max_step": 0.05})), (3, 6, 12, 20), 4.0
    )
    assert (np.diff(errors, axis=0) < 0).all()
    assert (errors[-1] < errors[0] / 10).all()
    assert (errors[-1] < 0.005).all()


def test_uncertain_viscosity_and_reactions_converge_too():
    tables = REACTING | {"max_step": 0.05, "do": {"modes": 4, "tolerance": 0, "samples": 300}}
    errors = errors_against_members(assimilator_of(tables), (4, 16), 2.0)
    assert (errors[1] < errors[0] / 10).all()
    assert (errors[1] < 0.01).all()


def test_parameters_stay_exactly_constant_and_the_gauge_holds():
    assimilator = assimilator_of(Case.load("obstacle", WAKE))
    state = assimilator.prior(0.0).state
    before = state.parameter_samples()
    evolve(assimilator.stepper, state, 0.0, 3.0, RankRule(1, 8, 1e-4))
    assert state.rank > 3
    assert_array_equal(state.parameter_samples(), before)
    assert_allclose(
        state.coefficients @ state.coefficients.T / state.samples, np.eye(state.rank + 1), atol=1e-9
    )
    gram = assimilator.dynamics.space.inner(state.fields[2:], state.fields[2:])
    assert_allclose(gram, np.diag(np.sort(gram.diagonal())[::-1]), atol=1e-12)
    inlet = probe(assimilator.dynamics, "u", np.array([0.0]), np.array([1.0])) @ state.fields.T
    assert_allclose(inlet @ state.coefficients, before / 80, atol=1e-12)


def test_adding_a_mode_moves_no_sample():
    assimilator = assimilator_of(Case.load("obstacle", WAKE))
    state = assimilator.prior(0.0).state
    before = members_of(state, assimilator.dynamics)
    add_mode(state, assimilator.dynamics)
    after = members_of(state, assimilator.dynamics)
    assert_allclose(after.fields, before.fields, atol=1e-13)
    assert_allclose(after.parameters, before.parameters, atol=1e-11)


def test_a_full_rank_expansion_follows_each_sample_at_second_order():
    def error(step):
        changes = {"prior.kind": "kl", "prior.spread": 0.3, "do.samples": 200, "max_step": step}
        assimilator = assimilator_of(Case.load("lorenz63", changes))
        state = assimilator.prior(0.0).state
        members = members_of(state, assimilator.dynamics)
        evolve(assimilator.stepper, state, 0.0, 0.25, RankRule(3, 3))
        assimilator.stepper.max_step = 2e-4
        assimilator.stepper.advance(members, 0.0, 0.25)
        return np.abs(state.coefficients.T @ state.fields - members.fields).max()

    coarse, fine = error(0.005), error(0.0025)
    assert coarse / fine == pytest.approx(4, rel=0.15)


def test_a_change_of_units_changes_nothing():
    def spread(unit):
        def rate(states, parameters, time):
            a, b, c = states.T / np.array([[1], [unit], [1]])
            return np.column_stack([b * c, -unit * a * c, np.sin(a) - c])

        system = System(initial=[1, unit, 0.5], scale=[1, unit, 1], rate=rate)
        do = {"modes": 2, "tolerance": 0, "samples": 100}
        assimilator = assimilator_of({"system": system, "prior": {"kind": "kl"}, "do": do})
        state = assimilator.prior(0.0).state
        evolve(assimilator.stepper, state, 0.0, 2.0, assimilator.forecast.rule)
        return np.linalg.norm(state.fields[1:], axis=0) / [1, unit, 1]

    assert_allclose(spread(1e6), spread(1.0), rtol=1e-6)
