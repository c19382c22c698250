"""Adding to a history, keeping its files few, and cutting it back. Importing this module starts MPI."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from mpido.arrays import Array
from mpido.assimilation.records import CycleDetails, CycleRecord
from mpido.dynamics.state_space import OutputGrid
from mpido.parallel.mpi import MPI
from mpido.storage.formats import writing
from mpido.storage.history import PENDING_BYTES, Axes, Entry, History, all_segments
from mpido.storage.segment_draft import SegmentDraft

SMALL_BYTES = 2**18  # a smaller segment is always merged
MERGED_BYTES = 2**26  # and none grows past this


class HistoryWriter:
    """Gathers consecutive cycles, in either order, and stores them together. Collective over a group."""

    def __init__(self, comm: MPI.Comm, directory: Path, output_grid: OutputGrid) -> None:
        self.comm, self.directory, self.output_grid = comm, directory, output_grid
        self.pending: dict[int, Entry] = {}
        self.size = 0
        self._draft: SegmentDraft | None = None

    def add(
        self,
        cycle: int,
        maps: Mapping[str, Array],
        record: CycleRecord | None = None,
        details: CycleDetails | None = None,
    ) -> None:
        """`maps` are (x, y) or (x, y, level), on this rank's window of the output grid. There may be none."""
        grid = self.output_grid
        masked = {name: np.where(grid.wet.T, values.T, np.nan).astype("f4") for name, values in maps.items()}
        self.pending[cycle] = Entry(masked, record, details)
        levels = sum(math.prod(values.shape[:-2]) for values in masked.values())
        share = len(grid.x) * len(grid.y) // self.comm.size  # all the ranks must count alike
        self.size += 4 * levels * share + sum(part.nbytes for part in details or ())
        if self.size >= PENDING_BYTES:
            self._send_off()

    def flush(self) -> None:
        """Have all the cycles so far on disk."""
        self._send_off()
        self._publish()

    def _send_off(self) -> None:
        if not self.pending:
            return
        self._publish()
        cycles, grid = sorted(self.pending), self.output_grid
        columns, lines = grid.window
        axes, corner = Axes(grid.x, grid.y, grid.own), (lines.start or 0, columns.start or 0)
        entries, self.pending, self.size = [self.pending[k] for k in cycles], {}, 0
        self._draft = SegmentDraft(self.comm, self.directory, cycles[0], entries, axes, corner)

    def _publish(self) -> None:
        if draft := self._draft:
            self._draft = None
            draft.publish()
            if self.comm.rank == 0:
                merge_segments(self.directory)

    def go_back(self, cycles: int) -> None:
        """Drop whatever comes after so many cycles."""
        self.flush()
        if self.comm.rank == 0:
            cut_back(self.directory, cycles)


def _rewrite(history: History, cycles: range) -> None:
    entries = history.entries(cycles)
    SegmentDraft(MPI.COMM_SELF, history.directory, cycles.start, entries, history.axes, (0, 0)).publish()


def merge_segments(directory: Path) -> None:
    """Merge each segment with those after it, once they are half its size.

    So the files, and the times that a cycle is written again, grow only as the logarithm of the length.
    """
    history = History(directory)
    groups: list[tuple[int, int, int]] = []  # the first cycle, the end and the bytes
    for segment in history.segments:
        first, size = segment.first, segment.path.stat().st_size
        while groups and groups[-1][2] <= min(max(2 * size, SMALL_BYTES), MERGED_BYTES - size):
            first, _, earlier = groups.pop()
            size += earlier
        groups.append((first, segment.end, size))
    stored = {(segment.first, segment.end) for segment in history.segments}
    for first, end, _ in groups:
        if (first, end) not in stored:
            _rewrite(history, range(first, end))
    merged = History(directory)
    with writing(directory):
        for segment in set(all_segments(directory)).difference(merged.segments):
            if segment.end <= len(merged):
                segment.path.unlink()


def cut_back(directory: Path, cycles: int) -> None:
    """Remove all that a history holds after so many cycles, the latest first, and what a kill has left."""
    history = History(directory)
    for segment in history.segments:
        if segment.first < cycles < segment.end:
            _rewrite(history, range(segment.first, cycles))
    later = [segment.path for segment in reversed(all_segments(directory)) if segment.end > cycles]
    with writing(directory):
        for path in (*later, *directory.glob(".*.draft.h5"), *directory.glob("checkpoints/.*.draft.h5")):
            path.unlink()
