"""Probabilities and intervals that allow for noise, the grid, misfit and failure."""

import json
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from engines import PLAIN, assimilator_of, filter_all, observations_of
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit
from scipy.stats import norm

import mpido
from mpido.assimilation.adequacy import InnovationSums, failed_tests
from mpido.assimilation.records import CycleRecord, Failure
from mpido.assimilation.verification import scored_cycle
from mpido.case.case import Case
from mpido.do.priors import _start_of_whole_periods
from mpido.selection.posterior import ModelPosterior
from mpido.selection.rival.contest import RivalScores, contest
from mpido.selection.stacking import best_weights
from mpido.selection.traits import Traits
from mpido.session.standings import Standings
from mpido.workflows.refine import next_refinements

BLANK = CycleRecord(0.0, 0.0, 0.0, 1, 0.0, 1, 0.0, {}, {}, [], [])


@dataclass
class Posterior(ModelPosterior):
    own: Traits = field(default_factory=Traits)

    @property
    def weights(self):
        return dict.fromkeys(self.records, 1.0)

    def traits(self, name):
        return self.own


def records_of(misses):
    """Return the records of forecasts that miss by (cycle, sensor), with errors of one."""
    sums, out, sensors = InnovationSums(), [], np.arange(misses.shape[1], dtype=np.uint64)
    for row in misses:
        sums = sums.plus(row, 0 * row, sensors, 0, 0.0)
        tests = {"chi_squares": sums.chi_squares(), "failed_tests": failed_tests(sums.p_values())}
        out.append(replace(BLANK, log_likelihood=norm.logpdf(row).sum(), **tests))
    return out


def test_numerical_noise_gives_nearly_the_average_of_bayes_rule_over_it():
    records = {
        name: [replace(BLANK, log_likelihood=gap, evidence_noise=2)] for name, gap in (("a", 2), ("b", 0))
    }
    exact = expit(2 + 8**0.5 * norm.ppf(np.linspace(0, 1, 10_001)[1:-1])).mean()
    assert (posterior := Posterior(records=records)).probabilities()[0, 0] == pytest.approx(exact, abs=0.01)
    assert posterior.limit() == "noise"


def test_two_models_that_are_equally_wrong_are_seldom_told_apart():
    rng, honest, nominal = np.random.default_rng(0), [], []
    for _ in range(40):
        noise = rng.standard_normal((40, 4))
        posterior = Posterior(records={"low": records_of(noise + 0.8), "high": records_of(noise - 0.8)})
        honest.append(posterior.probabilities()[:, -1].max() > 0.99)
        nominal.append(posterior.nominal_probabilities()[:, -1].max() > 0.99)
    assert sum(honest) <= 2 and sum(nominal) > 28 and posterior.limit() == "misfit"


def test_a_steady_lead_counts_however_wrong_the_leader_is():
    noise = np.random.default_rng(0).standard_normal((40, 50))
    posterior = Posterior(records={"near": records_of(noise + 2), "far": records_of(noise + 2.05)})
    assert not posterior.adequate("near") and posterior.probabilities()[0, -1] > 0.999


@pytest.mark.parametrize("lead", [0, 1, -1])
def test_physics_and_its_rival_are_told_apart_by_a_steady_lead_and_not_by_chance(lead):
    rng, stated = np.random.default_rng(0), []
    for noise in rng.standard_normal((20, 50, 4)):
        rival = RivalScores(10, 1, 160, norm.logpdf(noise[10:] - 0.8).sum(axis=1) - 3 * lead)
        found = contest(rival, Posterior(records={"a": records_of(noise + 0.8)}), list(range(50)))
        stated.append([found["probability"][-1], found["nominal_probability"][-1]])
    honest, nominal = np.abs(np.transpose(stated) - 0.5) > 0.49
    assert sum(nominal) > 14 and (sum(honest) > 17 if lead else sum(honest) <= 2)
    assert all((np.transpose(stated)[0] < 0.5) == (lead > 0)) or not lead


def test_a_true_model_keeps_plain_bayes_unless_its_grid_is_coarse():
    noise = np.random.default_rng(1).standard_normal((20, 18))
    posterior = Posterior(records={"true": records_of(noise), "other": records_of(noise + 0.3)})
    assert_allclose(posterior.probabilities(), posterior.nominal_probabilities())
    by_grid = [replace(posterior, own=Traits(cells)) for cells in (5, 10, 40)]
    coarse, medium, fine = (own.probabilities()[1, -1] for own in by_grid)
    assert coarse > medium > fine == pytest.approx(posterior.probabilities()[1, -1], rel=1e-3)
    assert by_grid[0].limit() == "grid"


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.lists(st.none() | st.integers(0, 11), min_size=3, max_size=3))
def test_the_failed_keep_their_shares_and_the_live_standings_agree(seed, ends):
    rng, ends = np.random.default_rng(seed), dict(zip("abcd", [None, *ends], strict=True))
    records = {name: records_of(rng.normal(rng.normal(), size=(12, 2)))[:end] for name, end in ends.items()}
    records["a"] = [replace(record, cells_across=rng.uniform(4, 12)) for record in records["a"]]
    failures = {name: Failure(0, "") for name, end in ends.items() if end is not None}
    posterior = Posterior(records=records, failures=failures, own=Traits(8.0))
    stated = np.c_[np.full(4, 0.25), posterior.probabilities()]
    assert_allclose(stated.sum(axis=0), 1)
    for row, end in zip(stated, ends.values(), strict=True):
        assert end is None or np.allclose(row[end:], row[end])
    live = Standings(posterior, {}).probabilities(12)
    assert_allclose([live[name] for name in posterior.alive], stated[[e is None for e in ends.values()], -1])


def test_an_interval_widens_with_a_bias_but_not_past_its_prior():
    noise, traits = np.random.default_rng(0).standard_normal((100, 4)), Traits(None, {"k": ("uniform", 0, 1)})
    found = []
    for bias in (0, 0.5, 50):
        records = [replace(record, parameters={"k": (0.9, 0.01)}) for record in records_of(noise + bias)]
        found.append((posterior := Posterior(records={"a": records}, own=traits)).parameter("k")[1][0, -1])
    assert found[0] == 0.01 and 0.03 < found[1] < 0.1 and found[2] == pytest.approx(12**-0.5)
    samples = posterior.widened("a", range(99, 100), 0.9 + 0.01 * noise.reshape(1, 1, -1))
    assert 0 < samples.min() < 0.5 < samples.max() < 1


def test_no_readings_make_a_parameter_surer_than_its_grid_allows():
    def deviation(cells, nominal, origin=0.0):
        traits = Traits(cells, {"k": ("uniform", origin + 50, origin + 100)})
        records = [replace(BLANK, parameters={"k": (origin + 70, nominal)})]
        return Posterior(records={"a": records}, own=traits).parameter("k")[1][0, -1]

    assert deviation(None, 1e-3) == 1e-3
    assert deviation(10, 1e-3) == pytest.approx(deviation(10, 1e-6), rel=1e-3)
    assert deviation(10, 1e-6) == pytest.approx(4 * deviation(20, 1e-6)) == pytest.approx(0.56)
    assert deviation(10, 1e-6, origin=1e6) < 0.6


@pytest.mark.parametrize("period", [4.1, 5.8, 9.0])
def test_a_prior_covers_whole_periods(period):
    times = np.linspace(0, 10, 525)
    first = _start_of_whole_periods(
        np.c_[np.cos(times * 2 * np.pi / period), np.sin(times * 2 * np.pi / period)]
    )
    assert abs(((10 - times[first]) / period + 0.5) % 1 - 0.5) < 0.01
    assert _start_of_whole_periods(np.c_[times, times**2]) == 0


def summary_of(case, tmp_path, capsys, readings=None):
    if readings is not None:
        pd.DataFrame(readings).to_csv(tmp_path / "readings.csv", index=False)
        case = case | {"observations": {"files": [str(tmp_path / "readings.csv")]}}
    results = mpido.run(case, out=tmp_path / "run", report=False, quiet=False)
    return results, json.loads((tmp_path / "run" / "summary.json").read_text()), capsys.readouterr().out


def test_a_failure_of_the_true_candidate_is_named_and_gives_no_certainty_to_another(tmp_path, capsys):
    case = {
        "equations": {"c": {"rate": "-c", "initial": 1}, "z": {"rate": "0", "initial": 1}},
        "do": {"samples": 200},
        "filter": PLAIN,
        "candidates": {
            "true": {"equations": {"z": {"rate": "0.4 * z^2"}}},
            "other": {"equations": {"c": {"rate": "-1.3 * c"}}},
        },
    }
    times = np.arange(1.0, 6)
    readings = {"time": times, "variable": "c", "value": np.exp(-times), "error": 0.05}
    results, summary, printed = summary_of(case, tmp_path, capsys, readings)
    true, other = (summary["models"][name]["probability"] for name in ("true", "other"))
    assert true[-1] == true[1] > 0.8 and other[-1] == pytest.approx(1 - true[-1])
    assert summary["limited_by"] == "failure" and np.isfinite(results["c_mean"]).all()
    assert printed.startswith("The question is open: true failed")
    assert "true by t = 3" in printed and "z runs away first" in printed, printed


def test_a_forecast_whose_tails_blow_up_is_tried_again_about_its_mean():
    case = {
        "equations": {"c": {"rate": "c^2 - c", "initial": 0.2, "scale": 1}},
        "prior": {"kind": "kl", "spread": 0.5},
        "do": {"samples": 500},
        "filter": {"method": "do", **PLAIN},
    }
    assimilator = assimilator_of(case)
    readings = observations_of(assimilator, time=[3.0, 4.0], variable="c", value=[0.02, 0.0], error=0.05)
    estimate, records = filter_all(assimilator, readings)
    assert [record.is_rough for record in records] == [True, False]
    assert estimate.state.fields[0, 0] == pytest.approx(0.005, abs=0.005)


@pytest.mark.parametrize("noise", [0, 0.05])
def test_the_chance_in_a_forecast_that_meets_no_readings_is_stated_later(noise):
    """Without noise that forecast is the prior's settling, and with noise it is the first of two legs."""

    def step(states, parameters, start, end):
        return (
            np.abs(states) + np.roll(states, 1, axis=1) ** 2 / 5 if start < (0.5 if noise else 0) else states
        )

    found = []
    for seed in range(12):
        case = {
            "seed": seed,
            "system": mpido.System(
                variables=["X"], initial=np.zeros(3), step=step, scale=1, time_scale=1, noise=noise
            ),
            "prior": {"kind": "kl", "spread": 1, "settle": 0 if noise else 1},
            "do": {"samples": 100, "modes": 4, "tolerance": 0},
            "filter": {"method": "members", "analysis": "global", "max_components": 1, **PLAIN},
        }
        assimilator = assimilator_of(case)
        readings = observations_of(assimilator, time=2.0, x=[0.0, 1, 2], variable="X", value=1.7, error=0.3)
        record = filter_all(assimilator, readings)[1][0]
        found.append((record.log_likelihood, record.evidence_noise))
    evidences, errors = np.transpose(found)
    assert 1 / 2 < errors.mean() / evidences.std(ddof=1) < 2


def test_members_that_lose_all_their_spread_leave_a_finite_noise():
    def step(states, parameters, start, end):
        return states * (start > 0.5)

    system = mpido.System(variables=["X"], initial=np.ones(3), step=step, scale=1, time_scale=1, noise=0.3)
    filtering = {"method": "members", "analysis": "global", **PLAIN}
    case = {"system": system, "prior": {"kind": "kl"}, "do": {"samples": 100}, "filter": filtering}
    assimilator = assimilator_of(case)
    readings = observations_of(assimilator, time=[1.0, 2], x=0.0, variable="X", value=0.1, error=0.3)
    assert np.isfinite([record.evidence_noise for record in filter_all(assimilator, readings)[1]]).all()


@pytest.mark.parametrize(("modes", "forcing", "is_lost"), [(2, 8, True), (10, 12, False)])
def test_a_filter_that_is_too_small_is_told_from_wrong_physics(tmp_path, capsys, modes, forcing, is_lost):
    def rate(states, parameters, time):
        ahead, behind, far_behind = (np.roll(states, shift, axis=1) for shift in (-1, 1, 2))
        return (ahead - far_behind) * behind - states + parameters["F"]

    case = {
        "system": mpido.System(
            variables=["X"], initial=np.full(10, 8.0), rate=rate, scale=3.6, time_scale=0.2
        ),
        "parameters": {"F": forcing},
        "prior": {"kind": "spun_up", "spin_up": 4},
        "time": {"end": 4, "every": 0.1},
        "do": {"modes": modes, "max_modes": modes, "samples": 200},
        "filter": {"analysis": "global", "max_components": 1},
        "truth": {
            "parameters": {"F": 8},
            "sensors": [{"variables": ["X"], "x": list(range(10)), "error": 0.3}],
        },
    }
    _, summary, printed = summary_of(case, tmp_path, capsys)
    assert not summary["models"]["model"]["adequate"] and summary["models"]["model"]["lost_track"] == is_lost
    assert printed.startswith("The filter is too small" if is_lost else "No candidate is adequate")


@pytest.mark.parametrize(
    ("method", "turn"), [("do", 2 * np.pi), ("particles", 2 * np.pi), ("do", 365), ("particles", 24)]
)
def test_an_angle_in_any_unit_is_found_across_the_seam_of_its_prior(tmp_path, capsys, method, turn):
    unit = turn / (2 * np.pi)
    case = {
        "equations": {"c": {"rate": "0", "initial": 0, "scale": 1}},
        "parameters": {"lag": {"uniform": [0, turn]}},
        "quantities": {"wave": {"formula": f"cos(t + lag / {unit})"}},
        "do": {"samples": 2000},
        "filter": {"method": method, **PLAIN},
    }
    times, lags = np.arange(1.0, 7), np.linspace(-np.pi, np.pi, 2000, endpoint=False)
    readings = {"time": times, "variable": "wave", "value": np.cos(times), "error": 0.1}
    likelihood = norm.pdf(np.cos(times), np.cos(times + lags[:, None]), 0.1).prod(axis=1)
    found = summary_of(case, tmp_path, capsys, readings)[1]["models"]["model"]
    assert found["log_evidence"][-1] == pytest.approx(np.log(likelihood.mean()), abs=0.2)
    lag = found["parameters"]["lag"]
    assert np.cos(lag["mean"][-1] / unit) > 0.999 and lag["at_bound"] is None
    assert lag["std"][-1] / unit == pytest.approx(np.sqrt(np.average(lags**2, weights=likelihood)), rel=0.2)


def test_a_candidate_that_failed_on_a_coarse_grid_is_tried_on_the_finer_one():
    case = Case.load("obstacle", {"grid.spacing": "auto"})
    leader, failed, *others = case.chosen
    records = {
        name: [replace(BLANK, log_likelihood=1.0 if name == leader else -99.0)] for name in case.chosen
    }
    posterior = Posterior(records=records | {failed: []}, failures={failed: Failure(0, "")})
    assert next_refinements(case, posterior) == {leader: 1, failed: 1} | dict.fromkeys(others, 0)


def test_a_lone_leader_is_refined_only_if_it_is_not_adequate():
    case = Case.load("obstacle", {"grid.spacing": "auto"})
    records = {name: [replace(BLANK, log_likelihood=-99.0)] for name in case.chosen}
    for failed, wanted in (([], None), (["bias"], 1)):
        records["circle"] = [replace(BLANK, log_likelihood=1.0, failed_tests=failed)]
        assert next_refinements(case, Posterior(records=records)).get("circle") == wanted


def test_a_parameter_that_only_spans_a_turn_is_no_angle():
    case = {"equations": {"c": {"rate": "-c / delay"}}, "parameters": {"delay": {"uniform": [1, 361]}}}
    assert not Case.from_tables(case).candidates["model"].angles


def test_a_posterior_that_piles_against_a_bound_says_so(tmp_path, capsys):
    case = {
        "equations": {"c": {"rate": "-k * c", "initial": 1}},
        "parameters": {"k": {"uniform": [1, 3]}},
        "do": {"samples": 500},
    }
    readings = {"time": [0.5, 1.0], "variable": "c", "value": np.exp([-0.45, -0.9]), "error": 0.02}
    _, summary, printed = summary_of(case, tmp_path, capsys, readings)
    assert (
        summary["models"]["model"]["parameters"]["k"]["at_bound"] == 1 and "k piles up against 1" in printed
    )


def test_a_tides_amplitude_and_phase_stay_within_their_priors():
    tide = {"M2": {"amplitude": "A", "phase": "lag"}}
    case = {
        "grid": {"size": [8000, 4000], "spacing": 1000},
        "parameters": {"A": {"uniform": [0.2, 1]}, "lag": {"uniform": [20, 200]}},
        "ocean": {
            "depth": 10,
            "coriolis": 0,
            "advection": False,
            "boundaries": {"west": {"kind": "open", "tides": tide}},
        },
        "prior": {"kind": "kl", "spread": 0.001},
        "do": {"samples": 1000},
    }
    assimilator, times = assimilator_of(case), 3600.0 * np.arange(1, 9)
    wanted = 0.1 * np.cos(2 * np.pi * times / 44714)
    readings = observations_of(
        assimilator, time=times, x=500.0, y=2000.0, variable="eta", value=wanted, error=0.03
    )
    estimate = assimilator.prior(0.0)
    for cycle in range(len(times)):
        estimate, record, _ = scored_cycle(assimilator, estimate, readings, cycle)
        points = np.array([1, 1j]) @ estimate.state.parameter_samples()
        assert np.abs(points).min() > 0.2 - 1e-9 and np.angle(points * 1j**-1).min() > np.radians(-70.001)
    assert Traits.of(assimilator.model).bound_met("A", *record.parameters["A"]) == 0.2


def test_a_prior_from_a_file_keeps_the_gap_between_its_clusters(tmp_path):
    rng = np.random.default_rng(0)
    members = rng.normal(size=400) + rng.choice([-10, 10], 400)
    xr.Dataset({"X": ("member", members)}).to_netcdf(tmp_path / "members.nc")
    case = {
        "equations": {"X": {"rate": "0", "scale": 10}},
        "prior": {"kind": "file", "file": str(tmp_path / "members.nc")},
        "do": {"samples": 2000},
    }
    state = assimilator_of(case).prior(0.0).state
    samples = state.fields[:, 0] @ state.coefficients
    assert np.abs(samples).std() == pytest.approx(np.abs(members).std(), rel=0.1)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.integers(2, 5))
def test_no_other_shares_beat_the_stacked_ones(seed, models):
    rng = np.random.default_rng(seed)
    errors = rng.standard_normal((models, 3)) @ rng.standard_normal((3, 20))
    best, others = (
        best_weights(errors @ errors.T),
        np.vstack([np.eye(models), rng.dirichlet([1] * models, 200)]),
    )
    assert best.min() >= 0 and best.sum() == pytest.approx(1)
    assert np.linalg.norm(best @ errors) <= np.linalg.norm(others @ errors, axis=1).min() + 1e-4


def test_two_models_that_err_both_ways_are_stacked(tmp_path, capsys):
    case = {
        "equations": {"c": {"rate": "speed", "initial": 0, "scale": 1, "noise": 0.3}},
        "forecast": {"leads": [2], "training": 2, "beyond": 2},
        "do": {"samples": 100},
        "filter": {"method": "do", **PLAIN},
        "candidates": {
            "slow": {"parameters": {"speed": 0.7}},
            "fast": {"parameters": {"speed": 1.2}, "equations": {"c": {"noise": 1}}},
        },
    }
    times = np.arange(1.0, 31)
    readings = {"time": times, "variable": "c", "value": times, "error": 0.01}
    results, summary, printed = summary_of(case, tmp_path, capsys, readings)
    forecast = summary["forecast"]
    assert (
        forecast["weighed_by"] == ["stacking"] and forecast["rmse"][0] < forecast["models"]["fast"]["rmse"][0]
    )
    assert forecast["weights"]["fast"] == pytest.approx([0.6], abs=0.01)
    assert results["c_mean"][-1] == pytest.approx(32, abs=0.02)
    assert "slow is the likeliest, but forecasts worse than fast at a lead of 2" in printed
