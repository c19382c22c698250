"""Learning in oceans, through the real command."""

import json

import numpy as np
import pandas as pd
import pytest
import tomli_w
import xarray as xr
from engines import assimilator_of
from scipy import stats
from support import SHARED, mpido, needs_shared

from mpido.assimilation.schedule import plan_schedule
from mpido.case.case import Case
from mpido.dynamics import idle_rows, output_maps


def run(folder, case, *words, ranks=1):
    folder.mkdir(exist_ok=True)
    if isinstance(case, dict):
        (folder / "case.toml").write_text(tomli_w.dumps(case))
        case = folder / "case.toml"
    mpido("run", case, "-n", ranks, "--out", folder / "out", "--no-report", *words)
    return json.loads((folder / "out/summary.json").read_text()), xr.load_dataset(folder / "out/results.nc")


def test_evidence_forecasts_and_withheld_readings_match_a_gaussian_process(tmp_path):
    """A steady uniform current is seen with errors that three sensors share. All is known in closed form."""
    lons, times = np.array([-40.1, -40.0, -39.9, -39.8]), pd.date_range("2021-03-01", periods=6, freq="h")
    values = 0.2 + 0.05 * np.random.default_rng(1).standard_normal((6, 4))
    table = pd.DataFrame({"time": times.repeat(4), "x": np.tile(lons, 6), "y": 30.0, "variable": "u"})
    table.assign(value=values.ravel(), error=0.05).to_csv(tmp_path / "readings.csv", index=False)
    drift = {"kind": "current", "size": 0.3, "shapes": 1}
    case = {
        "observations": {"files": "readings.csv", "correlation_length": 1e7, "withhold": "lon > -39.85"},
        "forecast": {"leads": ["1 h", "2 h"], "training": 3, "beyond": "1 h"},
        "mesh": {"box": [-40.3, -39.7, 29.8, 30.2], "resolution": 8000},
        "ocean": {"layer": "slab", "coriolis": 0, "advection": False, "random": {"drift": drift}},
        "prior": {"kind": "kl", "spread": 1e-5},
        "do": {"modes": 4, "tolerance": 0, "samples": 20_000},
        "filter": {"process_noise": False, "outlier_rate": 0, "max_components": 1, "noise_shapes": 1},
    }
    summary, results = run(tmp_path, case)

    covariance = 0.3**2 + np.kron(np.eye(6), 0.05**2 * (np.eye(3) + 1) / 2)
    evidence = stats.multivariate_normal(cov=covariance).logpdf(values[:, :3].ravel())
    assert summary["models"]["model"]["log_evidence"][-1] == pytest.approx(evidence, abs=0.05)
    precisions = np.arange(1, 7) / (0.05**2 * (1 / 3 + 1) / 2)
    variances = 1 / (precisions + 0.3**-2)
    means = variances * precisions * values[:, :3].mean(axis=1).cumsum() / np.arange(1, 7)

    def rms(errors):
        return pytest.approx(np.sqrt(np.mean(errors**2)), rel=0.01)

    assert summary["observations"] == {"read": 24, "used": 18, "rejected": {"withheld": 6}}
    assert summary["withheld"]["u"]["rmse"] == rms(values[:, 3] - means)
    forecast = summary["forecast"]
    assert forecast["lead_hours"] == [1, 2]
    for k, lead in enumerate((1, 2)):
        starts = slice(3 - lead, 6 - lead)
        assert forecast["rmse"][k] == rms(values[3:] - means[starts, None])
        assert forecast["spread"][k] == rms(np.sqrt(variances[starts] + 0.05**2))
        assert forecast["persistence"][k] == rms(values[3:] - values[starts])
        assert forecast["training_mean"][k] == rms(values[3:] - values[:3].mean(axis=0))
        usual = values[:3].mean(axis=0)
        mixes = (usual + kept * (values[starts] - usual) - values[3:] for kept in np.linspace(0, 1, 101))
        assert forecast["damped_persistence"][k] == rms(min(mixes, key=np.linalg.norm))
        squares = ((values[3:] - means[starts, None]) ** 2).mean(axis=1)
        assert forecast["rmse_error"][k] == pytest.approx(
            stats.sem(squares) / 2 / forecast["rmse"][k], rel=0.1
        )

    assert results.time[-1] == np.datetime64("2021-03-01T06:00")
    np.testing.assert_allclose(results.u_mean[-1], means[-1], rtol=0.01)
    np.testing.assert_allclose(results.u_std[-1], np.sqrt(variances[-1]), rtol=0.02)
    assert (results.u_mean.units, results.u_mean.standard_name) == ("m/s", "eastward_sea_water_velocity")
    assert results.u_mean.lon.mean() == pytest.approx(-40, abs=1e-3)
    np.testing.assert_allclose(results.reading_lon[:4], lons)


def test_a_phase_is_learned_from_the_whole_circle_alike_on_any_ranks(tmp_path):
    tide = {"tides": {"M2": {"amplitude": "A", "phase": "p"}}}
    ocean = {"depth": "10 + y / 2e3", "coriolis": 1e-4, "advection": False, "drag": {"linear": 1e-3}}
    ocean["random"] = {"surge": {"kind": "sea_level", "size": 0.02, "memory": "6 h", "shapes": 1}}
    sensors = {"variables": ["eta"], "count": 3, "error": 0.03}
    case = {
        "time": {"end": "8 h", "every": "1 h"},
        "grid": {"size": [6e4, 3e4], "spacing": 5e3},
        "parameters": {"A": {"uniform": [0.2, 1]}, "p": {"uniform": [0, 360]}},
        "ocean": ocean | {"boundaries": {"west": tide}},
        "prior": {"spin_up": "12 h"},
        "do": {"modes": 6, "samples": 500},
        "filter": {"noise_shapes": 5, "max_components": 8},
        "truth": {"parameters": {"A": 0.7, "p": 359.5}, "sensors": [sensors]},
    }
    one, two = (run(tmp_path / str(ranks), case, ranks=ranks)[0] for ranks in (1, 2))
    amplitude, phase = one["parameters"]["A"], one["parameters"]["p"]
    assert abs(amplitude["mean"][-1] - 0.7) < 3 * amplitude["std"][-1] < 0.1
    assert abs((phase["mean"][-1] - 359.5 + 180) % 360 - 180) < 3 * phase["std"][-1] < 10
    np.testing.assert_allclose(
        two["models"]["model"]["log_evidence"], one["models"]["model"]["log_evidence"], atol=1e-5
    )


def test_a_small_salish_finds_the_drag_law(tmp_path):
    changes = ["grid.spacing=10000", "time.end=10 h", "prior.spin_up=12 h", "do.samples=300"]
    summary, _ = run(tmp_path, "salish", "--only", "linear,quadratic", *(f"--set={c}" for c in changes))
    assert summary["models"]["quadratic"]["probability"][-1] > 0.99
    amplitude = summary["parameters"]["amplitude"]
    assert abs(amplitude["mean"][-1] - 1.2) < 3 * amplitude["std"][-1] < 0.1


@needs_shared
def test_a_small_washington_feels_the_rotation(tmp_path):
    changes = ["time.end=30 h", "forecast.training=8", "mesh.box=[-126.85, -125.3, 46.5, 48]"]
    file = SHARED / "data/observations/wa_RTOFS_global.nc"
    summary, _ = run(tmp_path, "washington", "--observations", file, *(f"--set={c}" for c in changes))
    assert summary["models"]["rotating"]["probability"][-1] > 0.99
    assert summary["forecast"]["rmse"][1] < summary["forecast"]["persistence"][1]


def test_the_ways_in_which_large_rows_save_memory_change_no_digit(monkeypatch):
    tables = {
        "time": {"end": 1200, "every": 600},
        "grid": {"size": [2e4, 2e4], "spacing": 1e3},
        "ocean": {"layer": "slab", "depth": "x / 100 - 99", "coriolis": 1e-4, "viscosity": 50},
        "prior": {"kind": "kl"},
        "do": {"modes": 4, "samples": 100},
        "truth": {"sensors": [{"variables": ["u"], "x": [1.5e4], "y": [1e4], "error": 0.05}]},
    }
    case = Case.from_tables(tables)
    schedule = plan_schedule(case).with_values(np.array([0.1, -0.1]))

    def analysed():
        assimilator = assimilator_of(tables)
        estimate, observations = assimilator.prior(0.0), assimilator.observation_model(schedule)
        for cycle in range(2):
            estimate = assimilator.cycle(estimate, observations, cycle)[0]
        assimilator.analysis.make_room()
        maps = output_maps.output_maps(assimilator.dynamics, estimate.state.fields)
        return {"rows": estimate.state.fields, **maps}, assimilator.analysis.noise.store._values.nbytes

    expected, whole = analysed()
    for module in (idle_rows, output_maps):
        monkeypatch.setattr(module, "KEPT_BYTES", 0)
    found, packed = analysed()
    assert packed < whole / 2
    np.testing.assert_equal(found, expected)
