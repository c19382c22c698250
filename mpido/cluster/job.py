"""Writing a SLURM script, and submitting it. Nothing here starts MPI."""

import math
import os
import re
import shlex
import subprocess
from collections.abc import Sequence
from importlib import resources
from itertools import count
from pathlib import Path
from typing import NamedTuple

from mpido.assimilation.schedule import Schedule
from mpido.case.case import Case
from mpido.cluster.site import Site, directive_text
from mpido.errors import InputError, MpidoError
from mpido.io.files import atomically
from mpido.parallel.launch import own_command
from mpido.session.cost import cells, cores_per_rank, estimate, fits

CELLS_PER_RANK = 20_000  # below which a rank mostly waits
MEMORY_MARGIN, TIME_MARGIN, START_UP_SECONDS = 1.3, 2.0, 900.0
WARNING_SECONDS = 180
ROOT_BYTES = 400e6  # that the first rank takes on top, to compile the kernels and to draw the report
OF_A_JOB = re.compile(r"SLURM_(?!(CONF.*|CLUSTERS|JWT|MPI_TYPE)$).*|SLURMD_.*|PMIX?_(?!MCA_).*")


class SlurmJob(NamedTuple):
    name: str
    ranks: int
    seconds: float
    rank_bytes: float
    folder: Path  # of its script and its log
    cores_per_rank: int = 1  # more, for the steps of a parallel solver


def choose_ranks(case: Case, schedule: Schedule, site: Site) -> int:
    """Return enough ranks for speed and for memory, in whole nodes, that the grids can take."""
    if members := sum(model.ensemble_size for model in case.running.values() if model.command):
        most = max(min(members, site.max_ranks // cores_per_rank(case)), 1)
        return next((ranks for ranks in range(most, 1, -1) if fits(case, ranks)), 1)
    ranks = sum(max(round(cells(case.candidates[name]) / CELLS_PER_RANK), 1) for name in case.chosen)
    while ranks < site.max_ranks and fits(case, 2 * ranks):
        if max(estimate(case, schedule, ranks).rank_bytes) * MEMORY_MARGIN <= site.gigabytes_per_core * 1e9:
            break
        ranks *= 2
    if ranks > site.cores_per_node:
        ranks = site.cores_per_node * math.ceil(ranks / site.cores_per_node)
    return next(ranks for ranks in range(min(ranks, site.max_ranks), 0, -1) if fits(case, ranks))


def time_limit(seconds: float, site: Site) -> float:
    return min(TIME_MARGIN * seconds + START_UP_SECONDS, 3600 * site.max_hours)


def _directives(job: SlurmJob, site: Site) -> list[str]:
    minutes = max(math.ceil(job.seconds / 60), 1)
    megabytes = math.ceil(MEMORY_MARGIN * (job.rank_bytes + ROOT_BYTES) / 2**20)
    options = {
        "job-name": job.name,
        "account": site.account,
        "partition": site.partition,
        "ntasks": str(job.ranks * job.cores_per_rank),
        "cpus-per-task": "1",
        "mem-per-cpu": "" if "mem" in site.sbatch else f"{megabytes}M",
        "time": f"{minutes // 60}:{minutes % 60:02d}:00",
        # To the script, as mpirun may make no step. It may come a minute early, so a short job has none.
        "signal": f"B:USR1@{WARNING_SECONDS}" if job.seconds >= 4 * WARNING_SECONDS else "",
        "output": f"{str(job.folder.absolute()).replace('%', '%%')}/slurm-%j.out",
        "open-mode": "append",
    }
    lines = []
    for option, value in ({k: v for k, v in options.items() if v} | {"requeue": ""} | site.sbatch).items():
        if not re.fullmatch(r"[a-z][a-z-]*", option):
            raise InputError(f"the site's sbatch table: {option!r} is not a long option's name, such as qos")
        try:
            text = value if re.fullmatch(r"[\w@%+=:,./-]*", directive_text(value)) else f'"{value}"'
        except ValueError as error:
            raise InputError(f"the job's {option} would be {value!r:.200}, and {error}") from None
        lines.append(f"#SBATCH --{option}" + (f"={text}" if text else ""))
    return lines


def launch(site: Site, words: Sequence[str], cores_per_rank: int = 1) -> str:
    """Return the shell command that runs `mpido WORDS` on the job's ranks."""
    launcher = shlex.join(shlex.split(site.launcher))
    if cores_per_rank > 1:  # the ranks sleep while the solver's steps have all the cores
        launcher, ranks = f"env SLURM_OVERLAP=1 {launcher}", f"$((SLURM_NTASKS / {cores_per_rank}))"
        return f'{launcher} -n "{ranks}" \\\n    {shlex.join([*own_command(), *words])}'
    return f'{launcher} -n "$SLURM_NTASKS" \\\n    {shlex.join([*own_command(), *words])}'


def with_requeue(note: Path, command: str) -> str:
    function = (resources.files("mpido.cluster") / "requeue.sh").read_text("utf-8")
    return f"{function}\nrun_or_requeue {shlex.quote(str(note.absolute()))} \\\n    {command}"


def script(job: SlurmJob, site: Site, body: str) -> str:
    """Return a batch script: the #SBATCH lines, the site's set-up, and then `body`."""
    modules = [shlex.join(["module", "load", *name.split()]) for name in site.modules]
    setup = [*modules, site.setup.strip(), f"cd -- {shlex.quote(str(Path.cwd()))}"]
    shell = "#!/bin/bash -l" if modules else "#!/bin/bash"  # a login shell knows `module`
    return "\n".join([shell, *_directives(job, site), "set -e", "", *filter(None, setup), "", body, ""])


def _outside_any_job() -> dict[str, str]:
    """Return our variables without those of a job that we are in, which srun would take for options."""
    if "SLURM_JOB_ID" not in os.environ:
        return dict(os.environ)
    return {name: value for name, value in os.environ.items() if not OF_A_JOB.fullmatch(name)}


def submit(folder: Path, text: str) -> tuple[Path, str]:
    """Write a script beside any earlier ones, submit it, and return it with the job's number."""
    names = (folder / f"job{f'-{number}' * (number > 1)}.sh" for number in count(1))
    path = next(name for name in names if not name.exists()).absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with atomically(path) as draft:
            draft.write_text(text, "utf-8", "surrogateescape")
    except OSError as error:
        raise InputError(f"{folder}: cannot write there ({error.strerror})") from None
    try:
        done = subprocess.run(
            ["sbatch", "--parsable", path], capture_output=True, text=True, env=_outside_any_job()
        )
    except OSError as error:
        raise MpidoError(f"cannot run sbatch ({error.strerror}); the script is {path}") from None
    if done.returncode or not (number := re.search(r"^(\d+)(;.*)?$", done.stdout, re.MULTILINE)):
        raise MpidoError(f"sbatch refused {path}: {done.stderr.strip() or done.stdout.strip()}")
    return path, number[1]
