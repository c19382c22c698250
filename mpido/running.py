"""Running a case into a folder, for the command line and for Python. Importing this module starts MPI."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from mpi4py import MPI
from petsc4py import PETSc

from mpido.afterwards.proposing import stored_families, with_proposals
from mpido.case.case import Case
from mpido.case.timetable import Timetable, plan_timetable
from mpido.cli.between import lines_between
from mpido.cli.conclusion import print_conclusion
from mpido.cli.progress import Progress
from mpido.errors import MpidoError, Stopped
from mpido.observations.readings import Readings
from mpido.parallel.mistakes import check_nodes
from mpido.parallel.stopping import Alarm
from mpido.parallel.world import on_root, together
from mpido.session import resume as beginnings
from mpido.session.cost import check_fit, peak_bytes
from mpido.session.fingerprint import starting_at, stored_origin
from mpido.session.rounds import Beginning, Session
from mpido.storage.contest import add_contest, store_scores
from mpido.storage.folder import Folder, default_folder, write_json
from mpido.storage.ledger import Ledger
from mpido.storage.shared import FORMAT


@contextmanager
def petsc_options(text: str) -> Iterator[None]:
    """Add options to those of PETSC_OPTIONS, for this block alone."""
    options = PETSc.Options()
    before = options.getAll()
    options.insertString(text)
    try:
        yield
    finally:
        for name in options.getAll().keys() - before.keys():
            options.delValue(name)
        for name, value in before.items():
            options.setValue(name, value)


def check_launch(case: Case, world: MPI.Comm, memory: bool, warn: bool) -> None:
    """Refuse ranks that the grids cannot take, or that lack the memory."""
    check_fit(case, world.size)
    check_nodes(world, peak_bytes(case, world.size)[world.rank] * memory, warn)


def run_case(
    case: Case,
    world: MPI.Comm,
    out: Path | None = None,
    overwrite: bool = False,
    quiet: bool = False,
    timetable: Timetable | None = None,
    *,
    resume: bool = False,
    report: bool = True,
    alarm: Alarm | None = None,
    checkpoint_every: float | None = None,
    check_memory: bool = True,
) -> Folder:
    """Run a case that every rank holds. A `timetable` replaces the one that the case would plan.

    Raises Stopped if a signal or the alarm's limit ends it early; `resume` then goes on from there.
    """
    with together(world), petsc_options(case.settings.petsc):
        folder = (
            Folder(out) if out else on_root(world, lambda: default_folder(case.name, overwrite or resume))
        )
        if resume:
            case = starting_at(case, on_root(world, lambda: stored_origin(folder)))
            case = with_proposals(case, on_root(world, lambda: stored_families(folder)))
        plan = timetable or on_root(world, lambda: plan_timetable(case))
        check_launch(case, world, check_memory, not quiet)
        on_root(world, lambda: folder.check_free(overwrite or resume))

        def begin() -> Beginning:
            if resume and not quiet and not folder.settings.exists():
                print(f"{folder.path} holds nothing to resume: starting afresh", file=sys.stderr, flush=True)
            return (
                beginnings.resume(case, plan, folder)
                if resume
                else beginnings.begin(case, plan, folder, overwrite)
            )

        carry_out(case, folder, world, begin, alarm or Alarm(), checkpoint_every, quiet, report)
    return folder


def carry_out(
    case: Case,
    folder: Folder,
    world: MPI.Comm,
    begin: Callable[[], Beginning],
    alarm: Alarm,
    checkpoint_every: float | None = None,
    quiet: bool = False,
    report: bool = True,
    final: bool = True,
) -> None:
    """Lock the folder, and run a session from where the root's `begin` says. If `final`, show its answer."""
    shown = world.rank == 0 and not quiet
    with ExitStack() as lock, alarm.listening():
        on_root(world, lambda: lock.enter_context(folder.locked()))
        beginning = on_root(world, begin)
        with Progress(beginning.timetable, shown, any(beginning.ledger.records.values())) as progress:
            session = Session(case, beginning, folder, world, progress, alarm, checkpoint_every)
            stop = session.run()
        if stop:
            place = f"after cycle {session.done} of {len(session.timetable.times)}"
            how = "give the same command again" if beginning.addition else f"add --resume --out {folder.path}"
            raise Stopped(f"stopped {stop}, {place}. To go on, {how}")
        if not beginning.addition and session.ledger.alive:
            on_root(world, lambda: _score_rival(case, session.timetable, folder, alarm, shown))
        readings = session.timetable.readings
        on_root(world, lambda: conclude(folder, session.ledger, readings, shown and final, report and final))


def _score_rival(case: Case, timetable: Timetable, folder: Folder, alarm: Alarm, shown: bool) -> None:
    """The run counts as finished only once its rival, if it has one, is scored."""
    store_scores(folder, None)
    if not case.settings.data_driven.enabled:
        return
    from mpido.learning.data_driven import score_data_driven  # brings in the sampler

    def pulse() -> None:
        if reason := alarm.reason():
            write_json(folder.stopped, {"format": FORMAT, "why": reason})
            raise Stopped(
                f"stopped {reason}, while fitting the rival. To go on, add --resume --out {folder.path}"
            )

    folder.finished.unlink()
    if shown:
        print("Fitting the data-driven rival", file=sys.stderr, flush=True)
    store_scores(folder, score_data_driven(case, timetable, pulse))
    write_json(folder.finished, {"format": FORMAT, "why": ""})


def conclude(folder: Folder, ledger: Ledger, readings: Readings, shown: bool, report: bool) -> None:
    add_contest(folder, ledger)
    if shown and ledger.alive:
        print_conclusion(summary := json.loads(folder.summary.read_text("utf-8")), readings.table)
        sys.stdout.writelines(f"{line}\n" for line in lines_between(summary))
        sys.stdout.flush()
    folder.report.unlink(missing_ok=True)  # an earlier one would no longer be true
    page = renew_report(folder, ledger) if report else None
    if not ledger.alive:
        reasons = "; ".join(f"{name}: {failure.reason}" for name, failure in ledger.failures.items())
        raise MpidoError(f"every candidate failed ({reasons})")
    if shown:
        print(f"Results are in {folder.path}" + (f", and the report is {page}" if page else ""), flush=True)


def renew_report(folder: Folder, ledger: Ledger) -> Path | None:
    try:
        from mpido.report.run import write_report  # brings in matplotlib

        return write_report(folder, ledger)
    except Exception as error:  # the results are complete without it
        print(f"mpido: the results are stored, but the report failed: {error!r}", file=sys.stderr, flush=True)
        return None
