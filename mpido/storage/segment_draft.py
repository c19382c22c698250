"""A segment on its way to disk, whose maps threads write while the run goes on. Importing this starts MPI."""

import json
import math
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np

from mpido.arrays import Array
from mpido.io.files import draft_of, publish
from mpido.parallel.communicator import Communicator, communicator_of
from mpido.parallel.mpi import MPI
from mpido.storage.checksums import checksum
from mpido.storage.formats import FORMAT, writing
from mpido.storage.hdf5 import DraftFile
from mpido.storage.history import BY_READING, Axes, Entry
from mpido.storage.schemas import StoredRecord


def whole_lines(
    ranks: Communicator, maps: Array, windows: Array, shape: tuple[int, int]
) -> tuple[int, Array]:
    """Trade a rank's window of some maps (..., y, x) for one stretch of all their lines, end to end.

    Return the number of its first line, and the lines. `windows` has each rank's corner and size, in (y, x).
    """
    if ranks.size == 1:
        return 0, maps
    (height, width), (bottoms, _, heights, widths) = shape, windows.T
    bounds = np.arange(ranks.size + 1) * math.prod(maps.shape[:-2]) * height // ranks.size

    def held_before(line: Array, rank: int | slice) -> Array:
        lines = line // height * heights[rank] + np.clip(line % height - bottoms[rank], 0, heights[rank])
        return lines * widths[rank]

    first, end = bounds[ranks.rank : ranks.rank + 2]
    counts = held_before(end, np.s_[:]) - held_before(first, np.s_[:])
    received = ranks.swap(maps.ravel(), np.diff(held_before(bounds, ranks.rank)), counts)
    out, y = np.zeros((end - first, width), maps.dtype), np.arange(first, end) % height
    parts = np.split(received, counts[counts > 0].cumsum())[:-1]
    for (bottom, left, up, across), part in zip(windows[counts > 0], parts, strict=True):
        out[(bottom <= y) & (y < bottom + up), left : left + across] = part.reshape(-1, across)
    return int(first), out


def _lay_out(draft: Path, first: int, entries: Sequence[Entry], axes: Axes) -> dict[str, int]:
    """Write all but the maps, and return the byte at which each of those starts."""
    mapped, starts = [entry.maps for entry in entries if entry.maps], {}
    draft.parent.mkdir(parents=True, exist_ok=True)
    # From that version, HDF5 checks its own tables.
    with DraftFile(draft, "w+") as stream, h5py.File(stream, "w", libver="v110") as file:
        file.attrs["format"] = FORMAT
        file["x"], file["y"] = axes.x, axes.y
        if axes.own and first == 0:
            file.update({f"cells/{name}": values for name, values in axes.own._asdict().items()})
        if len(mapped) < len(entries):
            file["mapped"] = [bool(entry.maps) for entry in entries]
        if details := [entry.details for entry in entries if entry.details]:
            text = json.dumps([StoredRecord.plain(entry.record) for entry in entries])
            file["records"] = np.frombuffer(text.encode(), "u1")
            file["samples"] = np.stack([own.samples for own in details])
            for name in BY_READING:
                columns = [getattr(own, name) for own in details]
                file[name] = np.hstack(columns)
                file[f"{name}_starts"] = np.cumsum([0, *(own.shape[1] for own in columns)])
        for name, values in mapped[0].items() if mapped else ():
            shape = (len(mapped), *values.shape[:-2], len(axes.y), len(axes.x))
            (at_once := h5py.h5p.create(h5py.h5p.DATASET_CREATE)).set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
            starts[name] = file.create_dataset(f"maps/{name}", shape, "f4", dcpl=at_once).id.get_offset()
    return starts


def _write_stretches(draft: Path, stretches: dict[int, Array], is_shared: bool) -> None:
    # Unless a write is synchronous, NFS may send its whole page, over what another node has written there.
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_DSYNC * is_shared), "wb") as file:
        while stretches:
            start, lines = stretches.popitem()
            file.seek(start)
            file.write(lines)


class SegmentDraft:
    """Begins to store the cycles from `first` on. Each rank has the maps' window at its `corner`, in (y, x).

    It takes the maps out of the entries, and needs neither locks nor an h5py with MPI. It is collective.
    """

    def __init__(
        self,
        comm: MPI.Comm,
        directory: Path,
        first: int,
        entries: Sequence[Entry],
        axes: Axes,
        corner: tuple[int, int],
    ) -> None:
        self.comm, self.path = comm, directory / f"{first:06d}-{first + len(entries):06d}.h5"
        draft, shape, stretches = draft_of(self.path), (len(axes.y), len(axes.x)), {}
        with writing(self.path):
            starts = comm.bcast(_lay_out(draft, first, entries, axes) if comm.rank == 0 else None)
        mapped = [entry.maps for entry in entries if entry.maps]
        size = next((values.shape[-2:] for maps in mapped for values in maps.values()), (0, 0))
        windows = (ranks := communicator_of(comm)).gather(np.array([*corner, *size])).reshape(-1, 4)
        for name, start in starts.items():
            maps = np.array([own.pop(name) for own in mapped], "f4", order="C")
            line, lines = whole_lines(ranks, maps, windows, shape)
            if lines.size:
                stretches[start + line * shape[1] * lines.itemsize] = lines
        thread = ThreadPoolExecutor(1)
        self._written = thread.submit(_write_stretches, draft, stretches, comm.size > 1)
        thread.shutdown(wait=False)

    def publish(self) -> None:
        """Wait for all the ranks' maps, and give the file its name."""
        draft = draft_of(self.path)
        with writing(self.path):
            self._written.result()
            self.comm.Barrier()
            name = f"{self.path.stem}-{checksum(draft, communicator_of(self.comm))}"
            if self.comm.rank == 0:
                publish(draft, self.path.with_stem(name))
        self.comm.Barrier()
