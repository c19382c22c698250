"""The description of a run. Writing it is what commits any change to the run."""

import shutil
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from mpido.do.parameters import Distribution
from mpido.errors import InputError
from mpido.selection.blend import Blend
from mpido.selection.family import Family, Round
from mpido.selection.rival.contest import RivalScores
from mpido.selection.traits import Traits
from mpido.storage.folder import Folder
from mpido.storage.formats import FORMAT, Damaged, damaged, read_json, reading, write_json, writing
from mpido.storage.migrations import FORMAT_1_FILES, upgraded_run
from mpido.storage.schemas import RunFile


class CaseRecord(NamedTuple):
    """A case as a run keeps it."""

    name: str
    tables: dict[str, Any]  # with all changes made
    folder: str = "."  # that its paths start from
    changes: list[tuple[str, Any]] | None = None  # those made by --set, if they are known
    inputs: dict[str, str] = {}  # noqa: RUF012  # by a file's name in the tables, the run's own copy


@dataclass(frozen=True)
class Manifest:
    """What a run set out to do, and so what its folder should hold."""

    version: str  # of mpido
    method: int  # the version of the method that gave its evidences
    case: CaseRecord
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
    error_scales: list[float] = field(default_factory=list)  # of the superobservations
    added: dict[str, CaseRecord] = field(default_factory=dict)  # the case of each later candidate
    families: dict[str, Family] = field(default_factory=dict)
    blends: dict[str, list[Blend]] = field(default_factory=dict)  # by candidate
    traits: dict[str, Traits] = field(default_factory=dict)  # likewise
    fingerprint: dict[str, Any] | None = None  # every setting that the results depend on
    readings: dict[str, str] = field(default_factory=dict)  # the files of those used, given and unaveraged
    retired: dict[str, int] = field(default_factory=dict)  # with the cycles that each had finished
    rival: RivalScores | None = None
    finished: bool = False
    recomputing: bool = False  # it has started over from its stored readings, and kept its old results
    published: int = 0  # the cycles of the results that it last wrote

    @property
    def informed(self) -> int:
        """The number of cycles up to the last that has readings. Any after them are a forecast."""
        return int(np.searchsorted(self.starts, self.starts[-1]))

    @property
    def basis(self) -> str:
        """What changes whenever the candidates' evidences may."""
        return f"{self.method} {self.readings.get('used')} {self.error_scales}"

    @property
    def cases(self) -> list[CaseRecord]:
        return [self.case, *self.added.values()]

    def case_of(self, candidate: str) -> CaseRecord:
        return self.added.get(candidate, self.case)

    def write(self, folder: Folder) -> None:
        """Store it twice over, and remove the files that it no longer names."""
        content = {"format": FORMAT, **RunFile.plain(self)}
        write_json(folder.manifest, content)
        write_json(folder.spare_manifest, content)
        copies = {held.split("/")[0] for case in self.cases for held in case.inputs.values()}
        with writing(folder.manifest):
            for path in (*folder.pieces.glob("readings*"), *map(folder.pieces.joinpath, FORMAT_1_FILES)):
                if path.name not in self.readings.values():
                    path.unlink(missing_ok=True)
            for path in folder.inputs.glob("[0-9a-f]" * 8):
                if path.name not in copies:
                    shutil.rmtree(path)

    @classmethod
    def read(cls, folder: Folder, spare: bool = False) -> "Manifest":
        """Read it, in any released format. With `spare`, its copy stands in for one that is lost."""
        if spare:
            with suppress(Damaged):
                return cls.read(folder)
        path = folder.spare_manifest if spare and folder.spare_manifest.exists() else folder.manifest
        if (content := read_json(path)) is None:
            raise damaged(path) if folder.holds_run() else InputError(f"{folder.path} holds no run of mpido")
        with reading(path):
            run = RunFile.plain(upgraded_run(content, folder.pieces))
        run["case"] = CaseRecord(**run["case"])
        run["added"] = {name: CaseRecord(**case) for name, case in run["added"].items()}
        run["families"] = {name: _family(**family) for name, family in run["families"].items()}
        run["blends"] = {name: [Blend(*blend) for blend in own] for name, own in run["blends"].items()}
        run["traits"] = {name: Traits(**own) for name, own in run["traits"].items()}
        run["rival"] = run["rival"] and RivalScores(**run["rival"])
        return cls(**run)


def _family(priors: dict[str, tuple], rounds: list[tuple], **rest: Any) -> Family:
    distributions = {name: Distribution(*prior) for name, prior in priors.items()}
    return Family(priors=distributions, rounds=[Round(*each) for each in rounds], **rest)
