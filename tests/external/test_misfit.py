"""The Gaussian process for a stored run's error, against dense linear algebra and simulated errors."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal

from mpido.assimilation.misfit import neighbours
from mpido.assimilation.misfit.process import DEPTH, SETTINGS, Misfits, Process
from mpido.assimilation.misfit.series import Gaussian, Hypothesis, Series

SIZE, FINE, DECAY, SPREAD, REACHES = 0.6, 0.1, 0.3, 0.8, np.array([0.15, 0.4, 1.5])
TRUE = np.r_[np.log([SIZE, FINE]), DECAY, 0, np.log(SPREAD), np.log(REACHES)]
UNBOUNDED = np.full(3, 1e9)


def effects(scores):
    return np.array([scores, 0.5 * scores])


def simulated(count, seed, members=0, parameters=0, times=6):
    """Return profiles of five readings with a drawn error, and its covariance."""
    rng = np.random.default_rng(seed)
    places = np.repeat(rng.uniform(size=(count // 5, 5)) * [1, 1, 0, 0, times], 5, axis=0)
    places[:, DEPTH], places[:, 4] = rng.uniform(0, 2, count), np.sort(places[:, 4]).astype(int)
    departures, errors = 0.2 * rng.standard_normal((count, members)), rng.uniform(0.05, 0.15, count)
    sizes, scaled = np.exp(-DECAY * places[:, DEPTH]), places / REACHES[[0, 0, 0, 1, 2]]
    smooth = SIZE**2 * np.outer(sizes, sizes) + SPREAD**2 * departures @ departures.T
    covariance = smooth * np.exp(-cdist(scaled, scaled)) + np.diag(errors**2 + (FINE * sizes) ** 2)
    values = np.linalg.cholesky(covariance) @ rng.standard_normal(count)
    slopes = rng.standard_normal((2, count, parameters)) * (np.arange(count) % 2)[:, None]
    misfits = Misfits(
        places, values, errors, departures, *slopes, np.zeros(count, int), np.zeros(count, bool)
    )
    return misfits, covariance


def scored(misfits, mean=TRUE, doubt=1.0, rate=1e-3):
    prior = Gaussian(mean, np.eye(SETTINGS) / doubt**2)
    series, parts = Series.before(Hypothesis(True, effects, rate, UNBOUNDED), misfits, prior), []
    for time in np.unique(misfits.places[:, 4]):
        series, part = series.given(misfits.take(misfits.places[:, 4] == time), prior)
        parts.append(part)
    return series, type(part)(*map(np.concatenate, zip(*parts, strict=True)))


@given(st.integers(0, 700), st.integers(1, 300), st.integers(0, 99))
def test_the_neighbours_are_the_nearest_earlier_ones_of_each_tier(past, count, seed):
    places = np.random.default_rng(seed).uniform(size=(past + count, 3))
    tiers, limits = neighbours.tiers_of(np.arange(len(places))), np.arange(past, past + count)
    found = neighbours.earlier_neighbours(places, tiers, places[past:], limits)
    for own, limit in list(zip(found, limits, strict=True))[::23]:
        order = np.argsort(np.linalg.norm(places[:limit] - places[limit], axis=1))
        expected = [order[tiers[order] == tier][:n] for tier, n in enumerate(neighbours.NEIGHBOURS)]
        assert sorted(own[own >= 0]) == sorted(np.concatenate(expected))


def all_earlier(count):
    return np.where(np.tri(count, k=-1, dtype=bool), np.arange(count), -1)


@pytest.mark.parametrize("members", [0, 3])
def test_with_all_earlier_neighbours_it_is_the_gaussian_density(members):
    misfits, covariance = simulated(40, 0, members)
    found = Process(TRUE, UNBOUNDED, effects).conditionals(misfits, misfits, all_earlier(40))
    total = -(np.log(2 * np.pi * found.variances) + found.misses**2 / found.variances).sum() / 2
    assert total == pytest.approx(multivariate_normal(cov=covariance).logpdf(misfits.values), abs=1e-6)


def test_the_slopes_are_those_of_finite_differences():
    misfits, _ = simulated(30, 1, members=2, parameters=2)
    process = Process(np.r_[TRUE, 0.3, -0.2], 1.5 * REACHES, effects)
    found = process.conditionals(misfits, misfits, all_earlier(30))
    for k, nudge in enumerate(1e-6 * np.eye(len(process.settings))):
        moved = process._replace(settings=process.settings + nudge)
        moved = moved.conditionals(misfits, misfits, all_earlier(30))
        assert (moved.misses - found.misses) / 1e-6 == pytest.approx(found.miss_slopes[:, k], abs=1e-4)
        logs = np.log(moved.variances / found.variances)
        assert logs / 1e-6 == pytest.approx(found.log_variance_slopes[:, k], abs=1e-4)


def test_each_density_sums_to_one_and_no_reading_changes_an_earlier_one():
    misfits, _ = simulated(20, 2, times=1)
    misfits.values[16] = 8  # an outlier, among the neighbours of those after it
    prior = Gaussian(TRUE, np.eye(SETTINGS))
    series = Series.before(Hypothesis(True, effects, 0.01, UNBOUNDED), misfits, prior)
    series = replace(series.given(misfits.take(slice(15)), prior)[0], next_fit=99)
    angles = (np.arange(200) + 0.5) / 200 * np.pi - np.pi / 2
    logs = []
    for value in np.tan(angles):
        misfits.values[17] = value
        logs.append(series.given(misfits.take(slice(15, 20)), prior)[1].log_densities)
    logs = np.array(logs)
    assert np.exp(logs[:, 2]) @ np.cos(angles) ** -2 * np.pi / 200 == pytest.approx(1, abs=2e-3)
    assert not np.ptp(logs[:, :2], axis=0).any() and np.ptp(logs[:, 3:], axis=0).all()


def test_it_learns_the_error_and_comes_near_the_exact_evidence():
    misfits, covariance = simulated(1500, 3)
    series, found = scored(misfits, TRUE + np.array([-1, 1, -0.3, 0.3, 0, 1, -1, 1]))
    doubts = np.sqrt(np.linalg.inv(series.precision).diagonal())
    assert (np.abs(series.posterior.mean - TRUE) < 3 * doubts).all() and (doubts[[0, 5, 6, 7]] < 0.3).all()
    assert found.white.std() == pytest.approx(1, abs=0.05)
    factor = np.linalg.cholesky(2 * np.pi * covariance)
    exact = -np.log(factor.diagonal()).sum() - np.pi * (np.linalg.solve(factor, misfits.values) ** 2).sum()
    assert (
        exact - 35 < found.log_densities.sum() < exact
    )  # about 15 are the price of not knowing the settings


def test_wild_readings_are_set_aside_and_cost_little():
    misfits, _ = simulated(300, 4)
    clean = scored(misfits)[1].log_densities
    misfits.values[wild := [70, 150, 222]] += [30, -1e4, 15]
    found = scored(misfits)[1]
    assert np.flatnonzero(found.is_outlier).tolist() == wild
    assert np.delete(found.log_densities - clean, wild).sum() > -12
