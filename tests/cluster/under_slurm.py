"""Jobs under a real SLURM, in the current folder: .ci/slurm python $PWD/tests/cluster/under_slurm.py

Further words pick trials by their names. That of the split candidate also runs under `.ci/slurm --open-mpi`.
"""

import json
import shutil
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import xarray as xr
from cases import SHAPES, as_words, results_of

ROOT = Path(__file__).resolve().parents[2]
CASE = ["obstacle", "--only=circle", *as_words(SHAPES)]
LONG = [*CASE, "--set=time.end=25"]
NO_LOCKS = Path("/srv/no_locks.so")  # comes with Open MPI and an h5py without MPI
STACK = """
import h5py
from mpi4py import MPI
from mpido.io.files import Path, has_locks
print(MPI.get_vendor()[0], h5py.get_config().mpi, has_locks(Path("wide.toml")))
"""


def call(*words, status=0, **options):
    done = subprocess.run(
        [str(word) for word in words], capture_output=True, text=True, timeout=600, **options
    )
    assert done.returncode == status, f"{words}: status {done.returncode}\n{done.stdout}{done.stderr}"
    return done.stdout + done.stderr


def logs():
    return "".join(f"\n{log}:\n{log.read_text()}" for log in sorted(Path().rglob("slurm-*.out")))


def wait_until(condition, what):
    deadline = time.monotonic() + 900
    while not condition():
        assert time.monotonic() < deadline, f"waited in vain for {what}{call('squeue')}{logs()}"
        time.sleep(0.25)


def queue():
    return call("squeue", "--noheader", "--format=%T").split()


def step_daemons_run():
    names = subprocess.run("cat /proc/[0-9]*/comm", shell=True, capture_output=True, text=True).stdout
    return "slurmstepd" in names


def nodes_with_ranks():
    found = set()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            words, variables = ((process / name).read_text().split("\0") for name in ("cmdline", "environ"))
            if words[2:5] == ["-m", "mpido", "run"]:
                found |= {own.partition("=")[2] for own in variables if own.startswith("SLURMD_NODENAME=")}
    return found


def cut_the_hold_short(job):
    """SLURM holds a requeued job for two minutes. Starting it at once would fail in two ways."""
    wait_until(lambda: not step_daemons_run(), "the old step")  # which would remove the new one's PMI socket
    time.sleep(2)  # a credential from the second in which the old one was revoked counts as revoked too
    call("scontrol", "update", f"JobId={job}", "StartTime=now")


def submit_and_await_a_cycle(out, of, *options):
    call("mpido", "submit", *LONG, "-n", 2, "--out", out, *options)
    first = f"pieces/{of}/*000000-*.h5"  # a segment, or its draft
    wait_until(lambda: any(out.glob(first)) or not queue(), "a first cycle")
    return json.loads((out / "job.json").read_text())["job"]


def a_signalled_job_requeues_itself_and_ends_as_an_uninterrupted_run():
    out, name = Path("it's 100% $(touch planted)"), "wake $(touch planted) 'x'"
    many = ["--set=time.end=10", "--set=time.every=0.025"]  # cycles, or one node would end before the signal
    job = submit_and_await_a_cycle(out, "model-*", *many, "--name", name)
    assert call("squeue", "--noheader", "--format=%j").strip() == name, logs()
    call("scancel", "--signal=USR1", job)
    wait_until(lambda: queue() in (["PENDING"], []), "the requeue")
    assert f"job {job} is pending" in call("mpido", "status", out), logs()
    cut_the_hold_short(job)
    wait_until(lambda: not queue(), "the end")
    log, record = (out / f"slurm-{job}.out").read_text(), call("scontrol", "show", "job", job)
    assert "stopped on SIGUSR1" in log and "Going on from what is stored" in log, log
    assert "JobState=COMPLETED" in record and "Restarts=1" in record, record + log
    assert ": finished" in call("mpido", "status", out) and not Path("planted").exists()

    call("sbatch", "--wait", f"--output={Path.cwd()}/slurm-%j.out", "-n", 2,
         f"--export=ALL,OUT={Path.cwd()}/whole", "jobs/run.sh", *CASE, *many, "--no-report",
         cwd=ROOT)  # fmt: skip
    assert results_of(out) == results_of(Path("whole"))


def a_split_candidate_moves_between_nodes_and_outlives_one_that_is_cut_off():
    def runs_on(nodes, launches):
        log = out / f"slurm-{job}.out"
        wait_until(lambda: log.read_text().count("Going on from") >= launches or not queue(), "a launch")
        assert call("squeue", "--noheader", "--format=%N").strip() == nodes, logs()

    def restart_without(node):
        time.sleep(5)  # for the old step to end, and its credential to be revoked
        call("scontrol", "update", f"JobId={job}", f"ExcNodeList={node}", "StartTime=now")

    def stored():
        return {path.name for path in out.glob("pieces/model-*/checkpoints/0*.h5")}

    site, protocol, stack, refusing = 'partition = "wide"\n', "pmi2", "MPICH True True", []
    if NO_LOCKS.exists():
        protocol, stack, refusing = (
            "pmix",
            "Open MPI False False",
            [f"LD_PRELOAD={NO_LOCKS}", "LOCK_ERROR=37"],
        )
        site += f'launcher = "mpirun"\nsetup = "export {" ".join(refusing)}"'
    Path("wide.toml").write_text(site)
    assert call("env", *refusing, sys.executable, "-c", STACK).strip() == stack
    job = submit_and_await_a_cycle(out := Path("moving"), "model-*", "--site", "wide.toml")
    runs_on("far[1-2]", 0)
    call("scancel", "--batch", "--signal=USR1", job)
    wait_until(lambda: queue() in (["PENDING"], []), "the requeue")
    before = stored()
    restart_without("far1")
    runs_on("far[2-3]", 1)
    wait_until(lambda: stored() != before or not queue(), "a further checkpoint")

    assert nodes_with_ranks() == {"far2", "far3"}, logs()
    Path("/srv/cut").write_text("far3\n")
    began = time.monotonic()
    wait_until(lambda: queue() != ["RUNNING"], "SLURM to miss the node")
    wait_until(lambda: "far2" not in nodes_with_ranks(), "the other rank to end")
    print(f"The job ended {(seconds := time.monotonic() - began):.0f} s after the cut.", flush=True)
    assert seconds < 30 and queue(), logs()
    wait_until(lambda: queue() == ["PENDING"], "the second requeue")
    restart_without("far3")
    runs_on("far[1-2]", 2)
    wait_until(lambda: not queue(), "the end")

    call(
        "srun", f"--mpi={protocol}", "-K", "-n", 2, "mpido", "run", *LONG, "--no-report", "--out", "one-node"
    )
    assert results_of(out) == results_of(Path("one-node")), logs()


def a_cancelled_job_checkpoints_and_stays_cancelled():
    job = submit_and_await_a_cycle(out := Path("cancelled"), "truth", "--set=time.end=500")
    call("scancel", job)
    wait_until(lambda: queue() in (["PENDING"], []), "the end")
    assert not queue() and "stopped on SIGTERM" in call("mpido", "status", out), logs()


def a_scaling_study_runs_from_submission_to_plot():
    call("mpido", "scale", *CASE, "--slurm", "--weak", "-n", "1,2", "--out", "study")
    wait_until(lambda: not queue(), "the study")
    assert "From 1 to 2 ranks" in Path("study/scaling.html").read_text(), logs()
    assert Path("study/efficiency.png").stat().st_size > 5000


def the_check_tells_a_good_launcher_from_a_bad_one():
    assert "a world of 2" in call("mpido", "check", "--launcher", "srun --mpi=pmi2 -K")
    assert call("srun", "-K", "-n", 2, "mpido", "run", *CASE, status=2).count("MPI sees each alone") == 1


def veros_runs_as_a_job_that_is_requeued():
    shutil.copytree(ROOT / "examples" / "veros", "basin")
    python, out = Path(shutil.which("veros")).with_name("python"), Path("closures")
    call(python, "basin/advance.py", "basin/restart.nc")
    words = [str(python), "advance.py", "{state}", "{parameters}", "{start}", "{end}"]
    tiny = [f"solver.command={json.dumps(words)}", "do.max_modes=6", "time.end=2024-01-25T00:00:00Z"]
    tiny.append("time.every=12 days")
    options = ["--only=horizontal,gent_mcwilliams", *(f"--set={change}" for change in tiny)]
    call("mpido", "submit", "basin/case.toml", *options, "-n", 2, "--out", out, "--allow-commands")
    job = json.loads((out / "job.json").read_text())["job"]
    wait_until(lambda: any(out.glob("pieces/model-*/scratch/*/member-1.nc")) or not queue(), "some members")
    call("scancel", "--signal=USR1", job)
    wait_until(lambda: queue() in (["PENDING"], []), "the requeue")
    assert queue(), logs()
    cut_the_hold_short(job)
    wait_until(lambda: not queue(), "the end")
    assert ": finished" in call("mpido", "status", out), logs()
    models = json.loads((out / "summary.json").read_text())["models"]
    assert all(own["solver_failures"] == {"retried": 0, "replaced": 0} for own in models.values()), logs()
    # So few members rank the closures by chance, so the job is held to a run that nothing interrupts.
    options = ["--only=horizontal", *options[1:], "-n", 1, "--allow-commands", "--no-report"]
    call("mpido", "run", "basin/case.toml", *options, "--out", alone := Path("uninterrupted"))
    expected = json.loads((alone / "summary.json").read_text())["models"]["horizontal"]["log_evidence"]
    same, other = (models[name]["log_evidence"] for name in ("horizontal", "gent_mcwilliams"))
    assert np.allclose(same, expected, rtol=1e-6) and not np.allclose(other, expected, rtol=1e-6), logs()


def a_parallel_solver_runs_as_steps_of_the_job():
    code = """
import os, sys
from mpi4py import MPI
with open("steps", "a") as file:
    print(os.environ["SLURM_STEP_ID"], MPI.COMM_WORLD.size, file=file)
os.utime(sys.argv[1])
"""
    Path("parallel.toml").write_text(f"""
        time.end = 1
        do.max_modes = 4
        prior = {{ kind = "kl", spin_up = 0, window = 0 }}
        truth.sensors = [{{ variables = ["X"], x = [0, 1], error = 0.1 }}]
        [solver]
        command = {json.dumps([sys.executable, "-c", code, "{state}"])}
        state = "first.nc"
        variables = ["X"]
        ranks = 2
    """)
    xr.Dataset({"X": ("k", [1.0, 2.0, 3.0])}).to_netcdf("first.nc")
    call("mpido", "submit", "parallel.toml", "-n", 2, "--out", "parallel", "--allow-commands")
    wait_until(lambda: not queue(), "the end")
    assert ": finished" in call("mpido", "status", "parallel"), logs()
    steps = Counter(Path("steps").read_text().splitlines())  # the truth's and four members'
    assert len(steps) == 5 and all(line.endswith(" 2") and n == 2 for line, n in steps.items()), steps


for trial in (
    veros_runs_as_a_job_that_is_requeued,
    a_parallel_solver_runs_as_steps_of_the_job,
    a_signalled_job_requeues_itself_and_ends_as_an_uninterrupted_run,
    a_cancelled_job_checkpoints_and_stays_cancelled,
    a_scaling_study_runs_from_submission_to_plot,
    the_check_tells_a_good_launcher_from_a_bad_one,
    a_split_candidate_moves_between_nodes_and_outlives_one_that_is_cut_off,  # last, as it leaves ranks behind
):
    if any(word in trial.__name__ for word in sys.argv[1:] or [""]):
        trial()
        print("ok:", trial.__name__.replace("_", " "), flush=True)
