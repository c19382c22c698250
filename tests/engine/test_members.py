"""A forecast by members, and systems that bring their own solver."""

import numpy as np
import pytest
from engines import PLAIN, assimilator_of, filter_all, linear_case, moments, observations_of
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import norm

import mpido
from mpido.do.members import expansion_of, members_of
from mpido.do.rank import RankRule
from mpido.parallel.communicator import SOLO

TIMES = np.arange(1.0, 6)


@given(st.integers(0, 100), st.sampled_from([0.0, 1e-3, 1.0]))
def test_an_expansion_of_full_rank_holds_its_members(seed, scatter):
    rng, dynamics = np.random.default_rng(seed), assimilator_of(linear_case(0)).dynamics
    parameters = rng.lognormal(size=(50, 1))
    states = [1e3, 1, 0] * parameters + scatter * rng.standard_normal((50, 3))
    state = expansion_of(dynamics, states, parameters, RankRule(4, 4))
    for found, wanted in zip(members_of(state, SOLO), (states, parameters), strict=True):
        assert (np.abs(found - wanted) <= 1e-4 * wanted.std(axis=0) + 1e-12).all()
    np.testing.assert_allclose(state.coefficients @ state.coefficients.T / 50, np.eye(5), atol=1e-9)


def test_members_and_the_do_equations_agree_on_a_linear_problem():
    found = []
    for method in ("do", "members"):
        assimilator = assimilator_of(linear_case(0.2) | {"filter": PLAIN | {"method": method}})
        readings = observations_of(
            assimilator, time=TIMES, variable="state", x=0, value=np.cos(TIMES), error=0.2
        )
        estimate, records = filter_all(assimilator, readings)
        found.append([*moments(estimate.state), sum(record.log_likelihood for record in records)])
    for by_do, by_members in zip(*found, strict=True):
        np.testing.assert_allclose(by_members, by_do, atol=2e-3)


def cooling(size):
    """Return a system whose entries each relax to zero, at a rate that grows along it."""
    rates = np.linspace(0.5, 1.5, size)

    def step(states, parameters, start, end):
        return states * np.exp(-parameters["k"] * rates * (end - start))

    return mpido.System(variables=["T"], initial=np.ones(size), step=step)


@pytest.mark.parametrize(("size", "method"), [(3, "particles"), (50, "members"), (20_000, "members")])
def test_a_solver_of_the_users_own_learns_its_rate(size, method):
    case = {"system": cooling(size), "parameters": {"k": {"uniform": [0.1, 0.5]}}, "filter": PLAIN}
    assimilator = assimilator_of(case | {"do": {"samples": 100 if size > 50 else 1000}})
    assert assimilator.model.method == method
    values, k = np.exp(-0.15 * TIMES) + 0.02 * np.sin(5 * TIMES), np.linspace(0.1, 0.5, 1001)
    readings = observations_of(assimilator, time=TIMES, variable="T", x=0, value=values, error=0.02)
    mean, deviation = filter_all(assimilator, readings)[1][-1].parameters["k"]
    within = 0.4 if size > 50 else 0.2  # the largest has few samples
    weights = softmax(norm.logpdf(values, np.exp(-0.5 * k[:, None] * TIMES), 0.02).sum(axis=1))
    assert abs(mean - weights @ k) < 1.5 * within * deviation
    assert deviation == pytest.approx(np.sqrt(np.cov(k, aweights=weights)), rel=within)


def test_a_systems_start_may_be_a_formula():
    system = mpido.System(initial=["10 - I0", "I0"], rate=lambda x, p, t: -x)
    assimilator = assimilator_of({"system": system, "parameters": {"I0": {"uniform": [1, 3]}}})
    assert assimilator.dynamics.first_guess(np.array([[2.5]]), 0.0).tolist() == [[7.5, 2.5]]
    assert "no value for I0" in mpido.check_system(system)[0]


@pytest.mark.parametrize(
    ("step", "fault"),
    [
        (lambda x, p, start, end: np.roll(x, 1), "step mixes the rows"),
        (lambda x, p, start, end: np.multiply(x, 2, out=x), "step changes its arguments"),
        (lambda x, p, start, end: x[0], "step must return an array shaped like its states"),
        (lambda x, p, t: x, "step raised TypeError"),
    ],
)
def test_a_step_is_checked(step, fault):
    assert mpido.check_system(mpido.System(initial=np.ones(5), step=step))[0].startswith(fault)


def test_a_step_cannot_feed_the_do_equations():
    with pytest.raises(mpido.InputError, match="need a rate"):
        assimilator_of({"system": cooling(3), "parameters": {"k": 1}, "filter": {"method": "do"}})


def test_a_flow_learns_its_start_and_its_error(tmp_path):
    case = {
        "grid": {"size": [2, 1], "spacing": 0.25},
        "flow": {"viscosity": 0.1},
        "parameters": {"dose": {"normal": [1, 0.3]}, "sigma": {"lognormal": [0.05, 0.7]}},
        "tracers": {"dye": {"diffusivity": 0.01, "initial": "dose", "reaction": "-dye / 10"}},
        "prior": {"kind": "given"},
        "filter": PLAIN,
        "do": {"samples": 500},
        "time": {"end": 5, "every": 0.5},
        "truth": {
            "parameters": {"dose": 1.3, "sigma": 0.15},
            "sensors": [{"variables": ["dye"], "x": [0.3, 1, 1.7], "y": [0.2, 0.8], "error": "sigma"}],
        },
    }
    final = mpido.run(case, out=tmp_path, report=False, quiet=True).isel(time=-1)
    assert (abs(final.parameter_mean - [1.3, 0.15]) < 3 * final.parameter_std).all()
    assert (final.parameter_std < [0.05, 0.025]).all()
