"""Write a SLURM script for a case, and submit it.

The job checkpoints before its time limit, and queues itself again until the run is done.
"""

import argparse
import math
import re
import sys
from pathlib import Path

from mpido.cli.arguments import (
    DIR,
    add_case_arguments,
    add_permission_argument,
    add_site_argument,
    case_words,
    duration,
    load_case,
)
from mpido.errors import InputError, tell
from mpido.parallel.launch import MAX_RANKS, check_ranks
from mpido.storage.folder import Folder, claimed, default_folder


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", **DIR, help="the folder for results (default: a new one in runs/)")
    add("--resume", action="store_true", help="go on from DIR's checkpoints")
    add("-n", dest="ranks", type=int, metavar="RANKS", help="(default: chosen from the grids' sizes)")
    add("--time", type=duration, metavar="TIME", help="each job's limit, as in 4h (default: estimated)")
    add("--name", "--job-name", help="the job's name (default: the case's)")
    add("--dry-run", action="store_true", help="print the script, and write and submit nothing")
    add_site_argument(parser)
    add_permission_argument(parser)
    add_case_arguments(parser)


def execute(arguments: argparse.Namespace) -> None:
    check_ranks(arguments.ranks, MAX_RANKS)
    stem = Path(arguments.case).stem
    if arguments.dry_run:
        _submit(arguments, Folder(arguments.out) if arguments.out else default_folder(stem, arguments.resume))
        return
    with claimed(arguments.out, stem, arguments.resume) as folder:
        _submit(arguments, folder)


def _submit(arguments: argparse.Namespace, folder: Folder) -> None:
    from mpido.cluster import job as jobs
    from mpido.cluster.site import find_site, read_site
    from mpido.session.cost import cores_per_rank
    from mpido.storage.formats import RESULTS_FORMAT, write_json
    from mpido.workflows.submit import plan_job

    site, case = read_site(find_site(arguments.site)), load_case(arguments)
    if not arguments.dry_run:
        case.check_commands()
    elif case.solvers and not arguments.allow_commands:
        tell("this job would refuse to start the case's solver: add --allow-commands")
    ranks, needs = plan_job(case, folder, site, arguments.ranks, arguments.resume)
    name = arguments.name or re.sub(r"[^\w.+-]", "_", Path(case.name).stem)[:60]
    if arguments.time == 0:
        raise InputError("--time: the limit must be more than zero")
    limit = arguments.time or jobs.time_limit(math.inf if case.solvers else needs.seconds, site)
    job = jobs.SlurmJob(name, ranks, limit, max(needs.rank_bytes), folder.path, cores_per_rank(case))
    if case.solvers:  # whose needs are unknown, so they get all that a core has
        whole = site.gigabytes_per_core * 1e9 / jobs.MEMORY_MARGIN - jobs.ROOT_BYTES
        job = job._replace(rank_bytes=max(job.rank_bytes, whole))
    out = f"--out={folder.path.absolute()}"
    allowance = ["--allow-commands"] * arguments.allow_commands
    words = ["run", "--resume", out, *allowance, *case_words(arguments), "--", arguments.case]
    text = jobs.script(
        job, site, jobs.with_requeue(folder.stopped, jobs.launch(site, words, job.cores_per_rank))
    )
    print(needs, *["That leaves out the solver's own needs."] * bool(case.solvers), file=sys.stderr)
    if arguments.dry_run:
        print(text, end="")
        return
    path, number = jobs.submit(folder.path, text)
    write_json(folder.job, {"format": RESULTS_FORMAT, "job": number})
    print(f"Submitted {path} as job {number}. Follow it with: mpido status {folder.path}")
