"""The folder of a run, and what goes where in it."""

import hashlib
import json
import re
import shutil
from collections.abc import Collection
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from mpido.errors import InputError
from mpido.files import atomically

OWN_NAMES = ("summary.json", "results.nc", "report.html", "observations.csv", "pieces")


@dataclass(frozen=True)
class Folder:
    path: Path

    @property
    def summary(self) -> Path:
        return self.path / "summary.json"

    @property
    def results(self) -> Path:
        return self.path / "results.nc"

    @property
    def twin_observations(self) -> Path:
        return self.path / "observations.csv"

    @property
    def pieces(self) -> Path:
        return self.path / "pieces"

    @property
    def manifest(self) -> Path:
        return self.pieces / "run.json"

    @property
    def readings(self) -> Path:
        return self.pieces / "readings.csv"

    def of(self, candidate: str | None) -> Path:
        """Return a candidate's folder, or the truth's. Any name gives a safe one, on any file system."""
        if candidate is None:
            return self.pieces / "truth"
        plain = re.sub(r"[^A-Za-z0-9+-]", "_", candidate)[:40]
        return self.pieces / f"model-{plain}-{hashlib.sha256(candidate.encode()).hexdigest()[:8]}"

    def piece(self, candidate: str | None, cycle: int) -> Path:
        return self.of(candidate) / f"{cycle:06d}.h5"

    def failure(self, candidate: str) -> Path:
        return self.of(candidate) / "failure.json"

    def checkpoint(self, candidate: str, cycles_done: int) -> Path:
        return self.of(candidate) / f"checkpoint-{cycles_done:06d}.h5"

    def check_free(self, overwrite: bool) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path}: this is a file, and results need a folder")
        if not overwrite and (taken := [name for name in OWN_NAMES if (self.path / name).exists()]):
            raise InputError(
                f"{self.path} already holds {taken[0]}: choose another --out, or add --overwrite"
            )

    def claim(self, overwrite: bool, inputs: Collection[Path] = ()) -> None:
        """Make the folder ready for a new run. Nothing but an earlier run's files is removed."""
        self.check_free(overwrite)
        inputs = {path.resolve() for path in inputs}
        if self.pieces.exists() and not self.manifest.exists() and any(self.pieces.iterdir()):
            raise InputError(f"{self.pieces}: mpido did not make this folder, and will not remove it")
        if any(path.is_relative_to(self.pieces.resolve()) for path in inputs):
            raise InputError(f"{self.pieces} holds an input of this run: copy that elsewhere first")
        try:
            for path in (self.path / name for name in OWN_NAMES):
                if path.resolve() not in inputs:
                    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
            self.pieces.mkdir(parents=True)
        except OSError as error:
            raise InputError(f"{error.filename or self.path}: {error.strerror or error}") from None


def claim_folder(path: Path | None, name: str, overwrite: bool, inputs: Collection[str]) -> Folder:
    """Make a folder ready for a new run: by default runs/NAME, or runs/NAME-2 and so on if that is taken."""
    if path is None:
        stem = Path(name).stem
        choices = (Path("runs", stem if number == 1 else f"{stem}-{number}") for number in count(1))
        path = next(choice for choice in choices if overwrite or not choice.exists())
    folder = Folder(path)
    folder.claim(overwrite, [Path(file) for file in inputs])
    return folder


def write_json(path: Path, content: Any) -> None:
    with atomically(path) as draft:
        draft.write_text(json.dumps(content, allow_nan=False, default=str) + "\n", "utf-8")
