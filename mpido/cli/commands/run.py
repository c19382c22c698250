"""Learn the state, the parameters and the model from a case."""

import argparse
from pathlib import Path

from mpido.cli.arguments import add_case_arguments, load_case


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("case", metavar="CASE", help="a TOML file or a built-in name")
    parser.add_argument(
        "-n", dest="ranks", type=int, metavar="RANKS", help="ranks to start (default: one a core)"
    )
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="the folder for results (default: a new one in runs/)"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace the results that DIR holds")
    add_case_arguments(parser)


def execute(arguments: argparse.Namespace) -> None:
    from mpido.case.timetable import plan_timetable
    from mpido.parallel.launch import launcher_rank, start_ranks
    from mpido.storage.folder import Folder

    if launcher_rank() is None and arguments.ranks != 1:  # bad input need not wait for MPI
        plan_timetable(load_case(arguments))
        if arguments.out:
            Folder(arguments.out).check_free(arguments.overwrite)
    start_ranks(arguments.ranks, arguments.words)
    _run(arguments)


def _run(arguments: argparse.Namespace) -> None:
    from mpi4py import MPI

    from mpido.parallel.world import on_root, together
    from mpido.running import run_case

    world = MPI.COMM_WORLD
    with together(world):
        case = on_root(world, lambda: load_case(arguments))
    run_case(case, world, arguments.out, arguments.overwrite)
