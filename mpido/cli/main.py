"""The entry point: parse the arguments, run one command, and turn failures into exit statuses."""

import argparse
import importlib
import pkgutil
import sys
import time
from collections.abc import Sequence
from typing import NoReturn

from mpido.cli import commands
from mpido.errors import InputError, MpidoError
from mpido.parallel.launch import launcher_rank, leave_interactive_step
from mpido.parallel.permission import commands_allowed
from mpido.version import VERSION


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see '{self.prog} --help')")


def build_parser() -> Parser:
    parser = Parser(
        prog="mpido",
        description="Bayesian learning of flow models, fields and parameters from sparse sensors.",
    )
    parser.add_argument("--version", action="version", version=f"mpido {VERSION}")
    choices = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for found in pkgutil.iter_modules(commands.__path__):
        module = importlib.import_module(f"{commands.__name__}.{found.name}")
        text = module.__doc__ or ""
        command = choices.add_parser(found.name, help=text.splitlines()[0], description=text)
        module.configure(command)
        command.set_defaults(execute=module.execute)
    return parser


def main(words: Sequence[str] | None = None) -> int:
    """Run the command line and return its exit status."""
    words = list(sys.argv[1:] if words is None else words)
    leave_interactive_step()
    try:
        arguments = build_parser().parse_args(words)
        arguments.words = words
        with commands_allowed(getattr(arguments, "allow_commands", False)):
            arguments.execute(arguments)
    except MpidoError as error:
        if not launcher_rank():
            print(f"mpido: {error}", file=sys.stderr, flush=True)
        elif isinstance(error, InputError):
            time.sleep(1)  # a launcher may kill the first rank, before it has spoken, once this one ends
        return error.exit_status
    except KeyboardInterrupt:
        return 130
    return 0
