"""The folder of a run, and what goes where in it."""

import fcntl
import hashlib
import json
import re
import shutil
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path
from typing import Any, NamedTuple

from mpido.errors import InputError
from mpido.files import atomically
from mpido.storage.shared import check_format, writing

OWN_NAMES = (
    "summary.json",
    "results.nc",
    "report.html",
    "observations.csv",
    "smoothed.nc",
    "suggestions.nc",
    "pieces",
)
LOCK_PATIENCE = 2.0  # seconds: the ranks of a run that was just killed take a moment to go


class Mark(NamedTuple):
    """How far a checkpoint has got."""

    cycles: int
    stretches: int  # into the next cycle, or into the prior


def checkpoint_path(directory: Path, mark: Mark) -> Path:
    return directory / f"{mark.cycles:06d}-{mark.stretches:06d}.h5"


def stored_marks(directory: Path) -> list[Mark]:
    """Return the checkpoints' marks, oldest first."""
    names = (re.fullmatch(r"(\d+)-(\d+)", path.stem) for path in directory.glob("*.h5"))
    return sorted(Mark(int(name[1]), int(name[2])) for name in names if name)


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
    def smoothed(self) -> Path:
        return self.path / "smoothed.nc"

    @property
    def suggestions(self) -> Path:
        return self.path / "suggestions.nc"

    @property
    def report(self) -> Path:
        return self.path / "report.html"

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

    @property
    def settings(self) -> Path:
        """Every setting that the results depend on."""
        return self.pieces / "settings.json"

    @property
    def stopped(self) -> Path:
        """There only while the run stands stopped at a checkpoint."""
        return self.pieces / "stopped.json"

    @property
    def finished(self) -> Path:
        return self.pieces / "finished.json"

    @property
    def retirements(self) -> Path:
        return self.pieces / "retirements.json"

    @property
    def job(self) -> Path:
        """The number of the SLURM job that was last submitted."""
        return self.path / "job.json"

    @property
    def lock(self) -> Path:
        return self.path / ".lock"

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

    def checkpoints(self, candidate: str | None) -> Path:
        return self.of(candidate) / "checkpoints"

    def drop_checkpoints(self, candidate: str, after: int) -> None:
        """Remove a candidate's checkpoints that have finished more cycles than this."""
        for mark in stored_marks(self.checkpoints(candidate)):
            if mark.cycles > after:
                checkpoint_path(self.checkpoints(candidate), mark).unlink()

    def cut_back(self, candidate: str, cycles: int) -> None:
        """Remove what a candidate has stored beyond so many cycles, the latest first."""
        for mark in reversed(stored_marks(self.checkpoints(candidate))):
            if mark > Mark(cycles, 0):
                checkpoint_path(self.checkpoints(candidate), mark).unlink()
        later = takewhile(Path.exists, (self.piece(candidate, cycle) for cycle in count(cycles)))
        for path in reversed(list(later)):
            path.unlink()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other runs out, creating the folder if need be. The lock ends with the process."""
        try:
            self.check_free(overwrite=True)
            self.path.mkdir(parents=True, exist_ok=True)
            file = self.lock.open("a")
        except OSError as error:
            raise InputError(f"{self.path}: cannot write there ({error.strerror})") from None
        with file:
            deadline = time.monotonic() + LOCK_PATIENCE
            while not _seize(file.fileno(), fcntl.LOCK_EX):
                if time.monotonic() > deadline:
                    raise InputError(f"another run is using {self.path}: stop it, or choose another --out")
                time.sleep(0.1)
            yield

    def is_in_use(self) -> bool:
        try:
            with self.lock.open() as file:
                return not _seize(file.fileno(), fcntl.LOCK_SH)
        except OSError:
            return False

    def check_free(self, overwrite: bool) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path}: this is a file, and results need a folder")
        if not overwrite and (taken := [name for name in OWN_NAMES if self._holds(name)]):
            raise InputError(
                f"{self.path} already holds {taken[0]}: choose another --out, or add --resume or --overwrite"
            )

    def _holds(self, name: str) -> bool:
        """A run that was killed before it wrote its manifest has left nothing worth keeping."""
        path = self.path / name
        if path == self.pieces and path.is_dir():
            return any(".draft" not in inner.suffixes for inner in path.iterdir())
        return path.exists() or path.is_symlink()

    def claim(self, overwrite: bool, inputs: Collection[str] = ()) -> None:
        """Make the folder ready for a new run. Nothing but an earlier run's files is removed."""
        self.check_free(overwrite)
        sources, discarded = {Path(file).resolve() for file in inputs}, self.path / ".discarded-pieces"
        if self._holds("pieces") and not self.manifest.exists():
            raise InputError(f"{self.pieces}: mpido did not make this folder, and will not remove it")
        if any(path.is_relative_to(self.pieces.resolve()) for path in sources):
            raise InputError(f"{self.pieces} holds an input of this run: copy that elsewhere first")
        try:
            for path in (self.path / name for name in OWN_NAMES[:-1]):
                if path.resolve() not in sources:
                    path.unlink(missing_ok=True)
            shutil.rmtree(discarded, ignore_errors=True)
            if self.pieces.exists():
                self.pieces.rename(discarded)  # at one stroke, so that a kill leaves no half of a run
                discarded.unlink() if discarded.is_symlink() else shutil.rmtree(discarded)
            self.pieces.mkdir()
        except OSError as error:
            raise InputError(f"{error.filename or self.path}: {error.strerror or error}") from None


def _seize(descriptor: int, how: int) -> bool:
    try:
        fcntl.flock(descriptor, how | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:  # some parallel file systems are mounted without locks
        pass
    return True


def default_folder(name: str, existing: bool = False) -> Folder:
    """Return the first of runs/NAME, runs/NAME-2 and so on that is free, or the last that exists."""
    stem = Path(name).stem
    choices = (Path("runs", stem if number == 1 else f"{stem}-{number}") for number in count(1))
    last = None
    while (path := next(choices)).exists():
        last = path
    return Folder(last if existing and last else path)


def write_json(path: Path, content: Any) -> None:
    with writing(path), atomically(path) as draft:
        draft.write_text(json.dumps(content, allow_nan=False, default=str) + "\n", "utf-8")


def read_json(path: Path) -> dict[str, Any] | None:
    """Return the content of one of a run's own files, or None if it is not there."""
    try:
        content = json.loads(path.read_text("utf-8"))
    except FileNotFoundError:
        return None
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot read it ({error})") from None
    check_format(content.get("format") if isinstance(content, dict) else None, path)
    return content
