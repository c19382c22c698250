"""Run new members of a finished run's families, near those that the readings favour.

The run's files change only when a round is complete. If interrupted, the same command goes on.
"""

import argparse
import sys
from functools import partial
from pathlib import Path

from mpido.cli.arguments import add_run_arguments, join_ranks
from mpido.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="DIR", help="the folder of a finished run")
    add(
        "--rounds", type=int, default=3, metavar="N", help="rounds in all, with any earlier ones (default: 3)"
    )
    add("--count", type=int, metavar="N", help="members in each round (default: the case's proposals)")
    add("--only", metavar="A,B", help="just these families")
    add_run_arguments(parser)


def execute(arguments: argparse.Namespace) -> None:
    if arguments.rounds < 1 or (arguments.count is not None and arguments.count < 1):
        raise InputError("--rounds and --count must be 1 or more")
    names = arguments.only and [name.strip() for name in arguments.only.split(",")]
    world, alarm = join_ranks(arguments)

    from mpido.parallel.world import on_root, together

    with together(world):
        from mpido.afterwards.proposing import behind, propose
        from mpido.afterwards.revising import begin_addition, stored_outcome
        from mpido.running import carry_out, check_launch, conclude, petsc_options
        from mpido.storage.folder import Folder

        folder, every = Folder(arguments.folder), arguments.checkpoint_every
        while name := on_root(world, lambda: behind(folder, arguments.rounds, names)):
            case = on_root(world, partial(propose, folder, name, arguments.count))
            if world.rank == 0:
                number = len(case.families[name].rounds) - 1
                print(f"Round {number} of {arguments.rounds} for {name}", file=sys.stderr, flush=True)
            check_launch(case, world, not arguments.ignore_memory, warn=True)
            with petsc_options(case.settings.petsc):
                begin = partial(begin_addition, case, folder)
                carry_out(case, folder, world, begin, alarm, every, report=False, final=False)

        def finish() -> None:
            with folder.locked():
                conclude(folder, *stored_outcome(folder), shown=True, report=arguments.report)

        on_root(world, finish)
