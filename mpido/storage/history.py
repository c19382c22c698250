"""A candidate's finished cycles on disk, in a few files however many they are.

A segment is a file of consecutive cycles. It is never changed, and its name gives its cycles and its
checksum. Small segments are merged into a new one and only then removed, so a kill loses nothing.
"""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

import h5py
import numpy as np

from mpido.arrays import Array
from mpido.assimilation.records import CycleDetails, CycleRecord
from mpido.dynamics.state_space import OwnCells
from mpido.storage.checksums import checksum
from mpido.storage.formats import Damaged, check_format, damaged, reading
from mpido.storage.migrations import piece_as_segment
from mpido.storage.schemas import StoredRecord

T = TypeVar("T")
EVERYTHING = slice(None)
PENDING_BYTES = 2**22  # that gather in a rank's memory for a segment
BY_READING = ("scores", "forecasts")  # a column for each reading, with each cycle's first in NAME_starts


class Axes(NamedTuple):
    x: Array
    y: Array
    own: OwnCells | None = None  # of a model that brings its grid


class Entry(NamedTuple):
    """One cycle. A twin's truth and a smoothed candidate have maps alone."""

    maps: dict[str, Array]  # (y, x) or (level, y, x), with NaN on land; none, at some cycles
    record: CycleRecord | None = None
    details: CycleDetails | None = None


class Segment(NamedTuple):
    first: int
    end: int
    path: Path
    checksum: str | None  # a piece of format 1 has none

    def read(self, part: Callable[[Any, slice], T], cycles: range) -> T:
        """Call `part` with the open file, and the places in it of those of these cycles that it holds."""
        rows = slice(max(cycles.start - self.first, 0), min(cycles.stop, self.end) - self.first)
        with reading(self.path), h5py.File(self.path, "r", locking=False) as file:
            is_piece = check_format(file.attrs.get("format"), self.path) == 1
            return part(piece_as_segment(file) if is_piece else file, rows)


def all_segments(directory: Path) -> list[Segment]:
    """Return them by their first cycle, the longest first. After a kill, some may overlap."""
    names = (re.fullmatch(r"(\d+)(?:-(\d+)-(\w{8}))?\.h5", path.name) for path in directory.glob("*.h5"))
    found = [Segment(int(n[1]), int(n[2] or int(n[1]) + 1), directory / n[0], n[3]) for n in names if n]
    return sorted(found, key=lambda segment: (segment.first, -segment.end))


class History:
    """The cycles that a folder holds without a gap from the first. A run may be adding to them."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._list()

    def _list(self) -> None:
        self.segments: list[Segment] = []
        for segment in all_segments(self.directory):
            if segment.first == len(self):
                self.segments.append(segment)

    def __len__(self) -> int:
        return self.segments[-1].end if self.segments else 0

    def verified(self) -> Self:
        """Forget the cycles from the first segment that is not as it was written."""
        for count, segment in enumerate(self.segments):
            if not _is_sound(segment):
                del self.segments[count:]
                break
        return self

    def lost(self, cycles: int) -> Damaged:
        """Return the error for a history that should have had so many cycles."""
        return damaged(
            self.directory, f"the file with cycle {len(self) + 1} of {cycles} is missing or damaged"
        )

    def _parts(self, cycles: range, part: Callable[[Any, slice], T]) -> list[T]:
        def read() -> list[T]:
            if cycles.stop > len(self):
                raise self.lost(cycles.stop)
            segments = (own for own in self.segments if own.first < cycles.stop and cycles.start < own.end)
            return [segment.read(part, cycles) for segment in segments]

        with suppress(Damaged):
            return read()
        self._list()  # a run that is going on may have merged them
        return read()

    @cached_property
    def axes(self) -> Axes:
        return self._parts(range(1), _axes)[0]

    @cached_property
    def mapped(self) -> set[int]:
        """The cycles that have maps."""
        parts = self._parts(range(len(self)), lambda file, rows: _is_mapped(file, rows.stop)[rows])
        return set(np.flatnonzero(np.concatenate([[], *parts])).tolist())

    @cached_property
    def map_shapes(self) -> dict[str, tuple[int, ...]]:
        def shapes(file: Any, rows: slice) -> dict[str, tuple[int, ...]]:
            return {name: maps.shape[1:] for name, maps in file.get("maps", {}).items()}

        if not len(self) or (found := self._parts(range(1), shapes)[0]) or not self.mapped:
            return found if len(self) else {}
        return self._parts(range(first := min(self.mapped), first + 1), shapes)[0]

    @property
    def map_names(self) -> list[str]:
        return list(self.map_shapes)

    def maps(self, name: str, cycles: range, lines: slice = EVERYTHING) -> Array:
        """Return (cycle, y, x) or (cycle, level, y, x), for those of the cycles that have maps."""

        def read(file: Any, rows: slice) -> list[Array]:
            is_mapped = _is_mapped(file, rows.stop)
            first, end = np.count_nonzero(is_mapped[: rows.start]), np.count_nonzero(is_mapped)
            return [file["maps"][name][first:end, lines]] if end > first else []

        return np.concatenate([maps for part in self._parts(cycles, read) for maps in part])

    def samples(self, cycles: range) -> Array:
        """Return (cycle, parameter, sample)."""
        return np.concatenate(self._parts(cycles, lambda file, rows: file["samples"][rows, :, :]))

    def records(self, cycles: range | None = None) -> list[CycleRecord]:
        parts = self._parts(range(len(self)) if cycles is None else cycles, _records)
        return [record for part in parts for record in part]

    def by_reading(self, name: str, cycles: range) -> list[Array]:
        """Return each cycle's "scores" or "forecasts", as `CycleDetails` has them."""

        def split(file: Any, rows: slice) -> list[Array]:
            starts = file[f"{name}_starts"][rows.start : rows.stop + 1]
            values = file[name][:, starts[0] : starts[-1]]
            return [values[:, first:end] for first, end in pairwise((starts - starts[0]).tolist())]

        return [values for part in self._parts(cycles, split) for values in part]

    def entries(self, cycles: range) -> list[Entry]:
        places = {cycle: k for k, cycle in enumerate(sorted(self.mapped.intersection(cycles)))}
        stacks = {name: self.maps(name, cycles) for name in self.map_names if places}
        maps = [{name: stack[places[k]] for name, stack in stacks.items() if k in places} for k in cycles]
        if not self._parts(range(1), lambda file, _: "records" in file)[0]:
            return [Entry(own) for own in maps]
        by_reading = (self.by_reading(name, cycles) for name in BY_READING)
        details = map(CycleDetails, self.samples(cycles), *by_reading)
        return list(map(Entry, maps, self.records(cycles), details))


def _is_sound(segment: Segment) -> bool:
    try:
        with reading(segment.path):
            if segment.checksum:
                return checksum(segment.path) == segment.checksum
        return segment.read(lambda file, _: True, range(segment.end))
    except Damaged:
        return False


def _axes(file: Any, rows: slice) -> Axes:
    own = OwnCells(*(file["cells"][name][()] for name in OwnCells._fields)) if "cells" in file else None
    return Axes(file["x"][()], file["y"][()], own and own._replace(geographic=bool(own.geographic)))


def _is_mapped(file: Any, count: int) -> Array:
    """Say which of a segment's first cycles have maps."""
    return file["mapped"][:count] if "mapped" in file else np.ones(count, bool)


def _records(file: Any, rows: slice) -> list[CycleRecord]:
    stored = json.loads(file["records"][()].tobytes())[rows]
    return [CycleRecord(**vars(StoredRecord.model_validate(record))) for record in stored]
