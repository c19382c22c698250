"""Whole cycles of one candidate, against the Kalman filter and exact posteriors."""

from itertools import count

import numpy as np
import pytest
from engines import DRIFT, PERIODIC, PLAIN, assimilator_of, filter_all, linear_case, moments, observations_of
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.linalg import expm

from mpido.assimilation.adequacy import InnovationSums, failed_tests, sensor_keys
from mpido.assimilation.bounds import Region, confined
from mpido.case.case import Case
from mpido.do.parameters import Distribution
from mpido.errors import Diverged, InputError
from mpido.mixture.mixture import Mixture


@pytest.mark.parametrize("noise", [0.0, 0.2])
def test_evidence_and_posterior_equal_the_kalman_filters(noise):
    """With an uncertain forcing as the parameter, uneven times, and two of three entries seen."""
    assimilator = assimilator_of(linear_case(noise))
    rng = np.random.default_rng(0)
    times, values = np.cumsum(rng.uniform(0.1, 1, 8)), rng.standard_normal((8, 2))
    observations = observations_of(
        assimilator, time=times.repeat(2), x=[0.0, 2.0] * 8, variable="state", value=values.ravel(), error=0.5
    )
    prior = assimilator.prior(0.0)
    estimate, records = filter_all(assimilator, observations, prior)

    (mean, covariance), seen = moments(prior.state), np.eye(4)[[0, 2]]
    for elapsed, value, record in zip(np.diff(times, prepend=0), values, records, strict=True):
        step = expm(DRIFT * elapsed)
        mean, covariance = step @ mean, step @ covariance @ step.T + elapsed * np.diag([noise**2] * 3 + [0])
        predicted = seen @ covariance @ seen.T + 0.25 * np.eye(2)
        assert record.log_likelihood == pytest.approx(
            stats.multivariate_normal(seen @ mean, predicted).logpdf(value), abs=1e-7
        )
        gain = covariance @ seen.T @ np.linalg.inv(predicted)
        mean, covariance = mean + gain @ (value - seen @ mean), covariance - gain @ seen @ covariance
    assert_allclose(moments(estimate.state)[0], mean, atol=1e-7)
    assert_allclose(moments(estimate.state)[1], covariance, atol=1e-7)


def test_a_squared_reading_leaves_two_modes_with_the_exact_evidence():
    tables = {"equations": {"a": {"rate": 0}}, "quantities": {"energy": {"formula": "a^2"}}, "filter": PLAIN}
    assimilator = assimilator_of(tables | {"prior": {"kind": "kl", "spread": 1}, "do": {"samples": 20_000}})
    observations = observations_of(assimilator, time=[1.0], variable="energy", value=2.0, error=0.3)
    estimate, (record,) = filter_all(assimilator, observations)
    a = np.linspace(-6, 6, 4001)
    joint = stats.norm.pdf(a) * stats.norm.pdf(2.0, a**2, 0.3)
    assert record.log_likelihood == pytest.approx(np.log(np.trapezoid(joint, a)), abs=0.05)
    samples = estimate.state.coefficients.T @ estimate.state.fields[:, 0]
    assert np.mean(samples > 0) == pytest.approx(0.5, abs=0.03)
    assert np.abs(samples).mean() == pytest.approx(joint @ np.abs(a) / joint.sum(), abs=0.02)


def test_truncation_and_useless_readings_leave_a_parameters_prior_alone():
    changes = {
        "grid.spacing": 0.5,
        "prior.kind": "kl",
        "do.modes": 6,
        "do.max_modes": 6,
        "do.samples": 4000,
        "do.tolerance": 0.1,
    }
    assimilator = assimilator_of(Case.load("obstacle", changes | {"filter.outlier_rate": 0}))
    observations = observations_of(
        assimilator, time=0.1 * np.arange(1, 11), x=8.0, y=3.0, variable="u", value=1.0, error=1e6
    )
    estimate, records = filter_all(assimilator, observations)
    assert min(record.modes for record in records) < 6
    assert max(record.truncation for record in records) > 0.01
    samples = estimate.state.parameter_samples()[0]
    assert 50 - 1e-9 <= samples.min() < samples.max() <= 100 + 1e-9
    assert_allclose([samples.mean(), samples.std()], [75, 50 / np.sqrt(12)], atol=0.35)


@given(st.floats(-0.5, 1.5), st.floats(0.02, 2))
def test_a_uniform_parameter_gets_the_cut_likelihood_as_its_posterior(reading, error):
    """One Gaussian stands for the flat prior, which is as poor a fit as there can be."""
    one, variance = np.ones(1), 1 / (12 + error**-2)
    posterior = one, one * variance * (6 + reading / error**2), one * variance**0.5
    draws = stats.norm(*posterior[1:]).ppf((np.arange(5000) + 0.5) / 5000)
    out = confined(draws, (one, one / 2, one / 12**0.5), posterior, (0, 1))[0]
    exact = stats.truncnorm(-reading / error, (1 - reading) / error, reading, error)
    assert 0 <= out.min() < out.max() <= 1
    assert_allclose([out.mean(), out.std()], [exact.mean(), exact.std()], atol=0.03 * exact.std())


@pytest.mark.parametrize(
    ("scale", "bias", "lag", "least", "most"),
    [(1, 0, 0, 0, 0.02), (1.2, 0, 0, 0.95, 1), (1, 0.4, 0, 0.95, 1), (1, 0, 0.6, 0.95, 1)],
)
def test_adequacy_has_few_false_alarms_and_catches_scatter_bias_and_lag(scale, bias, lag, least, most):
    rng, alarms, phases = np.random.default_rng(0), [], np.arange(30.0).repeat(18)
    for _ in range(400):
        white = bias + lag * np.cos(phases) + scale * rng.standard_normal(540)
        sums = InnovationSums().plus(
            white, np.sin(phases), np.tile(np.arange(18, dtype=np.uint64), 30), 0, 0.0
        )
        alarms.append(bool(failed_tests(sums.p_values())))
    assert least <= np.mean(alarms) <= most


def test_each_sensors_sums_are_its_own_whenever_it_reports(monkeypatch):
    monkeypatch.setattr("mpido.assimilation.adequacy.MAX_SENSORS", 7)
    rng, sums = np.random.default_rng(0), InnovationSums()
    codes, x, (white, forecasts) = (
        rng.integers(2, size=90),
        rng.integers(5, size=90),
        rng.normal(size=(2, 90)),
    )
    keys = sensor_keys(["u", "v"], codes, [x * (1 + 1e-13 * rng.normal(size=90)), np.full(90, np.nan)])
    for cycle in np.split(np.arange(90), [3, 3, 20, 60]):
        sums = sums.plus(white[cycle], forecasts[cycle], keys[cycle], 0, 0.0)
    bias = pattern = 0.0
    for code, place in list(dict.fromkeys(zip(codes, x, strict=True)))[:7]:
        e, own = (values[(codes == code) & (x == place)] for values in (white, forecasts))
        shapes = np.c_[own[1:] - own.cumsum()[:-1] / np.arange(1, len(own)), np.diff(own)]
        bias, pattern = (
            bias + e.sum() ** 2 / len(e),
            pattern + e[1:] @ shapes @ np.linalg.lstsq(shapes, e[1:])[0],
        )
    assert_allclose([*sums.chi_squares()["bias"], *sums.chi_squares()["pattern"]], [7, bias, 14, pattern])


def test_sensors_are_read_where_they_are_whether_they_stay_or_move():
    assimilator, places = assimilator_of(linear_case(0.0)), np.array([[0, 2], [0, 2], [1, 2], [2, 0]], float)
    observations = observations_of(
        assimilator,
        time=np.arange(1.0, 5).repeat(2),
        x=places.ravel(),
        variable="state",
        value=0.0,
        error=1.0,
    )
    for cycle in range(4):
        found = observations.operator(cycle).apply(np.array([[5.0, 6, 7]]), np.zeros((1, 1)))[0]
        assert_allclose(found, 5 + observations.schedule.columns["x"][2 * cycle : 2 * cycle + 2])


@pytest.mark.parametrize("prior", [{"lognormal": [80, 0.6]}, {"uniform": [1, 200]}])
def test_formulas_are_not_asked_about_parameters_beyond_their_support(prior):
    changes = {
        "parameters.Re": prior,
        "boundaries.west.u": "sqrt(Re / 80)",
        "flow.viscosity": "1 / (Re + 20)",
    }
    assimilator = assimilator_of(Case.load("obstacle", SMALL_WAKE | changes))
    observations = observations_of(
        assimilator, time=[0.5, 1.0, 1.5], x=0.5, y=1.0, variable="u", value=1.0, error=0.1
    )
    assert filter_all(assimilator, observations)[1][-1].parameters["Re"][0] == pytest.approx(80, abs=15)


def test_max_modes_caps_the_starting_rank():
    assert assimilator_of(Case.load("obstacle", SMALL_WAKE | {"do.max_modes": 4})).prior(0.0).state.rank == 4


def test_an_obstacle_that_seals_the_channel_is_refused():
    with pytest.raises(InputError, match="cuts the inflow off"):
        Case.load("obstacle", {"obstacle.size": [1, 8]})


def test_a_parameter_at_its_bound_gets_the_exact_posterior():
    tables = {"equations": {"a": {"rate": 0}}, "parameters": {"k": {"uniform": [0, 1]}}, "filter": PLAIN}
    assimilator = assimilator_of(
        tables | {"quantities": {"direct": {"formula": "k"}}, "prior": {"kind": "kl"}}
    )
    values = 0.2 * np.random.default_rng(0).standard_normal(40)
    observations = observations_of(
        assimilator, time=np.arange(1.0, 41), variable="direct", value=values, error=0.2
    )
    mean, deviation = filter_all(assimilator, observations)[1][-1].parameters["k"]
    error = 0.2 / np.sqrt(40)
    exact = stats.truncnorm(-values.mean() / error, np.inf, values.mean(), error)
    assert_allclose([mean, deviation], [exact.mean(), exact.std()], atol=0.1 * exact.std())


SMALL_WAKE = {"grid.spacing": 0.5, "prior.kind": "kl", "do.samples": 500}


def wake_readings(assimilator, delay=0.0, error=0.1):
    """Readings that no candidate explains, so that the process noise matters."""
    time, x, y = (a.ravel() for a in np.meshgrid([1.0, 2.0, 3.0], [7.0, 8.0, 9.0], [2.0, 3.0, 4.0]))
    values = 0.3 * np.sin(1.3 * x - time + y)
    return observations_of(
        assimilator, time=time + delay * (3 * x + y), x=x, y=y, variable="v", value=values, error=error
    )


def test_sensors_whose_clocks_differ_a_little_give_the_same_evidence():
    assimilator = assimilator_of(Case.load("obstacle", SMALL_WAKE | {"filter.max_components": 1}))
    together, apart = (filter_all(assimilator, wake_readings(assimilator, delay))[1] for delay in (0, 1e-6))
    assert (len(together), len(apart)) == (3, 27)
    assert sum(r.log_likelihood for r in apart) == pytest.approx(
        sum(r.log_likelihood for r in together), abs=1.5
    )


def test_the_evidence_has_a_limit_as_the_errors_vanish():
    assimilator = assimilator_of(Case.load("obstacle", SMALL_WAKE | {"filter.outlier_rate": 0}))
    runs = [
        filter_all(assimilator, wake_readings(assimilator, error=error))[1] for error in (1e-4, 1e-7, 1e-12)
    ]
    assert_allclose(
        [sum(r.log_likelihood for r in run) for run in runs[1:]],
        sum(r.log_likelihood for r in runs[0]),
        atol=0.5,
    )


def test_a_slow_blow_up_fails_soon():
    flow = {"viscosity": 0.01, "forcing": {"u": "3 * u"}, "initial": {"u": 1}}
    assimilator, steps = (
        assimilator_of({"grid": {"size": [4, 4], "spacing": 1}, "flow": flow, "boundaries": PERIODIC}),
        count(),
    )
    assimilator.stepper.checkpointer.check_stop = lambda: next(steps)
    with pytest.raises(Diverged):
        assimilator.prior(0.0)
    assert next(steps) < 2000


@given(
    st.sampled_from([("lognormal", 1, 0.7), ("uniform", 0, 1)]),
    st.floats(-0.2, 1.3),
    st.sampled_from([0.02, 0.1, 0.28]),
    st.floats(-0.95, 0.95),
)
def test_two_bounded_parameters_never_pile_up_on_a_bound(prior, centre, width, correlation):
    """A formula may be singular there, as 1 / a is."""
    region = Region.of(dict.fromkeys("ab", Distribution(*prior)))
    forecast = Mixture(np.ones(1), np.full((1, 2), 0.5), 0.08 * np.eye(2)[None])
    covariance = width**2 * np.array([[1, correlation], [correlation, 1]])
    posterior = Mixture(np.ones(1), np.full((1, 2), centre), covariance[None])
    draws = np.random.default_rng(0).multivariate_normal([centre] * 2, covariance, 500).T
    out = region.confine(draws, forecast, posterior)
    assert np.all((region.box[0] < out) & (out < region.box[1]))
    assert np.all(np.linalg.eigvalsh(np.corrcoef(out)) > 1e-6)
