"""Smoothing a finished run, for the command line and for Python. Importing this module starts MPI."""

import sys

from mpido.assimilation.filter import Assimilator
from mpido.assimilation.schedule import Schedule
from mpido.assimilation.stopwatch import Stopwatch
from mpido.case.case import Case
from mpido.errors import MpidoError, Stopped
from mpido.parallel.mpi import MPI
from mpido.parallel.world import on_root
from mpido.session.backward_pass import smooth_candidate
from mpido.session.checkpointer import CheckpointPolicy, StopChecker
from mpido.storage.smoothed import SmoothedAssembly, SmoothingFiles
from mpido.workflows.finished_run import STOPPED, FinishedRun, final_probabilities, probable
from mpido.workflows.run import petsc_options
from mpido.workflows.stored_case import stored_schedule


def smooth_run(work: FinishedRun, case: Case | None = None) -> None:
    """Write smoothed.nc: the past of the probable candidates, given all the readings.

    Raises Stopped if a signal or the time limit ends it early; the same call then goes on from there.
    """
    folder, world = work.folder, work.world
    with work.locked():
        posterior = work.prepare(folder.smoothed, case)
        shares = probable(final_probabilities(posterior))
        files = {name: SmoothingFiles(folder, name, posterior.manifest.informed) for name in shares}
        names = on_root(world, lambda: [name for name in files if not files[name].is_finished()])
        cases = work.cases(posterior.manifest, files if case else names, case)
        for own in cases.values():
            own.check_equations("smooth")
        if cases := {name: cases[name] for name in names}:
            schedule = on_root(world, lambda: stored_schedule(cases[names[0]], folder, posterior.manifest))

            def job(own: Case, comm: MPI.Comm) -> str:
                return _smooth(own, comm, schedule.assimilated, files[own.chosen[0]], work)

            outcomes = work.share_out(cases, job)
            on_root(world, lambda: _check(outcomes))
        assembly = SmoothedAssembly(world, folder, posterior, shares)
        assembly.write(folder.smoothed, basis=posterior.manifest.basis)
        on_root(world, lambda: work.renew_report(posterior))


def _smooth(case: Case, comm: MPI.Comm, schedule: Schedule, files: SmoothingFiles, work: FinishedRun) -> str:
    options, folder = work.options, work.folder.of(files.candidate)

    def watcher(done: int) -> None:
        ends_a_tenth = 10 * done // files.cycles > 10 * (done - 1) // files.cycles
        if ends_a_tenth and comm.rank == 0 and not options.quiet:
            print(f"{files.candidate}: cycle {done}/{files.cycles}", file=sys.stderr, flush=True)

    model = case.candidates[files.candidate]
    with petsc_options(case.settings.petsc):
        policy = CheckpointPolicy(comm, options.stop_signal, Stopwatch())
        assimilator = Assimilator(model, model.build_in(comm, policy.workplace(folder)), case.settings.seed)
        assimilator.stepper.checkpointer = StopChecker(policy)
        observations = assimilator.observation_model(schedule)
        return smooth_candidate(comm, assimilator, observations, files, watcher)


def _check(outcomes: dict[str, str]) -> None:
    for name, reason in outcomes.items():
        if reason not in ("", "stopped"):
            raise MpidoError(f"{name} could not be smoothed: {reason}")
    if any(outcomes.values()):
        raise Stopped(STOPPED)
