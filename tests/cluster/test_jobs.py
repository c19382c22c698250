"""Job scripts, run by a real shell with stand-ins for SLURM's commands. under_slurm.py has the real ones."""

import json
import os
import shlex
import sys

import pytest
from cluster.cases import SHAPES, as_words
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, call, mpido

from mpido.case.case import built_in_names
from mpido.cli.arguments import duration
from mpido.cli.main import main
from mpido.cluster import job as jobs
from mpido.cluster.site import Site
from mpido.errors import InputError
from mpido.workflows.scale.projection import projection
from mpido.workflows.scale.study import read_points

HOSTILE = "a b 'c' $(touch planted) `touch planted`; 100% #"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("MPIDO_SITE", raising=False)


def stand_in(folder, name, body):
    (path := folder / name).write_text(f"#!{sys.executable}\nimport json, pathlib, sys\n{body}\n")
    path.chmod(0o755)


def dry_run(capsys, *words):
    assert main(["submit", *map(str, words), "--dry-run"]) == 0
    return capsys.readouterr().out


def run_script(folder, script, launcher, status=0, **variables):
    (folder / "job.sh").write_text(script)
    stand_in(folder, "srun", launcher)
    stand_in(folder, "scontrol", "print('scontrol', *sys.argv[1:])")
    variables |= {"PATH": f"{folder}:{os.environ['PATH']}", "SLURM_NTASKS": "3", "SLURM_JOB_ID": "7"}
    return call("bash", "job.sh", env=variables, status=status).stdout


def test_names_and_paths_stay_text(tmp_path, capsys):
    title = f'title={HOSTILE}\n"touch planted"'
    script = dry_run(capsys, "lorenz63", "--out", HOSTILE, "--name", HOSTILE, "--set", title)
    assert not list(tmp_path.iterdir())
    words = json.loads(run_script(tmp_path, script, "print(json.dumps(sys.argv))"))
    assert f"--out={tmp_path / HOSTILE}" in words and f"--set={title}" in words
    assert f'#SBATCH --job-name="{HOSTILE}"\n' in script and "100%% #/slurm-%j.out" in script
    assert not (tmp_path / "planted").exists()


@given(st.text(st.sampled_from("a \"'\\\n\r$()#-\u2028é"), min_size=1))
def test_any_job_name_is_one_word_of_one_directive_or_is_refused(name):
    try:
        script = jobs.script(jobs.SlurmJob(name, 1, 60, 1e9, ROOT), Site(), "true")
    except InputError:
        assert set(name) & set('"\\\n\r\u2028')
    else:
        assert shlex.split(script.splitlines()[1]) == ["#SBATCH", f"--job-name={name}"]


STOPS = (
    "note = pathlib.Path('out/pieces/stopped.json'); note.parent.mkdir(parents=True); note.touch(); exit(137)"
)
CANCELLED = f"import os, time; time.sleep(0.2); os.kill(os.getppid(), 15); time.sleep(0.2); {STOPS}"


@pytest.mark.parametrize(
    ("launcher", "restarts", "status", "requeued"),
    [
        ("", 0, 0, False),
        ("exit(1)", 0, 1, False),
        (STOPS, 0, 0, True),
        (STOPS, 100, 75, False),
        (CANCELLED, 0, 75, False),
    ],
    ids=["done", "failed", "stopped", "stopped too often", "cancelled"],
)
def test_only_a_stop_at_a_checkpoint_requeues(tmp_path, capsys, launcher, restarts, status, requeued):
    script = dry_run(capsys, "lorenz63", "--out", "out")
    said = run_script(tmp_path, script, launcher, status, SLURM_RESTART_COUNT=str(restarts))
    assert said == "scontrol requeue 7\n" * requeued


def test_a_site_file_shapes_the_job(tmp_path, capsys):
    site = 'account = "sea"\nmodules = ["gcc petsc/3.22"]\nlauncher = "mpiexec"\n'
    site += 'cores_per_node = 48\nsbatch.qos = "long"'
    (tmp_path / "site.toml").write_text(site)
    script = dry_run(capsys, "obstacle", "--site", "site.toml", "--set=grid.spacing=0.0125", "--time", "2h")
    for line in (
        "--account=sea",
        "--qos=long",
        "--ntasks=192",
        "--time=2:00:00",
        "module load gcc petsc/3.22",
    ):
        assert f"{line}\n" in script
    assert 'mpiexec -n "$SLURM_NTASKS"' in script
    (tmp_path / "site.toml").write_text('acount = "sea"')
    assert main(["submit", "obstacle", "--site", "site.toml"]) == 2
    assert "site.toml: acount" in capsys.readouterr().err


def test_submit_refuses_what_the_job_would(decay, twin, capsys):
    assert main(["submit", str(decay), "--out", str(twin)]) == 2
    assert main(["submit", str(decay), "--out", str(twin), "--resume", "--set=seed=4"]) == 2
    assert "seed was 0 and is now 4" in capsys.readouterr().err and not (twin / "job.sh").exists()


def test_times_need_their_units():
    assert [duration(text) for text in ("90s", "1.5 H", "1-02:03:04", "0")] == [90, 5400, 93784, 0]
    assert main(["run", "obstacle", "--stop-after", "30"]) == 2


def test_each_built_in_case_has_a_ready_script():
    for name in set(built_in_names()) & {
        "obstacle",
        "plankton",
        "lorenz63",
        "salish",
        "monterey",
        "washington",
        "oresund",
    }:
        assert f"jobs/run.sh {name} " in (ROOT / "jobs" / f"{name}.sh").read_text()


def test_status_shows_a_run(twin, capsys):
    assert main(["status", str(twin)]) == 0
    shown = capsys.readouterr().out
    assert ": finished\ncycle 4 of 4" in shown and shown.count("after cycle 4") == 2
    assert main(["status", "nowhere"]) == 2


def test_check_estimates_a_case(capsys):
    assert main(["check", "obstacle", "--set=grid.spacing=0.001", "-n", "5"]) == 0
    shown = capsys.readouterr().out
    assert "96,000,000 cells" in shown and "more memory than this machine's" in shown


def test_a_scaling_study_counts_what_the_ranks_send(tmp_path):
    done = mpido("scale", "obstacle", *as_words(SHAPES), "-n", 2, "--out", "study")
    (point,) = read_points(tmp_path / "study")
    assert (point.steps, point.rows, point.cells) == (5, 5, 32 * 12) and "efficiency" in done.stdout
    # Each row is projected at the start and in four stages a step; five members twice in a trial step.
    # A field's ghosts are two lines of 13.
    assert point.traffic["solves"] == (5 * (1 + 4 * 5) + 5 * 2) / 5 and point.traffic["messages"] >= 4
    assert point.traffic["bytes"] == point.traffic["fields"] * 2 * 13 * 8 > 0
    assert point.traffic["reductions"] > 4  # the pressure takes one a stage
    assert point.analysis["reductions"] > 4 and point.map_bytes == 4 * 4 * 32 * 12
    assert "A model, not a measurement" in (tmp_path / "study" / "scaling.html").read_text()
    assert 1 > projection(point, 2e6, 100)[1] > projection(point, 2e6, 10_000)[1] > 0


def test_rows_too_large_for_the_cache_still_share_a_reduction(tmp_path):
    mpido(
        "scale",
        "obstacle",
        *as_words(SHAPES | {"grid.spacing": 0.04, "do.modes": 9}),
        "-n",
        2,
        "--out",
        "study",
    )
    (point,) = read_points(tmp_path / "study")
    assert point.traffic["reductions"] < point.traffic["solves"] / 2
