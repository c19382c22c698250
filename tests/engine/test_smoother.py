"""The smoother against Rauch, Tung and Striebel's, and against an exact posterior with two modes."""

import numpy as np
import pandas as pd
import pytest
from engines import DRIFT, PLAIN, assimilator_of, linear_case, moments, observations_of
from numpy.testing import assert_allclose
from scipy import stats
from scipy.linalg import expm

import mpido
from mpido.session.backward_pass import backwards, linked_cycle


@pytest.mark.parametrize("noise", [0.0, 0.2])
def test_it_equals_the_rauch_tung_striebel_smoother(noise, tmp_path):
    """With an uncertain forcing as the fourth entry, uneven times, and two of three entries seen."""
    case = linear_case(noise)
    rng = np.random.default_rng(0)
    times, values = np.cumsum(rng.uniform(0.3, 1.9, 7)), rng.standard_normal((7, 2))
    table = {"time": times.repeat(2), "x": [0.0, 2.0] * 7, "variable": "state", "value": values.ravel()}
    mpido.run(
        case, observations=pd.DataFrame(table).assign(error=0.5), out=tmp_path, quiet=True, report=False
    )
    found = mpido.smooth(tmp_path, case, quiet=True, report=False)

    mean, covariance = moments(assimilator_of(case).prior(0.0).state)
    seen, steps = np.eye(4)[[0, 2]], []
    for elapsed, value in zip(np.diff(times, prepend=0), values, strict=True):
        step, forcing, legs = np.eye(4), np.zeros((4, 4)), int(np.ceil(elapsed))
        for _ in range(legs):  # the forcing joins in once a time scale
            leg = expm(DRIFT * elapsed / legs)
            step, forcing = leg @ step, leg @ forcing @ leg.T + elapsed / legs * np.diag([noise**2] * 3 + [0])
        ahead, wide = step @ mean, step @ covariance @ step.T + forcing
        steps.append((mean, covariance, ahead, wide, covariance @ step.T @ np.linalg.inv(wide)))
        gain = wide @ seen.T @ np.linalg.inv(seen @ wide @ seen.T + 0.25 * np.eye(2))
        mean, covariance = ahead + gain @ (value - seen @ ahead), wide - gain @ seen @ wide
    for cycle, (before, spread, ahead, wide, gain) in reversed(list(enumerate(steps))):
        own = found.isel(time=cycle)
        assert_allclose(np.r_[own.state_mean, own.parameter_mean], mean, atol=1e-6)
        assert_allclose(np.r_[own.state_std, own.parameter_std], np.sqrt(covariance.diagonal()), atol=1e-6)
        mean, covariance = before + gain @ (mean - ahead), spread + gain @ (covariance - wide) @ gain.T


def test_a_later_reading_settles_an_earlier_sign():
    """A square leaves two modes at t = 1, and da/dt = -a^3 / 10 takes them on to a plain reading."""
    tables = {"equations": {"a": {"rate": "-a^3 / 10"}}, "quantities": {"energy": {"formula": "a^2"}}}
    options = {"prior": {"kind": "kl", "spread": 1}, "do": {"samples": 20_000}, "filter": PLAIN}
    assimilator = assimilator_of(tables | options)
    observations = observations_of(
        assimilator, time=[1.0, 2.0], variable=["energy", "a"], value=[1.5, 0.4], error=[0.2, 0.8]
    )
    kept = [linked_cycle(assimilator, assimilator.prior(0.0), observations, 0)]
    kept.append(linked_cycle(assimilator, kept[0][0], observations, 1))
    *_, (_, rows, _) = backwards(assimilator, 2, kept.__getitem__)

    start = np.linspace(-6, 6, 4001)
    first, second = (start / np.sqrt(1 + start**2 * time / 5) for time in (1, 2))
    shares = stats.norm.pdf(start) * stats.norm.pdf(1.5, first**2, 0.2)
    # The mixture's fit leaves the two signs' odds a little uneven, by chance, and the smoother inherits that.
    filtered = kept[0][0].state.fields[0, 0]
    shares *= 1 + np.sign(first) * filtered / np.average(np.abs(first), weights=shares)
    shares *= stats.norm.pdf(0.4, second, 0.8)
    mean = np.average(first, weights=shares)
    assert abs(filtered) < 0.1 < mean
    assert rows[0, 0] == pytest.approx(mean, abs=0.03)
    assert abs(rows[1, 0]) == pytest.approx(np.average((first - mean) ** 2, weights=shares) ** 0.5, abs=0.05)
