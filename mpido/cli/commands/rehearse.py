"""Show which candidates an array of sensors can tell apart.

Each candidate in turn is the truth of a twin experiment, with the times, places and errors of your readings.
Their values are not used. Without observation files, the case's own truth.sensors serve.
"""

import argparse

from mpido.cli.arguments import DIR, add_case_arguments, add_permission_argument, join_ranks, load_case
from mpido.errors import InputError

MAX_REPEATS = 1000


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-n", dest="ranks", type=int, metavar="RANKS", help="ranks to start (default: one a core)")
    add("--out", **DIR, help="the folder for results (default: a new one in runs/)")
    add("--repeats", type=int, default=1, metavar="N", help="twins for each truth (default: 1)")
    add("--resume", action="store_true", help="keep the twins that DIR holds, and run the rest")
    add_permission_argument(parser)
    add_case_arguments(parser)


def execute(arguments: argparse.Namespace) -> None:
    if not 1 <= arguments.repeats <= MAX_REPEATS:
        raise InputError(f"--repeats: it must be between 1 and {MAX_REPEATS:,}, not {arguments.repeats}")
    if arguments.resume and not arguments.out:
        raise InputError("--resume: name the rehearsal's folder with --out")

    def check() -> None:
        from mpido.workflows.rehearse import plan_rehearsal

        plan_rehearsal(load_case(arguments))

    world, stop_signal = join_ranks(arguments, check)

    from mpido.parallel.world import on_root, together

    with together(world):
        from mpido.workflows.rehearse import rehearse

        case = on_root(world, lambda: load_case(arguments))
    rehearse(case, world, stop_signal, arguments.out, arguments.repeats, arguments.resume)
