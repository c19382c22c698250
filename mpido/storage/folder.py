"""The folder of a run, and what goes where in it."""

import fcntl
import hashlib
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from mpido.errors import InputError

LOCK_PATIENCE = 2.0  # seconds: the ranks of a run that was just killed take a moment to go


class Mark(NamedTuple):
    """How far a checkpoint has got."""

    cycles: int
    stretches: int  # into the next cycle, or into the prior


def checkpoint_path(directory: Path, mark: Mark) -> Path:
    return directory / f"{mark.cycles:06d}-{mark.stretches:06d}.h5"


def member_files_path(checkpoint: Path) -> Path:
    """Return the folder that holds a checkpoint's restart files, if the model has any."""
    return checkpoint.with_suffix(".members")


def stored_marks(directory: Path) -> list[Mark]:
    """Return the checkpoints' marks, oldest first."""
    names = (re.fullmatch(r"(\d+)-(\d+)", path.stem) for path in directory.glob("*.h5"))
    return sorted(Mark(int(name[1]), int(name[2])) for name in names if name)


@dataclass
class Within:
    """An attribute of a `Folder` that gives the path of one of its files."""

    name: str

    def __get__(self, folder: "Folder", owner: type) -> Path:
        return folder.path / self.name


@dataclass(frozen=True)
class Folder:
    """Where a run keeps everything: the files that users open, and in pieces/ what they are made from."""

    path: Path

    summary = Within("summary.json")
    results = Within("results.nc")
    smoothed = Within("smoothed.nc")
    suggestions = Within("suggestions.nc")
    report = Within("report.html")
    twin_observations = Within("observations.csv")
    job = Within("job.json")  # the number of the SLURM job that was last submitted
    lock = Within(".lock")
    pieces = Within("pieces")
    manifest = Within("pieces/run.json")
    spare_manifest = Within("pieces/run.copy.json")
    inputs = Within("pieces/inputs")  # the copies of the models' own files
    stopped = Within("pieces/stopped.json")  # there only while the run stands stopped at a checkpoint

    def of(self, candidate: str | None) -> Path:
        """Return a candidate's folder, or the truth's. Any name gives a safe one, on any file system."""
        if candidate is None:
            return self.pieces / "truth"
        plain = re.sub(r"[^A-Za-z0-9+-]", "_", candidate)[:40]
        return self.pieces / f"model-{plain}-{hashlib.sha256(candidate.encode()).hexdigest()[:8]}"

    def failure(self, candidate: str) -> Path:
        return self.of(candidate) / "failure.json"

    def checkpoints(self, candidate: str | None) -> Path:
        return self.of(candidate) / "checkpoints"

    def drop_checkpoints(self, candidate: str | None, after: Mark) -> None:
        """Remove a candidate's checkpoints that have got further than this, the latest first."""
        for mark in reversed(stored_marks(self.checkpoints(candidate))):
            if mark > after:
                checkpoint_path(self.checkpoints(candidate), mark).unlink()

    def holds_run(self) -> bool:
        """Whether a run has stored its description here, even if that has since been lost."""
        if self.manifest.exists() or self.spare_manifest.exists():
            return True
        return any(self.pieces.glob(f"model-*-{'[0-9a-f]' * 8}/checkpoints"))

    def check_is_folder(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path}: this is a file, and results need a folder")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other commands out, creating the folder if need be. The lock ends with the process.

        A command that fails before it has stored anything leaves nothing behind.
        """
        self.check_is_folder()
        made = list(takewhile(lambda path: not path.exists(), (self.path, *self.path.parents)))
        deadline = time.monotonic() + LOCK_PATIENCE
        while (descriptor := self._try_lock()) is None:
            if time.monotonic() > deadline:
                raise InputError(f"another run is using {self.path}: stop it, or choose another --out")
            time.sleep(0.1)
        try:
            yield
        finally:
            with suppress(OSError):
                if not self.holds_run():
                    self.lock.unlink()
                    for path in made:
                        path.rmdir()
            os.close(descriptor)

    def _try_lock(self) -> int | None:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(self.lock, os.O_WRONLY | os.O_CREAT, 0o666)
        except OSError as error:
            raise InputError(f"{self.path}: cannot write there ({error.strerror})") from None
        with suppress(FileNotFoundError):  # the last holder may have removed the file meanwhile
            if _seize(descriptor, fcntl.LOCK_EX) and os.path.samestat(os.fstat(descriptor), self.lock.stat()):
                return descriptor
        os.close(descriptor)
        return None

    def is_in_use(self) -> bool:
        try:
            with self.lock.open() as file:
                return not _seize(file.fileno(), fcntl.LOCK_SH)
        except OSError:
            return False


def _seize(descriptor: int, how: int) -> bool:
    try:
        fcntl.flock(descriptor, how | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:  # some parallel file systems are mounted without locks
        pass
    return True


def default_folder(stem: str, existing: bool = False) -> Folder:
    """Return the first of runs/STEM, runs/STEM-2 and so on that is free, or the last that exists."""
    paths = [Path("runs", stem)]
    while os.path.lexists(paths[-1]):
        paths.append(Path("runs", f"{stem}-{len(paths) + 1}"))
    return Folder(paths[-2] if existing and len(paths) > 1 else paths[-1])


@contextmanager
def claimed(out: Path | None, stem: str, existing: bool = False) -> Iterator[Folder]:
    """Lock `out`, or else a default folder. Two commands that start together get one each."""
    folder = Folder(out) if out else default_folder(stem, existing)
    is_new = out is None and not (existing and folder.path.exists())
    while is_new:
        try:
            folder.path.mkdir(parents=True)
            break
        except OSError as error:
            if not os.path.lexists(folder.path):
                raise InputError(f"{folder.path}: cannot write there ({error.strerror})") from None
            folder = default_folder(stem)
    try:
        with folder.locked():
            yield folder
    finally:
        if is_new:
            with suppress(OSError):
                folder.path.rmdir()
