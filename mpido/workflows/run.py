"""Running a case into a folder, for the command line and for Python. Importing this module starts MPI."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from mpido.assimilation.schedule import Schedule, plan_schedule
from mpido.case.case import Case
from mpido.errors import InputError, MpidoError, Stopped, tell
from mpido.parallel.installed import HAS_PETSC
from mpido.parallel.mistakes import check_nodes
from mpido.parallel.mpi import MPI
from mpido.parallel.permission import check_petsc_options
from mpido.parallel.stopping import StopSignal
from mpido.parallel.world import on_root, together
from mpido.report.findings import Findings
from mpido.report.progress import ProgressDisplay
from mpido.report.terminal import print_conclusion
from mpido.report.wording import listed
from mpido.session import resume as beginnings
from mpido.session.cost import check_fit, peak_bytes
from mpido.session.description import record_of
from mpido.session.rounds import Beginning, Session
from mpido.storage import ownership
from mpido.storage.folder import Folder, claimed
from mpido.storage.inputs import model_files
from mpido.storage.manifest import Manifest
from mpido.storage.summary import RunPosterior
from mpido.workflows.refine import make_room, next_refinements, stored_refinements, with_refinements
from mpido.workflows.stored_case import as_stored

if HAS_PETSC:  # not on first use, since all the ranks must start it together
    from petsc4py import PETSc


@dataclass(frozen=True)
class Options:
    """How work is carried out. None of this changes its results."""

    stop_signal: StopSignal = field(default_factory=StopSignal)
    quiet: bool = False
    report: bool = True
    checkpoint_every: float | None = None  # seconds
    check_memory: bool = True


@contextmanager
def petsc_options(text: str) -> Iterator[None]:
    """Add options to those of PETSC_OPTIONS, for this block alone."""
    if not HAS_PETSC:
        yield
        return
    check_petsc_options(text)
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


@dataclass(frozen=True)
class Workspace:
    """The folder of a run, the ranks that work on it, and how they do so. Every rank holds one."""

    folder: Folder
    world: MPI.Comm
    options: Options

    def say(self, line: str) -> None:
        if self.world.rank == 0 and not self.options.quiet:
            print(line, file=sys.stderr, flush=True)

    def check_launch(self, case: Case, quiet: bool = False) -> None:
        """Refuse ranks that the grids cannot take, or that lack the memory, and programs without leave."""
        case.check_commands()
        check_fit(case, self.world.size)
        needed = peak_bytes(case, self.world.size)[self.world.rank] * self.options.check_memory
        check_nodes(self.world, needed, not (quiet or self.options.quiet))

    def check_outputs(self, *paths: Path) -> None:
        """Refuse to write over a user's own report, or files at these paths: by default, the results'."""
        paths = paths or (self.folder.summary, self.folder.results)
        ownership.check_replaceable(self.folder, [*paths, *[self.folder.report] * self.options.report])

    def carry_out(self, case: Case, beginning: Beginning, how: str) -> Session:
        """Run a session in the locked folder, and write its results. After a stop, `how` is how to go on."""
        options, schedule = self.options, beginning.schedule
        for sentence in schedule.readings.unread:
            self.say(f"mpido: {sentence}")
        shown = self.world.rank == 0 and not options.quiet
        with ProgressDisplay(schedule, shown, any(beginning.posterior.records.values())) as progress:
            session = Session(
                case,
                beginning,
                self.folder,
                self.world,
                progress,
                options.stop_signal,
                options.checkpoint_every,
            )
            session.start()
            stop = session.advance()
            session.close()
        self.complete(session, stop, how)
        return session

    def silent_session(self, case: Case, beginning: Beginning) -> Session:
        """Return a session that shows no progress, with its priors made or its checkpoints loaded."""
        session = Session(case, beginning, self.folder, self.world, lambda *_: None, self.options.stop_signal)
        session.start()
        return session

    def complete(self, session: Session, stop: str, how: str) -> None:
        """Score a closed session's rival, if any, and write its results. Raises Stopped after a stop."""
        place = f"after cycle {session.done} of {len(session.schedule.times)}"
        has_rival = session.case.settings.data_driven.enabled and not session.addition
        if has_rival and session.posterior.alive and not stop:
            try:
                self._score_rival(session)
            except Stopped as reason:
                stop, place = str(reason), "while fitting the rival"
        session.finish(stop)
        if stop:
            raise Stopped(f"stopped {stop}, {place}. To go on, {how}")

    def _score_rival(self, session: Session) -> None:
        from mpido.selection.rival.scoring import score_rival  # brings in the sampler

        def check_stop() -> None:
            if reason := self.options.stop_signal.reason():
                raise Stopped(reason)

        self.say("Fitting the data-driven rival")
        case, settings = session.case, session.case.settings.data_driven
        scores = on_root(self.world, lambda: score_rival(case, session.schedule, settings, check_stop))
        session.posterior.manifest = replace(session.posterior.manifest, rival=scores)

    def conclude(self, posterior: RunPosterior) -> None:
        """Show the answer of a run whose results are written, and renew its report. On the root alone."""
        folder, quiet = self.folder, self.options.quiet
        if not quiet and posterior.alive:
            print_conclusion(Findings(folder, posterior))
        if ownership.is_own(folder, folder.report):  # an earlier one would no longer be true
            folder.report.unlink()
        page = self.renew_report(posterior)
        _check_alive(posterior)
        if not quiet:
            print(
                f"Results are in {folder.path}" + (f", and the report is {page}" if page else ""), flush=True
            )

    def renew_report(self, posterior: RunPosterior) -> Path | None:
        """Write report.html if it is wanted, and return its path. On the root alone."""
        if self.options.report:
            try:
                from mpido.report.run import write_report  # brings in matplotlib

                return write_report(self.folder, posterior)
            except Exception as error:  # the results are complete without it
                tell(f"the results are stored, but the report failed: {error!r}")
        return None


def run_case(
    case: Case,
    world: MPI.Comm,
    out: Path | None,
    options: Options,
    *,
    overwrite: bool = False,
    resume: bool = False,
    schedule: Schedule | None = None,
) -> Folder:
    """Run a case that every rank holds into `out`, or else a new folder in runs/, and return that folder.

    The root plans the assimilation schedule, unless a `schedule` is given. A session then filters every
    candidate, and the results, the verdict and the report are written. Raises Stopped if a signal or the time
    limit ends it early; `resume` then goes on from there.
    """
    with (
        together(world),
        petsc_options(case.settings.petsc),
        ExitStack() as lock,
        options.stop_signal.listening(),
    ):
        case.check_commands()
        claim = claimed(out, Path(case.name).stem, overwrite or resume)
        folder = on_root(world, lambda: lock.enter_context(claim))
        work = Workspace(folder, world, options)
        is_taken = on_root(world, lambda: _check_folder(case, work, overwrite, resume))
        if resume and is_taken:
            stored = on_root(world, lambda: _repaired_manifest(folder))
            case = as_stored(with_refinements(case, stored_refinements(stored)), folder, stored)
            work.check_launch(case)
            beginning = on_root(world, lambda: beginnings.resume(case, folder, schedule))
        else:
            plan = schedule or on_root(world, lambda: plan_schedule(case))
            work.check_launch(case)
            if is_taken:
                beginning = _replace_run(case, plan, work)
            else:
                beginning = on_root(world, lambda: beginnings.begin(case, plan, folder))
        session = work.carry_out(case, beginning, how := f"add --resume --out {folder.path}")
        while schedule is None and (finer := _on_finer_grids(session, work)):
            session = work.carry_out(*finer, how)
        on_root(world, lambda: work.conclude(session.posterior))
    return folder


def _on_finer_grids(session: Session, work: Workspace) -> tuple[Case, Beginning] | None:
    """Begin again with finer grids for some candidates, if their spacing is "auto" and that is worthwhile."""
    old, folder = session.case, work.folder
    if not (done := on_root(work.world, lambda: next_refinements(old, session.posterior))):
        return None
    new = with_refinements(old, done)
    finer = [name for name in done if done[name] != old.candidates[name].refinements]
    try:
        work.check_launch(new, quiet=True)
    except InputError as error:
        work.say(f"mpido: the ranking has not settled, but a finer grid cannot run here: {error}")
        return None
    grid = new.candidates[finer[0]].domain
    work.say(f"Running {listed(finer)} again, at a spacing of {grid.width if grid else 0:.3g}")
    on_root(work.world, lambda: make_room(old, new, folder))
    return new, on_root(work.world, lambda: beginnings.resume(new, folder))


def _check_folder(case: Case, work: Workspace, overwrite: bool, resume: bool) -> bool:
    """Refuse a folder in which anything would be lost unasked. Return whether it holds an earlier run."""
    folder = work.folder
    ownership.check_free(folder, overwrite or resume)
    work.check_outputs()
    if resume and folder.holds_run():
        return True
    ownership.check_replaceable(folder, [folder.twin_observations] * case.is_twin)
    if (outputs := ownership.own_outputs(folder)) and not overwrite:
        raise InputError(
            f"{folder.path} already holds {outputs[0].name}: choose another --out, or add --overwrite"
        )
    if resume:
        work.say(f"{folder.path} holds nothing to resume: starting afresh")
    return bool(outputs) or folder.holds_run()


def _repaired_manifest(folder: Folder) -> Manifest:
    try:
        return Manifest.read(folder)
    except InputError:
        manifest = Manifest.read(folder, spare=True)
    tell(f"{folder.manifest} is missing or damaged: taking its copy")
    return manifest


def _replace_run(case: Case, schedule: Schedule, work: Workspace) -> Beginning:
    """Make the new run's priors aside, which reads all its inputs, and only then remove the old run."""
    folder, world = work.folder, work.world
    own_files = (file for files in model_files(record_of(case)).values() for file in files)
    inputs = {file.resolve() for file in (*map(Path, schedule.readings.files), *own_files)}
    if any(file.is_relative_to(folder.pieces.resolve()) for file in inputs):
        raise InputError(f"{folder.pieces} holds an input of this run: copy that elsewhere first")
    successor = on_root(world, lambda: ownership.successor_of(folder))
    try:
        beginning = on_root(world, lambda: beginnings.begin(case, schedule, successor))
        session = replace(work, folder=successor).silent_session(case, beginning)
        session.close()
        if session.standing.stop:
            raise Stopped(f"stopped {session.standing.stop}, before it replaced anything in {folder.path}")
        _check_alive(session.posterior)
        on_root(world, lambda: ownership.replace_run(folder, successor, inputs))
    finally:
        if world.rank == 0:
            shutil.rmtree(successor.path, ignore_errors=True)
    return Beginning(session.posterior, session.schedule, session.simulated, session.seconds())


def _check_alive(posterior: RunPosterior) -> None:
    if not posterior.alive:
        reasons = "; ".join(f"{name}: {failure.reason}" for name, failure in posterior.failures.items())
        raise MpidoError(f"every candidate failed ({reasons})")
