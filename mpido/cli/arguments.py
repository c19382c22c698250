"""Arguments that several commands share."""

import argparse
import os
import re
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mpido.errors import tell
from mpido.parallel.launch import THREAD_VARIABLES, check_ranks, launcher_rank, start_ranks
from mpido.parallel.mistakes import check_world
from mpido.parallel.stopping import StopSignal
from mpido.storage.folder import Folder

if TYPE_CHECKING:
    from mpi4py import MPI

    from mpido.case.case import Case
    from mpido.workflows.finished_run import FinishedRun
    from mpido.workflows.run import Options

UNITS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}

# Kinds of option, to unpack into add_argument.
YES_OR_NO: dict[str, Any] = {"action": argparse.BooleanOptionalAction}
REPEATED: dict[str, Any] = {"action": "append", "default": []}
COUNT: dict[str, Any] = {"type": int, "metavar": "N"}
FILE: dict[str, Any] = {"type": Path, "metavar": "FILE"}
DIR: dict[str, Any] = {"type": Path, "metavar": "DIR"}


def duration(text: str) -> float:
    """Read 90s, 30m, 12h, 2d or [DAYS-]HOURS:MINUTES:SECONDS, as seconds."""
    if found := re.fullmatch(r"(\d{1,9}(?:\.\d*)?) ?(s|m|min|h|d)|0", text.strip().lower(), re.ASCII):
        return float(found[1]) * UNITS[found[2]] if found[1] else 0.0
    if found := re.fullmatch(r"(?:(\d{1,4})-)?(\d{1,5}):(\d\d):(\d\d)", text.strip(), re.ASCII):
        days, hours, minutes, seconds = (int(part or 0) for part in found.groups())
        return timedelta(days, hours=hours, minutes=minutes, seconds=seconds).total_seconds()
    raise argparse.ArgumentTypeError(
        f"write a time with its unit, as 90s, 30m, 12h or 1:30:00, not {text!r:.40}"
    )


def add_folder_argument(parser: argparse.ArgumentParser, what: str = "a finished run") -> None:
    parser.add_argument(
        "folder", type=lambda text: Folder(Path(text)), metavar="DIR", help=f"the folder of {what}"
    )


def add_case_arguments(parser: argparse.ArgumentParser, optional: bool = False) -> None:
    """Declare the case, and the options that change it."""
    add = parser.add_argument
    add("case", nargs="?" if optional else None, metavar="CASE", help="a TOML file or a built-in name")
    add("--observations", nargs="+", action="extend", metavar="FILE", help="files of readings to use")
    add("--only", metavar="A,B", help="run just these candidates")
    add("--set", **REPEATED, metavar="KEY=VALUE", help="change a setting")
    add("--free", action="store_true", help="score the readings, but learn nothing from them")
    add("--petsc", metavar="OPTIONS", help='options for PETSc, as in --petsc="-pc_type gamg"')


def case_changes(arguments: argparse.Namespace) -> list[tuple[str, Any]]:
    """Return what the options change in the case, as dotted keys and values."""
    from mpido.case.case import parse_change, read_tables, with_changes
    from mpido.case.observation_files import entries_for

    changes = [parse_change(text) for text in arguments.set]
    if arguments.observations or arguments.petsc:
        written, folder = read_tables(arguments.case)
        tables = with_changes(written, changes)
    if arguments.observations:
        files = [Path(file).absolute() for file in arguments.observations]
        changes.append(("observations.files", entries_for(files, tables, folder)))
    if arguments.free:
        changes.append(("observations.assimilate", False))
    if arguments.petsc and isinstance(own := tables.get("petsc", ""), str):  # or else the case is refused
        changes.append(("petsc", f"{own} {arguments.petsc}".strip()))
    return changes


def load_case(arguments: argparse.Namespace) -> "Case":
    """Read the case that the arguments name, with their changes made."""
    from mpido.case.case import Case

    case = Case.load(arguments.case, case_changes(arguments))
    return case if arguments.only is None else case.only(names_in(arguments.only))


def names_in(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def run_options(arguments: argparse.Namespace, stop_signal: StopSignal) -> "Options":
    from mpido.workflows.run import Options

    every = getattr(arguments, "checkpoint_every", None)
    check_memory = not getattr(arguments, "ignore_memory", False)
    return Options(stop_signal, report=arguments.report, checkpoint_every=every, check_memory=check_memory)


def finished_run(arguments: argparse.Namespace) -> "FinishedRun":
    """Start the ranks, and give them the run in the folder that the arguments name."""
    world, stop_signal = join_ranks(arguments)

    from mpido.workflows.finished_run import FinishedRun

    return FinishedRun(arguments.folder, world, run_options(arguments, stop_signal))


def case_words(arguments: argparse.Namespace) -> list[str]:
    """Return the options of `add_case_arguments` as another command line would give them."""
    words = [f"--set={change}" for change in arguments.set] + ["--free"] * arguments.free
    words += [f"--observations={Path(file).absolute()}" for file in arguments.observations or ()]
    return words + [f"--{name}={value}" for name in ("only", "petsc") if (value := getattr(arguments, name))]


def add_permission_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--allow-commands", action="store_true", help="let the case start its own solver")


def add_rank_arguments(parser: argparse.ArgumentParser) -> None:
    add_permission_argument(parser)
    add = parser.add_argument
    add("-n", dest="ranks", type=int, metavar="RANKS", help="ranks to start (default: one a core)")
    add("--no-report", dest="report", action="store_false", help="do not write report.html")
    add("--stop-after", type=duration, metavar="TIME", help="checkpoint and stop after this long, as in 8h")


def add_run_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options that say how a run is carried out, and change none of its results."""
    add_rank_arguments(parser)
    add = parser.add_argument
    intervals = "as in 10m, or 0 for every chance (default: as often as 1 %% of the time allows)"
    add("--checkpoint-every", type=duration, metavar="TIME", help=intervals)
    add("--ignore-memory", action="store_true", help="start even if the memory looks too little")


def add_site_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--site", **FILE, help="(default: $MPIDO_SITE, or ~/.config/mpido/site.toml)")


def join_ranks(
    arguments: argparse.Namespace, check: Callable[[], int | None] = lambda: None
) -> tuple["MPI.Comm", StopSignal]:
    """Start MPI on the ranks asked for or given.

    `check` finds bad input before any are started, and may return how many to start by default.
    """
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))  # the ranks fill the cores
    check_ranks(arguments.ranks)
    fitting = check() if launcher_rank() is None and arguments.ranks != 1 else None
    start_ranks(arguments.ranks or fitting, arguments.words)
    stop_signal = StopSignal(getattr(arguments, "stop_after", None))
    stop_signal.listen()

    from mpido.parallel.mpi import MPI

    world = MPI.COMM_WORLD
    stop_signal.listen()  # some MPIs set handlers of their own
    check_world(world.size)
    if world.rank == 0 and (arguments.ranks or 0) > world.size:
        tell(f"-n is ignored, as the launcher has set the ranks at {world.size}")
    return world, stop_signal
