"""Columns through the filter and the real command."""

import json

import numpy as np
import pytest
import xarray as xr
from columns import case_of
from support import ROOT, SHARED, needs_shared
from support import mpido as command

import mpido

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
