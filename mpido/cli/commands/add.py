"""Run the candidates that a finished run lacks, on its readings, and merge them in.

The run's files change only when the new candidates are complete. If interrupted, the same command goes on.
"""

import argparse
from pathlib import Path

from mpido.cli.arguments import add_case_arguments, add_run_arguments, case_changes, join_ranks, load_case


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="the folder of a finished run")
    parser.add_argument("case", metavar="CASE", help="a TOML file or a built-in name")
    add_case_arguments(parser)
    add_run_arguments(parser)


def execute(arguments: argparse.Namespace) -> None:
    world, alarm = join_ranks(arguments)

    from mpido.parallel.world import on_root, together

    with together(world):
        from mpido.afterwards.revising import begin_addition, on_stored_readings
        from mpido.running import carry_out, check_launch, petsc_options
        from mpido.storage.folder import Folder

        folder, changes = Folder(arguments.folder), case_changes(arguments)
        case = on_root(world, lambda: on_stored_readings(load_case(arguments), changes, folder))
        check_launch(case, world, not arguments.ignore_memory, warn=True)
        every, report = arguments.checkpoint_every, arguments.report
        with petsc_options(case.settings.petsc):
            carry_out(case, folder, world, lambda: begin_addition(case, folder), alarm, every, report=report)
