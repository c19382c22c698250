"""Learn the state, the parameters and the model from a case."""

import argparse
import gc

from mpido.cli.arguments import DIR, add_case_arguments, add_run_arguments, join_ranks, load_case, run_options
from mpido.parallel.launch import cores


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", **DIR, help="the folder for results (default: a new one in runs/)")
    stored = parser.add_mutually_exclusive_group()
    stored.add_argument("--overwrite", action="store_true", help="replace the results that DIR holds")
    stored.add_argument("--resume", action="store_true", help="go on from DIR's checkpoints")
    add_case_arguments(parser)
    add_run_arguments(parser)


def execute(arguments: argparse.Namespace) -> None:
    def check() -> int:
        """The readings are left to the root rank: they are too slow to read twice."""
        from mpido.session.cost import check_fit, most_ranks
        from mpido.storage.folder import Folder
        from mpido.storage.ownership import check_free

        case = load_case(arguments)
        case.check_commands()
        check_fit(case, ranks := arguments.ranks or most_ranks(case, cores()))
        if arguments.out:
            check_free(Folder(arguments.out), arguments.overwrite or arguments.resume)
        return ranks

    gc.disable()  # imports make many objects and no garbage
    try:
        world, stop_signal = join_ranks(arguments, check)

        from mpido.parallel.world import on_root, together

        with together(world):
            from mpido.workflows.run import run_case

            case = on_root(world, lambda: load_case(arguments))
    finally:
        gc.freeze()
        gc.enable()
    options = run_options(arguments, stop_signal)
    run_case(case, world, arguments.out, options, overwrite=arguments.overwrite, resume=arguments.resume)
