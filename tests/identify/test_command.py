import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from support import mpido

from mpido.cli.commands.identify import _assignments
from mpido.errors import InputError
from mpido.identify import Settings, identify

NAME = "<b>$x_/$"


def test_two_ranks_give_what_python_gives_alone(tmp_path, oscillator):
    record = oscillator(120, forced=True)
    columns = {"time": 0.1 * np.arange(120), NAME: record.outputs[:, 0], "v": record.outputs[:, 1]}
    pd.DataFrame(columns | {"u": record.inputs[:, 0]}).to_csv(tmp_path / "data.csv", index=False)
    words = "identify data.csv --states 2 --inputs u --hold-out 20 --validate data.csv --out out -n 2"
    words = [*words.split(), "--starts=2", "--chains=3", "--draws=20", "--warm-up=40"]
    done = mpido(*words, cwd=tmp_path)
    assert "chain 2 of 3: done" in done.stderr and "not converged" in done.stderr

    alone = identify(record[:100], 2, Settings(starts=2, chains=3, draws=20, warm_up=40), step=0.1)
    summary = json.loads((tmp_path / "out/summary.json").read_text(), parse_constant=pytest.fail)
    np.testing.assert_allclose(np.array(summary["eigenvalues"]) @ [1, 1j], alone.spectrum.mode, atol=1e-9)
    assert summary["log_likelihood"] == pytest.approx(alone.log_likelihood) and not summary["converged"]
    with xr.open_datatree(tmp_path / "out/posterior.nc") as trace:
        np.testing.assert_allclose(trace.posterior["modulus"], abs(alone.spectrum.draws), atol=1e-9)
    with xr.open_dataset(tmp_path / "out/predictions.nc", group="forecast") as forecast:
        np.testing.assert_allclose(forecast["v_median"], alone.predict(record, 100).median()[:, 1], atol=1e-6)
        np.testing.assert_allclose(forecast["time"], columns["time"][100:])
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "<b>" not in page and "&lt;b&gt;$x_/$" in page and "Validation" in page

    refused = mpido(*words, cwd=tmp_path, status=2)
    assert refused.stderr.splitlines() == [
        "mpido: out/summary.json exists: choose another --out, or give --overwrite"
    ]
    assert (tmp_path / "out/report.html").read_text(encoding="utf-8") == page


def test_a_field_keeps_its_shape_coordinates_and_dates(tmp_path, oscillator):
    patterns = np.random.default_rng(0).normal(size=(2, 4, 6))
    patterns[:, 0, 0] = np.nan
    field = np.tensordot(oscillator(60).outputs, patterns, 1)
    coordinates = {"time": pd.date_range("2024-01-01", periods=60, freq="h"), "x": 10.0 * np.arange(6)}
    xr.Dataset({"u_mean": (("time", "y", "x"), field)}, coordinates).to_netcdf(tmp_path / "results.nc")
    done = mpido(
        "identify",
        "results.nc",
        "--states=2",
        "--sampler=none",
        "--forecast=3",
        "--figures=png",
        cwd=tmp_path,
    )
    out = tmp_path / "runs/identify-results"
    assert "cycles per hour" in done.stdout and (out / "figures/forecast-u_mean.png").exists()
    with xr.open_dataset(out / "predictions.nc", group="forecast") as forecast:
        np.testing.assert_array_equal(np.isnan(forecast["u_mean_upper"]), np.isnan(field[:3]))
        assert forecast["time"][0] == np.datetime64("2024-01-03T12") and forecast["x"][-1] == 50


@pytest.mark.parametrize("word", ["A=1,0;0,2", "a=[1 0; 0 2]", "A=[[1, 0], [0, 2]]"])
def test_matrices_are_typed_as_in_matlab_or_python(word):
    assert _assignments("--fix", [word], ["A"]) == {"A": [[1, 0], [0, 2]]}


@pytest.mark.parametrize("word", ["A=1,0;2", "A=", "Z=1", "A"])
def test_bad_matrices_are_refused(word):
    with pytest.raises(InputError, match="--fix"):
        _assignments("--fix", [word], ["A"])
