"""A strait that two gauges drive, through the command."""

import numpy as np
import pandas as pd
import pytest
from mpi4py import MPI
from ocean.test_learning import run
from support import SHARED, needs_shared

from mpido.assimilation.filter import Assimilator
from mpido.assimilation.schedule import plan_schedule
from mpido.case.case import Case
from mpido.dynamics.interface import Batch
from mpido.session import cost

G, LENGTH, WIDTH, DEPTH = 9.81, 4e4, 1e4, 10
HOURS = 3600.0 * np.arange(37)


def strait(folder, datum):
    """Return a case whose readings are those of a slow, linear strait, where the level falls evenly."""
    west, east = 0.3 * np.sin(HOURS / 4e4), -0.1 * np.cos(HOURS / 3e4)
    for name, levels, place in (("west", west - datum, (1, WIDTH / 2)), ("east", east, (LENGTH, 0))):
        table = pd.DataFrame({"time": HOURS, "x": place[0], "y": place[1], "eta": levels})
        table.to_csv(folder / f"{name}.csv", index=False)
    inner = [
        {"time": HOURS, "x": x, "y": 5e3, "eta": west + (east - west) * x / LENGTH} for x in (5e3, 2.5e4)
    ]
    pd.concat(map(pd.DataFrame, inner)).to_csv(folder / "inner.csv", index=False)
    sides = {name: {"parent": str(folder / f"{name}.csv")} for name in ("west", "east")}
    sides["west"]["eta"] = "datum"
    return {
        "grid": {"size": [LENGTH, WIDTH], "spacing": 1250},
        "parameters": {"datum": {"normal": [0, 0.3]}},
        "ocean": {"depth": DEPTH, "coriolis": 1e-6, "drag": {"quadratic": 0.01}, "boundaries": sides},
        "observations": {"files": [str(folder / "inner.csv")], "errors": {"eta": 0.01}},
        "filter": {"noise_shapes": 5},
        "do": {"max_modes": 10, "samples": 200},
    }


def test_a_gauged_sea_starts_with_errors_that_its_parameters_do_not_decide(tmp_path):
    model = Case.from_tables(strait(tmp_path, 0.25)).candidates["model"]
    dynamics = model.build(MPI.COMM_SELF)
    state = Assimilator(model, dynamics, 0).prior(0.0).state
    level, error = (dynamics.space.to_output(state.fields, name)[:, 0, 4] for name in ("eta", "level_error"))
    assert model.method == "tangents" and abs(level[1]) == pytest.approx(0.3, rel=0.1)
    assert np.linalg.norm(level[2:]) > 0.3 and np.linalg.norm(error[2:]) > 0.01


@pytest.mark.parametrize("error", [0.01, "2 * doubt"])
def test_a_current_at_a_point_is_in_doubt_by_a_share_of_the_speed(tmp_path, error):
    tables = strait(tmp_path, 0)
    meters = {"time": 3600, "x": 2e4, "y": 5e3, "u": 9, "v": 9, "centimetres": 9, "patch": 9}
    pd.DataFrame([meters]).to_csv(tmp_path / "meters.csv", index=False)
    tables["observations"]["files"] += [str(tmp_path / "meters.csv")]
    tables["observations"]["errors"] |= {"u": error, "v": 0.01, "centimetres": 0.01, "patch": 0.01}
    tables["quantities"] = {
        "centimetres": {"formula": "100 * u"},
        "patch": {"formula": "u", "footprint": 3e3},
    }
    tables["parameters"]["doubt"] = 0.005 if error == 0.01 else {"lognormal": [0.005, 1e-4]}
    tables["ocean"]["initial"] = {"u": 0.3, "v": 0.4}
    case = Case.from_tables(tables | {"prior": {"kind": "given"}})
    model, schedule = case.candidates["model"], plan_schedule(case)
    assimilator = Assimilator(model, model.build(MPI.COMM_SELF), 0)
    state = assimilator.prior(0.0).state
    readings = assimilator.observation_model(schedule).against(state, 1)
    names = schedule.readings.table["variable"][schedule.rows(1)]
    found = dict(zip(names, readings.errors * readings.factors(state.parameters[:1])[0], strict=True))
    shares = {"u": 0.2, "v": 0.2, "centimetres": 20, "patch": 0, "eta": 0}
    assert found == pytest.approx({name: np.hypot(0.01, 0.5 * own) for name, own in shares.items()}, rel=1e-3)


def test_the_estimate_of_memory_counts_an_implicit_steps_stages(tmp_path):
    model = Case.from_tables(strait(tmp_path, 0)).candidates["model"]
    explicit = model.model_copy(update={"max_step": 30.0})
    stepper = Assimilator(model, model.build(MPI.COMM_SELF), 0).stepper
    rows = Batch(stepper.dynamics.zeros(11), np.zeros((11, 1)))
    stepper.step(rows, 0.0, 100.0)
    assert model.is_split and not explicit.is_split
    more = cost._memory(model)[0] - cost._memory(explicit)[0]
    assert 0.5 < more / stepper._stages.nbytes < 2


def test_the_estimate_of_memory_counts_the_fields_of_held_sides(tmp_path):
    model = Case.from_tables(strait(tmp_path, 0)).candidates["model"]
    hidden = len(model.build(MPI.COMM_SELF).layout.fields) - len(model.variables)
    assert 0 < hidden <= model.workload().hidden_fields <= 2 * hidden


@pytest.mark.slow
def test_a_gauges_datum_is_learned_alike_on_any_ranks(tmp_path):
    case = strait(tmp_path, 0.25)
    one, two = (run(tmp_path / str(ranks), case, ranks=ranks)[0] for ranks in (1, 2))
    datum = one["parameters"]["datum"]
    assert abs(datum["mean"][-1] - 0.25) < datum["std"][-1] < 0.04
    np.testing.assert_allclose(
        two["models"]["model"]["log_evidence"], one["models"]["model"]["log_evidence"], atol=1e-3
    )


@needs_shared
@pytest.mark.slow
def test_a_day_of_the_oresund_gives_the_current_that_no_gauge_sees(tmp_path):
    files = SHARED / "cases/oresund"
    changes = [f"mesh.relief={next((SHARED / 'data/coast').glob('gebco_2020_n56*'))}", "time.end=30 h"]
    changes += [f"ocean.boundaries.{side}.parent={files / side}.csv" for side in ("north", "south")]
    words = ["--only", "rotating", "--observations", files / "inner.csv", *(f"--set={c}" for c in changes)]
    summary, _ = run(tmp_path, "oresund", *words)
    n = summary["parameters"]["n"]
    assert abs(n["mean"][-1] - 0.031) < 2 * n["std"][-1] < 0.02  # DHI's
    assert np.hypot(*(summary["withheld"][name]["rmse"] for name in "uv")) < 0.25
