"""What should, and should not, change the answer, through the real command on a very coarse grid."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from support import mpido

SMALL = ["grid.spacing=0.25", "do.samples=1000", "time.end=12", "prior.spin_up=40", "prior.members=6"]


def run(folder, *words, only="circle,square", changes=(), case="obstacle"):
    settings = [word for change in (*SMALL, *changes) for word in ("--set", change)]
    done = mpido("run", case, "-n", 1, "--out", folder, "--only", only, *settings, *words)
    return json.loads((folder / "summary.json").read_text()), done.stdout


def last(found, name, key):
    return found["models"][name][key][-1]


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trust") / "plain"
    twice = ['candidates.again.obstacle.outline="circle"']
    return folder, run(folder, only="circle,square,again", changes=twice)[0]


def test_the_twin_finds_its_truth_and_knows_its_error(plain):
    _, found = plain
    reynolds = found["parameters"]["Re"]
    assert last(found, "square", "nominal_probability") < 1e-6 < last(found, "square", "probability") < 0.2
    nominal = found["models"]["circle"]["parameters"]["Re"]["nominal_std"][-1]
    assert abs(reynolds["mean"][-1] - 80) < 3 * nominal < 3 and nominal < reynolds["std"][-1] < 5
    assert found["limited_by"] == "grid"
    assert found["twin"]["rmse"][-1] < 3 * found["twin"]["spread"][-1] < 0.09
    assert found["models"]["circle"]["adequate"]
    assert found["observations"] == {"read": 216, "used": 216, "rejected": {}}


def test_a_model_listed_twice_gets_equal_probabilities(plain):
    models = plain[1]["models"]
    assert models["again"]["probability"] == models["circle"]["probability"]


def test_results_hold_the_average_and_the_diagnostics(plain):
    folder, found = plain
    results = xr.open_dataset(folder / "results.nc")
    assert_allclose(
        results["log_likelihood"].sel(model="square").cumsum(), found["models"]["square"]["log_evidence"]
    )
    wake = results.isel(time=0).sel(x=slice(5, None))
    mean = (wake["probability"] * wake["model_u_mean"]).sum("model")
    variance = (wake["probability"] * (wake["model_u_std"] ** 2 + (wake["model_u_mean"] - mean) ** 2)).sum(
        "model"
    )
    assert_allclose(wake["u_mean"], mean, atol=1e-5)
    assert_allclose(wake["u_std"], np.sqrt(variance), atol=1e-5)
    circle = results.sel(model="circle")
    assert float((circle["innovation"] / circle["predicted_std"]).std()) == pytest.approx(1, abs=0.15)
    assert float(circle["pit"].std()) == pytest.approx(12**-0.5, abs=0.04)
    assert float(circle["crps"].mean()) < float(results["crps"].sel(model="square").mean())
    assert circle["components"][0] > 1 == circle["components"][-1]
    assert circle["noise_level"][-1] < results["noise_level"].sel(model="square")[-1]
    samples = circle["parameter_samples"].isel(time=-1)
    assert float(samples.mean()) == pytest.approx(found["models"]["circle"]["parameters"]["Re"]["mean"][-1])


def test_evidence_depends_on_neither_order_nor_company_nor_the_rows_order(plain, tmp_path):
    folder, found = plain
    pd.read_csv(folder / "observations.csv", dtype=str).sample(frac=1, random_state=0).to_csv(
        tmp_path / "a.csv", index=False
    )
    other, _ = run(tmp_path / "out", "--observations", tmp_path / "a.csv", only="diamond,square")
    assert other["models"]["square"]["log_evidence"] == found["models"]["square"]["log_evidence"]
    assert "twin" not in other


def test_wild_missing_and_stranded_readings_are_set_aside(plain, tmp_path):
    folder, found = plain
    table = pd.read_csv(folder / "observations.csv")
    rows = table.index[table["variable"] == "u"][[2, 40, 90]]
    table.loc[rows, "value"] *= 100
    # The last lies inside the square alone, and must be left out for the circle too.
    extra = pd.DataFrame({"time": 2.0, "x": [8.5, 99, 3.48], "y": [3, 3, 3.48], "value": [np.nan, 1, 1]})
    pd.concat([table, extra.assign(variable="u", error=0.1)]).to_csv(tmp_path / "a.csv", index=False)
    outliers, printed = run(tmp_path / "out", "--observations", tmp_path / "a.csv", only="circle")
    circle = outliers["models"]["circle"]
    assert circle["outliers"] == rows.tolist()
    assert circle["adequate"]
    assert "3 as outliers" in printed
    assert outliers["parameters"]["Re"]["mean"][-1] == pytest.approx(
        found["parameters"]["Re"]["mean"][-1], abs=0.5
    )
    assert outliers["observations"]["rejected"] == {"missing": 1, "outside_domain": 1, "on_land": 1}


def test_a_truth_far_from_every_candidate_is_said_first(tmp_path):
    found, printed = run(tmp_path, changes=["truth.changes.obstacle.size=2"])
    assert not any(model["adequate"] for model in found["models"].values())
    assert printed.startswith("No candidate is adequate: none of these")


def test_two_modes_grow_and_find_the_circle(tmp_path):
    found, _ = run(tmp_path, changes=["do.modes=2"])
    assert max(found["models"]["circle"]["modes"]) > 4
    assert last(found, "circle", "nominal_probability") > 0.99


@pytest.mark.slow
def test_lorenz63_is_tracked_far_better_than_it_is_observed(tmp_path):
    mpido("run", "lorenz63", "-n", 1, "--out", tmp_path, "--set", "time.end=20", "--set", "do.samples=2000")
    found = json.loads((tmp_path / "summary.json").read_text())
    assert np.mean(found["twin"]["rmse"][20:]) < 0.45
    assert found["models"]["standard"]["adequate"]
