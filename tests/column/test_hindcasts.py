"""Hindcasts set the spreads of a column's forecasts."""

import numpy as np
import pandas as pd
import pytest
from columns import DAY, case_of
from scipy.optimize import minimize_scalar
from scipy.stats import norm

import mpido
from mpido.assimilation.hindcasts import likeliest_factor, spread_factors

LEAD, DAYS, STEP = 3, 45, 0.1  # the truth is a random walk, by so many K a day


@pytest.mark.parametrize("misses", [[], [0.0], [1.0, -1.0], [0.1, -0.4, 0.3], [30.0], [2.0] * 500])
def test_the_factor_is_the_mode_of_its_posterior(misses):
    def cost(log):
        return -norm.logpdf(log, 0, np.log(2)) - norm.logpdf(misses, 0, np.exp(log)).sum()

    found = likeliest_factor(len(misses), np.sum(np.square(misses)) / max(len(misses), 1))
    assert np.log(found) == pytest.approx(minimize_scalar(cost).x, abs=1e-5)


def test_overlapping_hindcasts_count_once_and_only_at_their_own_lead_and_level():
    rows = [(start, 10, 0, 0.5) for start in range(31)] + [(0, 1, 0, 9), (0, 10, 1, 3), (70, 10, 1, 3)]
    hindcasts = pd.DataFrame(rows, columns=["start", "lead", "level", "miss"]).assign(error=0.1)
    expected = likeliest_factor(np.array([4, 2]), np.array([0.25, 9]))
    np.testing.assert_allclose(spread_factors(hindcasts, 10)["factor"], expected)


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
