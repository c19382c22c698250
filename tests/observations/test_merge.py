import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpido.observations.merge import average_to_cells, bin_in_time
from mpido.observations.readings import Readings


def readings(geographic=False, **columns):
    usual = {
        "time": 0.0,
        "x": 0.5,
        "y": 0.5,
        "variable": "u",
        "error": 1.0,
        "instrument": "",
        "lognormal": False,
    }
    return Readings(pd.DataFrame(usual | columns), geographic=geographic).in_order()


@given(st.lists(st.floats(0.01, 100), min_size=1, max_size=8), st.floats(0, 1))
def test_the_merged_error_is_that_of_the_full_covariance(errors, correlation):
    errors, values = np.array(errors), np.arange(len(errors), dtype=float)
    covariance = np.outer(errors, errors) * (correlation + (1 - correlation) * np.eye(len(errors)))
    weights = errors**-2 / np.sum(errors**-2)
    merged = bin_in_time(readings(time=values / 100, value=values, error=errors), 1.0, correlation)
    assert merged.table["value"].tolist() == [pytest.approx(weights @ values, abs=1e-12)]
    assert merged.table["error"].tolist() == [pytest.approx(np.sqrt(weights @ covariance @ weights))]
    assert merged.read == len(errors)


def test_bins_of_dates_by_centre_and_by_end():
    times = np.datetime64("2024-01-01T00:00", "ns") + np.array([-20, 0, 20, 40], "m8[m]")
    given = readings(time=times, value=[1.0, 2.0, 6.0, 8.0])
    centred, causal = bin_in_time(given, 3600, 0), bin_in_time(given, 3600, 0, at="end")
    assert (centred.table["value"].tolist(), centred.rejected) == ([3, 8], {"merged_in_time": 2})
    assert causal.table["value"].tolist() == [1.5, 7]
    assert causal.table["time"].dt.hour.tolist() == centred.table["time"].dt.hour.tolist() == [0, 1]


def test_unlike_readings_stay_apart():
    given = readings(
        value=[1.0, 2.0, 3.0, 4.0],
        variable=["u", "v", "u", "u"],
        instrument=["", "", "b", ""],
        bearing=[np.nan, np.nan, np.nan, 10],
    )
    pd.testing.assert_frame_equal(average_to_cells(given, np.r_[0, 1], np.r_[0, 1], 0).table, given.table)


def test_cells_across_the_date_line():
    given = readings(True, x=[179.5, -179.0, -178.0, -170.0], value=[1.0, 4.0, 5.0, 6.0], lognormal=True)
    merged = average_to_cells(given, np.r_[179, 181.5, 182], np.r_[0, 1], 1)
    np.testing.assert_allclose(merged.table[["x", "value", "error"]], [[-179.75, 2, 1], [-178, 5, 1]])
    assert merged.rejected == {"outside": 1, "merged_in_space": 1}


@given(st.integers(0, 1000), st.integers(1, 200))
def test_merging_loses_no_reading_and_ignores_their_order(seed, count):
    time, x, y, value = np.random.default_rng(seed).uniform(0, 4, (4, count))
    results = []
    for order in (slice(None), slice(None, None, -1)):
        binned = bin_in_time(readings(time=time[order], x=x[order], y=y[order], value=value[order]), 2.0, 0.3)
        results.append(average_to_cells(binned, np.arange(4), np.arange(5), 0.3))
    pd.testing.assert_frame_equal(results[0].table, results[1].table, check_exact=True)
    assert results[0].read == count
    assert len(results[0]) == len(
        {(round(t / 2), int(a), int(b)) for t, a, b in zip(time, x, y, strict=True) if a < 3}
    )
