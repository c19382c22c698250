"""The layout of ranks changes no result."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from cluster.cases import SHAPES, as_words, evidences, results_of, summary_of
from support import mpido, on_ranks

from mpido.storage.folder import Folder, stored_marks

HERE = Path(__file__).parent
RUN = ["run", "obstacle", *as_words(SHAPES), "--no-report"]


@pytest.fixture(scope="module")
def layouts(tmp_path_factory):
    """Starting a rank costs more than its share of these runs, so one launch serves them all."""
    on_ranks(10, HERE / "on_fewer_ranks.py", folder := tmp_path_factory.mktemp("layouts"), 2, 3, 5, 7, 10)
    return folder


@pytest.mark.parametrize("ranks", [2, 3, 5, 7, 10])
def test_any_number_of_ranks_gives_the_evidences_and_maps_of_one(shapes, layouts, ranks):
    assert np.ptp(evidences(shapes)) > 0.01
    np.testing.assert_allclose(evidences(layouts / str(ranks)), evidences(shapes), rtol=0, atol=1e-4)
    with h5py.File(shapes / "results.nc") as one, h5py.File(layouts / str(ranks) / "results.nc") as many:
        for name in ("model_u_mean", "model_v_std", "u_truth"):
            np.testing.assert_allclose(many[name], one[name], atol=1e-5)


def test_checkpoints_from_split_grids_go_on_on_one_rank(run_here, shapes, layouts, tmp_path, cycles_run):
    longer = SHAPES | {"time.end": 0.5}
    split, whole = (shutil.copytree(run, tmp_path / run.name) for run in (layouts / "10", shapes))
    for out in (split, whole):
        run_here("obstacle", longer, out, resume=True)
    assert [cycle for _, cycle in cycles_run] == [1] * 10
    np.testing.assert_allclose(evidences(split), evidences(whole), rtol=0, atol=1e-4)


@pytest.mark.slow
def test_ranks_divide_many_readings_and_find_what_one_rank_does(tmp_path):
    on_ranks(4, "-m", "mpi4py", HERE / "many_readings.py", tmp_path)


def test_multigrid_on_two_by_two_ranks(shapes, tmp_path):
    options = "-pc_type gamg -da_processors_x 2 -ksp_converged_reason"
    done = mpido(*RUN, "--only", "circle", "-n", 4, "--petsc", options, "--out", tmp_path)
    assert "converged due to CONVERGED_ATOL" in done.stdout
    np.testing.assert_allclose(evidences(tmp_path), evidences(shapes)[:1], rtol=0, atol=1e-4)


def test_a_signal_to_one_rank_stops_a_split_grid_which_then_goes_on_exactly(tmp_path):
    longer = [*RUN, "--only=circle", "--set=time.end=0.75", "--out"]
    on_ranks(2, "-m", "mpido", *longer, tmp_path / "whole")
    fault = [HERE / "faulty.py", 1, "mpido.session.worker:Worker._cycle", 2, "SIGUSR1"]
    done = on_ranks(2, *fault, *longer, tmp_path / "cut", status=75)
    assert done.stderr.count("stopped on SIGUSR1, after cycle 1 of 3") == 1
    assert summary_of(tmp_path / "cut")["times"] == [0.25]
    assert stored_marks(Folder(tmp_path / "cut").checkpoints("circle"))[-1] == (1, 0)
    on_ranks(2, "-m", "mpido", *longer, tmp_path / "cut", "--resume")
    assert results_of(tmp_path / "cut") == results_of(tmp_path / "whole")


MEMBERS = """
import numpy as np
from mpi4py import MPI
from mpido.case.case import Case
from mpido.dynamics.interface import Batch
from mpido.dynamics.stepping import Stepper
from mpido.errors import Diverged

for name, side, inflow in (
    ("obstacle", "no_slip", "1 + sin(t) / 3"),  # which only the first rank holds
    ("obstacle", "no_slip", "Re / 80"),
    ("obstacle", "periodic", "Re / 80"),
    ("plankton", "free_slip", "1"),
):
    sides = {"boundaries.south": side, "boundaries.north": side, "boundaries.west.u": inflow}
    case = Case.load(name, {"grid.spacing": 0.5, **sides})
    found = []
    for comm in (MPI.COMM_SELF, MPI.COMM_WORLD):
        dynamics = case.candidates[case.chosen[0]].build(comm)
        values = np.linspace(50, 100, 4)[:, None][:, : len(dynamics.parameters)]
        members = Batch(dynamics.first_guess(values, 0.0), values)
        Stepper(dynamics).advance(members, 0.0, 4.0)
        found.append(dynamics.space.inner(members.fields, members.fields))
    assert bool(dynamics._redistribution.cache_info().misses) == ("t" not in inflow)
    np.testing.assert_allclose(*found, rtol=1e-11)

for factor in (1e4, np.nan):  # in one rank's member only
    members = Batch(dynamics.first_guess(values, 0.0), values)
    members.fields[-1] *= factor
    with np.testing.assert_raises(Diverged):
        Stepper(dynamics).advance(members, 0.0, 4.0)
"""


def test_members_held_whole_by_each_rank_move_and_blow_up_as_on_one_rank():
    on_ranks(3, "-m", "mpi4py", "-c", MEMBERS)


CLOSE_MEMBERS = """
import numpy as np
from mpi4py import MPI
from mpido.assimilation.filter import Assimilator
from mpido.case.case import Case
from mpido.discretisation import grid_dynamics
from mpido.dynamics.interface import Batch

case = Case.load("obstacle", {"grid.spacing": 0.5, "prior.kind": "kl", "do.modes": 4, "do.samples": 200})
model, found = case.candidates["circle"], []
for comm in (MPI.COMM_SELF, MPI.COMM_WORLD):
    assimilator = Assimilator(model, dynamics := model.build(comm), 0)
    prior, dynamics.prefers_members = assimilator.prior(0.0), True
    prior.state.fields[1:] /= 10
    prior.state.parameters[1:] /= 10
    rows = assimilator.forecast.advance(assimilator.stepper, prior, 1.0).state.fields
    found.append(dynamics.space.inner(rows, rows))
assert dynamics._redistribution.cache_info().misses
np.testing.assert_allclose(*found, rtol=0, atol=1e-9)

with dynamics.ensemble_parallel(Batch(dynamics.zeros(3), np.ones((3, 1)))):  # as when the rank has changed
    assert dynamics._redistribution.cache_info().currsize == 1

grid_dynamics.MOST_CACHED_CELLS = 0
ocean = {"layer": "rigid_lid", "depth": "x - 26", "coriolis": 0, "drag": {"rate": 0.1}}
for wind in (0, 0.1):  # which the first rank does not feel, having only land
    case = Case.from_tables({"grid": {"size": [32, 8], "spacing": 1}, "ocean": ocean | {"wind": {"u": wind}}})
    dynamics = case.truth.build(comm)
    assert bool(dynamics.forcings) == bool(wind and comm.rank)
    assert comm.allgather(dynamics.prefers_members) == [not wind] * 2
"""


def test_a_forecast_by_close_members_is_that_of_one_rank():
    on_ranks(2, "-m", "mpi4py", "-c", CLOSE_MEMBERS)
