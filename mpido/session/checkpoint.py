"""A belief or a snapshot on disk, in an order that does not depend on how ranks shared it.

The file has a header (JSON, after its CRC-32) and datasets of numbers, each with a checksum in the header.
"""

import json
import math
import zlib
from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, NamedTuple, get_args, get_type_hints

import h5py
import numpy as np
from mpi4py import MPI

from mpido.arrays import Array
from mpido.do.expansion import Expansion
from mpido.dynamics.interface import Dynamics
from mpido.dynamics.stepping import Snapshot
from mpido.learning.learner import Belief
from mpido.parallel.team import Ranks
from mpido.storage.shared import FORMAT, check_format, write_together, write_window

Place = Belief | Snapshot
Window = tuple[slice, ...]
Header = dict[str, Any]
WORD = 2**64


class Spread(NamedTuple):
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


def _members(kind: Any) -> list[str]:
    return [field.name for field in fields(kind)] if is_dataclass(kind) else getattr(kind, "_fields", [])


def _plain(value: Any) -> Any:
    """Return something small as JSON can hold it, to the last digit."""
    if isinstance(value, np.ndarray):
        return {"array": value.ravel().tolist(), "shape": value.shape, "dtype": value.dtype.str}
    if names := _members(value):
        return {name: _plain(getattr(value, name)) for name in names}
    if isinstance(value, dict):
        return {key: _plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(inner) for inner in value]
    return value.item() if isinstance(value, np.generic) else value


def _revived(kind: Any, value: Any) -> Any:
    """Undo `_plain`, for a value of the annotated kind."""
    if isinstance(value, list):
        return [_revived(next(iter(get_args(kind)), None), inner) for inner in value]
    if not isinstance(value, dict):
        return value
    if value.keys() == {"array", "shape", "dtype"}:
        return np.array(value["array"], value["dtype"]).reshape(value["shape"])
    for record in filter(_members, (kind, *get_args(kind))):
        if value.keys() == set(_members(record)):
            hints = get_type_hints(record)
            return record(**{name: _revived(hints[name], inner) for name, inner in value.items()})
    return {key: _revived((None, *get_args(kind))[-1], inner) for key, inner in value.items()}


def _rows(comm: MPI.Comm, dynamics: Dynamics, blocks: Sequence[Array]) -> Spread:
    part, shape, window = dynamics.part(blocks[0])
    rows = [row for block in blocks for row in dynamics.part(block)[0]]
    if comm.allreduce(part[0].size) > math.prod(shape) and comm.rank:  # every rank holds all of it
        return Spread([row[:0] for row in rows], shape, (slice(0), *window[1:]))
    return Spread(rows, shape, window)


def save(comm: MPI.Comm, path: Path, dynamics: Dynamics, place: Place) -> None:
    share = dynamics.space.team.share
    if isinstance(place, Belief):
        state, header = place.state, {"parameters": _plain(place.state.parameters)}
        header["belief"] = {name: _plain(getattr(place, name)) for name in _members(place) if name != "state"}
        blocks, mine = [state.fields], share(state.samples)
        numbers = Spread(list(state.coefficients), (state.samples,), (mine,))
    else:
        blocks, mine = list(place.blocks), share(len(place.values))
        header = {"time": place.time, "caution": place.caution, "blocks": [len(block) for block in blocks]}
        numbers = Spread([place.values[mine]], place.values.shape, (mine,))
    datasets = {"fields": _rows(comm, dynamics, blocks), "numbers": numbers}
    sums = {name: comm.allreduce(spread.checksum()) % WORD for name, spread in datasets.items()}
    text = json.dumps({"format": FORMAT, "shape": datasets["fields"].shape, "sums": sums, **header}).encode()

    def define(draft: Path) -> None:
        draft.parent.mkdir(parents=True, exist_ok=True)
        with h5py.File(draft, "w", libver="v110") as file:  # from that version, HDF5 checks its own tables
            file.attrs["format"] = FORMAT
            file["header"] = np.frombuffer(zlib.crc32(text).to_bytes(4) + text, "u1")
            for name, spread in datasets.items():
                file.create_dataset(name, (len(spread.rows), *spread.shape), "f8")

    def fill(file: h5py.File) -> None:
        for name, spread in datasets.items():
            dataset, corner = file[name], [span.start or 0 for span in spread.window]
            for number, row in enumerate(spread.rows if dataset.size else ()):
                write_window(dataset, (number, *corner), row)

    write_together(comm, path, define, fill)


def _inspect(team: Ranks, path: Path) -> tuple[Header, dict[str, int]]:
    """Return the header, and this rank's terms of the checksums."""
    with h5py.File(path, "r", locking=False) as file:
        stored, sums = file["header"][()].tobytes(), {}
        if zlib.crc32(stored[4:]).to_bytes(4) != stored[:4]:
            raise ValueError("its header is wrong")
        header = json.loads(stored[4:])
        check_format(header["format"], path)
        for name in header["sums"]:
            dataset = file[name]
            shape, longest = dataset.shape[1:], int(np.argmax(dataset.shape[1:]))
            window = tuple(team.share(n) if axis == longest else slice(n) for axis, n in enumerate(shape))
            rows = (dataset[row, *window] for row in range(len(dataset)))
            sums[name] = Spread(rows, shape, window).checksum() if dataset.size else 0  # type: ignore[arg-type]
    return header, sums


def verified(comm: MPI.Comm, path: Path) -> Header | None:
    """Return the header of a checkpoint in which every number is as it was written."""
    try:
        header, sums = _inspect(Ranks(comm), path)
    except (OSError, RuntimeError, KeyError, ValueError, TypeError):
        header, sums = {}, {}
    if not comm.allreduce(bool(header), op=MPI.LAND):
        return None
    totals = {name: comm.allreduce(term) % WORD for name, term in sums.items()}
    return header if totals == header["sums"] else None


def fits(header: Header, dynamics: Dynamics) -> bool:
    return tuple(header["shape"]) == tuple(dynamics.part(dynamics.zeros(1))[1])


def load(path: Path, header: Header, dynamics: Dynamics) -> Place:
    """Read a verified checkpoint. Its rows must be constrained before use."""
    with h5py.File(path, "r", locking=False) as file:
        rows, numbers = dynamics.zeros(len(file["fields"])), file["numbers"]
        part, _, window = dynamics.part(rows)
        for number, row in enumerate(part):
            row[:] = file["fields"][number, *window]
        if "belief" not in header:
            blocks = np.split(rows, np.cumsum(header["blocks"])[:-1])
            return Snapshot(header["time"], header["caution"], blocks, numbers[0])
        samples = numbers.shape[1]
        coefficients = numbers[:, dynamics.space.team.share(samples)]
    state, hints = (
        Expansion(rows, _revived(None, header["parameters"]), coefficients, samples),
        get_type_hints(Belief),
    )
    return Belief(state=state, **{name: _revived(hints[name], v) for name, v in header["belief"].items()})
