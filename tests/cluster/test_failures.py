"""Whatever goes wrong, the job ends, says why once, and loses nothing."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from cluster.cases import SHAPES, as_words, evidences, results_of, summary_of
from support import call, on_ranks

from mpido.cli.main import main
from mpido.errors import InputError, MpidoError
from mpido.parallel.mistakes import check_world
from mpido.storage import folder as folders
from mpido.storage.folder import Folder
from mpido.storage.holdings import read_posterior
from mpido.storage.manifest import Manifest
from mpido.workflows import run as running

FAULTY = Path(__file__).with_name("faulty.py")
RUN = ["run", "obstacle", "--only=circle", *as_words(SHAPES), "--no-report"]


# benchmarks/survival.py tries both faults in each of four phases.
@pytest.mark.parametrize(
    ("place", "fault"),
    [
        ("mpido.storage.segment_draft:_write_stretches", "raise"),
        ("mpido.dynamics.stepping:Stepper.step", "SIGKILL"),
    ],
)
def test_a_fault_on_one_rank_ends_them_all(tmp_path, place, fault):
    words = ["mpiexec", "-n", "2", sys.executable, FAULTY, "1", place, "1", fault, *RUN, "--out", tmp_path]
    done = call("sh", "-c", '! "$@"', "sh", *words, timeout=120)
    assert done.stderr.count("ZeroDivisionError: a planted fault") == (fault == "raise")
    assert not Manifest.read(Folder(tmp_path)).finished


def test_a_kill_while_a_checkpoint_is_written_loses_nothing(run_here, decay, twin, tmp_path):
    fault = [FAULTY, 0, "mpido.session.checkpoint:write_window", 60, "SIGKILL"]
    call(sys.executable, *fault, "run", decay, "-n", 1, "--checkpoint-every", 0, "--out", tmp_path, status=-9)
    assert list(tmp_path.rglob(".*.draft.h5")) and read_posterior(Folder(tmp_path)).cycles >= 1
    assert results_of(run_here(decay, {}, tmp_path, resume=True)) == results_of(twin)


def blowing_up(time):
    return f"max(t - {time}, 0) * 1000 * (1 + X**2)"


def test_candidates_that_diverge_around_a_hand_over_leave_the_others_alone(decay, twin, tmp_path):
    """Of three on two ranks, the second starts on one and ends on the other."""
    text = decay.read_text().replace(
        "plain = {}", f'plain = {{}}\nwild.definitions.push = "{blowing_up(1.5)}"'
    )
    (case := tmp_path / "wild.toml").write_text(text)
    done = on_ranks(2, "-m", "mpido", "run", case, "--out", tmp_path)
    plain, outliers, other = summary_of(tmp_path)["models"].values()
    assert (
        outliers["failed"]["time"] == 2
        and outliers["probability"][1:] == outliers["probability"][:1] * 3
        and "failed" in done.stdout
    )
    np.testing.assert_array_equal(evidences(tmp_path)[[0, 2]], evidences(twin))
    assert plain["probability"][-1] + other["probability"][-1] == pytest.approx(
        1 - outliers["probability"][0]
    )
    assert "report.html" in done.stdout and (tmp_path / "report.html").stat().st_size > 10_000


def test_a_run_fails_if_every_candidate_does(run_here, decay, tmp_path):
    with pytest.raises(MpidoError, match=r"every candidate failed \(other: the "):
        run_here(decay, {"candidates.other.definitions.push": blowing_up(1.5)}, tmp_path, ["other"])
    assert summary_of(tmp_path)["times"] == [1]


def test_a_failing_report_loses_no_result(twin, monkeypatch, capsys):
    monkeypatch.setattr("mpido.report.run.write_report", lambda *_: 1 / 0)
    running.Workspace(Folder(twin), None, running.Options(quiet=True)).conclude(read_posterior(Folder(twin)))
    assert "the results are stored, but the report failed" in capsys.readouterr().err


def test_bad_input_is_reported_once_under_mpiexec(tmp_path):
    done = on_ranks(2, "-m", "mpido", *RUN, "--set=do.mode=3", "--out", tmp_path / "out", status=2)
    assert len(done.stderr.splitlines()) == 1 and "do.mode" in done.stderr
    assert not (tmp_path / "out").exists()


def test_results_are_never_overwritten_unasked(run_here, decay, twin, tmp_path, capsys):
    out = shutil.copytree(twin, tmp_path / "out")
    (out / "notes.txt").write_text("mine")
    assert main(["run", str(decay), "-n", "2", "--out", str(out)]) == 2
    assert "already holds a run" in capsys.readouterr().err and results_of(out) == results_of(twin)
    run_here(decay, {"time.end": 1}, out, ["plain"], overwrite=True)
    assert summary_of(out)["times"] == [1] and not Folder(out).of("other").exists()
    assert (out / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("option", ["resume", "overwrite"])
def test_a_folder_that_is_not_ours_is_left_alone(run_here, decay, tmp_path, option):
    (tmp_path / "pieces").mkdir()
    (tmp_path / "pieces" / "thesis.tex").write_text("mine")
    with pytest.raises(InputError, match="pieces"):
        run_here(decay, {}, tmp_path, **{option: True})
    assert (tmp_path / "pieces" / "thesis.tex").exists()


def test_two_runs_cannot_share_a_folder(run_here, decay, twin, monkeypatch):
    monkeypatch.setattr(folders, "LOCK_PATIENCE", 0)
    with Folder(twin).locked(), pytest.raises(InputError, match="another run is using"):
        run_here(decay, {}, twin, overwrite=True)
    assert Manifest.read(Folder(twin)).finished


def test_many_worlds_of_one_rank_are_refused(monkeypatch):
    monkeypatch.delenv("PMI_SIZE", raising=False)
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "4")
    check_world(4)
    with pytest.raises(InputError, match="started 4 processes, but MPI sees each alone: give srun --mpi"):
        check_world(1)


def test_too_little_memory_is_refused_before_any_work(run_here, tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "1000")
    with pytest.raises(InputError, match=r"need about .* GB of memory, and have 1\.0 GB"):
        run_here("obstacle", {"grid.spacing": 0.005}, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_more_ranks_than_a_grid_can_take_are_refused(capsys):
    assert main([*RUN, "-n", "41"]) == 2
    assert "32 x 12 cells cannot be split over 41 ranks" in capsys.readouterr().err


def test_a_wrong_petsc_option_is_bad_input(run_here, tmp_path):
    with pytest.raises(InputError, match=r"PETSc refused .*gamgg"):
        run_here("obstacle", SHAPES | {"petsc": "-pc_type gamgg"}, tmp_path, ["circle"])


def can_mount():
    return shutil.which("unshare") and not subprocess.run(["unshare", "-rm", "true"]).returncode


@pytest.mark.skipif(not can_mount(), reason="a small disk needs a mount namespace")
@pytest.mark.parametrize("size", [90, 170])  # in a segment, and in the results
def test_a_full_disk_gives_one_message_and_damages_nothing(run_here, decay, twin, tmp_path, size):
    (disk := tmp_path / "disk").mkdir()
    script = f'mount -t tmpfs -o size={size}k none "$0"; "$@"; status=$?; cp -a "$0" "$0-copy"; exit $status'
    words = [sys.executable, "-m", "mpido", "run", decay, "-n", 1, "--checkpoint-every", 0, "--out", disk]
    done = call("unshare", "-rm", "sh", "-c", script, disk, *words, status=1)
    assert "No space left on device" in done.stderr.splitlines()[-1] and "Traceback" not in done.stderr
    assert read_posterior(Folder(copy := tmp_path / "disk-copy")).cycles >= 1
    assert results_of(run_here(decay, {}, copy, resume=True)) == results_of(twin)
