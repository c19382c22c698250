"""Write a run's report, a page to open in a browser.

The run may be finished, stopped or still going on.
"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from mpido.cli.arguments import DIR, FILE, add_folder_argument
from mpido.errors import InputError

if TYPE_CHECKING:
    from mpido.report.findings import Findings
    from mpido.report.page import Page


def configure(parser: argparse.ArgumentParser) -> None:
    add_folder_argument(parser, "a run")
    add = parser.add_argument
    add("--out", **FILE, help="the page (default: DIR/report.html)")
    add("--figures", **DIR, help="also save each figure in this folder")
    add("--format", type=str.lower, choices=("png", "pdf"), help="of the saved figures (default: png)")
    add("--time", help="of the saved maps: a number, '6 h' or a date (default: the last)")
    add("--depths", type=float, nargs="+", default=(), metavar="M", help="of the maps, if a model has depth")


def execute(arguments: argparse.Namespace) -> None:
    page = arguments.out or arguments.folder.report
    if not arguments.figures and (arguments.format or arguments.time is not None):
        raise InputError("--format and --time apply to saved figures: add --figures DIR")
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out {page}: the page's name must end in .html")
    if arguments.out and not page.parent.is_dir():
        raise InputError(f"--out {page}: there is no folder {page.parent}")
    if arguments.figures and arguments.figures.is_file():
        raise InputError(f"--figures {arguments.figures}: this is a file, and the figures need a folder")
    try:
        _report(arguments, page)
    except OSError as error:
        raise InputError(f"{error.filename or arguments.folder.path}: {error.strerror or error}") from None


def _time(text: str, run: "Findings") -> float:
    from mpido.settings.sections import as_date, as_seconds

    span = f"the maps go from {run.when(run.times[0])} to {run.when(run.times[-1])}"
    try:
        date, origin = as_date(text.removesuffix("UTC")), run.frame.origin
        time = (date - origin).total_seconds() if date and origin else float(as_seconds(text))
    except ValueError:
        raise InputError(f"--time {text}: this is not a time of the run; {span}") from None
    if not run.times[0] <= time <= run.times[-1]:
        raise InputError(f"--time {text}: {span}")
    return time


def _report(arguments: argparse.Namespace, path: Path) -> None:
    from mpido.report.run import save_figures
    from mpido.storage.holdings import without_lock

    run, page, time = without_lock(arguments.folder, lambda: _write_page(arguments, path))
    print(f"{page.headline} {page.answer}", *page.cautions, f"The report is {path}", sep="\n\n")
    if arguments.figures:
        paths = save_figures(run, page, arguments.figures, arguments.format or "png", time, arguments.depths)
        print(f"{len(paths)} figures are in {arguments.figures}")


def _write_page(arguments: argparse.Namespace, path: Path) -> "tuple[Findings, Page, float | None]":
    from mpido.report.findings import Findings
    from mpido.report.run import build_page
    from mpido.storage.holdings import read_posterior
    from mpido.storage.ownership import check_replaceable

    run = Findings(arguments.folder, read_posterior(arguments.folder))
    check_replaceable(run.folder, [path])
    time = _time(arguments.time, run) if arguments.time is not None and run.cycles else None
    if arguments.depths and not (run.on_own_grid and all(0 <= depth < 12_000 for depth in arguments.depths)):
        raise InputError("--depths: these are metres below the surface, for a model that has depth")
    page = build_page(run, arguments.depths)
    page.write(path)
    return run, page, time
