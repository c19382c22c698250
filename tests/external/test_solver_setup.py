"""What a user is told while coupling a solver, and how its calls are launched."""

import select
import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
from external.solver_cases import ARGUMENTS, MEMBERS, PROGRAM, tables, write_case

from mpido import Case
from mpido.cli.main import main
from mpido.errors import InputError
from mpido.models.external.program import SUPERVISOR, Program
from mpido.models.external.solver_building import first_state
from mpido.models.external.solver_settings import SolverSettings
from mpido.models.external.time_limit import FIRST_LIMIT, TimeLimit
from mpido.parallel.permission import commands_allowed


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def program_of(folder, **settings):
    with commands_allowed(True):
        return Program(SolverSettings(state="restart.nc", variables=["X"], **settings), folder, lambda: False)


def test_check_calls_a_sound_solver_once(tmp_path, capsys):
    assert main(["check", str(write_case(tmp_path, diary="diary")), "--allow-commands"]) == 0
    assert "The solver of mine works" in capsys.readouterr().out
    assert len((tmp_path / "diary").read_text().splitlines()) == 1 and not list(tmp_path.glob(".mpido*"))


@pytest.mark.parametrize(
    ("program", "script", "mode", "said"),
    [
        ("./absent", "", 0o755, "there is no"),
        ("absent-from-any-path", "", 0o755, "it is not on PATH"),
        ("advance", "#!/bin/sh\n", 0o755, "write ./advance"),
        ("./advance", "#!/bin/sh\n", 0o644, "chmod +x"),
        ("./advance", "#!/bin/sh\r\n", 0o755, "end as in Unix"),
        ("./advance", "#!/bin/sh\necho no forcing >&2; exit 4", 0o755, "It printed:\n    no forcing"),
        ("./advance", "#!/bin/sh\n", 0o755, "without writing the file"),
        ("./advance", '#!/bin/sh\nrm "$1"', 0o755, "removed the file"),
        ("./advance", '#!/bin/sh\necho 1 > "$1"', 0o755, "X cannot be read"),
        ("./advance", '#!/bin/sh\ncp short.nc "$1"', 0o755, "X cannot be read"),
        ("./advance", "#!/bin/sh\nsleep 60", 0o755, "had not ended after 1 s"),
    ],
)
def test_check_says_what_is_wrong_with_a_solver(tmp_path, capsys, program, script, mode, said):
    (tmp_path / "advance").write_text(script)
    (tmp_path / "advance").chmod(mode)
    xr.Dataset({"X": ("k", np.ones(3))}).to_netcdf("short.nc", engine="scipy")
    case = write_case(tmp_path, {"solver.command": [program, *ARGUMENTS], "solver.timeout": 1})
    assert main(["check", str(case), "--allow-commands"]) == 2
    assert said in capsys.readouterr().err


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"solver.command": "./advance {state}"}, "solver.command: there is no shell"),
        ({"solver.command": ["./advance"]}, 'add "{state}"'),
        ({"solver.state": "absent.nc"}, "there is no such file"),
        ({"solver.variables": ["memry"]}, "no variable memry; did you mean"),
        ({"solver.bounds": {"Y": [0, 1]}}, "Y is not one of solver.variables"),
        ({"solver.bounds": {"X": [1, 0]}}, "must be below the second"),
        ({"solver.state": "odd.nc", "solver.variables": ["X", "Y"]}, "X has 2, Y has 3"),
        ({"solver.state": "table.nc"}, "several dimensions but no positions"),
        ({"solver.state": "odd.nc"}, "missing, or NaN"),
    ],
)
def test_a_mistake_in_the_settings_is_named(tmp_path, changes, said):
    xr.Dataset({"X": ("k", [1, np.nan]), "Y": ("m", np.ones(3))}).to_netcdf("odd.nc", engine="h5netcdf")
    xr.Dataset({"X": (("i", "j"), np.ones((2, 3)))}).to_netcdf("table.nc", engine="h5netcdf")
    with pytest.raises(InputError) as error:
        Case.from_tables(tables(tmp_path, changes))
    assert said in str(error.value)


@pytest.mark.parametrize(
    "variables",
    [
        {"X": 1.0, "Y": 2.0, "Z": 3.0},
        {"X": ("k", [1.0, 2]), "Y": ("k", [3.0, 4])},
        {"X": ("X", [1.0, 2, 3])},
        {"X": (("time", "i"), [[0.0, 0], [1, 2]])},
    ],
    ids=str,
)
def test_variables_may_have_the_names_of_axes(tmp_path, variables):
    xr.Dataset(variables).to_netcdf("own.nc", engine="h5netcdf")
    sensors = [{"variables": list(variables), "x": [0], "error": 1}]
    changes = {"solver.state": "own.nc", "solver.variables": list(variables), "truth.sensors": sensors}
    first = first_state(Case.from_tables(tables(tmp_path, changes)).truth)
    assert first.tolist() == list(range(1, len(first) + 1)) and len(first) > 1


def test_the_time_limit_follows_the_sound_calls_of_any_rank(tmp_path):
    one, other = (TimeLimit(None, tmp_path / "durations.json") for _ in range(2))
    assert other.seconds(1) == FIRST_LIMIT
    one.note(80, 400)
    one.note(1, 6)
    assert [other.seconds(span) for span in (0.1, 1, 2, 160)] == [60, 60, 120, 8000]
    other.note(1, 2)
    assert TimeLimit(None, one.path).seconds(1, patience=3) == 180
    assert TimeLimit(5, one.path).seconds(1, patience=3) == 5


@pytest.mark.slow
def test_a_parallel_solver_gets_a_world_of_its_own_whatever_started_mpido(tmp_path, monkeypatch):
    for name, value in {"PMI_RANK": "5", "PMI_SIZE": "7", "PMI_FD": "99"}.items():
        monkeypatch.setenv(name, value)
    code = "from mpi4py import MPI; print('of', MPI.COMM_WORLD.size)"
    for ranks in (1, 2):
        program = program_of(tmp_path, command=[sys.executable, "-c", code, "{state}"], ranks=ranks)
        call = program.call({"state": "restart.nc"}, lambda: 60)
        program.close()
        assert not call.fault and call.output.count("of") == call.output.count(str(ranks)) == ranks, call


def test_a_script_can_be_handed_the_launcher(tmp_path):
    command = ["./advance", "{state}", "{launch}", "romsM"]
    for ranks, launcher, between in ((1, [], []), (8, ["aprun", "-q"], ["aprun", "-q", "-n", "8"])):
        program = program_of(tmp_path, command=command, ranks=ranks, launcher=launcher)
        assert program.words({"state": "{launch}"}) == ["./advance", "{launch}", *between, "romsM"]


def test_submit_passes_the_leave_on_only_when_given_and_makes_room_for_job_steps(tmp_path, capsys):
    words = ["submit", str(write_case(tmp_path)), "--dry-run"]
    assert main(words) == 0
    script, said = capsys.readouterr()
    assert "--allow-commands" not in script and "add --allow-commands" in said
    assert main([*words, "--allow-commands", "--set=solver.ranks=8"]) == 0
    script = capsys.readouterr().out
    assert "--allow-commands" in script and f"--ntasks={8 * MEMBERS}\n" in script
    assert '-n "$((SLURM_NTASKS / 8))"' in script and PROGRAM[-1] not in script
    assert "--mem-per-cpu=1908M\n" in script  # the 2 GB of a core, and no more


@pytest.mark.parametrize(
    "options",
    [
        "-pc_type python -pc_python_type ./mine.py:X",
        "-ksp_monitor_PYTHON mine.monitor",
        "-options_file more",
        "-prefix_push ksp_monitor_pyt -hon mine.monitor",
        "-ksp_view :notes.txt",
        "-ksp_view_mat 'binary:notes.txt'",
    ],
)
def test_options_for_petsc_that_load_code_or_write_files_need_leave(options, capsys):
    assert main(["check", "lorenz63", f"--petsc={options}"]) == 2
    assert "add --allow-commands" in capsys.readouterr().err
    assert main(["check", "lorenz63", f"--petsc={options}", "--allow-commands"]) == 0
    assert main(["check", "lorenz63", "--petsc=-pc_type gamg -ksp_rtol 1e-9 -ksp_view ::ascii_info"]) == 0


def test_a_solver_ends_if_its_supervisor_is_killed():
    pipes = dict.fromkeys(["stdin", "stderr"], subprocess.PIPE)
    with subprocess.Popen(SUPERVISOR, bufsize=0, **pipes) as supervisor:
        supervisor.stdin.write(b'["sh", "-c", "echo begun; exec sleep 20"]\n')
        assert supervisor.stderr.readline() == b"begun\n"
        supervisor.kill()
        assert select.select([supervisor.stderr], [], [], 10)[0] and not supervisor.stderr.read()
