"""Taking a finished run's candidates up again, to ask more of them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TypeVar

import numpy as np

from mpido.assimilation.schedule import Schedule
from mpido.case.case import Case
from mpido.errors import InputError
from mpido.parallel.groups import Groups
from mpido.parallel.mpi import MPI
from mpido.parallel.world import on_root, together, wait_for_all
from mpido.session.cost import candidate_costs
from mpido.session.description import METHOD
from mpido.session.resume import resume
from mpido.session.rounds import Beginning
from mpido.session.warm_up import compile_once
from mpido.storage.holdings import check_inputs, read_posterior
from mpido.storage.manifest import Manifest
from mpido.storage.ownership import check_replaceable
from mpido.storage.readings import stored_readings
from mpido.storage.summary import RunPosterior
from mpido.workflows.run import Workspace, petsc_options
from mpido.workflows.stored_case import candidate_cases, stored_schedule, whole_case

T = TypeVar("T")
AGAIN = "give the same command again"
STOPPED = f"stopped early. To go on, {AGAIN}"
NEGLECTED = 1e-4  # the probability that the candidates left out may hold together


class FinishedRun(Workspace):
    """A run that has ended, as the commands that ask more of it see it."""

    def _unfinished(self) -> InputError:
        return InputError(
            f"{self.folder.path}: this run has not finished; finish it first with mpido run --resume"
        )

    @contextmanager
    def locked(self, unfinished: bool = False) -> Iterator[Manifest]:
        """Lock a run that is finished or being recomputed, and listen for signals, while ranks work on it."""

        def lock_and_read() -> Manifest:
            Manifest.read(self.folder)  # before a lock makes the folder
            lock.enter_context(self.folder.locked())
            if not ((run := Manifest.read(self.folder)).finished or run.recomputing or unfinished):
                raise self._unfinished()
            check_inputs(self.folder, run)
            return run

        with together(self.world), ExitStack() as lock, self.options.stop_signal.listening():
            yield on_root(self.world, lock_and_read)

    def posterior(self) -> RunPosterior:
        if not Manifest.read(self.folder).finished:
            raise self._unfinished()
        return read_posterior(self.folder)

    def bring_up_to_date(self, given: Case | None = None, replanned: Schedule | None = None) -> None:
        """Recompute a locked run that has another method or needs a new schedule, or go on doing so."""
        folder, world = self.folder, self.world
        run = on_root(world, lambda: Manifest.read(folder))
        if run.finished and run.method == METHOD and replanned is None:
            return

        def begin() -> Beginning:
            check_replaceable(folder, [folder.summary, folder.results])
            if run.finished:
                read_posterior(folder)  # what is kept of it must be whole
            elif len(stored_readings(folder, run)) < run.starts[-1]:
                raise self._unfinished()
            return resume(case, folder, replanned or stored_schedule(case, folder, run), as_recorded=True)

        case = whole_case(folder, run, given) if given else on_root(world, lambda: whole_case(folder, run))
        self.check_launch(case)
        with petsc_options(case.settings.petsc):
            self.carry_out(case, on_root(world, begin), AGAIN)

    def prepare(self, output: Path, given: Case | None) -> RunPosterior:
        """Get a locked run ready for a question whose answer goes to `output`, and return its posterior."""
        on_root(self.world, lambda: self.check_outputs(output))
        self.bring_up_to_date(given)
        if not (posterior := on_root(self.world, self.posterior)).alive:
            raise InputError(f"{self.folder.path}: every candidate of this run failed")
        if not posterior.manifest.starts[-1]:
            raise InputError(f"{self.folder.path}: this run has no readings")
        return posterior

    def cases(self, run: Manifest, names: Iterable[str], given: Case | None) -> dict[str, Case]:
        """Return each candidate's case, on the run's readings, with that candidate as its truth.

        `given` has those that only Python can state. Every rank holds it, since those need not pickle.
        """
        if given:
            return candidate_cases(self.folder, run, names, given)
        return on_root(self.world, lambda: candidate_cases(self.folder, run, names, None))

    def share_out(self, cases: Mapping[str, Case], job: Callable[[Case, MPI.Comm], T]) -> dict[str, T]:
        """Have a group of ranks do a job for each candidate. The root gets what their leaders return."""
        for case in cases.values():
            case.check_commands()
        compile_once(self.world)
        groups = Groups(self.world, [candidate_costs(case)[name] for name, case in cases.items()])
        done = {name: job(cases[name], groups.comm) for name in list(cases)[groups.mine :: len(groups)]}
        wait_for_all(self.world)
        parts = self.world.gather(done if groups.comm.rank == 0 else {}) or []
        return {name: part[name] for name in cases for part in parts if name in part}


def final_probabilities(posterior: RunPosterior) -> dict[str, float]:
    """Return the living candidates' probabilities, the likeliest first."""
    shares = dict(zip(posterior.records, posterior.shares()[:, -1].tolist(), strict=True))
    return {name: shares[name] for name in sorted(posterior.alive, key=lambda name: -shares[name])}


def probable(probabilities: Mapping[str, float], neglected: float = NEGLECTED) -> dict[str, float]:
    """Return the candidates that matter, from those in order of probability, as shares of one."""
    shares = np.array(list(probabilities.values()))
    kept = shares[shares[::-1].cumsum()[::-1] > neglected * shares.sum()]
    return dict(zip(probabilities, (kept / kept.sum()).tolist(), strict=False))
