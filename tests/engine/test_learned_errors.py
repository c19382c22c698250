"""An error that nothing gives is learned."""

import json

import numpy as np
import pandas as pd
import pytest
import tomli_w
from scipy import integrate, stats
from support import mpido

from mpido.case.case import Case

DECAY = {
    "equations": {"a": {"rate": "-0.1 * a", "initial": 5}},
    "filter": {"process_noise": False, "outlier_rate": 0},
    "observations": {"files": "readings.csv"},
}
TIMES = np.arange(1, 21.0)
MISSES = 0.3 * np.random.default_rng(0).standard_normal(len(TIMES))


@pytest.fixture
def folder(tmp_path):
    table = pd.DataFrame({"time": TIMES, "a": 5 * np.exp(-0.1 * TIMES) + MISSES})
    table.to_csv(tmp_path / "readings.csv", index=False)
    return tmp_path


def test_its_evidence_and_its_size_are_those_of_the_integral_and_an_added_candidate_shares_it(folder):
    case = DECAY | {"candidates": {"first": {}}}
    (folder / "case.toml").write_text(tomli_w.dumps(case))
    mpido("run", folder / "case.toml", "-n", 1, "--out", folder / "out", "--no-report")
    (folder / "readings.csv").unlink()
    (folder / "more.toml").write_text(tomli_w.dumps(DECAY | {"candidates": {"second": {}}}))
    mpido("add", folder / "out", folder / "more.toml", "-n", 1, "--no-report")
    summary = json.loads((folder / "out/summary.json").read_text())

    errors = np.linspace(0.05, 1.5, 2000)
    joint = stats.lognorm(1.5, scale=0.1).pdf(errors) * stats.norm(0, errors[:, None]).pdf(MISSES).prod(
        axis=1
    )
    evidence = integrate.trapezoid(joint, errors)
    for own in summary["models"].values():
        assert own["log_evidence"][-1] == pytest.approx(np.log(evidence), abs=0.15)
    size = integrate.trapezoid(joint * errors, errors) / evidence
    assert summary["parameters"]["a_error"]["mean"][-1] == pytest.approx(size, rel=0.03)


@pytest.mark.parametrize(
    ("observations", "parameters", "prior"),
    [
        ({"errors": {"a": "auto"}}, {}, (0.1, 1.5)),
        ({"files": [{"path": "readings.csv", "error": "auto"}], "errors": {"a": 1}}, {}, (0.1, 1.5)),
        ({"error_guesses": {"a": 2}}, {}, (2, 1.5)),
        ({}, {"a_error": {"lognormal": [3, 0.2]}}, (3, 0.2)),
        ({"errors": {"a": 1}}, {}, None),
    ],
)
def test_what_the_user_says_comes_first(folder, observations, parameters, prior):
    tables = DECAY | {"observations": DECAY["observations"] | observations, "parameters": parameters}
    found = Case.from_tables(tables, folder=folder).candidates["model"].uncertain
    assert {name: own.lognormal for name, own in found.items()} == ({"a_error": prior} if prior else {})


def test_readings_that_do_not_vary_give_a_guess_by_their_size(folder):
    pd.DataFrame({"time": np.arange(1, 101), "a": 12.3}).to_csv(folder / "readings.csv", index=False)
    assert Case.from_tables(DECAY, folder=folder).settings.observations.error_guesses == {"a": 1}
