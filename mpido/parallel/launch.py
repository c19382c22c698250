"""Starting ranks. Nothing here starts MPI."""

import os
import re
import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from mpido.errors import InputError
from mpido.parallel.installed import HAS_MPI, require_mpi
from mpido.parallel.machine import core_numbers

RANK_VARIABLES = ("PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK", "PALS_RANKID")
TERMINAL_VARIABLE = "MPIDO_TERMINAL_COLUMNS"
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
# Open MPI 4 and 5 have a slot for each core, or each of SLURM's tasks, where we count hardware threads.
OVERSUBSCRIBE = {
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}
OF_A_LAUNCH = re.compile(r"PMIX?_(?!MCA_).*|OMPI_COMM_WORLD_.*|PALS_.*|SLURM_STEP_NUM_TASKS")
MAX_LOCAL_RANKS, MAX_RANKS = 1024, 100_000


def launcher_rank() -> int | None:
    """Return this process's rank if mpiexec or srun started it."""
    # A batch script has SLURM_PROCID too, but only a step has SLURM_STEP_NUM_TASKS.
    under_srun = ("SLURM_PROCID",) if "SLURM_STEP_NUM_TASKS" in os.environ else ()
    return next((int(os.environ[name]) for name in RANK_VARIABLES + under_srun if name in os.environ), None)


def leave_interactive_step() -> None:
    """Forget the launch of a shell from `srun --pty`, which every command typed there inherits."""
    task, tasks = os.environ.get("SLURM_TASK_PID", "none"), os.environ.get("SLURM_STEP_NUM_TASKS")
    if "SLURM_PTY_PORT" not in os.environ or task == str(os.getpid()):
        return
    entries = [f"SLURM_STEP_NUM_TASKS={tasks}"]
    with suppress(OSError):
        # An srun that is typed there passes SLURM_PTY_PORT on, but gives its own tasks no terminal.
        if tasks != "1" and not Path("/proc", task, "fd/0").readlink().is_relative_to("/dev/pts"):
            return
        entries = os.fsdecode(Path("/proc", task, "environ").read_bytes()).split("\0")
    ours = {name: value for name, value in os.environ.items() if OF_A_LAUNCH.fullmatch(name)}
    if all(f"{name}={value}" in entries for name, value in ours.items()):  # or mpiexec was typed
        for name in ours:
            del os.environ[name]
        os.environ.setdefault("SLURM_OVERLAP", "1")  # the shell's step holds the cores that mpiexec asks for


def cores() -> int:
    """Return the number of cores that this process may use."""
    return len(core_numbers())


def default_ranks() -> int:
    """Return how many ranks to start when the user does not say."""
    return cores() if HAS_MPI else 1


def terminal_columns() -> int | None:
    """Return the width of the user's terminal, or None when standard error is not one."""
    if TERMINAL_VARIABLE in os.environ:
        return int(os.environ[TERMINAL_VARIABLE])
    return shutil.get_terminal_size().columns if sys.stderr.isatty() else None


def check_ranks(ranks: int | None, most: int = MAX_LOCAL_RANKS) -> None:
    if ranks is not None and not 1 <= ranks <= most:
        raise InputError(f"-n: the number of ranks must be between 1 and {most:,}, not {ranks}")


def own_command() -> list[str]:
    """Return the words that start this installation of mpido."""
    return [sys.executable, "-P", "-m", "mpido"]


def local_launch(ranks: int) -> tuple[list[str], dict[str, str]]:
    """Return the words that start so many ranks on this machine, and the variables to give them."""
    require_mpi(f"-n {ranks}")
    beside_python = f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}"
    mpiexec = shutil.which("mpiexec", path=beside_python)
    if mpiexec is None:
        raise InputError("mpiexec is not on PATH: load your MPI, or use -n 1")
    variables = {**os.environ, **dict.fromkeys(THREAD_VARIABLES, "1")}
    if ranks > cores():
        variables.setdefault("MPIR_CVAR_ENABLE_HEAVY_YIELD", "1")
    return [mpiexec, "-n", str(ranks)], OVERSUBSCRIBE | variables


def start_ranks(ranks: int | None, words: Sequence[str]) -> None:
    """Replace this process by `mpido WORDS` on that many ranks, by default one a core.

    Returns at once if one rank will do, or if a launcher has already started the ranks.
    """
    check_ranks(ranks)
    ranks = ranks or default_ranks()
    if ranks == 1 or launcher_rank() is not None:
        return
    launcher, variables = local_launch(ranks)
    if columns := terminal_columns():  # the ranks see only a pipe
        variables[TERMINAL_VARIABLE] = str(columns)
    os.execve(launcher[0], [*launcher, *own_command(), *words], variables)
