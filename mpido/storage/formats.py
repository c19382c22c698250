"""The versions of stored files, and plain messages for a file that cannot be written or read."""

import errno
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from mpido.errors import InputError, MpidoError
from mpido.io.files import atomically, draft_of

FORMAT = 2  # of the files in pieces/
RESULTS_FORMAT = 1  # of those beside it, which users open
NEARLY_FULL = 1_000_000  # bytes


class Damaged(InputError):
    """A part of a stored run is missing, or is not as it was written."""


def damaged(path: Path, what: str = "it is missing or damaged") -> Damaged:
    return Damaged(f"{path}: {what}. Nothing was rewritten; mpido run with --resume repairs what it can")


def check_format(version: Any, path: Path, newest: int = FORMAT) -> int:
    """Return a file's format, if this mpido reads it."""
    if version is None:
        raise damaged(path)
    if version not in range(1, newest + 1):
        raise InputError(
            f"{path}: it has format {version}, and this mpido reads up to format {newest}; upgrade mpido"
        )
    return int(version)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failure to write a file into one plain message."""
    try:
        yield
    except (OSError, RuntimeError) as error:  # h5py raises both, and under MPI gives no errno
        number = getattr(error, "errno", None)
        folder = next(parent for parent in path.absolute().parents if parent.exists())
        if number is None and shutil.disk_usage(folder).free < NEARLY_FULL:
            number = errno.ENOSPC
        with suppress(OSError):
            draft_of(path).unlink()
        cause = os.strerror(number) if number else error
        raise MpidoError(
            f"cannot write {path}: {cause}. What was stored before is intact, and --resume goes on from it"
        ) from None


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a failure to read one of a run's own files into `Damaged`."""
    try:
        yield
    except PermissionError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except (OSError, RuntimeError, LookupError, TypeError, ValueError):
        raise damaged(path) from None


def write_json(path: Path, content: Any) -> None:
    with writing(path), atomically(path) as draft:
        draft.write_text(json.dumps(content, allow_nan=False, default=str) + "\n", "utf-8")


def read_json(path: Path) -> dict[str, Any] | None:
    """Return the content of one of a run's own files, or None if it is not there."""
    with reading(path):
        try:
            content = dict(json.loads(path.read_text("utf-8")))
        except (FileNotFoundError, NotADirectoryError):
            return None
    check_format(content.get("format"), path)
    return content


def read_json_if_sound(path: Path) -> dict[str, Any]:
    """Return the content of a file that can be done without, or nothing."""
    with suppress(Damaged):
        return read_json(path) or {}
    return {}
