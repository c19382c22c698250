"""Whole runs with a local analysis: on any ranks, through stops, and what is asked of them afterwards."""

import shutil

import numpy as np
import pytest
from cluster import large_ring
from cluster.cases import SHAPES, After, as_words, evidences, in_pieces, results_of, summary_of
from mpi4py import MPI
from support import mpido as command
from support import on_ranks

import mpido
from mpido.errors import Stopped
from mpido.storage.folder import Folder
from mpido.storage.hdf5 import open_netcdf
from mpido.workflows.finished_run import FinishedRun
from mpido.workflows.run import Options, run_case
from mpido.workflows.smooth import smooth_run

CYCLES, QUIET = 70, {"report": False, "quiet": True}
LOCAL_FLOW = SHAPES | {"filter.analysis": "local", "do.max_modes": 12, "time.end": 0.75}


@pytest.fixture(scope="module")
def ring(tmp_path_factory):
    mpido.run(large_ring.case(CYCLES), out=(folder := tmp_path_factory.mktemp("ring")), **QUIET)
    return folder


def test_with_no_settings_it_follows_the_truth_and_finds_the_forcing(ring):
    summary = summary_of(ring)
    unknown, weak = summary["models"].values()
    error, spread = (np.mean(summary["twin"][key][40:]) for key in ("rmse", "spread"))
    assert error < 0.28 and 0.7 < error / spread < 1.2
    forcing = unknown["parameters"]["F"]
    assert abs(forcing["mean"][-1] - 8) < 3 * forcing["std"][-1] < 0.2
    assert unknown["adequate"] and not weak["adequate"] and unknown["probability"][-1] > 0.99
    assert weak["learned"]["inflation"]["mean"][-1] > unknown["learned"]["inflation"]["mean"][-1] >= 1
    radius = mpido.open_results(ring).sel(model="unknown", setting="radius").isel(time=-1)
    assert 4 < radius.learned_value == unknown["learned"]["radius"]["mean"][-1] < 16
    assert 0 < radius.learned_error < 2


def test_smoothing_lowers_the_error_and_goes_on_after_a_stop(ring, tmp_path):
    case, cut = mpido.Case.from_tables(large_ring.case(CYCLES)), shutil.copytree(ring, tmp_path / "cut")
    smoothed, filtered = mpido.smooth(ring, case, **QUIET).load(), mpido.open_results(ring)
    error, spread = (float(own[20:-10].mean()) for own in (smoothed.rmse, smoothed.spread))
    assert error < 0.75 * filtered.rmse[20:-10].mean() and 0.6 < error / spread < 1.2
    np.testing.assert_allclose(smoothed.parameter_mean[0], filtered.parameter_mean[-1])

    def smooth(steps):
        smooth_run(FinishedRun(Folder(cut), MPI.COMM_SELF, Options(After(steps), True, False)), case)

    with pytest.raises(Stopped):
        smooth(CYCLES - 5)
    smooth(CYCLES - 5)
    np.testing.assert_array_equal(open_netcdf(Folder(cut).smoothed).X_mean, smoothed.X_mean)


def test_readings_are_suggested_where_they_bear_on_the_region(ring):
    found = mpido.suggest(ring, large_ring.case(CYCLES), region=[20, 24, 0, 1], leads=[0.05], report=False)
    assert (abs(found.chosen - 22) <= 6).all()
    assert found.information[0, abs(found.x - 22) > 20].max() < 0.05 * found.information.max()


def test_stops_change_nothing(tmp_path):
    def run(out, stop_signal, resume=False):
        run_case(case, MPI.COMM_SELF, out, Options(stop_signal, True, False), resume=resume)

    case = mpido.Case.from_tables(large_ring.case(9)).only(["unknown"])
    run(tmp_path / "whole", After(10**6))
    assert in_pieces(run, 8, tmp_path / "cut") > 1
    assert results_of(tmp_path / "cut") == results_of(tmp_path / "whole")


@pytest.mark.slow
def test_one_four_and_six_ranks_agree_on_a_system(tmp_path):
    for ranks in "146":
        on_ranks(ranks, large_ring.__file__, tmp_path / ranks)
    for ranks in "46":
        np.testing.assert_allclose(evidences(tmp_path / ranks), evidences(tmp_path / "1"), atol=1e-6, rtol=0)
        means = (open_netcdf(Folder(tmp_path / own).smoothed).X_mean for own in (ranks, "1"))
        np.testing.assert_allclose(*means, atol=1e-5)


@pytest.mark.slow
def test_one_four_and_six_ranks_agree_on_a_flow_to_which_a_candidate_is_added(run_here, tmp_path):
    run_here("obstacle", LOCAL_FLOW, tmp_path / "whole", only=["circle", "square"])
    words = ["--no-report", *as_words(LOCAL_FLOW)]
    command("run", "obstacle", "--only", "circle", *words, "--out", tmp_path / "split", "-n", 4)
    command("add", tmp_path / "split", "obstacle", "--only", "square", *words, "-n", 6)
    np.testing.assert_allclose(
        evidences(tmp_path / "split"), evidences(tmp_path / "whole"), atol=1e-4, rtol=0
    )
    assert (
        "radius.x"
        in command("report", tmp_path / "split").stdout + (tmp_path / "split/report.html").read_text()
    )
