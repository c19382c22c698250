"""Try the installation or, given a case, validate it and estimate its time and memory."""

import argparse
import shlex
import subprocess

from mpido.cli.arguments import (
    add_case_arguments,
    add_permission_argument,
    add_site_argument,
    join_ranks,
    load_case,
)
from mpido.errors import InputError, MpidoError
from mpido.parallel.installed import require_petsc
from mpido.parallel.launch import MAX_RANKS, check_ranks, cores, launcher_rank, own_command

PATIENCE = 900  # seconds, for the queue and for compiling


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-n", dest="ranks", type=int, metavar="RANKS", help="(default: 2; with a case, one a core)")
    add("--launcher", metavar="COMMAND", help='as in "srun --mpi=pmi2" (default: the site\'s, or mpiexec)')
    add_site_argument(parser)
    add_permission_argument(parser)
    add_case_arguments(parser, optional=True)


def execute(arguments: argparse.Namespace) -> None:
    check_ranks(arguments.ranks, MAX_RANKS)
    if arguments.case:
        return _check_case(arguments)
    require_petsc("mpido check without a case")
    if launcher_rank() is None and (launcher := _launcher(arguments)):
        _launch([*launcher, "-n", str(arguments.ranks or 2), *own_command(), "check"])
    else:
        _check_installation(arguments)


def _check_case(arguments: argparse.Namespace) -> None:
    from mpido.assimilation.schedule import plan_schedule
    from mpido.parallel.machine import gigabytes, memory_limit
    from mpido.session.cost import cells, check_fit, estimate, most_ranks
    from mpido.session.description import check_plan
    from mpido.workflows.solver_trials import try_solvers

    case = load_case(arguments)
    case.check_commands()
    schedule = plan_schedule(case)
    check_plan(case, schedule)
    check_fit(case, ranks := arguments.ranks or most_ranks(case, cores()))
    calls = try_solvers(case, schedule)
    needs, readings = estimate(case, schedule, ranks, calls), schedule.readings
    largest = max(cells(case.candidates[name]) for name in case.chosen)
    grids = f" on up to {largest:,} cells" if largest > 1 else ""
    left_out = "".join(f", {count:,} left out as {reason}" for reason, count in readings.rejected.items())
    print(f"{case.name} is valid: {len(case.chosen)} candidate(s){grids}, {len(schedule.times):,} cycle(s).")
    print(f"{len(readings):,} of {readings.read:,} readings will be used{left_out}.")
    for name, seconds in calls.items():
        print(f"The solver of {name} works, and takes {seconds:.2g} s for a member and a cycle.")
    print(*readings.unread, needs, sep="\n")
    if sum(needs.rank_bytes) > memory_limit():
        print(f"That is more memory than this machine's {gigabytes(memory_limit())}.")


def _launcher(arguments: argparse.Namespace) -> list[str]:
    from mpido.cluster.site import find_site, read_site

    try:
        if arguments.launcher:
            return shlex.split(arguments.launcher)
    except ValueError as error:
        raise InputError(f"--launcher: {error}") from None
    if not (path := find_site(arguments.site)):
        return []
    words = shlex.split((site := read_site(path)).launcher)
    given = {"account": site.account, "partition": site.partition} if words[0].endswith("srun") else {}
    return words + [f"--{option}={value}" for option, value in given.items() if value]


def _launch(words: list[str]) -> None:
    try:
        process = subprocess.Popen(words, stdin=subprocess.DEVNULL)
        status = process.wait(PATIENCE)
    except OSError as error:
        raise InputError(f"cannot run {words[0]}: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        process.terminate()
        raise MpidoError(f"no answer within {PATIENCE} s from: {shlex.join(words)}") from None
    if status:
        raise MpidoError(f"the check failed under: {shlex.join(words)}")


def _check_installation(arguments: argparse.Namespace) -> None:
    if launcher_rank() is None and arguments.ranks is None:
        arguments.ranks = 2
    world, _ = join_ranks(arguments)

    from mpido.workflows.check import try_installation

    try_installation(world)
