"""A filter state or a snapshot of members on disk, in an order that does not depend on the ranks.

The file has a header (JSON, after its CRC-32) and datasets of numbers, each with a checksum in the header.
"""

import json
import math
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from mpido.arrays import Array
from mpido.assimilation.adequacy import SUMS, InnovationSums
from mpido.assimilation.analysis import FilterState
from mpido.assimilation.process_noise import TruncatedNoise
from mpido.do.expansion import Expansion
from mpido.dynamics.interface import Dynamics
from mpido.dynamics.stepping import Snapshot
from mpido.mixture.noise_levels import NoiseLevels
from mpido.parallel.mpi import MPI
from mpido.parallel.mpi_communicator import MpiCommunicator
from mpido.storage.formats import FORMAT, Damaged, check_format, reading
from mpido.storage.hdf5 import DraftFile, write_together, write_window
from mpido.storage.schemas import CheckpointHeader, StoredArray, StoredFilterState

Resumable = FilterState | Snapshot
Window = tuple[slice, ...]
TOTALS = ("count", "squares", "log_noise_factor")
WORD = 2**64


class OwnedRows(NamedTuple):
    """Rows of a dataset, of which this rank holds a window."""

    rows: Sequence[Array]
    shape: tuple[int, ...]  # of a whole row
    window: Window

    def checksum(self) -> int:
        """Return this rank's term of a sum that no choice of windows changes, and any changed number does."""
        spans = (np.arange(*span.indices(size)) for span, size in zip(self.window, self.shape, strict=True))
        places, total = np.ravel_multi_index(np.ix_(*spans), self.shape).astype(np.uint64), 0
        for number, row in enumerate(self.rows):
            words = np.ascontiguousarray(row, float).view(np.uint64)
            odd = 2 * (places + number * math.prod(self.shape)) + 1
            total += int(((words ^ words >> 32) * odd).sum())
        return total


def _array(stored: StoredArray) -> Array:
    return np.array(stored.array, stored.dtype).reshape(stored.shape)


def _stored_filter_state(estimate: FilterState) -> dict[str, Any]:
    """Return all but the expansion, under the keys of `StoredFilterState`."""
    (levels, log_weights), sums, truncated = estimate.levels, estimate.sums, estimate.truncated
    rows = zip(sums.sensors.tolist(), sums.by_sensor.tolist(), strict=True)
    sensors = {str(key): dict(zip(SUMS, row, strict=True)) for key, row in rows}
    return {
        "time": estimate.time,
        "ladder": {"levels": StoredArray.of(levels), "log_weights": StoredArray.of(log_weights)},
        "tally": {"wild": sums.outliers, "sensors": sensors} | {key: getattr(sums, key) for key in TOTALS},
        "leftover": {"covariance": StoredArray.of(truncated.covariance), "life": truncated.life},
        "learned": {name: list(values.shape) for name, values in estimate.learned.items()},
    }


def _filter_state(state: Expansion, stored: StoredFilterState) -> FilterState:
    levels, tally = NoiseLevels(_array(stored.ladder.levels), _array(stored.ladder.log_weights)), stored.tally
    # Format 1 has names for keys. Its sums are not needed, since its runs are recomputed before they go on.
    keys = np.array([int(key) for key in tally.sensors if key.isdigit()], np.uint64)
    rows = [[getattr(tally.sensors[str(key)], name) for name in SUMS] for key in keys]
    by_sensor = np.reshape(rows, (-1, len(SUMS)))
    sums = InnovationSums(tally.count, tally.wild, tally.squares, tally.log_noise_factor, keys, by_sensor)
    truncated = TruncatedNoise(_array(stored.leftover.covariance), stored.leftover.life)
    return FilterState(state, stored.time, levels, sums, truncated)


def _rows(comm: MPI.Comm, dynamics: Dynamics, blocks: Sequence[Array]) -> OwnedRows:
    part, shape, window = dynamics.space.owned_view(blocks[0])
    rows = [row for block in blocks for row in dynamics.space.owned_view(block)[0]]
    if comm.allreduce(part[0].size) > math.prod(shape) and comm.rank:  # every rank holds all of it
        return OwnedRows([row[:0] for row in rows], shape, (slice(0), *window[1:]))
    return OwnedRows(rows, shape, window)


def save(comm: MPI.Comm, path: Path, dynamics: Dynamics, place: Resumable) -> CheckpointHeader:
    """Write a checkpoint, whole or not at all. Collective over the ranks that share the dynamics."""
    share = dynamics.space.communicator.share
    own: dict[str, Any]
    if isinstance(place, FilterState):
        state = place.state
        own = {"parameters": StoredArray.of(state.parameters), "belief": _stored_filter_state(place)}
        blocks, mine = [state.fields], share(state.samples)
        numbers = OwnedRows(list(state.coefficients), (state.samples,), (mine,))
    else:
        blocks, mine = list(place.blocks), share(len(place.values))
        own = {"time": place.time, "caution": place.step_divisor, "blocks": [len(block) for block in blocks]}
        numbers = OwnedRows([place.values[mine]], place.values.shape, (mine,))
    datasets = {"fields": _rows(comm, dynamics, blocks), "numbers": numbers}
    if isinstance(place, FilterState):
        learned = np.concatenate([np.zeros(0), *map(np.ravel, place.learned.values())])
        for name, values in {"particles": place.particles, "learned": learned}.items():
            if len(values):
                datasets[name] = OwnedRows([values[share(len(values))]], values.shape, (share(len(values)),))
    sums = {name: comm.allreduce(owned.checksum()) % WORD for name, owned in datasets.items()}
    header = CheckpointHeader(format=FORMAT, shape=list(datasets["fields"].shape), sums=sums, **own)
    text = json.dumps(header.model_dump()).encode()

    def define(draft: DraftFile) -> None:
        with h5py.File(draft, "w", libver="v110") as file:  # from that version, HDF5 checks its own tables
            file.attrs["format"] = FORMAT
            file["header"] = np.frombuffer(zlib.crc32(text).to_bytes(4) + text, "u1")
            for name, owned in datasets.items():
                file.create_dataset(name, (len(owned.rows), *owned.shape), "f8")

    def fill(file: h5py.File) -> None:
        for name, owned in datasets.items():
            dataset, corner = file[name], [span.start or 0 for span in owned.window]
            for number, row in enumerate(owned.rows if dataset.size else ()):
                write_window(dataset, (number, *corner), row)

    write_together(comm, path, define, fill)
    return header


def _inspect(ranks: MpiCommunicator, path: Path) -> tuple[CheckpointHeader, dict[str, int]]:
    """Return the header, and this rank's terms of the checksums."""
    with reading(path), h5py.File(path, "r", locking=False) as file:
        stored, sums = file["header"][()].tobytes(), {}
        if zlib.crc32(stored[4:]).to_bytes(4) != stored[:4]:
            raise ValueError("its header is wrong")
        check_format((content := json.loads(stored[4:])).get("format"), path)
        header = CheckpointHeader(**content)
        for name in header.sums:
            dataset = file[name]
            shape, longest = dataset.shape[1:], int(np.argmax(dataset.shape[1:]))
            window = tuple(ranks.share(n) if axis == longest else slice(n) for axis, n in enumerate(shape))
            rows = (dataset[row, *window] for row in range(len(dataset)))
            sums[name] = OwnedRows(rows, shape, window).checksum() if dataset.size else 0  # type: ignore[arg-type]
    return header, sums


def verified(comm: MPI.Comm, path: Path) -> CheckpointHeader | None:
    """Return the header of a checkpoint in which every number is as it was written."""
    try:
        header, sums = _inspect(MpiCommunicator(comm), path)
    except Damaged:
        header, sums = None, {}
    if not comm.allreduce(header is not None, op=MPI.LAND):
        return None
    totals = {name: comm.allreduce(term) % WORD for name, term in sums.items()}
    return header if header and totals == header.sums else None


def fits(header: CheckpointHeader, dynamics: Dynamics) -> bool:
    return tuple(header.shape) == tuple(dynamics.space.owned_view(dynamics.zeros(1))[1])


def load(path: Path, header: CheckpointHeader, dynamics: Dynamics) -> Resumable:
    """Read a verified checkpoint. Its rows must be constrained before use."""
    with h5py.File(path, "r", locking=False) as file:
        rows, numbers = dynamics.zeros(len(file["fields"])), file["numbers"]
        part, _, window = dynamics.space.owned_view(rows)
        for number, row in enumerate(part):
            row[:] = file["fields"][number, *window]
        if not (header.belief and header.parameters):
            blocks = np.split(rows, np.cumsum(header.blocks)[:-1])
            return Snapshot(header.time, header.caution, blocks, numbers[0])
        samples = numbers.shape[1]
        coefficients = numbers[:, dynamics.space.communicator.share(samples)]
        particles, flat = (file[n][0] if n in header.sums else np.zeros(0) for n in ("particles", "learned"))
    shapes = header.belief.learned
    parts = np.split(flat, np.cumsum([math.prod(shape) for shape in shapes.values()], dtype=int))
    learned = {name: part.reshape(shape) for (name, shape), part in zip(shapes.items(), parts, strict=False)}
    state = Expansion(rows, _array(header.parameters), coefficients, samples)
    return replace(_filter_state(state, header.belief), particles=particles, learned=learned)
