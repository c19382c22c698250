"""Print the readings in observation files as one table.

The table goes to standard output: SI units, longitude as x, latitude as y, and times in UTC. What was
understood, and what was left out and why, goes to standard error. Each option supplies what a file does not
say, like the key of the same name in a case's [[observations.files]].
"""

import argparse
import io
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from mpido.cli.arguments import YES_OR_NO, names_in
from mpido.errors import InputError

if TYPE_CHECKING:
    from mpido.observations.source import Source


def configure(parser: argparse.ArgumentParser) -> None:
    names: dict[str, Any] = {"type": names_in, "metavar": "A,B"}
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="a file of readings; wildcards name several")
    add("--variables", **names, help="take only these variables")
    add("--ignore", **names, action="extend", help="read as though these were absent")
    add("--rename", action="append", metavar="OLD=NEW", help="name a column or variable; repeatable")
    add("--units", action="append", metavar="NAME=UNITS", help="the file's units, such as u=cm/s; repeatable")
    add("--error", action="append", metavar="[NAME=]SIGMA", help="the errors' standard deviation; repeatable")
    add("--lognormal", **names, help="variables whose errors are those of their logarithm")
    add("--instrument", metavar="NAME", help="the instrument's name")
    add("--position", nargs=2, type=float, metavar=("LON", "LAT"), help="where a fixed station is")
    add("--geographic", **YES_OR_NO, help="whether x and y are longitude and latitude")
    add("--time-zone", metavar="ZONE", help="of dates that state none: UTC, UTC-8 or Europe/Oslo")
    add("--date-order", choices=["day_first", "month_first"], help="for dates such as 01/02/2024")
    add(
        "--depth", nargs=2, type=float, metavar=("TOP", "BOTTOM"), help="the layer, in metres (default: 0 10)"
    )
    add("--missing", action="append", type=float, metavar="NUMBER", help="marks a missing value; repeatable")
    add("--limits", action="append", metavar="NAME=LOW,HIGH", help="the values to accept; repeatable")
    add("--good-flags", action="append", metavar="[NAME=]1,2", help="the codes to accept; repeatable")
    roles = "error, interval_95, variance, bias, correction or none"
    add("--quality", action="append", metavar="NAME=ROLE", help=roles)
    add("--drifter", **YES_OR_NO, help="turn the positions into velocities")
    add("--drifter-hours", type=float, metavar="HOURS", help="the shortest leg of a drifter (default: 1)")
    add("--height", type=float, metavar="METRES", help="of the file's winds, which are brought to 10 m")
    add("--select", action="append", metavar="NAME=VALUE", help="one value of a coordinate; repeatable")
    add("--vectors", choices=["east_north", "along_grid"], help="the axes of a NetCDF grid's vectors")
    add("--sheet", metavar="NAME", help="the sheet of a workbook")
    add("--frame-rate", type=float, metavar="HZ", help="PIV frames a second")
    add("--downward", choices=["none", "y", "v", "both"], help="what counts down the image in a PIV frame")
    add("--plane", choices=["xy", "xz", "yz"], help="the axes of OpenFOAM's probes to take (default: xy)")


def execute(arguments: argparse.Namespace) -> None:
    from mpido.observations.overview import overview
    from mpido.observations.read import read_packed, write_table

    readings = read_packed(_sources(arguments))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # as mpido reads it back, whatever the locale
    with suppress(BrokenPipeError):  # as after `| head`
        write_table(readings, sys.stdout)
        sys.stdout.flush()
    with suppress(BrokenPipeError):
        print(*overview(readings), sep="\n", file=sys.stderr)


def _pairs(option: str, entries: list[str]) -> dict[str, str]:
    for entry in entries:
        if "=" not in entry:
            raise InputError(f"--{option} {entry}: write NAME=VALUE")
    return dict(entry.split("=", 1) for entry in entries)


def _sources(arguments: argparse.Namespace) -> list["Source"]:
    from pydantic import ValidationError

    from mpido.observations.source import Source

    given = vars(arguments)
    settings: dict[str, Any] = {key: given[key] for key in Source.model_fields if given.get(key) is not None}
    for key in {"rename", "units", "error", "limits", "select", "good_flags", "quality"} & set(settings):
        entries = settings[key]
        for_all = key in ("error", "good_flags") and len(entries) == 1 and "=" not in entries[0]
        settings[key] = entries[0] if for_all else _pairs(key.replace("_", "-"), entries)
    for key in {"limits", "good_flags"} & set(settings):
        lists = settings[key]
        settings[key] = (
            names_in(lists) if isinstance(lists, str) else {n: names_in(text) for n, text in lists.items()}
        )
    try:
        return [Source(path=path, **settings) for path in arguments.files]
    except ValidationError as error:
        faults = [fault for fault in error.errors() if not isinstance(fault["input"], dict)]
        fault = (faults or error.errors())[0]
        option = str(fault["loc"][0]).replace("_", "-")
        raise InputError(f"--{option}: {fault['msg'].removeprefix('Value error, ')}") from None
