"""The DO equations without third moments, against those with them and against ensembles."""

from dataclasses import replace

import numpy as np
import pytest
from engines import REACTING, assimilator_of, observations_of
from numpy.testing import assert_allclose, assert_array_equal

from mpido.assimilation.failure import growth_of_modes
from mpido.case.case import Case
from mpido.do.closure import MOST_BEND, SLIGHT_BEND, advance_gaussian, bend, gaussian_rows
from mpido.do.designs import NARROW, NarrowSimplex
from mpido.do.rank import RankRule
from mpido.dynamics.interface import Batch
from mpido.kernels.pairs import pair_indices

WAKE = {"grid.spacing": 0.4, "prior.kind": "kl", "do.modes": 5, "do.samples": 400, "flow.viscosity": 0.04}
TRACER = REACTING | {"do": {"modes": 5, "samples": 400}}
SEA = {
    "grid": {"size": [2e5, 1e5], "spacing": 1e4},
    "ocean": {"depth": "50 + x / 4000", "coriolis": 1e-4, "drag": {"quadratic": 0.003}},
    "prior": {"kind": "kl"},
    "do": {"modes": 5, "samples": 400},
}


def stays_gaussian(stepper, state, time, end):
    return advance_gaussian(stepper, state, time, end) is not None


def wake(size):
    """Return the filter, and its Gaussian prior with modes of this share of their usual size."""
    assimilator = assimilator_of(Case.load("obstacle", WAKE))
    estimate = assimilator.prior(0.0)
    estimate.state.fields[1:] *= size
    estimate.state.parameters[1:] *= size
    return assimilator, estimate


@pytest.mark.parametrize("case", [lambda: Case.load("obstacle", WAKE), lambda: TRACER, lambda: SEA])
def test_the_rate_is_that_of_the_full_equations_with_gaussian_moments(case):
    assimilator = assimilator_of(case())
    dynamics, state = assimilator.dynamics, assimilator.prior(0.0).state
    rows, (j, k) = np.arange(len(state.fields))[:, None], pair_indices(len(state.fields))
    moments = ((rows == 0) & (j == k)) | ((j == 0) & (rows == k))
    rates = [dynamics.zeros(len(rows)) for _ in range(2)]
    full = Batch(state.fields, state.parameters, True, moments.astype(float))
    for batch, out in zip((gaussian_rows(state), full), rates, strict=True):
        dynamics.euler_step(dynamics.zeros(len(rows)), batch, 0.0, 1.0, out)
    assert np.abs(rates[1][1:]).max() > 0
    assert_allclose(*rates, atol=1e-12 * np.abs(rates[1]).max())


@pytest.mark.parametrize(("widest", "by_members"), [(0.3, False), (0.1, True)])
def test_a_small_spread_is_forecast_as_an_ensemble_has_it(widest, by_members):
    """The mean's error is of the third order in the spread. Along the tangent alone it is of the second."""

    def errors(size):
        assimilator, estimate = wake(size)
        state, dynamics, weights = estimate.state, assimilator.dynamics, assimilator.dynamics.space.weights
        a, dynamics.prefers_members = state.coefficients, by_members
        assert not by_members or bend(assimilator.stepper, state, 0.0, 1.0) < SLIGHT_BEND
        members = Batch(dynamics.copy_of(a.T @ state.fields), a.T @ state.parameters)
        assimilator.stepper.max_step = 0.1
        assimilator.stepper.advance(members, 0.0, 1.0)
        after = assimilator.forecast.advance(assimilator.stepper, estimate, 1.0).state
        assert_array_equal(after.coefficients, a)
        expected = a @ members.fields / state.samples
        return np.sqrt((after.fields - expected) ** 2 @ weights / (expected[1:] ** 2 @ weights).sum())

    wide, narrow = errors(widest), errors(widest / 4)
    assert wide[0] < 0.002 and wide[1:].max() < 0.01
    assert narrow[0] < wide[0] / 10


@pytest.mark.parametrize(("fixed", "free"), [(1, 1), (2, 8), (4, 29)])
def test_a_narrow_simplex_carries_a_quadratic_maps_mean_and_tangent(fixed, free):
    rng, design = np.random.default_rng(free), NarrowSimplex(fixed, free)
    rows, form = rng.standard_normal((fixed + free, 5)) / np.sqrt(free), rng.standard_normal((5, 5, 5)) / 10
    members = design.spread @ rows
    found = design.collect @ np.einsum("ijk,mj,mk->mi", form, members, members)
    pairs = np.einsum("ijk,aj,bk->abi", form, rows, rows)
    assert_allclose(found[0], np.trace(pairs), atol=1e-9)
    assert_allclose(found[1:], pairs[0, 1:] + pairs[1:, 0], atol=2 * NARROW)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, True),
        ({"grid.spacing": 0.1}, False),
        ({"boundaries.west.u": "max(Re, 70) / 80"}, False),
        ({"flow.viscosity": "1 / Re"}, False),
    ],
)
def test_only_a_large_and_quadratic_flow_goes_by_close_members(changes, expected):
    case = Case.load("obstacle", {"grid.spacing": 0.0625} | changes)
    assert assimilator_of(case).dynamics.prefers_members is expected


def test_the_bend_grows_with_the_spread_and_the_time_and_ends_the_closure():
    (assimilator, wide), (_, narrow) = wake(1.0), wake(0.1)
    stepper, stepper.max_step = assimilator.stepper, 0.05
    slight = bend(stepper, narrow.state, 0.0, 1.0)
    assert bend(stepper, wide.state, 0.0, 1.0) == pytest.approx(10 * slight, rel=0.01)
    assert bend(stepper, narrow.state, 0.0, 3.0) == pytest.approx(3 * slight, rel=0.01)
    assert stays_gaussian(stepper, narrow.state, 0.0, 1.0)
    assert not stays_gaussian(stepper, narrow.state, 0.0, 1 / slight)


def test_a_semi_implicit_trial_step_is_not_counted_as_a_step():
    assimilator = assimilator_of(SEA | {"ocean": SEA["ocean"] | {"layer": "free_surface"}})
    stepper, state = assimilator.stepper, assimilator.prior(0.0).state
    earlier = stepper.steps_taken
    assert assimilator.dynamics.split and bend(stepper, state, 0.0, 3600.0) > 0
    assert stepper.steps_taken == earlier


def test_members_that_go_one_at_a_time_move_alike_and_count_each_step_once():
    assimilator, estimate = wake(0.1)
    stepper, dynamics, found = assimilator.stepper, assimilator.dynamics, []
    for dynamics.members_at_once in (None, 1):
        values, earlier = estimate.state.parameters[0] + np.c_[:3], stepper.steps_taken
        members = Batch(dynamics.first_guess(values, 0.0), values)
        assert stepper.take(members, [(0.0, 0.01), (0.01, 0.02)]) == 0.02
        assert stepper.steps_taken == earlier + 2
        found.append(members.fields)
    np.testing.assert_allclose(*found, atol=1e-12)


def test_a_ring_keeps_its_third_moments_however_small_it_is():
    assimilator, estimate = wake(0.01)
    phases = np.linspace(0, 2 * np.pi, estimate.state.samples, endpoint=False)
    harmonics = [np.sqrt(2) * wave(k * phases) for k in (1, 2, 3) for wave in (np.cos, np.sin)]
    ring = np.array([np.ones_like(phases), *harmonics])[: len(estimate.state.fields)]
    assert stays_gaussian(assimilator.stepper, estimate.state, 0.0, 1.0)
    assert not stays_gaussian(assimilator.stepper, replace(estimate.state, coefficients=ring), 0.0, 1.0)


def test_a_spread_that_grows_from_nothing_regains_its_third_moments():
    case = TRACER | {
        "parameters": {"supply": {"uniform": [0.1, 4]}},
        "flow": {"viscosity": 0.1},
        "tracers": {"c": {"initial": 0, "scale": 1, "reaction": "supply - c^2"}},
        "prior": {"kind": "kl", "spread": 0.001},
        "max_step": 0.05,
    }
    assimilator = assimilator_of(case)
    prior = assimilator.prior(0.0)
    assert bend(assimilator.stepper, prior.state, 0.0, 2.0) < MOST_BEND
    after = assimilator.forecast.advance(assimilator.stepper, prior, 2.0)
    entry, root = assimilator.dynamics.space.entries("c")[0][0], np.sqrt(after.state.parameter_samples()[0])
    assert_allclose(
        after.state.fields[:, entry] @ after.state.coefficients, root * np.tanh(root * after.time), atol=0.01
    )


def test_modes_grow_as_fast_on_average_with_third_moments_as_without():
    flow = {"viscosity": 0.05, "initial": {"u": "2 * sin(y)"}}
    case = TRACER | {"parameters": {}, "tracers": {}, "flow": flow, "prior": {"kind": "kl", "spread": 1e-4}}
    assimilator, found = assimilator_of(case | {"do": {"modes": 8, "max_modes": 8, "samples": 400}}), []
    for assimilator.dynamics.may_drop_moments in (True, False):
        after = assimilator.forecast.advance(assimilator.stepper, prior := assimilator.prior(0.0), 3.0)
        found.append(growth_of_modes(assimilator.dynamics, RankRule(8, 8), prior, after))
    assert found[0] == pytest.approx(found[1], abs=1e-3)


def test_gaussian_draws_are_fitted_again_only_once_they_have_moved():
    case = TRACER | {"parameters": {}, "tracers": {}, "flow": {"viscosity": 0.05}}
    assimilator = assimilator_of(case | {"prior": {"kind": "kl", "spread": 0.001}})
    observations = observations_of(
        assimilator, time=[1.0, 2.0], variable="u", value=0.0, error=0.01, x=1.0, y=2.0
    )
    estimate, analysis = assimilator.cycle(assimilator.prior(0.0), observations, 0)[0], assimilator.analysis

    def fit(forecast):
        readings = observations.against(forecast.state, 1)
        return analysis.fit_forecast(forecast, analysis.inflation(forecast, 1.0), readings).fit

    forecast = assimilator.forecast.advance(assimilator.stepper, estimate, 2.0)
    known, sought = fit(forecast), fit(replace(forecast, learned={}))
    assert len(known.rival.weights) == 1 < len(sought.rival.weights)
    for ours, theirs in zip(known.mixture, sought.mixture, strict=True):
        assert_allclose(ours, theirs, atol=1e-12)
    forecast.state.coefficients[1] = 0.95 * np.sign(first := forecast.state.coefficients[1]) + 0.06 * first
    assert len(fit(forecast).mixture.weights) > 1
