"""The filter for dense maps, on a sea that mpido did not make."""

import json

import numpy as np
import pandas as pd
import pytest
import tomli_w
import xarray as xr
from mpi4py import MPI
from ocean.sea_of_maps import CORIOLIS, NOISE, SPACING, STEP, case_of, currents, random_field, table_of
from ocean.test_learning import run
from support import mpido

from mpido import suggest
from mpido.assimilation.filter import Assimilator
from mpido.assimilation.schedule import plan_schedule
from mpido.case.case import Case
from mpido.storage.suggestions import chosen_readings

SIDE = 16


@pytest.fixture(scope="module")
def truth():
    return currents(24, SIDE, seed=0)


def cycles(folder, table, tables):
    """Yield the assimilator, and each cycle's state, record and details."""
    table.to_csv(folder / "maps.csv", index=False)
    case = Case.from_tables(tables, folder=folder)
    assimilator = Assimilator(case.candidates["model"], case.candidates["model"].build(MPI.COMM_SELF), 0)
    estimate, observations = assimilator.prior(0.0), assimilator.observation_model(plan_schedule(case))
    for cycle in range(len(observations.schedule.times)):
        estimate, record, details = assimilator.cycle(estimate, observations, cycle)
        yield assimilator, estimate, record, details


def test_the_rotation_the_noise_and_the_field_are_learned_with_no_setting(tmp_path, truth):
    table_of(truth, missing=0.1).to_csv(tmp_path / "maps.csv", index=False)
    case = case_of(SIDE, coriolis="turning") | {"parameters": {"turning": {"uniform": [2e-5, 1.5e-4]}}}
    case["forecast"] = {"leads": [STEP, 3 * STEP], "training": 14}
    case["observations"]["withhold_share"] = 0.05
    summary, results = run(tmp_path, case)

    turning, noise = summary["parameters"]["turning"], summary["parameters"]["u_error"]
    assert abs(turning["mean"][-1] - CORIOLIS) < 3 * turning["std"][-1] < 0.3 * CORIOLIS
    assert 0.5 * NOISE < noise["mean"][-1] < 2 * NOISE
    forecast = summary["forecast"]
    assert np.all(np.array(forecast["rmse"]) < 0.7 * np.array(forecast["damped_persistence"]))
    assert all(0.8 < share < 0.97 for share in [*forecast["coverage"], summary["withheld"]["u"]["coverage"]])
    misses = results.u_mean[-1].transpose("x", "y").to_numpy() - truth[-1].real
    assert np.sqrt(np.mean(misses**2)) < 0.4 * truth[-1].real.std()
    assert "model_stress.size" in summary["models"]["model"]["learned"]


@pytest.mark.slow
def test_the_true_sign_wins_alike_on_any_ranks_and_after_more_maps_arrive(tmp_path, truth):
    table, case = table_of(truth[:7], missing=0.05), case_of(SIDE, viscosity=1.0)
    case["observations"]["files"] = str(tmp_path / "maps.csv")
    case["candidates"] = {"true": {}, "wrong": {"ocean": {"coriolis": -CORIOLIS}}}
    table[table["time"] <= 4 * STEP].to_csv(tmp_path / "maps.csv", index=False)
    run(tmp_path / "resumed", case)
    table.to_csv(tmp_path / "maps.csv", index=False)
    one = run(tmp_path / "resumed", case, "--resume")[0]["models"]
    split = run(tmp_path / "split", case, "--only", "true", ranks=4)[0]["models"]
    assert one["true"]["log_evidence"][-1] > one["wrong"]["log_evidence"][-1] + 10
    np.testing.assert_allclose(split["true"]["log_evidence"], one["true"]["log_evidence"], rtol=0, atol=1e-4)
    assert max(own["probability"][0] for own in one.values()) < 0.75  # of one map, scored by first guesses

    case["candidates"] = {"modes": {"do": {"modes": 5, "samples": 200}, "prior": {"kind": "kl"}}}
    (tmp_path / "more.toml").write_text(tomli_w.dumps(case))
    mpido("add", tmp_path / "resumed/out", tmp_path / "more.toml", "-n", 1, "--no-report")
    added = json.loads((tmp_path / "resumed/out/summary.json").read_text())["models"]
    assert added["true"]["log_evidence"] == one["true"]["log_evidence"]
    assert added["modes"]["log_evidence"][-1] < one["true"]["log_evidence"][-1]


@pytest.mark.slow
def test_a_missing_map_is_smoothed_and_a_gap_is_where_to_measure(tmp_path, truth):
    table = table_of(truth[:18])
    table = table[(table["time"] != 15 * STEP) | (table["x"] + table["y"] < 2 * SPACING)]
    table.to_csv(tmp_path / "maps.csv", index=False)
    case = case_of(SIDE) | {"grid": {"size": [24 * SPACING, SIDE * SPACING], "spacing": SPACING}}
    _, filtered = run(tmp_path, case)
    mpido("smooth", tmp_path / "out", "--no-report")
    smoothed = xr.load_dataset(tmp_path / "out/smoothed.nc")
    maps = (own.isel(time=14, x=slice(SIDE)).transpose("x", "y", ...) for own in (filtered, smoothed))
    (before, wide), (after, narrow) = (
        (np.mean((own.u_mean - truth[14].real) ** 2), own.u_std.mean()) for own in maps
    )
    assert after < 0.8 * before
    assert narrow < 0.9 * wide
    assert filtered.u_std[-1].isel(x=-1).min() > 2 * filtered.u_std[-1].isel(x=slice(2, 14)).mean()

    advice = suggest(tmp_path / "out", leads=[STEP], count=1, about="u", report=False)
    assert chosen_readings(advice, 0)["x"].item() > SIDE * SPACING


def test_components_that_are_read_at_different_places_are_followed(tmp_path, truth):
    table = table_of(truth[:3])
    apart = pd.concat(
        [table.drop(columns="v"), table.drop(columns="u").assign(x=table["x"] + 0.01 * SPACING)]
    )
    *_, (assimilator, _, _, details) = cycles(tmp_path, apart, case_of(SIDE))
    assert assimilator.model.takes_maps and details.scores[0].std() < 0.7 * truth[2].real.std()


def test_a_map_is_predicted_from_the_earlier_ones_alone(tmp_path, truth):
    """The third map is one before which the errors' statistics are fitted anew."""
    table = table_of(truth[:3])
    other = table.assign(u=table["u"].where(table["time"] < 3 * STEP, 3 * table["u"]))
    predictions = []
    for own in (table, other):
        *_, (_, _, record, details) = cycles(tmp_path, own, case_of(SIDE))
        values = own.loc[own["time"] == 3 * STEP, ["u", "v"]].to_numpy().sum()
        predictions.append(
            [values - details.scores[0].sum(), *details.scores[1], *np.ravel([*record.learned.values()])]
        )
    np.testing.assert_allclose(*predictions, rtol=1e-9)


def in_pieces(table):
    return table.assign(time=table["time"] + 60 * (table["y"] > SIDE / 2 * SPACING))


def with_a_wild_value(table):
    return table.assign(u=table["u"].mask(table.index == 2 * SIDE**2 + 100, 9.99))


def with_poor_sensors(table):
    is_poor = table.index % SIDE**2 % 90 == 40
    noise = 2 * is_poor * np.random.default_rng(0).standard_normal(len(table))
    long = table.assign(u=table["u"] + noise, error=np.where(is_poor, 2, NOISE))
    return long.melt(["time", "x", "y", "error"], var_name="variable")


def with_a_sparse_map(table):
    return table[(table["time"] != 5 * STEP) | (np.random.default_rng(0).random(len(table)) < 0.3)]


@pytest.mark.slow
def test_the_faults_of_real_maps_spoil_neither_the_forecast_nor_its_spread(tmp_path, truth):
    def last_scores(table):
        *_, (*_, details) = cycles(tmp_path, table, case_of(SIDE))
        return np.median(np.abs(details.scores[:2]), axis=1)

    clean = last_scores(table := table_of(truth[:8]))
    for spoil in (in_pieces, with_a_wild_value, with_poor_sensors, with_a_sparse_map):
        assert np.all(last_scores(spoil(table)) < 1.3 * clean), spoil.__name__


def test_each_site_turns_with_its_own_coriolis_parameter(tmp_path):
    """Free inertial circles. The mean parameter would leave a third of them unforecast."""
    y, times = SPACING * (np.arange(SIDE) + 0.6), STEP * np.arange(1, 4)[:, None, None]
    turning = CORIOLIS * (0.2 + 1.6 * y / (SIDE * SPACING))
    table = table_of(0.3 * np.exp(-1j * turning * (times - STEP)) * np.ones((SIDE, 1)))
    wind = {"kind": "stress", "size": 0.01, "length": 2e4, "memory": "1 h"}
    case = case_of(
        SIDE, coriolis=f"{CORIOLIS} * (0.2 + 1.6 * y / {SIDE * SPACING})", drag={}, random={"wind": wind}
    )
    case["filter"], case["observations"]["errors"] = {"process_noise": False}, {"u": NOISE, "v": NOISE}
    *_, (*_, details) = cycles(tmp_path, table, case)
    assert np.sqrt(np.mean(details.scores[0] ** 2)) < 2 * NOISE


@pytest.mark.slow
def test_eddies_that_a_layer_cannot_make_are_followed_without_a_runaway(tmp_path):
    """The level drifts smoothly, and is mapped daily in a closed basin whose waves nothing damps."""
    rng, days = np.random.default_rng(0), np.arange(16)[:, None, None]
    level = (random_field(rng, 2e4, 0.05)[:SIDE, :SIDE] * np.exp(0.15j * days)).real + 0.003 * np.arange(SIDE)
    table = table_of(10 * level + 0j).assign(time=lambda own: own["time"] * 12, eta=lambda own: own["u"] / 10)
    case = case_of(SIDE, layer="reduced_gravity", reduced_gravity=0.02, thickness=200, drag={}, boundaries={})
    *_, (*_, details) = cycles(tmp_path, table.drop(columns=["u", "v"]), case)
    assert np.sqrt(np.mean(details.scores[0] ** 2)) < 0.6 * np.sqrt(np.mean((level[-1] - level[-2]) ** 2))


def test_no_correction_crosses_land(tmp_path, truth):
    """A wall of one cell parts the sea, and only its west has readings."""
    case = case_of(24, depth=f"20 * (abs(x - {16.5 * SPACING}) > {SPACING / 2})")
    ((assimilator, estimate, *_),) = cycles(tmp_path, table_of(truth[:1]), case)
    u = assimilator.dynamics.space.to_output(estimate.state.fields, "u")[0]
    assert np.abs(u[15, :SIDE]).mean() > 0.03
    assert not u[18:].any()


def test_corrections_from_the_sea_level_alone_are_geostrophic(tmp_path):
    """Only the layer's own eddies are uncertain, as a weak drag leaves them after slow random winds."""
    level = currents(1, 24, seed=1).real
    table = table_of(level + 0j).rename(columns={"u": "eta"}).drop(columns="v")
    wind = {"kind": "stress", "size": 0.1, "length": 3e4, "memory": "30 d"}
    case = case_of(
        24, layer="reduced_gravity", reduced_gravity=0.5, drag={"rate": 1e-6}, random={"wind": wind}
    )
    case |= {"filter": {"process_noise": False}}
    case["observations"]["errors"] = {"eta": 0.05}
    ((assimilator, estimate, *_),) = cycles(tmp_path, table, case)
    u, v, eta = (
        assimilator.dynamics.space.to_output(estimate.state.fields, name)[0] for name in ("u", "v", "eta")
    )
    east, north = np.gradient(9.81 / CORIOLIS * eta, SPACING)
    found, balanced = ((a + 1j * b)[3:-3, 3:-3].ravel() for a, b in ((u, v), (-north, east)))
    assert np.linalg.norm(found - balanced) < 0.35 * np.linalg.norm(balanced)


@pytest.mark.parametrize(
    ("settings", "columns", "drift", "takes_maps"),
    [
        ({}, SIDE, 0, True),
        ({"do": {"modes": 20}}, SIDE, 0, False),
        ({"filter": {"analysis": "global"}}, SIDE, 0, False),
        ({"filter": {"process_noise": False}}, SIDE, 0, False),
        ({"grid": {"size": [7 * SPACING] * 2, "spacing": SPACING}}, SIDE, 0, False),
        ({}, 5, 0, False),
        ({}, SIDE, 0.01, False),
    ],
)
def test_maps_are_told_from_swaths_and_stations(tmp_path, truth, settings, columns, drift, takes_maps):
    table = table_of(truth[:3, :columns])
    table.assign(x=table["x"] + drift * table["time"]).to_csv(tmp_path / "maps.csv", index=False)
    assert (
        Case.from_tables(case_of(SIDE) | settings, folder=tmp_path).candidates["model"].takes_maps
        == takes_maps
    )
