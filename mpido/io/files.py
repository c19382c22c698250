"""Files that appear whole or not at all, also on a file system without locks."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def has_locks(path: Path) -> bool:
    """Say whether a file's file system grants locks. HDF5 and MPI-IO fail where it does not."""
    with path.open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
    return True


def draft_of(path: Path) -> Path:
    """Return the hidden name under which a file is written."""
    return path.with_name(f".{path.stem}.draft{path.suffix}")


def publish(draft: Path, path: Path) -> None:
    """Flush a finished draft to disk and give it its name."""
    with draft.open("rb") as file:
        os.fsync(file.fileno())
    draft.replace(path)


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yield a draft to write, which replaces `path` if the block succeeds."""
    draft = draft_of(path)
    try:
        yield draft
        publish(draft, path)
    finally:
        draft.unlink(missing_ok=True)
