"""An error that nothing gives is learned."""

import json

import numpy as np
import pandas as pd
import pytest
import tomli_w
from engines import PLAIN, assimilator_of, filter_all
from scipy import integrate, special, stats
from support import mpido

from mpido.assimilation.schedule import plan_schedule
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
    ("prior", "density", "size", "cycles", "each"),
    [
        ({"lognormal": [0.1, 1.5]}, stats.lognorm(1.5, scale=0.1), 0.3, 3, 400),
        ({"lognormal": [0.1, 1.5]}, stats.lognorm(1.5, scale=0.1), 8, 3, 400),  # beyond every sample
        ({"uniform": [0.1, 1]}, stats.uniform(0.1, 0.9), 1.3, 3, 400),
        ({"normal": [1, 0.3]}, stats.norm(1, 0.3), 0.3, 3, 400),
        ({"lognormal": [0.1, 1.5]}, stats.lognorm(1.5, scale=0.1), 0.3, 20, 1),  # a long tail lasts
    ],
)
def test_a_mixture_gives_the_integral_too(tmp_path, prior, density, size, cycles, each):
    misses = size * np.random.default_rng(0).standard_normal(cycles * each)
    pd.DataFrame({"time": np.repeat(1 + np.arange(cycles), each), "a": 5 + misses}).to_csv(
        tmp_path / "readings.csv", index=False
    )
    tables = {
        "equations": {"a": {"rate": "0", "initial": 5}},
        "parameters": {"s": prior},
        "prior": {"kind": "kl", "spread": 1e-6},
        "do": {"samples": 200},
        "filter": {"method": "do", "max_components": 1, **PLAIN},
        "observations": {"files": "readings.csv", "errors": {"a": "s"}},
    }
    assimilator = assimilator_of(case := Case.from_tables(tables, folder=tmp_path))
    records = filter_all(assimilator, assimilator.observation_model(plan_schedule(case)))[1]

    errors, step = np.linspace(0.1, 10, 100_000, retstep=True)
    logs = (
        density.logpdf(errors)
        - len(misses) * np.log(errors * np.sqrt(2 * np.pi))
        - misses @ misses / errors**2 / 2
    )
    mean = (shares := special.softmax(logs)) @ errors
    found, deviation = records[-1].parameters["s"], np.sqrt(shares @ (errors - mean) ** 2)
    assert found == pytest.approx((mean, deviation), abs=deviation / 3)
    assert sum(record.log_likelihood for record in records) == pytest.approx(
        special.logsumexp(logs) + np.log(step), abs=1
    )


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
