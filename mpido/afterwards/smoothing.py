"""Smoothing a finished run, for the command line and for Python. Importing this module starts MPI."""

import sys

from mpi4py import MPI

from mpido.afterwards.revising import same_readings
from mpido.afterwards.revisiting import (
    STOPPED,
    final_probabilities,
    probable,
    share_out,
    stored_cases,
    taken_up,
)
from mpido.afterwards.smoother import smooth_candidate
from mpido.case.build import build_dynamics
from mpido.case.case import Case
from mpido.case.timetable import Timetable
from mpido.errors import MpidoError, Stopped
from mpido.learning.learner import Learner
from mpido.learning.observer import Observer
from mpido.learning.stopwatch import Stopwatch
from mpido.parallel.stopping import Alarm
from mpido.parallel.world import on_root
from mpido.running import petsc_options, renew_report
from mpido.session.keeper import Listener, Pace
from mpido.storage.folder import Folder
from mpido.storage.smoothed import Hindsight, Trail


def smooth_run(
    folder: Folder,
    world: MPI.Comm,
    alarm: Alarm,
    case: Case | None = None,
    quiet: bool = False,
    report: bool = True,
) -> None:
    """Write smoothed.nc. Raises Stopped if the alarm ends it early; the same call then goes on from there."""
    with taken_up(folder, world, alarm) as ledger:
        shares = probable(final_probabilities(ledger))
        trails = {name: Trail(folder, name, ledger.manifest.informed) for name in shares}
        names = on_root(world, lambda: [name for name, trail in trails.items() if not trail.is_finished()])
        if names:
            cases = stored_cases(world, folder, ledger, names, case)
            timetable = on_root(world, lambda: same_readings(cases[names[0]], ledger.manifest, folder))

            def job(own: Case, comm: MPI.Comm) -> str:
                return _smooth(own, comm, timetable.assimilated, trails[own.chosen[0]], alarm, quiet)

            outcomes = share_out(world, cases, job)
            on_root(world, lambda: _check(outcomes))
        Hindsight(world, ledger, list(trails.values()), list(shares.values())).write()
        on_root(world, lambda: report and renew_report(folder, ledger))


def _smooth(case: Case, comm: MPI.Comm, timetable: Timetable, trail: Trail, alarm: Alarm, quiet: bool) -> str:
    def watcher(done: int) -> None:
        if comm.rank == 0 and not quiet and 10 * done // trail.cycles > 10 * (done - 1) // trail.cycles:
            print(f"{trail.candidate}: cycle {done}/{trail.cycles}", file=sys.stderr, flush=True)

    model = case.candidates[trail.candidate]
    with petsc_options(case.settings.petsc):
        learner = Learner(case.settings, model, build_dynamics(model, comm))
        learner.stepper.keeper = Listener(Pace(comm, alarm, Stopwatch()))
        observer = Observer(case.settings, model, learner.dynamics, timetable)
        return smooth_candidate(comm, learner, observer, trail, watcher)


def _check(outcomes: dict[str, str]) -> None:
    for name, reason in outcomes.items():
        if reason not in ("", "stopped"):
            raise MpidoError(f"{name} could not be smoothed: {reason}")
    if any(outcomes.values()):
        raise Stopped(STOPPED)
