"""Hindcasts set the spreads of a column's forecasts."""

import numpy as np
import pandas as pd
import pytest
from columns import DAY, case_of
from scipy.integrate import quad
from scipy.special import ndtr
from scipy.stats import norm

import mpido
from mpido.assimilation.hindcasts import (
    FACTORS,
    between_sensors,
    factor_weights,
    misses_by_level,
    scaled_scores,
)

LEAD, DAYS, STEP = 3, 45, 0.1  # the truth is a random walk, by so many K a day


@pytest.mark.parametrize("misses", [[], [0.0], [1.0, -1.0], [0.1, -0.4, 0.3], [30.0], [2.0] * 21])
def test_a_forecast_is_scored_over_the_factors_posterior(misses):
    """By quadrature, with the CRPS from its definition."""
    innovation, spread, logs = 0.7, 0.5, np.linspace(-8, 8, 4001)
    weights = norm.pdf(logs, 0, np.log(2)) * norm.pdf(np.c_[misses], 0, np.exp(logs)).prod(axis=0)
    weights /= weights.sum()

    def below(value):
        return weights @ ndtr(value / spread / np.exp(logs))

    crps = quad(lambda x: below(x) ** 2, -np.inf, innovation)[0]
    crps += quad(lambda x: (1 - below(x)) ** 2, innovation, np.inf)[0]
    square = np.sum(np.square(misses)) / max(len(misses), 1)
    found = factor_weights(np.array([len(misses)]), np.array([square]))
    expected = [innovation, spread * np.sqrt(weights @ np.exp(2 * logs)), below(innovation), crps]
    np.testing.assert_allclose(scaled_scores(np.r_[innovation], np.r_[spread], found)[:, 0], expected, 1e-5)


@pytest.mark.parametrize("count", [0, 1, 3, 20])
def test_intervals_hold_their_share_however_few_the_hindcasts(count):
    rng, sites = np.random.default_rng(count), 4000
    misses = 2 ** rng.normal(size=sites) * rng.normal(size=(1 + count, sites))
    weights = factor_weights(np.full(sites, count), np.sum(misses[1:] ** 2, axis=0) / max(count, 1))
    pit = scaled_scores(misses[0], np.ones(sites), weights)[2]
    assert np.mean(abs(pit - 0.5) < 0.45) == pytest.approx(0.9, abs=0.015)


def test_overlapping_hindcasts_count_once_and_only_at_their_own_lead_and_level():
    rows = [(start, 10, 0, 0.5) for start in range(31)] + [(0, 1, 0, 9), (0, 10, 1, 3), (70, 10, 1, 3)]
    hindcasts = pd.DataFrame(rows, columns=["start", "lead", "level", "miss"]).assign(error=0.1)
    np.testing.assert_allclose(misses_by_level(hindcasts, 10), [[4, 0.25, 0.1], [2, 9, 0.1]])


@pytest.mark.parametrize("wild", [5.0, np.inf])
def test_between_sensors_the_width_lies_between_theirs_and_below_them_it_is_the_priors(wild):
    rows = [(10 * k, 10, 0, 0.3) for k in range(20)] + [(0, 10, 4, wild)]
    hindcasts = pd.DataFrame(rows, columns=["start", "lead", "level", "miss"]).assign(error=0.1)
    variances = between_sensors(misses_by_level(hindcasts, 10), np.arange(6.0))[0] @ FACTORS**2
    np.testing.assert_allclose(variances[:5], np.linspace(variances[0], variances[4], 5))
    assert variances[0] < 0.4**2 and variances[4] > 3**2
    assert variances[5] == pytest.approx(np.exp(2 * np.log(2) ** 2))  # a log-normal's mean square


def run(folder, days, forecast, changed=(), **options):
    """Follow a mixed layer with a flux error whose size and memory are far too large for its readings."""
    walk = 20 + STEP * np.random.default_rng(0).normal(size=DAYS).cumsum()
    for day, change in changed:
        walk[day:] += change
    table = {"time": pd.date_range("2020-06-02", periods=DAYS, tz="UTC"), "depth (m)": 9}
    pd.DataFrame(table | {"temperature (degC)": walk})[:days].to_csv(folder / "layer.csv", index=False)
    column = {"depth": 10, "levels": 3, "mixing": {"scheme": "none", "diffusivity": 1}}
    column |= {"random": {"q": {"size": 300, "memory": "5 d"}}, "surface": {"heat_flux": "q"}}
    observations = {"files": [{"path": str(folder / "layer.csv"), "error": 0.03}]}
    tables = {"max_step": "1 d", "do": {"samples": 40}, "observations": observations, "forecast": forecast}
    return mpido.run(case_of(column, **tables), report=False, quiet=True, **options).squeeze()


def test_a_forecast_past_the_readings_is_as_wide_as_the_errors_at_its_lead(tmp_path):
    """The filter alone would state several times the error that it makes."""
    scored = run(tmp_path, DAYS, {"leads": [f"{LEAD} d"], "training": DAYS // 2})
    ahead = run(tmp_path, DAYS, {"beyond": f"{LEAD} d"})
    error = float(scored["forecast_rmse"])
    assert error > 0.7 * STEP * LEAD**0.5
    assert 0.7 < scored["forecast_spread"] / error < 1.5
    np.testing.assert_allclose(ahead["temperature_std"][-1] / error, 1, atol=0.5)
    np.testing.assert_allclose(ahead["log_evidence"][:DAYS], scored["log_evidence"], rtol=1e-12)


def test_no_later_reading_sets_a_spread(tmp_path):
    """Only the last reading is forecast, and those that change came after that forecast's start."""
    forecast = {"leads": [f"{LEAD} d"], "training": 9}
    usual, changed = (run(tmp_path, 10, forecast, own) for own in ([], [(7, 5.0)]))
    assert changed["forecast_count"] == 1 and changed["forecast_rmse"] > 4
    assert changed["forecast_spread"] == usual["forecast_spread"]


def test_a_wild_reading_widens_nothing(tmp_path):
    usual, wild = (run(tmp_path, 12, {"beyond": DAY}, own) for own in ([], [(6, 15.0), (7, -15.0)]))
    assert wild["outlier"][6] and wild["temperature_std"][-1, 0] < 1.5 * usual["temperature_std"][-1, 0]


@pytest.mark.slow
def test_a_run_that_goes_on_states_the_spreads_of_one_run(tmp_path):
    run(tmp_path, 5, {}, out=tmp_path / "daily")
    for days, beyond in [(6, "3 d"), (8, "3 d"), (8, "2 d")]:
        resumed = run(tmp_path, days, {"beyond": beyond}, out=tmp_path / "daily", resume=True)
        once = run(tmp_path, days, {"beyond": beyond})
        np.testing.assert_allclose(resumed["temperature_std"], once["temperature_std"], rtol=1e-5)
