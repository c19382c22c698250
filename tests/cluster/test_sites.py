"""What real clusters do: other MPIs, file systems without locks, interactive shells and unlike nodes."""

import json
import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from cluster.cases import SHAPES, as_words
from cluster.test_jobs import dry_run, run_script, stand_in
from external.model_files import written, z_levels
from support import ENVIRONMENT, call, mpido

from mpido.cli.main import main
from mpido.parallel.launch import local_launch

OPEN_MPI = shutil.which("mpiexec.openmpi")


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("MPIDO_SITE", raising=False)


@pytest.mark.skipif(not OPEN_MPI, reason="Debian's openmpi-bin is not installed")
def test_open_mpi_starts_a_rank_on_each_hardware_thread():
    as_root = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    one_core = as_root | {"HWLOC_SYNTHETIC": "package:1 core:1 pu:2"}
    assert "not enough slots" in call(OPEN_MPI, "-n", 2, "true", env=one_core, status=1).stderr
    ours = {name: value for name, value in local_launch(2)[1].items() if "_MCA_" in name}
    assert call(OPEN_MPI, "-n", 2, "echo", "rank", env=one_core | ours).stdout.split() == ["rank"] * 2


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
@pytest.mark.parametrize(("error", "line"), [(37, "run"), (524, "mesh")])
def test_a_file_system_without_locks(tmp_path, error, line):
    call("cc", "-shared", "-fPIC", "-o", "no_locks.so", Path(__file__).with_name("no_locks.c"), "-ldl")
    refusing = {"LD_PRELOAD": str(tmp_path / "no_locks.so"), "LOCK_ERROR": str(error)}
    written(z_levels(), tmp_path / "run.nc")
    plain = call(sys.executable, "-c", "import h5py; h5py.File('run.nc')", env=refusing, status=1)
    assert f"errno = {error}" in plain.stderr
    if line == "run":
        sensors = 'truth.sensors = [{ variables = ["temperature"], x = [6], y = [60], error = 0.1 }]'
        Path("case.toml").write_text(
            f'stored = "run.nc"\ntime = {{ start = 2020-01-01, end = 2 }}\n{sensors}'
        )
        mpido("run", "case.toml", "-n", 2, "--out", "out", "--no-report", env=refusing)
        assert json.loads(Path("out/summary.json").read_text())["times"] == [1, 2]
    else:
        call(sys.executable, "-c", OTHER_FILES, env=refusing)


OTHER_FILES = """
from pathlib import Path
import xarray as xr
from mpido.cli.main import main
from mpido.identify.results import write_tree
from mpido.mesh.storage import read_mesh

assert main("mesh --box 4 7 59 61 --resolution 20000 --depth 50 --out mesh.nc".split()) == 0
assert read_mesh(Path("mesh.nc")).depth.max() == 50
write_tree(xr.DataTree(xr.Dataset({"a": 1})), Path("tree.nc"))
"""
ASK_RANK = "from mpido.parallel import launch; launch.leave_interactive_step(); print(launch.launcher_rank())"
PTY_STEP = {"SLURM_PTY_PORT": "4000", "SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "4", "PMIX_RANK": "0"}


@pytest.mark.parametrize(
    ("typed", "rank"),
    [
        ('"$@"; :', "None"),
        ('exec "$@"', "0"),  # srun --pty mpido
        ('PMI_RANK=1 "$@"; :', "1"),  # mpiexec, from the shell
        (
            """SLURM_PROCID=2 PMIX_RANK=2 sh -c 'SLURM_TASK_PID=$$ "$@"; :' - "$@" </dev/null; :""",
            "2",
        ),  # srun
    ],
)
def test_a_shell_from_srun_is_no_launcher(typed, rank):
    ends = pty.openpty()
    task = ["sh", "-c", 'export SLURM_TASK_PID=$$; exec sh -c "$@"', "-", typed, "-", sys.executable]
    said = subprocess.check_output(
        [*task, "-c", ASK_RANK], stdin=ends[1], env=ENVIRONMENT | PTY_STEP, text=True
    )
    for end in ends:
        os.close(end)
    assert said.strip() == rank


def test_a_job_inherits_nothing_of_the_job_that_submits_it(tmp_path, monkeypatch):
    stand_in(tmp_path, "sbatch", "import os; json.dump([*os.environ], open('seen', 'w')); print(8)")
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    for name in ("JOB_ID", "MEM_PER_NODE", "CPU_BIND", "CONF"):
        monkeypatch.setenv(f"SLURM_{name}", "7")
    assert main(["submit", "lorenz63", "--out", "out"]) == 0
    assert [name for name in json.loads(Path("seen").read_text()) if "SLURM" in name] == ["SLURM_CONF"]


SHOW = "import os; print(json.dumps({k: v for k, v in os.environ.items() if 'MEM' in k or 'END' in k}))"


@pytest.mark.parametrize(
    ("given", "passed"),
    [
        ({}, {"SLURM_JOB_END_TIME": "4600"}),
        ({"SLURM_JOB_END_TIME": "5", "SLURM_MEM_PER_CPU": "9"}, None),
        ({"SLURM_MEM_PER_NODE": "7", "SLURM_MEM_PER_CPU": "9"}, {"SLURM_JOB_END_TIME": "4600"}),
    ],
)
def test_the_script_finds_its_end_and_drops_a_clash_of_memories(tmp_path, capsys, given, passed):
    stand_in(
        tmp_path, "squeue", "import os; print(4600 if os.environ['SLURM_TIME_FORMAT'] == '%s' else 'noon')"
    )
    seen = json.loads(run_script(tmp_path, dry_run(capsys, "lorenz63"), SHOW, **given))
    assert {name: value for name, value in seen.items() if "SLURM" in name} == (passed or given)


def test_the_warning_of_the_time_limit_reaches_a_launcher_that_makes_no_step(tmp_path, capsys):
    script = dry_run(capsys, "lorenz63")
    warned = "import os, signal, time; signal.signal(10, lambda *_: exit(print('heard'))); time.sleep(0.2); "
    assert "--signal=B:USR1@180\n" in script
    assert run_script(tmp_path, script, warned + "os.kill(os.getppid(), 10); time.sleep(20)") == "heard\n"


@pytest.mark.slow
def test_a_small_job_asks_for_the_memory_that_its_run_and_report_take(capsys):
    case = ["obstacle", "--only=circle", *as_words(SHAPES), "-n", "1"]
    asked = int(dry_run(capsys, *case).partition("--mem-per-cpu=")[2].partition("M")[0])
    measure = (
        "import sys; from mpido.cli.main import main; assert not main(sys.argv[1:]); "
        "print(open('/proc/self/status').read().partition('VmHWM:')[2].split()[0])"
    )
    peak = int(call(sys.executable, "-c", measure, "run", *case).stdout.split()[-1]) / 1024
    assert 1.3 * peak < asked < 4 * peak


def test_kernels_are_kept_by_the_processor_that_they_are_compiled_for():
    ask = (
        "import sys; from llvmlite import binding; features = binding.get_host_cpu_features(); "
        "features['avx512f'] = sys.argv[1] == 'wide'; binding.get_host_cpu_features = lambda: features; "
        "from mpido.kernels.compiling import CACHE, LANES; print(LANES, CACHE)"
    )

    def on(node, **variables):
        return call(sys.executable, "-c", ask, node, env=variables).stdout.split()

    wide, narrow = on("wide"), on("narrow")
    assert (wide[0], narrow[0]) == ("8", "4") and wide[1] != narrow[1]
    assert on("wide", NUMBA_CPU_NAME="generic") == on("narrow", NUMBA_CPU_NAME="generic") != narrow
