"""Twin experiments, each of which must find its truth."""

import json
from pathlib import Path

import numpy as np
import pytest

from mpido.storage.folder import Folder
from mpido.storage.holdings import read_posterior


def assert_learned(results, name, true, spread):
    """The posterior brackets the truth, and is no wider than `spread`."""
    final = results.isel(time=-1).sel(parameter=name)
    assert abs(final.parameter_mean - true) < 3 * final.parameter_std < 3 * spread


def assert_learned_but_for_the_grid(results, name, true, spread):
    """With four cells across a feature, the allowance for the grid may take the spread to twice that."""
    assert_learned(results, name, true, 2 * spread)
    models = json.loads(Path(results.encoding["source"]).with_name("summary.json").read_text())["models"]
    own = max(models.values(), key=lambda model: model["probability"][-1])["parameters"][name]
    assert abs(own["mean"][-1] - true) < 3 * own["nominal_std"][-1] < 3 * spread


def assert_flow_found(results):
    final = results.isel(time=-1)
    assert (final.field_rmse < np.minimum(0.02, 3 * final.field_spread)).all()


def test_uncertain_viscosity(run, wake):
    changes = {"flow.viscosity": "nu", "parameters.nu.lognormal": [0.015, 0.3], "truth.parameters.nu": 0.011}
    results = run(wake, changes)
    assert_learned(results, "nu", 0.011, 0.001)
    assert_flow_found(results)


@pytest.mark.parametrize("true", ["slipping", "gripping"])
def test_candidates_that_differ_only_in_a_boundary_condition(run, wake, true):
    wake["candidates"] = {"slipping": {}, "gripping": {"boundaries": {"north": "no_slip"}}}
    results = run(wake, {"truth.model": true, "time.end": 8})
    assert results.probability.sel(model=true)[-1] > 0.99
    assert_flow_found(results)


def test_radial_components_alone(run, wake):
    wake["quantities"] = {"radial": {"formula": "(u * (x - 5) + v * y) / hypot(x - 5, y)"}}
    wake["truth"]["sensors"][0]["variables"] = ["radial"]
    changes = {"boundaries.west.u": "U", "parameters.U.uniform": [0.8, 1.2], "truth.parameters.U": 1.07}
    results = run(wake, changes)
    assert set(results.reading_variable.values) == {"radial"}
    assert_learned_but_for_the_grid(results, "U", 1.07, 0.02)
    assert_flow_found(results)


def test_the_angle_of_a_turned_sensor(run, wake):
    turned = {"variables": ["u", "v"], "x": [4.5], "y": [1], "error": 0.05, "instrument": "mooring"}
    wake["truth"]["sensors"].append(turned)
    changes = {"instruments.mooring.rotation": "angle", "parameters.angle.uniform": [-30, 30]}
    results = run(wake, changes | {"truth.parameters.angle": 10})
    assert_learned_but_for_the_grid(results, "angle", 10, 1.5)
    assert_flow_found(results)


def test_a_speed_and_its_instruments_offset(run, wake):
    wake["quantities"] = {"speed": {"formula": "hypot(u, v)", "footprint": 0.3}}
    wake["truth"]["sensors"][0] |= {"variables": ["speed"], "instrument": "rotor"}
    changes = {"instruments.rotor.offset": "bias", "parameters.bias.normal": [0, 0.2]}
    results = run(wake, changes | {"truth.parameters.bias": -0.15})
    assert_learned(results, "bias", -0.15, 0.02)
    assert_flow_found(results)


def test_uncertain_forcing_that_changes_in_time(run, pond):
    """The prior's members are taken at the start, so they are in phase with the tide."""
    pond["flow"] = {"viscosity": 0.01, "forcing": {"u": "tide * cos(t) - u"}}
    pond["truth"] = {"sensors": [{"variables": ["u"], "x": [0.5], "y": [0.5], "error": 0.02}]}
    changes = {"parameters.tide.uniform": [0, 2], "truth.parameters.tide": 0.7, "time.end": 10}
    results = run(pond, changes | {"observations.assimilate": True, "prior.spin_up": 12})
    exact = 0.7 * (np.cos(results.time) + np.sin(results.time)) / 2
    np.testing.assert_allclose(results.u_truth.mean(["x", "y"]), exact, atol=1e-4)
    assert_learned(results, "tide", 0.7, 0.03)


def test_without_a_body_the_grid_is_judged_by_the_eddies_that_it_holds(run, pond):
    """They are six cells across, whatever `flow.length` says. A finer truth shows what that costs."""
    eddies = {"u": "U + sin(x) * cos(y)", "v": "-cos(x) * sin(y)"}
    sensors = [{"variables": ["u", "v"], "x": [1, 2.3, 4.5], "y": [0.7, 2, 5], "error": 0.02}]
    case = {
        "time": {"end": 5},
        "grid": {"size": [2 * np.pi] * 2, "spacing": np.pi / 6},
        "flow": {"viscosity": 0.05, "initial": eddies},
        "boundaries": pond["boundaries"],
        "parameters": {"U": {"normal": [1, 0.2]}},
        "prior": {"kind": "given"},
        "do": {"samples": 500},
        "truth": {"parameters": {"U": 1}, "changes": {"grid": {"spacing": np.pi / 24}}, "sensors": sensors},
    }
    assert_learned(results := run(case), "U", 1, 0.04)
    posterior = read_posterior(Folder(Path(results.encoding["source"]).parent))
    assert posterior.cells_across() == pytest.approx(6, rel=0.03)
    assert abs(results.parameter_mean[-1, 0] - 1) > 3 * posterior.nominal_deviations("U")[0, -1]


def test_a_posterior_stays_within_its_support(run, decay):
    results = run(decay, {"parameters.level.uniform": [0, 1], "truth.parameters.level": 1.1})
    assert 0 <= results.parameter_samples.min() <= results.parameter_samples.max() <= 1
    assert results.parameter_mean[-1] > 0.8


def test_plankton_on_a_coarse_grid(run):
    changes = {"grid.spacing": 0.25, "do.samples": 1000, "time.end": 25}
    results = run("plankton", changes, only=["g0d0", "g+d0", "g0d-"])
    assert results.probability.sel(model="g0d0")[-1] > 0.99
    assert set(results.reading_variable.values) == {"rho"}
    assert_flow_found(results)


def test_the_grazing_law_and_its_rate(run):
    results = run("npz", {"grid.spacing": 0.25, "do.samples": 1000, "time.end": 15})
    assert results.nominal_probability.sel(model="ivlev")[-1] > 0.99
    assert results.probability.sel(model="ivlev")[-1] > 0.9  # with five cells across a gyre
    assert_learned_but_for_the_grid(results, "g", 1.1, 0.03)
