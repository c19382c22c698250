"""Tracers and free runs against exact solutions."""

import numpy as np
import pytest

SHARES = (np.arange(2000) + 0.5) / 2000


def logistic(rate, time):
    return 1 / (1 + 9 * np.exp(-rate * time))


def test_a_reaction_in_space_and_time(run, pond):
    pond["tracers"] = {"P": {"initial": 0.1, "reaction": "(x + 2 * y) * cos(t) * P * (1 - P)"}}
    results = run(pond, {"flow.speed": 1e-9})
    exact = logistic(results.x + 2 * results.y, np.sin(results.time))
    assert abs(results.P_mean - exact).max() < 5e-4


def test_a_free_run_follows_a_wide_spread_better_than_its_tangent(run, pond):
    pond["tracers"] = {"P": {"initial": 0.1, "reaction": "r * P * (1 - P)"}}
    pond["parameters"] = {"r": {"uniform": [0, 3]}}
    pond["candidates"] = {"default": {}, "tangent": {"do": {"reactions": "linearised"}}}
    results = run(pond).isel(time=-1).mean(["x", "y"])
    exact = logistic(3 * SHARES, 2)
    mean, spread = results.model_P_mean.values, results.model_P_std.values
    np.testing.assert_allclose([mean[0], spread[0]], [exact.mean(), exact.std()], rtol=0.03)
    np.testing.assert_allclose(mean[1], logistic(1.5, 2), rtol=1e-3)
    assert abs(mean[1] - exact.mean()) > 3 * abs(mean[0] - exact.mean())
    np.testing.assert_allclose(results.probability, 0.5)


def test_an_uncertain_diffusivity(run, pond):
    pond["tracers"] = {"c": {"initial": "1 + sin(2 * pi * x)", "diffusivity": "kappa"}}
    results = run(pond, {"parameters.kappa.uniform": [0, 0.02], "grid.spacing": 1 / 16}).isel(time=-1, y=0)
    wave, damping = np.sin(2 * np.pi * results.x), np.exp(-0.02 * SHARES * 2 * (32 * np.sin(np.pi / 16)) ** 2)
    np.testing.assert_allclose(results.c_mean, 1 + damping.mean() * wave, atol=2e-3)
    np.testing.assert_allclose(results.c_std, damping.std() * abs(wave), atol=2e-3)


def test_an_uncertain_inflow_of_tracer_decays_downstream(run, pond):
    pond["grid"], pond["flow"] = {"size": [2, 0.4], "spacing": 0.1}, {"viscosity": 0.01}
    pond["boundaries"] = {"west": {"kind": "inflow", "u": 1, "tracers": {"c": "source"}}, "east": "outflow"}
    pond["tracers"] = {"c": {"reaction": "-c"}}
    results = run(pond, {"parameters.source.normal": [2, 0.3], "time.end": 6}).isel(time=-1, y=0, x=slice(-3))
    np.testing.assert_allclose(results.c_mean, 2 * np.exp(-results.x), rtol=0.01)
    np.testing.assert_allclose(results.c_std, 0.3 * np.exp(-results.x), rtol=0.01)


@pytest.mark.parametrize("non_negative", [True, False])
def test_a_front_without_diffusion_keeps_its_speed_and_is_never_reported_negative(run, pond, non_negative):
    pond["grid"] = {"size": [4, 0.4], "spacing": 0.1}
    pond["flow"] = {"viscosity": 0.01, "initial": {"u": 1}}
    pond["tracers"] = {"c": {"initial": "0.5 < x < 1.5", "non_negative": non_negative}}
    pond["truth"] = {"sensors": [{"variables": ["c"], "x": [1], "y": [0.2], "error": 0.1}]}
    results = run(pond, {"time.end": 1.5, "time.every": 0.5})
    for name in ("c_mean", "model_c_mean", "c_truth"):
        assert (results[name].min() >= 0) == non_negative
    final = results.c_mean.isel(time=-1, y=0)
    assert (final * final.x).sum() / final.sum() == pytest.approx(2.5, abs=0.1 if non_negative else 0.01)


def test_settling_brings_a_prior_into_phase_with_its_forcing(run, decay):
    changes = {"equations.X.rate": "level * cos(t) - X", "observations.assimilate": False, "time.end": 2}
    results = run(decay, changes | {"prior.window": 6, "prior.settle": 12})
    response = (np.cos(results.time) + np.sin(results.time)) / 2
    np.testing.assert_allclose(results.X_mean, response, atol=2e-3)
    np.testing.assert_allclose(results.X_std, 0.5 * abs(response), atol=2e-3)


def test_a_closed_box_conserves_nitrogen(run):
    changes = {"grid.spacing": 0.2, "do.samples": 500, "time.end": 10, "observations.assimilate": False}
    results = run("npz", changes, only="ivlev")
    for kind in ("truth", "mean"):
        total = sum(results[f"{name}_{kind}"].astype(float) for name in "NPZ").mean(["x", "y"])
        assert np.ptp(total.values) < 1e-8 * total[0]
    assert np.ptp(results.P_mean.mean(["x", "y"]).values) > 0.02
