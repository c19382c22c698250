"""A separate program as the model: the same answers as in Python, whatever befalls it or the run."""

import json
import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
from external.lorenz96_program import advance
from external.solver_cases import (
    ARGUMENTS,
    FIRST,
    MEMBERS,
    PROGRAM,
    is_running,
    summary_of,
    tables,
    write_case,
)
from support import ENVIRONMENT
from support import mpido as command

import mpido
from mpido.cli.main import main
from mpido.errors import InputError, MpidoError, Stopped
from mpido.session.worker import Worker

QUIETLY = {"quiet": True, "report": False}


def run(case, out, **options):
    mpido.run(case, out=out, allow_commands=True, **QUIETLY, **options)
    return summary_of(out)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    """A run in which the part of the file that mpido never sees feeds back on the rest."""
    folder = tmp_path_factory.mktemp("undisturbed")
    found = run(tables(folder, feedback=0.2, diary=str(folder / "diary")), folder / "out")
    return found, folder


def step(states, parameters, start, end):
    pairs = zip(states.tolist(), parameters["F"][:, 0].tolist(), strict=True)
    return np.array([advance(x, forcing, end - start) for x, forcing in pairs])


@pytest.mark.parametrize(
    "settings",
    [
        {"prior": {"spin_up": 1, "settle": 0.1}},
        pytest.param({"prior": {}}, marks=pytest.mark.slow),
        pytest.param({"prior": {"kind": "given"}}, marks=pytest.mark.slow),
        pytest.param({"filter": {"analysis": "global"}, "do": {"samples": 70}}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_a_program_gives_the_evidences_of_the_same_solver_as_a_step(tmp_path, settings):
    case = tables(tmp_path) | settings | {"candidates": {"mine": {}, "weak": {"parameters": {"F": 5}}}}
    case["truth"]["changes"] = {}
    case.setdefault("filter", {"analysis": "local"})  # a small step that settles would take the global one
    run(case, tmp_path / "program")
    del case["solver"]
    run(case | {"system": mpido.System(variables=["X"], initial=FIRST, step=step)}, tmp_path / "step")
    for name in ("mine", "weak"):
        program, python = (summary_of(tmp_path / kind, name) for kind in ("program", "step"))
        assert program["log_evidence"] == pytest.approx(python["log_evidence"], abs=1e-9)
        assert program["solver_failures"] == {"retried": 0, "replaced": 0}


def test_each_member_goes_on_from_its_own_file_and_nothing_is_left_behind(undisturbed):
    _, folder = undisturbed
    calls = [json.loads(line) for line in (folder / "diary").read_text().splitlines()]
    later = [call for call in calls if call["end"] > 0.15]
    assert len(later) == 2 * MEMBERS and all(call["owner"] == call["member"] for call in later)
    assert not list(folder.rglob("scratch"))


def test_a_stopped_run_resumes_with_its_members_files_or_goes_back_if_one_is_damaged(
    tmp_path, undisturbed, monkeypatch, capsys
):
    case, out, cycle = tables(tmp_path, feedback=0.2), tmp_path / "out", Worker._cycle

    def stop_before_the_third(worker, name, number, schedule):
        if number == 2:
            raise Stopped
        return cycle(worker, name, number, schedule)

    with monkeypatch.context() as patch, pytest.raises(Stopped):
        patch.setattr(Worker, "_cycle", stop_before_the_third)
        run(case, out)
    shutil.copytree(out, damaged := tmp_path / "damaged")
    assert run(case, out, resume=True)["log_evidence"] == undisturbed[0]["log_evidence"]
    assert "damaged" not in capsys.readouterr().err
    (file,) = damaged.glob("pieces/model-*/checkpoints/000002-*.members/member-1.nc")
    file.write_bytes(file.read_bytes()[:-1] + b"\1")
    assert run(case, damaged, resume=True)["log_evidence"] == undisturbed[0]["log_evidence"]
    assert "is damaged: going back" in capsys.readouterr().err


@pytest.mark.slow
def test_forecasts_aside_leave_the_members_files_as_they_were(tmp_path, undisturbed):
    found = run(tables(tmp_path, {"forecast.leads": [0.1, 0.2]}, feedback=0.2), tmp_path / "out")
    assert found["log_evidence"] == undisturbed[0]["log_evidence"]
    assert found["solver_failures"]["retried"] == 0


@pytest.mark.slow
def test_a_long_run_holds_no_more_files_than_a_short_one(tmp_path, monkeypatch):
    counts, cycle = [], Worker._cycle

    def count_files(*given):
        counts.append(len(list(tmp_path.glob("out/pieces/model-*/**/member-*.nc"))))
        return cycle(*given)

    monkeypatch.setattr(Worker, "_cycle", count_files)
    case = write_case(tmp_path, {"time.end": 1.0})
    words = ["run", str(case), "-n1", "--checkpoint-every=0", "--no-report", f"--out={tmp_path / 'out'}"]
    assert main([*words, "--allow-commands"]) == 0
    assert max(counts) == counts[3] == 3 * MEMBERS  # two checkpoints, and the files in use


FAULTS = {
    "crash": "ended with status 3, after printing 'CFL number too large'",
    "nan": "returned NaN or fill values, in 1 of 16 entries",
    "segfault": "was ended by signal 11",
    "truncate": "left a file in which X cannot be read",
    "idle": "ended without writing",
    "hang": "had not ended after",
}


@pytest.mark.parametrize(
    "fault", ["nan", *(pytest.param(name, marks=pytest.mark.slow) for name in FAULTS if name != "nan")]
)
def test_a_member_that_fails_once_is_tried_again_and_changes_nothing(tmp_path, undisturbed, fault, capsys):
    files = {"once": str(tmp_path / "once"), "processes": str(tmp_path / "processes")}
    changes = {"solver.timeout": 2} if fault == "hang" else {}
    case = tables(tmp_path, changes, feedback=0.2, fault=fault, victims=[2], at=0.2, **files)
    found = run(case, tmp_path / "out")
    assert found["log_evidence"] == undisturbed[0]["log_evidence"]
    assert found["solver_failures"] == {"retried": 1, "replaced": 0}
    assert FAULTS[fault] in capsys.readouterr().err
    (log,) = tmp_path.glob("out/pieces/model-*/failures/*")
    assert "CFL number too large" in log.read_text() and log.stat().st_size < 60_000
    if fault == "hang":
        processes = (tmp_path / "processes").read_text().split()
        assert len(processes) == 2 and not any(map(is_running, processes))


@pytest.mark.parametrize(
    "at", [pytest.param(0.0, marks=pytest.mark.slow), 0.2], ids=["in the spin-up", "in a cycle"]
)
def test_a_member_that_keeps_failing_is_replaced_and_counted(tmp_path, at):
    diary = tmp_path / "diary"
    found = run(tables(tmp_path, fault="crash", victims=[2], at=at, diary=str(diary)), tmp_path / "out")
    assert found["solver_failures"] == {"retried": 1, "replaced": 1}
    assert np.isfinite(found["log_evidence"]).all() and not found["failed"]
    assert len(list(tmp_path.glob("out/pieces/model-*/failures/*"))) == 2
    calls = [json.loads(line) for line in diary.read_text().splitlines()]
    assert next(c["owner"] for c in calls if c["member"] == 2 and c["end"] > at) not in (-1, 2)


def test_too_many_failures_fail_that_candidate_alone_with_the_cause(tmp_path):
    case = tables(tmp_path, {"candidates.sound": {}}, fault="crash", victims=[1, 2, 3], at=0.2)
    failure = run(case, tmp_path / "out")["failed"]
    assert failure["time"] == pytest.approx(0.2) and FAULTS["crash"] in failure["reason"]
    assert os.path.isfile(failure["reason"].rpartition("see ")[2])  # noqa: PTH113
    assert len(list(tmp_path.glob("out/pieces/model-*/failures/*"))) == 4  # the third was not tried
    assert summary_of(tmp_path / "out", "sound")["probability"][-1] == pytest.approx(0.5, abs=0.1)


def test_a_truth_that_fails_ends_the_run_with_the_cause(tmp_path):
    case = tables(tmp_path, {"truth.changes.solver.constants.victims": [0]}, fault="nan", at=0.1)
    with pytest.raises(MpidoError, match=r"truth diverged.*returned NaN"):
        run(case, tmp_path / "out")


@pytest.mark.parametrize("signal", [pytest.param(9, id="killed"), pytest.param(15, marks=pytest.mark.slow)])
def test_a_run_that_is_ended_in_a_call_leaves_no_process_and_resumes_on_other_ranks(
    tmp_path, undisturbed, signal
):
    processes, out = tmp_path / "processes", tmp_path / "out"
    files = {"once": str(tmp_path / "once"), "processes": str(processes)}
    case = write_case(tmp_path, feedback=0.2, fault="hang", victims=[3], at=0.2, **files)
    words = ["run", case, "--allow-commands", "--no-report", "--checkpoint-every=0", "--out", out]
    with subprocess.Popen([sys.executable, "-m", "mpido", *map(str, words), "-n1"], env=ENVIRONMENT) as first:
        wait_until(lambda: processes.exists() and len(processes.read_text().split()) == 2)
        first.send_signal(signal)
        assert first.wait(10) == {9: -9, 15: 75}[signal]
    if signal == 9:
        wait_until(lambda: not any(map(is_running, processes.read_text().split())), 20)
    assert not any(map(is_running, processes.read_text().split()))
    command(*words, "--resume", "-n", 2)
    assert summary_of(out)["log_evidence"] == pytest.approx(undisturbed[0]["log_evidence"], abs=1e-9)
    assert not list(out.rglob("scratch"))


def test_paths_and_parameters_reach_the_program_as_text(tmp_path, monkeypatch):
    odd = """it's "odd" $(touch planted) `touch planted`; {end} *"""
    (folder := tmp_path / odd).mkdir()
    monkeypatch.chdir(folder)
    shutil.copy(PROGRAM[-1], folder / f"{odd}.py".replace("{end}", ""))
    words = [
        *PROGRAM[:-1],
        f"{odd}.py".replace("{end}", ""),
        *ARGUMENTS,
        "a b",
        "$HOME",
        "{other}",
        "T={end}",
    ]
    changes = {"solver.command": words, "solver.state": "restart.nc", "parameters.closure": odd}
    run(write_case(folder, changes | {"time.end": 0.1}, diary="diary"), folder / "out")
    last = json.loads((folder / "diary").read_text().splitlines()[-1])
    assert last["words"] == ["a b", "$HOME", "{other}", "T=0.1"] and last["given"]["closure"] == odd
    assert not list(tmp_path.rglob("planted"))


def test_nothing_starts_without_leave(tmp_path, undisturbed, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    case, finished = str(write_case(tmp_path, diary="diary")), tmp_path / "finished"
    shutil.copytree(undisturbed[1] / "out", finished)
    monkeypatch.setattr(subprocess, "Popen", lambda *given, **_: pytest.fail(f"it started {given}"))
    for words in (
        ["run", case],
        ["run", case, "-n1"],
        ["check", case],
        ["submit", case],
        ["rehearse", case, "-n1"],
        ["add", str(finished), case, "--set=candidates.other.parameters.F=7", "--only=other", "-n1"],
        ["smooth", str(finished), "-n1"],
        ["suggest", str(finished), "--about=state", "-n1"],
        ["suggest", str(finished), "--follow=0.4", "-n1"],
    ):
        assert main(words) == 2, words
        assert "add --allow-commands" in capsys.readouterr().err, words
    assert main(["scale", case]) == 2
    for function, given in ((mpido.run, case), (mpido.smooth, finished), (mpido.suggest, finished)):
        with pytest.raises(InputError, match="allow_commands=True"):
            function(given)
    with pytest.raises(InputError, match="allow_commands=True"):
        mpido.Case.load(case).truth.build(None)
    assert not list(tmp_path.glob("runs/*"))


@pytest.mark.slow
def test_a_finished_run_is_taken_up_again_with_leave(tmp_path, undisturbed):
    shutil.copytree(undisturbed[1] / "out", out := tmp_path / "out")
    assert mpido.suggest(out, about="state", leads=[0.1], report=False, allow_commands=True).data_vars
    assert np.isfinite(mpido.smooth(out, allow_commands=True, **QUIETLY).X_mean).all()
    other = ["--set=candidates.other.parameters.F=7", "--only=other", "--no-report", "-n1"]
    assert main(["add", str(out), str(write_case(tmp_path)), *other, "--allow-commands"]) == 0
    assert np.isfinite(summary_of(out, "other")["log_evidence"]).all()
    assert not list(out.rglob("failures"))


def test_a_changed_program_is_not_resumed_but_a_changed_time_limit_is(tmp_path):
    shutil.copy(PROGRAM[-1], program := tmp_path / "advance.py")
    changes = {"solver.command": [*PROGRAM[:-1], "advance.py", *ARGUMENTS], "time.end": 0.1}
    run(case := write_case(tmp_path, changes), tmp_path / "out")
    run(case, tmp_path / "out", resume=True, changes={"solver.timeout": "1 h"})
    program.write_text(program.read_text().replace("16, 0.05", "16, 0.01"))
    with pytest.raises(InputError, match=r"the program advance\.py has changed"):
        run(case, tmp_path / "out", resume=True)
