"""What a run's folder holds of its candidates, against what its manifest says that it should."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import numpy as np

from mpido.assimilation.records import Failure
from mpido.errors import InputError
from mpido.storage.folder import Folder, stored_marks
from mpido.storage.formats import FORMAT, damaged, read_json, reading, write_json, writing
from mpido.storage.history import History
from mpido.storage.inputs import check_copies
from mpido.storage.manifest import Manifest
from mpido.storage.readings import stored_readings
from mpido.storage.schemas import FailureFile
from mpido.storage.summary import RunPosterior

T = TypeVar("T")
MOST_TRIES = 3


def write_failure(folder: Folder, candidate: str, failure: Failure) -> None:
    with writing(folder.failure(candidate)):
        folder.of(candidate).mkdir(exist_ok=True)
    write_json(folder.failure(candidate), {"format": FORMAT, **FailureFile.plain(failure)})


def stored_failure(folder: Folder, candidate: str) -> Failure | None:
    if (content := read_json(path := folder.failure(candidate))) is None:
        return None
    del content["format"]
    with reading(path):
        return Failure(**FailureFile.plain(content))


def cycles_due(folder: Folder, manifest: Manifest, candidate: str, failure: Failure | None) -> int:
    """Return how many cycles a candidate must have stored. A checkpoint is written after its cycles."""
    if failure:
        return int(np.searchsorted(manifest.times, failure.time))
    if manifest.finished:
        return manifest.retired.get(candidate, len(manifest.times))
    return max((mark.cycles for mark in stored_marks(folder.checkpoints(candidate))), default=0)


def read_posterior(folder: Folder) -> RunPosterior:
    """Read a run, which may still be going on. Raises Damaged if it has lost any of its results."""
    manifest = Manifest.read(folder)
    posterior = RunPosterior(manifest, retired=dict(manifest.retired))
    is_still = manifest.finished or not folder.is_in_use()
    for name in manifest.weights:
        if failure := stored_failure(folder, name):
            posterior.failures[name] = failure
        due = cycles_due(folder, manifest, name, failure)
        posterior.records[name] = _history(folder, name, due, is_still).records()
    if manifest.truth:
        _history(folder, None, posterior.cycles, is_still)
    has_rival = manifest.case.tables.get("data_driven", {}).get("enabled") is True
    if has_rival and manifest.finished and posterior.alive and not manifest.rival:
        raise damaged(folder.pieces / "data_driven.json")
    return posterior


def without_lock(folder: Folder, work: Callable[[], T]) -> T:
    """Do some work that reads a run, and again if another command has changed the run meanwhile.

    A lock would refuse that command, which may be a requeued job.
    """
    for _ in range(MOST_TRIES - 1):
        before = _versions(folder)
        try:
            result = work()
        except (InputError, OSError):
            if _versions(folder) == before:
                raise
        else:
            if _versions(folder) == before:
                return result
    return work()


def _versions(folder: Folder) -> dict[str, tuple[int, int]]:
    """Every command that changes a run replaces one of these files, before it writes its own page."""
    found = {}
    for path in (folder.manifest, folder.smoothed, folder.suggestions):
        with suppress(OSError):
            found[path.name] = (status := path.stat()).st_ino, status.st_mtime_ns
    return found


def _history(folder: Folder, candidate: str | None, cycles: int, is_still: bool) -> History:
    history = History(folder.of(candidate))
    if is_still and len(history.verified()) < cycles:
        raise history.lost(cycles)
    return history


def check_inputs(folder: Folder, manifest: Manifest) -> None:
    """Raise Damaged unless a run has all that its results were made from."""
    if manifest.fingerprint is None:
        raise damaged(folder.pieces / "settings.json")
    for role in ("used", "given", "unaveraged"):
        if role in manifest.readings:
            stored_readings(folder, manifest, role)
    for case in {str(case.inputs): case for case in manifest.cases}.values():
        check_copies(folder, case)
