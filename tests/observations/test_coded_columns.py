"""Large tables keep repeated floats coded. Nothing that uses them may notice."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import mpido
from mpido.observations import coded_numbers
from mpido.observations.coded_numbers import CodedNumbers


@pytest.mark.parametrize(
    "how",
    [
        "std",
        "var",
        "mean",
        "median",
        "sum",
        "min",
        "max",
        "first",
        "last",
        "cumsum",
        "rank",
        "diff",
        "idxmax",
    ],
)
def test_groups_give_what_plain_floats_give(how):
    rng = np.random.default_rng(0)
    column = CodedNumbers(np.r_[rng.normal(size=5), np.nan], rng.integers(6, size=60))
    groups = rng.integers(4, size=60)
    ours, plain = (getattr(pd.Series(own).groupby(groups), how)() for own in (column, np.asarray(column)))
    assert_allclose(ours.to_numpy(float), plain.to_numpy(float))


def test_a_run_with_forecasts_and_a_report_is_the_same_on_coded_readings(tmp_path, monkeypatch):
    rng, times = np.random.default_rng(0), np.repeat(np.arange(1.0, 13), 20)
    table = pd.DataFrame(
        {"time": times, "x": np.tile(np.arange(20.0), 12), "variable": "state", "error": 0.3}
    )
    table["value"] = (np.exp(-times / 5) + rng.normal(0, 0.3, len(times))).round(1)

    def case(rate):
        return {"system": mpido.System(initial=np.ones(20), linear=lambda x, p, t: -rate * x)}

    def found(name):
        tables = {"candidates": {"slow": case(0.1), "fast": case(0.3)}, "forecast": {"leads": [1]}}
        mpido.run(tables, {"do.samples": 100}, observations=table, out=tmp_path / name, quiet=True)
        return json.loads((tmp_path / name / "summary.json").read_text())["forecast"]

    plain, coded = found("plain"), []
    monkeypatch.setattr(coded_numbers, "MANY_ROWS", 1)
    monkeypatch.setattr(CodedNumbers, "_groupby_op", spy(CodedNumbers._groupby_op, coded))
    assert found("coded") == plain and coded


def spy(method, calls):
    return lambda *arguments, **options: calls.append(options) or method(*arguments, **options)
