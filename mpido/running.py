"""Running a case into a folder, for the command line and for Python. Importing this module starts MPI."""

import json
from pathlib import Path

from mpi4py import MPI

from mpido.case.case import Case
from mpido.case.timetable import Timetable, plan_timetable
from mpido.cli.conclusion import print_conclusion
from mpido.cli.progress import Progress
from mpido.learning.session import Session
from mpido.parallel.world import on_root, together
from mpido.storage.folder import Folder, claim_folder


def run_case(
    case: Case,
    world: MPI.Comm,
    out: Path | None = None,
    overwrite: bool = False,
    quiet: bool = False,
    timetable: Timetable | None = None,
) -> Folder:
    """Run a case that every rank holds. A `timetable` replaces the one that the case would plan."""
    with together(world):
        plan = timetable or on_root(world, lambda: plan_timetable(case))
        folder = on_root(world, lambda: claim_folder(out, case.name, overwrite, plan.readings.files))
        shown = world.rank == 0 and not quiet
        with Progress(len(plan.times), shown) as progress:
            session = Session(case, plan, folder, world, progress)
            session.run()
        if shown:
            print_conclusion(json.loads(folder.summary.read_text("utf-8")), session.timetable.readings.table)
            print(f"Results are in {folder.path}", flush=True)
    return folder
