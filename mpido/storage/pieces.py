"""Finished pieces of a run: one file for each candidate and cycle, never changed once it is there."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np

from mpido.arrays import Array
from mpido.case.family import Family
from mpido.case.mixing import Blend
from mpido.errors import InputError
from mpido.storage.folder import Folder, write_json
from mpido.storage.records import Details, Failure, Record
from mpido.storage.shared import FORMAT, check_format, write_together, write_window

if TYPE_CHECKING:
    from mpi4py import MPI

    from mpido.dynamics.interface import Canvas


@dataclass(frozen=True)
class Manifest:
    """What a run set out to do."""

    version: str  # of mpido
    name: str
    case: dict[str, Any]  # the case's tables, with all changes made
    case_folder: str
    weights: dict[str, float]  # the candidates that run, with their prior weights
    variables: list[str]
    gridded: bool
    times: list[float]
    starts: list[int]  # each cycle's first reading, and one past the last
    observations: dict[str, Any]  # counts: read, used and rejected
    observed: list[str]  # the variables that readings depend on
    truth: dict[str, Any] | None  # the model and the parameters of a twin
    frame: dict[str, Any] = field(default_factory=dict)  # the date of t = 0, the map and the units
    forecast: dict[str, Any] | None = None  # the leads to score, and the cycles of training
    error_scales: list[float] = field(default_factory=list)  # within which readings are pooled
    added: dict[str, Any] = field(default_factory=dict)  # for each later candidate, the tables of its case
    folders: dict[str, str] = field(default_factory=dict)  # and the folder that their paths start from
    families: dict[str, Family] = field(default_factory=dict)
    blends: dict[str, list[Blend]] = field(default_factory=dict)  # by candidate
    sources: dict[str, Any] = field(default_factory=dict)  # the counts of readings, by each file's checksum

    @property
    def informed(self) -> int:
        """The number of cycles up to the last that has readings. Any after them are a forecast."""
        return int(np.searchsorted(self.starts, self.starts[-1]))

    def write(self, folder: Folder) -> None:
        families = {name: vars(family) for name, family in self.families.items()}
        write_json(folder.manifest, {"format": FORMAT, **vars(self), "families": families})

    @classmethod
    def read(cls, folder: Folder) -> "Manifest":
        try:
            content = json.loads(folder.manifest.read_text("utf-8"))
        except (OSError, ValueError) as error:
            raise InputError(f"{folder.path} holds no run of mpido: {error}") from None
        check_format(content.pop("format", None), folder.manifest)
        manifest = cls(**content)
        return replace(
            manifest,
            families={name: Family.stored(own) for name, own in content.get("families", {}).items()},
            blends={name: [Blend(*blend) for blend in own] for name, own in manifest.blends.items()},
        )


def write_piece(
    comm: "MPI.Comm",
    path: Path,
    canvas: "Canvas",
    maps: Mapping[str, Array],
    report: tuple[Record, Details] | None = None,
) -> None:
    """Store maps (x, y) on the canvas's window as whole (y, x) datasets, with NaN where there is no water."""

    def define(draft: Path) -> None:
        draft.parent.mkdir(exist_ok=True)
        with h5py.File(draft, "w") as file:
            file.attrs["format"] = FORMAT
            file["x"], file["y"] = canvas.x, canvas.y
            for name in maps:
                file.create_dataset(f"maps/{name}", (len(canvas.y), len(canvas.x)), "f4")
            if report:
                file["record"] = json.dumps(asdict(report[0]))
                for name, values in report[1]._asdict().items():
                    file[name] = values

    def fill(file: h5py.File) -> None:
        corner = tuple(span.start or 0 for span in canvas.window[::-1])
        for name, values in maps.items():
            write_window(file[f"maps/{name}"], corner, np.where(canvas.wet, values, np.nan).T)

    write_together(comm, path, define, fill)


def open_piece(path: Path) -> h5py.File:
    try:
        file = h5py.File(path, "r", locking=False)
    except OSError as error:
        raise InputError(f"{path}: this piece of the run is missing or damaged ({error})") from None
    check_format(file.attrs.get("format"), path)
    return file


def stored_records(folder: Folder, candidate: str) -> Iterator[Record]:
    """Yield a candidate's records, as far as it has got."""
    cycle = 0
    while (path := folder.piece(candidate, cycle)).exists():
        with open_piece(path) as file:
            yield Record(**json.loads(file["record"][()]))
        cycle += 1


def write_failure(folder: Folder, candidate: str, failure: Failure) -> None:
    folder.of(candidate).mkdir(exist_ok=True)
    write_json(folder.failure(candidate), {"format": FORMAT, **asdict(failure)})


def stored_failure(folder: Folder, candidate: str) -> Failure | None:
    if not (path := folder.failure(candidate)).exists():
        return None
    content = json.loads(path.read_text("utf-8"))
    check_format(content.pop("format", None), path)
    return Failure(**content)
