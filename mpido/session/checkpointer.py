"""When one candidate's checkpoints are written, and which of them are kept."""

import math
import shutil
import time
from bisect import bisect_right
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from mpido.assimilation.analysis import FilterState
from mpido.assimilation.stopwatch import Stopwatch
from mpido.dynamics.interface import Dynamics
from mpido.dynamics.member_files import MemberFiles
from mpido.dynamics.stepping import Checkpointer, Snapshot
from mpido.errors import Diverged, Stopped, tell
from mpido.models.model import Workplace
from mpido.parallel.mpi import MPI
from mpido.parallel.mpi_communicator import MpiCommunicator
from mpido.parallel.stopping import StopSignal
from mpido.session import checkpoint
from mpido.storage.folder import Mark, checkpoint_path, member_files_path, stored_marks
from mpido.storage.history_writer import HistoryWriter
from mpido.storage.schemas import CheckpointHeader

SHARE = 0.01  # of a group's time that goes to checkpoints
KEPT = 2
DETOUR = 2  # going back to a time redoes at most so many times the cycles since then, on top of those
LEAST_COST, BYTES_PER_SECOND = 0.02, 2e8  # a guess at the cost, until one has been written


def worth_keeping(marks: Sequence[Mark], anchors: Collection[int], older: bool = True) -> list[Mark]:
    """Return the newest checkpoints, the last at or before each anchor, and ever fewer `older` ones."""
    at_anchors, kept = {bisect_right(marks, Mark(cycles, 0)) for cycles in anchors}, [Mark(0, 0)]
    for count, (mark, following) in enumerate(pairwise(marks[: 1 - KEPT]), 1):
        is_far = following.cycles - kept[-1].cycles > DETOUR * (marks[-1].cycles - following.cycles)
        if count in at_anchors or (older and is_far and mark.cycles > kept[-1].cycles):
            kept.append(mark)
    return [*kept[1:], *marks[-KEPT:]]


def sound_header(comm: MPI.Comm, path: Path, dynamics: Dynamics) -> CheckpointHeader | None:
    """Return the header of a checkpoint that is whole, and give the dynamics any restart files of it."""
    if (header := checkpoint.verified(comm, path)) and dynamics.member_files:
        time = header.belief.time if header.belief else header.time
        return header if dynamics.member_files.restore(time, member_files_path(path)) else None
    return header


@dataclass
class CheckpointPolicy:
    """What the checkpointers of one group share."""

    comm: MPI.Comm
    stop_signal: StopSignal
    watch: Stopwatch
    every: float | None = None  # seconds between checkpoints, in place of a share of the time
    anchors: Collection[int] = ()  # counts of cycles after which a checkpoint is always written, and stays
    costs: dict[Path, float] = field(default_factory=dict)  # seconds for a checkpoint, by its folder

    @property
    def cost(self) -> float:
        return sum(self.costs.values())

    def anywhere(self, here: bool) -> bool:
        return bool(MpiCommunicator(self.comm).max(here))

    def workplace(self, folder: Path) -> Workplace:
        return Workplace(folder, lambda: bool(self.stop_signal.reason(self.cost)))


class StopChecker(Checkpointer):
    """Stops a job when the stop signal says so, and keeps nothing. Collective over a group."""

    def __init__(self, policy: CheckpointPolicy) -> None:
        self.policy, self.comm = policy, policy.comm

    def check_stop(self) -> None:
        if self.policy.anywhere(bool(self.policy.stop_signal.reason(self.policy.cost))):
            raise Stopped


class DiskCheckpointer(StopChecker):
    """Holds the latest place of a candidate or the truth, and saves it when due."""

    def __init__(self, policy: CheckpointPolicy, directory: Path, history: HistoryWriter) -> None:
        super().__init__(policy)
        self.directory, self.history = directory, history
        self.mark, self.saved_at = Mark(0, 0), time.monotonic()
        self.held: tuple[Dynamics, checkpoint.Resumable] | None = None  # at the mark, and not yet saved
        self.snapshot: tuple[Path, CheckpointHeader] | None = None  # an earlier run's, yet to be recalled
        self.member_files: MemberFiles | None = None

    def keep(self, dynamics: Dynamics, place: checkpoint.Resumable) -> None:
        self._hold(dynamics, place, self.mark._replace(stretches=self.mark.stretches + 1))

    def keep_analysis(self, dynamics: Dynamics, estimate: FilterState) -> None:
        """Take the filter state at the end of a cycle."""
        self._hold(dynamics, estimate, Mark(self.mark.cycles + 1, 0))
        if self.mark.cycles in self.policy.anchors:
            self.save()

    def _hold(self, dynamics: Dynamics, place: checkpoint.Resumable, mark: Mark) -> None:
        policy, self.mark, self.held, self.snapshot = self.policy, mark, (dynamics, place), None
        if self.member_files:
            self.member_files.keep_between(place.time, math.inf)
        blocks = [place.state.fields] if isinstance(place, FilterState) else place.blocks
        policy.costs.setdefault(self.directory, LEAST_COST + sum(b.nbytes for b in blocks) / BYTES_PER_SECOND)
        interval = policy.cost / SHARE if policy.every is None else policy.every
        if policy.anywhere(time.monotonic() >= self.saved_at + interval):
            self.save()

    def forget(self) -> None:
        self.held = None

    def save(self) -> None:
        """Write the latest place and the cycles before it, if they are not on disk, and thin out the rest."""
        if self.held is None:
            return
        began = time.monotonic()
        with self.policy.watch("write"):
            self.history.flush()
            path = checkpoint_path(self.directory, self.mark)
            if self.member_files:
                self.member_files.save(self.held[1].time, member_files_path(path))
            checkpoint.save(self.comm, path, *self.held)
            if self.comm.rank == 0:
                self._prune()
        self.held, self.saved_at = None, time.monotonic()
        self.policy.costs[self.directory] = self.saved_at - began

    def _prune(self) -> None:
        marks = stored_marks(self.directory)
        kept = worth_keeping(marks, self.policy.anchors, older=not self.member_files)  # those are large
        for mark in set(marks).difference(kept):
            checkpoint_path(self.directory, mark).unlink()
        needed = {member_files_path(checkpoint_path(self.directory, mark)) for mark in kept}
        for folder in set(self.directory.glob(member_files_path(Path("*")).name)) - needed:
            shutil.rmtree(folder, ignore_errors=True)

    def close(self) -> None:
        self.save()
        with self.policy.watch("write"):
            self.history.flush()
        if self.member_files:
            self.member_files.clear()
        self.policy.costs.pop(self.directory, None)

    def restore(self, dynamics: Dynamics) -> FilterState | None:
        """Go back to the newest sound checkpoint. Return a filter state; a snapshot awaits `recall`."""
        marks = self.comm.bcast(stored_marks(self.directory) if self.comm.rank == 0 else None)
        with self.policy.watch("write"):
            self.member_files = dynamics.member_files
            if self.member_files:
                self.member_files.clear()
            while marks:
                path = checkpoint_path(self.directory, mark := marks.pop())
                if header := sound_header(self.comm, path, dynamics):
                    self.mark, self.snapshot = mark, None if header.belief else (path, header)
                    return None if self.snapshot else checkpoint.load(path, header, dynamics)  # type: ignore[return-value]
                if self.comm.rank == 0:
                    instead = "the checkpoint before it" if marks else "the beginning"
                    tell(f"{path} is damaged: going back to {instead}")
                    path.unlink(missing_ok=True)
        return None

    def recall(self, dynamics: Dynamics, step_divisor: float, since: float = -math.inf) -> Snapshot | None:
        if self.snapshot is None:
            return None
        path, header = self.snapshot
        if step_divisor < header.caution:
            raise Diverged("it blew up at this time step before the checkpoint")
        if step_divisor > header.caution or header.time < since or not checkpoint.fits(header, dynamics):
            return None
        with self.policy.watch("write"):
            return checkpoint.load(path, header, dynamics)  # type: ignore[return-value]
