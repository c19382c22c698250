"""Measure how one candidate scales with the number of ranks, here or as SLURM jobs.

Each point takes a few steps, an analysis and a checkpoint, from a prior that needs no spin-up.
"""

import argparse
import math
import shlex
import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from mpido.cli.arguments import DIR, add_case_arguments, add_site_argument, case_words, join_ranks, load_case
from mpido.errors import InputError, MpidoError
from mpido.parallel.launch import MAX_LOCAL_RANKS, MAX_RANKS, check_ranks, cores, local_launch, own_command
from mpido.storage.folder import default_folder

if TYPE_CHECKING:
    from mpido.case.case import Case

MAX_POINTS = 50
Points = dict[int, tuple["Case", list[str]]]  # by number of ranks, a case and the words that measure it


def counts(text: str) -> list[int]:
    return sorted({int(word) for word in text.replace(",", " ").split()})


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-n", "--ranks", type=counts, metavar="1,2,4", help="(default: doubling up to the cores)")
    add("--weak", action="store_true", help="refine the grid so that each rank keeps its number of cells")
    add("--steps", type=int, default=5, help="time steps to measure (default: 5)")
    add("--out", **DIR, help="(default: a new folder in runs/)")
    add("--slurm", action="store_true", help="submit a job for each number of ranks")
    add("--dry-run", action="store_true", help="print those jobs' scripts, and submit nothing")
    add("--part", choices=("measure", "plot"), help="do one part only, as the study's own jobs do")
    add_site_argument(parser)
    add_case_arguments(parser)


def execute(arguments: argparse.Namespace) -> None:
    if not 2 <= arguments.steps <= 10_000:
        raise InputError("--steps must be between 2 and 10,000")
    if arguments.part and not arguments.out:
        raise InputError("--part needs --out")
    if arguments.part:
        return _measure(arguments) if arguments.part == "measure" else _plot(arguments.out)

    out = (arguments.out or default_folder(f"scale-{Path(arguments.case).stem}").path).absolute()
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} is not an empty folder: choose another --out")
    points = _points(arguments, out, queued := arguments.slurm or arguments.dry_run)
    if queued:
        return _submit(arguments, out, points)
    for ranks, (_, words) in points.items():
        print(f"Measuring on {ranks} rank(s)", file=sys.stderr, flush=True)
        launcher, variables = local_launch(ranks)
        if subprocess.run([*launcher, *own_command(), *words], env=variables).returncode:
            raise MpidoError(f"the measurement on {ranks} rank(s) failed; any earlier ones are in {out}")
    _plot(out)


def _points(arguments: argparse.Namespace, out: Path, queued: bool) -> Points:
    from mpido.assimilation.schedule import plan_schedule
    from mpido.session.cost import check_fit

    plan_schedule(case := load_case(arguments))
    if case.candidates[case.chosen[0]].command:
        raise InputError(
            f"{case.name}: its time goes to its solver; mpido check --allow-commands measures that"
        )
    grid, points = case.candidates[case.chosen[0]].domain, {}
    numbers = arguments.ranks or [2**k for k in range(cores().bit_length())]
    if len(numbers) > MAX_POINTS:
        raise InputError(f"-n: a study may have {MAX_POINTS} points at most")
    if arguments.weak and not grid:
        raise InputError(f"--weak: {case.name} has no grid to refine")
    common = ["scale", f"--out={out}", f"--steps={arguments.steps}", *case_words(arguments)]
    for ranks in numbers:
        check_ranks(ranks, MAX_RANKS if queued else MAX_LOCAL_RANKS)
        finer = []
        if arguments.weak and grid:
            finer.append(f"grid.spacing={grid.width * math.sqrt(numbers[0] / ranks):.6g}")
        own = load_case(argparse.Namespace(**vars(arguments) | {"set": arguments.set + finer}))
        check_fit(own := own.only(own.chosen[:1]), ranks)
        more = [f"--set={change}" for change in finer]
        points[ranks] = own, [*common, *more, "--part=measure", "--", arguments.case]
    return points


def _submit(arguments: argparse.Namespace, out: Path, points: Points) -> None:
    from mpido.cluster import job as jobs
    from mpido.cluster.site import find_site, read_site
    from mpido.session.cost import peak_bytes, step_seconds

    site = read_site(find_site(arguments.site))
    plot = shlex.join([*own_command(), "scale", f"--out={out}", "--part=plot", "--", arguments.case])
    for ranks, (case, words) in points.items():
        seconds = (arguments.steps + 20) * step_seconds(case.candidates[case.chosen[0]]) / ranks
        limit, memory = jobs.time_limit(seconds, site), max(peak_bytes(case, ranks))
        job = jobs.SlurmJob(f"scale-{ranks}", ranks, limit, memory, out)
        text = jobs.script(job, site, f"{jobs.launch(site, words)}\n{plot}")
        print(text if arguments.dry_run else "Submitted {} as job {}".format(*jobs.submit(out, text)))


def _measure(arguments: argparse.Namespace) -> None:
    arguments.ranks = 1
    world, _ = join_ranks(arguments)

    from mpido.parallel.world import on_root, together
    from mpido.workflows.scale.measuring import store_point

    with together(world):
        store_point(on_root(world, lambda: load_case(arguments)), world, arguments.out, arguments.steps)


def _plot(out: Path) -> None:
    from mpido.report.console import plain_console, plain_table
    from mpido.report.page import cell_text
    from mpido.workflows.scale.page import write_study

    measured = write_study(out)
    plain_console(200).print(plain_table(measured.header, (map(cell_text, row) for row in measured.rows)))
    print(f"The tables and plots are in {out / 'scaling.html'}")
