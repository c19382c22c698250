"""Arguments that several commands share."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mpido.case.case import Case


def add_case_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options that change a case."""
    parser.add_argument(
        "--observations", nargs="+", action="extend", metavar="FILE", help="files of readings to use"
    )
    parser.add_argument("--only", metavar="A,B", help="run just these candidates")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="change a setting")


def load_case(arguments: argparse.Namespace) -> "Case":
    """Read the case that the arguments name, with their changes made."""
    from mpido.case.case import Case, parse_change

    changes = [parse_change(text) for text in arguments.set]
    if arguments.observations:
        changes.append(
            ("observations.files", [str(Path(file).absolute()) for file in arguments.observations])
        )
    case = Case.load(arguments.case, changes)
    return case if arguments.only is None else case.only([name.strip() for name in arguments.only.split(",")])
