"""The data-driven rival of `mpido run`."""

import json
import tomllib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from mpi4py import MPI
from scipy.stats import multivariate_normal, norm

from mpido.assimilation.records import CycleRecord as Cycle
from mpido.assimilation.schedule import plan_schedule
from mpido.case.case import Case
from mpido.errors import InputError, Stopped
from mpido.identify import LinearModel, Record, candidate
from mpido.identify.candidate import Filters
from mpido.parallel.stopping import StopSignal
from mpido.selection.rival.contest import RivalScores, contest
from mpido.selection.rival.lineup import line_up
from mpido.selection.rival.scoring import Persistence, cycles_of, score_rival
from mpido.session.resume import begin
from mpido.storage.folder import Folder
from mpido.storage.manifest import CaseRecord, Manifest
from mpido.storage.summary import RunPosterior
from mpido.workflows.reweigh import reweigh
from mpido.workflows.run import Options, run_case

TURN = 0.97 * np.array([[np.cos(0.5), -np.sin(0.5)], [np.sin(0.5), np.cos(0.5)]])
CASE = """
[time]
end = 50
[parameters]
w = 0.5
[equations]
X = { rate = "-w * Y", initial = 3, scale = 1 }
Y = { rate = "w * X", initial = 0, scale = 1 }
[prior]
members = 20
[do]
modes = 2
samples = 200
[candidates]
true = {}
backwards.parameters.w = -0.5
[data_driven]
enabled = true
states = 2
training = 20
[[truth.sensors]]
variables = ["X", "Y"]
error = 0.2
"""


@pytest.fixture(autouse=True)
def one_short_chain(monkeypatch):
    monkeypatch.setattr(
        candidate, "SETTINGS", replace(candidate.SETTINGS, starts=1, chains=1, draws=50, warm_up=50)
    )


def truth_of(loadings, R):
    parts = 0.04 * np.eye(2), R, np.zeros(2), np.eye(2), np.zeros(len(R)), []
    return LinearModel(TURN, np.empty((2, 0)), loadings, *parts)


def table_of(y, times=None, /, **columns):
    """Each column of y is a sensor of X, with an instrument of its own."""
    times = np.arange(1.0, len(y) + 1) if times is None else times
    sensors = np.tile([f"s{k:02d}" for k in range(y.shape[1])], len(y))
    table = {"time": np.repeat(times, y.shape[1]), "variable": "X", "value": y.ravel(), "error": 0.1}
    return pd.DataFrame(table | {"instrument": sensors} | columns).dropna()


def planned(folder, table, observations=None, **settings):
    table.to_csv(folder / "readings.csv", index=False)
    tables = {
        "equations": {"X": {"rate": "-X", "initial": 1, "scale": 1}},
        "candidates": {"only": {}},
        "observations": {"files": ["readings.csv"], **(observations or {})},
        "data_driven": {"enabled": True, **settings},
    }
    return (case := Case.from_tables(tables, "case", folder)), plan_schedule(case), case.settings.data_driven


def test_the_filters_equal_the_kalman_filter_with_gaps_and_shared_errors():
    random = np.random.default_rng(0)
    loadings, shapes, y = (random.normal(size=size) for size in ((7, 2), (7, 3), (30, 7)))
    y[random.random(y.shape) < 0.2] = y[10:15] = np.nan
    exact = truth_of(loadings, shapes @ shapes.T + np.eye(7) + 0.1 * loadings @ loadings.T)
    filters, steps = Filters([truth_of(np.eye(2), 0.1 * np.eye(2))] * 3), np.r_[:10, 15:30]
    found = []
    for gap, row in zip(np.diff(steps, prepend=0), y[steps], strict=True):
        filters.advance(int(gap))
        found.append(filters.absorb(*(part[np.isfinite(row)] for part in (row, loadings, shapes))))
    np.testing.assert_allclose(found, exact.filter(Record(y).series).log_densities[steps], atol=1e-9)


def test_different_draws_are_averaged_as_densities():
    models = [truth_of(np.eye(2), size * np.eye(2)) for size in (0.1, 3.0)]
    models[1].offset[:], y = 2.0, np.array([0.5, 1.5])
    each = [multivariate_normal.pdf(y, model.offset, model.R + 2 * np.eye(2)) for model in models]
    assert Filters(models).absorb(y, np.eye(2), np.zeros((2, 0))) == pytest.approx(np.log(np.mean(each)))


def test_many_sensors_with_a_spike_come_near_the_true_model(tmp_path, oscillator):
    random = np.random.default_rng(3)
    loadings = random.normal(size=(20, 2))
    y = oscillator(70, noise=0).outputs @ loadings.T + 0.1 * random.normal(size=(70, 20))
    y[random.random(y.shape) < 0.1] = y[50] = np.nan
    best = truth_of(loadings, 0.01 * np.eye(20)).filter(Record(y).series).log_densities[40:].sum()
    y[20, 3] = 999
    scored = score_rival(*planned(tmp_path, table_of(y + 5), training=40, states=2))
    assert scored.readings == np.isfinite(y[40:]).sum()
    assert -0.15 < (sum(scored.log_likelihoods) - best) / scored.readings < 0.03


def test_logs_withheld_readings_and_the_future_change_nothing_but_the_jacobian(tmp_path, oscillator):
    y = oscillator(24).outputs.round(3)
    y[:14, 1][np.arange(14) != 2] = np.nan  # too few to be modelled
    plain = score_rival(*planned(tmp_path, table_of(y), training=14, states=1))
    aside = table_of(np.full((24, 1), 1e6), np.arange(24) + 0.5, lognormal=1, withheld=1)
    logged = pd.concat([table_of(np.exp(y[:20]), lognormal=1, withheld=0), aside[:20]])
    found = score_rival(*planned(tmp_path, logged, training=14, states=1))
    expected = plain.log_likelihoods[:6] - y[14:20].sum(axis=1)
    assert found.readings == 12 and not any(found.log_likelihoods[1::2])
    np.testing.assert_allclose(found.log_likelihoods[::2], expected, atol=0.3)  # rounding reroutes the chains


def test_it_widens_its_errors_when_the_readings_grow_noisier(tmp_path):
    sizes = np.repeat([0.1, 0.2], [12, 60])[:, None]
    y = sizes * np.random.default_rng(0).normal(size=(72, 30))
    scored = score_rival(*planned(tmp_path, table_of(y), training=12, states=1))
    assert np.mean(scored.log_likelihoods[10:]) / 30 == pytest.approx(
        norm.logpdf(y[22:], 0, 0.2).mean(), abs=0.1
    )


@pytest.mark.parametrize("walk", [True, False])
def test_persistence_comes_near_the_true_filter_despite_gaps_and_a_spike(tmp_path, walk):
    random, one = np.random.default_rng(1), np.eye(8)
    pushes = 0.3 * random.normal(size=(50, 8))
    y = (pushes.cumsum(axis=0) if walk else pushes) + 0.1 * random.normal(size=(50, 8))
    y[random.random(y.shape) < 0.2] = np.nan
    parts = 0.09 * walk * one, (0.01 if walk else 0.1) * one, np.zeros(8), 100 * one, np.zeros(8), []
    best = LinearModel(one, np.empty((8, 0)), one, *parts).filter(Record(y).series).log_densities[25:].sum()
    y[20, 3] = 1e30
    lineup = line_up(*planned(tmp_path, table_of(y)))
    persistence = Persistence(lineup, 1e-3)
    assert sum([persistence.cycle(c) for _, c in cycles_of(lineup)][25:]) == pytest.approx(best, abs=3)


def test_physics_in_which_nothing_happens_does_not_beat_it(tmp_path):
    random, names = np.random.default_rng(1), [f"X{k}" for k in range(5)]
    y = 0.3 * random.normal(size=(30, 5)).cumsum(axis=0) + 0.1 * random.normal(size=(30, 5))
    table_of(y, variable=names * 30).to_csv(tmp_path / "readings.csv", index=False)
    tables = tomllib.loads(CASE) | {
        "equations": {name: {"rate": "0", "initial": 0, "scale": 1} for name in names},
        "do": {"modes": 5, "samples": 200},
        "candidates": {"still": {}},
        "observations": {"files": ["readings.csv"]},
        "data_driven": {"enabled": True, "states": 1},
    }
    case = Case.from_tables(
        {k: v for k, v in tables.items() if k not in ("truth", "time", "parameters")}, "case", tmp_path
    )
    folder = run_case(case, MPI.COMM_SELF, tmp_path / "run", Options(quiet=True, report=False))
    found = json.loads(folder.summary.read_text())["data_driven"]
    assert found["probability"][-1] > 0.05 and found["persistence"] > 0.99


def test_a_column_that_no_formula_uses_tells_no_sensors_apart(tmp_path):
    table = table_of(np.ones((30, 2)), battery=np.repeat([12.1, 12.0], 30))
    assert line_up(*planned(tmp_path, table)).sensors.tolist() == [0, 1] * 30


def test_clocks_that_differ_a_little_share_a_step_and_gaps_keep_their_length(tmp_path):
    steps = np.r_[:15, 19:30]
    late = table_of(np.ones((26, 1)), 600.0 * steps + 7, instrument="late")
    lineup = line_up(*planned(tmp_path, pd.concat([table_of(np.ones((26, 1)), 600.0 * steps), late])))
    assert lineup.steps.tolist() == steps.repeat(2).tolist() and lineup.first_scored == 26


@pytest.mark.parametrize(
    ("table", "observations", "message"),
    [
        (table_of(np.ones((10, 1))), {}, "there are only 10"),
        (table_of(np.ones((30, 1)), np.arange(1, 31) ** 1.5), {}, "evenly spaced"),
        (table_of(np.ones((30, 1)), x=np.arange(30.0), y=0.0), {}, "stay in one place"),
        (table_of(np.ones((30, 1)), instrument=["old"] * 25 + ["new"] * 5), {}, "X of new is first read"),
        (table_of(np.ones((30, 1))), {"assimilate": False}, "a free run"),
    ],
)
def test_readings_that_it_cannot_use_are_refused(tmp_path, table, observations, message):
    with pytest.raises(InputError, match=f"case: data_driven: .*{message}"):
        begin(*planned(tmp_path, table, observations)[:2], Folder(tmp_path / "run"))
    assert not (tmp_path / "run").exists()


def test_the_contest_follows_bayes_rule_and_stops_where_a_candidate_retired():
    each = {"a": [-1, -2, -3], "b": [-2, -1, -1], "retired": [-9, -8]}
    weights = {"a": 1.0, "b": 2.0, "retired": 1.0}
    manifest = Manifest("", 1, CaseRecord("", {}), weights, [], False, [1, 2, 3], [0, 1, 2, 3], {}, [], None)
    records = {
        name: [Cycle(0, value, 0, 1, 0, 1, 0, {}, {}, [], []) for value in own] for name, own in each.items()
    }
    found = contest(
        RivalScores(1, 1, 2, [-2.0, -2.0]),
        RunPosterior(manifest, records=records, retired={"retired": 2}),
        manifest.times,
    )
    physics = (np.exp(-6) + 2 * np.exp(-4)) / (np.exp(-1) + 2 * np.exp(-2))
    assert found["nominal_probability"][-1] == pytest.approx(np.exp(-4) / (np.exp(-4) + physics))
    assert [(own["lead"], own["until"]) for own in found["models"].values()] == [(-1, 3), (2, 3), (-6, 2)]


class Late(StopSignal):
    """It rings once the rival's fit, which alone asks without the cost of saving, is under way."""

    pulses = 0

    def reason(self, saving=None):
        self.pulses += saving is None
        return "on a signal" if self.pulses > 20 else ""


def test_it_is_stopped_and_resumed_and_beats_wrong_physics_and_loses_to_the_truth(tmp_path, capsys):
    case, folder = Case.from_tables(tomllib.loads(CASE), "case", tmp_path), Folder(tmp_path / "run")
    with pytest.raises(Stopped, match="while fitting the rival"):
        run_case(case, MPI.COMM_SELF, folder.path, Options(Late()))
    assert folder.stopped.exists() and not Manifest.read(folder).finished
    run_case(case, MPI.COMM_SELF, folder.path, Options(), resume=True)
    assert "The physics beats having none: on the last 60 readings" in capsys.readouterr().out
    assert Manifest.read(folder).finished
    summary = json.loads(folder.summary.read_text())
    found, evidence = summary["data_driven"], summary["models"]["true"]["log_evidence"]
    leads = {name: own["lead"] for name, own in found["models"].items()}
    assert leads["true"] == pytest.approx(evidence[-1] - evidence[19] - found["log_evidence"][-1])
    assert leads["backwards"] < -50 and 3 < leads["true"] < 25
    assert "Against no physics" in folder.report.read_text()

    reweigh(folder, {"true": 1e-300}, Options(report=False))
    assert "The physics loses to having none" in capsys.readouterr().out
    assert json.loads(folder.summary.read_text())["data_driven"]["models"] == found["models"]
