"""Columns through the filter and the real command."""

import json
import tomllib

import numpy as np
import pytest
import xarray as xr
from columns import case_of
from support import ROOT, SHARED, needs_shared
from support import mpido as command

import mpido
from mpido.assimilation.filter import Assimilator
from mpido.assimilation.schedule import plan_schedule
from mpido.models.column.dynamics import ColumnDynamics

EXAMPLES = ROOT / "examples" / "column"


@pytest.mark.parametrize(
    ("name", "truth"), [("mixing", "tke"), pytest.param("grazing", "ivlev", marks=pytest.mark.slow)]
)
def test_the_true_law_wins_a_twin_and_its_parameters_are_found(tmp_path, name, truth):
    true = {"mixing": {"bias": -25, "critical": 0.26}, "grazing": {"g": 1.15, "mu": 1.1}}[name]
    results = mpido.run(EXAMPLES / f"{name}.toml", {"truth.parameters": true}, out=tmp_path, quiet=True)
    last = results.isel(time=-1)
    assert last["probability"].sel(model=truth) > 0.99
    for parameter, value in true.items():
        mean, deviation = (float(last[f"parameter_{k}"].sel(parameter=parameter)) for k in ("mean", "std"))
        assert abs(mean - value) < 3.5 * deviation < 0.6 * abs(value)
    assert "as depth against time" in (tmp_path / "report.html").read_text()


def test_a_random_process_keeps_its_size_from_the_start():
    column = {"levels": 4, "random": {"q": {"size": 40, "memory": "10 d"}}, "surface": {"heat_bias": "q"}}
    case = case_of(column, time={"start": "2020-06-01", "end": "20 d", "every": "2 d"})
    np.testing.assert_allclose(mpido.run(case, report=False, quiet=True)["q_std"], 40, rtol=0.15)


@pytest.mark.slow
def test_ranks_and_a_resumption_leave_the_evidence_alone(tmp_path):
    def evidence(folder, end, *words):
        case = [EXAMPLES / "mixing.toml", "--only", "tke", "--set", f"time.end={end} d"]
        command("run", *case, "--out", tmp_path / folder, *words)
        return json.loads((tmp_path / folder / "summary.json").read_text())["models"]["tke"]["log_evidence"]

    evidence("two", 1, "-n", 2)
    assert evidence("two", 2, "-n", 2, "--resume") == pytest.approx(evidence("one", 2, "-n", 1), abs=1e-4)


@needs_shared
@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "only", "end", "variable"),
    [("papa", "kpp", "2012-04-10", "temperature"), ("bats", "holling_3", "1989-06-01", "nitrate")],
)
def test_built_in_cases_follow_their_records(tmp_path, name, only, end, variable):
    words = ["run", name, "--only", only, "--set", f"time.end={end}", "--out", tmp_path, "-n", 1]
    command(*words, cwd=SHARED / "data" / "column" / name)
    with xr.open_dataset(tmp_path / "results.nc") as results:
        own = results.isel(model=0, reading=results["reading_variable"] == variable)
        assert own["innovation"].std() < 0.7 * own["reading_value"].std()


@needs_shared
@pytest.mark.slow
def test_the_bias_at_papa_is_what_the_heat_budget_lacks(tmp_path):
    words = ["run", "papa", "--only", "richardson", "--out", tmp_path, "-n", 1, "--no-report"]
    command(*words, cwd=SHARED / "data" / "column" / "papa")
    bias = json.loads((tmp_path / "summary.json").read_text())["parameters"]["bias"]
    assert bias["mean"][-1] == pytest.approx(2 - 39, abs=11)  # stored, less what goes in


def test_a_column_is_smoothed_and_advised_by_depth(tmp_path):
    mpido.run(
        EXAMPLES / "mixing.toml", {"time.end": "1 d"}, out=tmp_path, only="tke", report=False, quiet=True
    )
    advice = mpido.suggest(tmp_path, about="bias", within=[0, 60, 0, 1], leads=[43200], report=False)
    worth = advice["information"].isel(time=0).to_series().set_axis(advice["depth"].values)
    assert 55 < worth.index.max() <= 60 and (advice["x"] == -20).all()
    assert worth.idxmax() < 20 and worth.iloc[-1] < 0.2 * worth.max()  # a flux shows near the surface
    smoothed = mpido.smooth(tmp_path, report=False, quiet=True)
    with xr.open_dataset(tmp_path / "results.nc") as results:
        assert smoothed["temperature_std"][0, 0] < results["temperature_std"][0, 0]


@pytest.mark.slow
def test_a_twin_follows_the_advice_at_its_depths(tmp_path):
    words = [EXAMPLES / "mixing.toml", "--only", "tke", "--set", "time.end=1 d", "--out", tmp_path]
    command("run", *words, "-n", 1, "--no-report")
    command("suggest", tmp_path, "--follow", "2024-06-03", "--within", 20, 30, 0, 1, "-n", 2, "--no-report")
    with xr.open_dataset(tmp_path / "results.nc") as results:
        depths = results["reading_depth"].values[18:]
        assert len(depths) == 6 and ((depths >= 20) & (depths <= 30)).all()


@needs_shared
@pytest.mark.slow
def test_the_stated_noise_is_the_scatter_between_seeds(monkeypatch):
    monkeypatch.chdir(SHARED / "data" / "column" / "flex")
    case = mpido.Case.from_tables(tomllib.loads((EXAMPLES / "flex.toml").read_text()))
    model, schedule, found = case.candidates["richardson"], plan_schedule(case), np.zeros((10, 12, 2))
    for seed, cycles in enumerate(found):
        assimilator = Assimilator(model, ColumnDynamics(model), seed)
        estimate, observations = assimilator.prior(0.0), assimilator.observation_model(schedule)
        for cycle, row in enumerate(cycles):
            estimate, record, _ = assimilator.cycle(estimate, observations, cycle)
            row[:] = record.log_likelihood, record.evidence_noise**2
    evidences, variances = found.sum(axis=1).T
    assert 0.4 < evidences.std(ddof=1) / np.sqrt(variances.mean()) < 2


@pytest.mark.parametrize(("flux", "is_noisy"), [("q", False), ("q * abs(q) / 40", True)])
def test_members_add_noise_only_where_they_do_not_move_linearly(flux, is_noisy):
    column = {"levels": 4, "mixing": {"scheme": "none"}, "random": {"q": {"size": 40, "memory": "10 d"}}}
    case = case_of(
        column | {"surface": {"heat_flux": flux}},
        time={"start": "2020-06-01", "end": "3 d", "every": "1 d"},
        truth={"sensors": [{"variables": ["temperature"], "depth": [1], "error": 0.03}]},
    )
    noise = mpido.run(case, report=False, quiet=True)["log_evidence_noise"].values[0, -1]
    assert 0.01 < noise < 1 if is_noisy else noise < 1e-3


def test_an_outlier_is_named_with_its_depth(tmp_path, capsys):
    rows = [f"2020-06-02T00:00Z,{depth},{29 if depth == 30 else 20}" for depth in range(5, 60, 5)]
    (tmp_path / "chain.csv").write_text("\n".join(["time,depth (m),temperature (degC)", *rows]))
    observations = {"files": [{"path": str(tmp_path / "chain.csv"), "error": 0.03}]}
    mpido.run(case_of({"levels": 4}, observations=observations), report=False)
    assert "temperature = 29 at (-30, 45), 30 m deep" in "".join(capsys.readouterr())
