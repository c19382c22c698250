"""The restart files of members that a separate program carries.

A row of the filter holds only the variables that readings correct. The rest of a member's state is in its
file, which is never changed once a forecast has ended there. So the time and the member's number name it,
a forecast can be made again from any time that is still held, and a checkpoint needs only links.
"""

import json
import os
import shutil
import tempfile
import weakref
import zlib
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from mpido.parallel.communicator import Communicator

INDEX = "index.json"
BLOCK_BYTES = 2**22


class Generation(NamedTuple):
    """The members' files at one time. A member that was lost has none."""

    folder: Path
    members: int
    failures: Counter[str]  # how many calls were `retried`, and members `replaced`, on the way here

    def file(self, member: int) -> Path:
        return self.folder / f"member-{member}.nc"


class MemberFiles:
    """The generations that may still be needed, in a folder that all the ranks see. Collective."""

    def __init__(self, scratch: Path, ranks: Communicator) -> None:
        self.scratch, self.ranks = scratch, ranks
        self.generations: dict[float, Generation] = {}
        self._removers: dict[Path, weakref.finalize] = {}  # on the first rank

    def new_folder(self) -> Path:
        """Return an empty folder, which lasts until it is discarded or this object goes."""

        def make() -> Path:
            self.scratch.mkdir(parents=True, exist_ok=True)
            folder = Path(tempfile.mkdtemp(prefix="mpido-", dir=self.scratch.absolute()))
            self._removers[folder] = weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
            return folder

        return self.ranks.once(make)

    def discard(self, folder: Path) -> None:
        if remove := self._removers.pop(folder, None):
            remove()

    def failures_until(self, time: float) -> dict[str, int]:
        generation = self.generations.get(time)
        return {key: generation.failures[key] if generation else 0 for key in ("retried", "replaced")}

    def keep_between(self, earliest: float, latest: float) -> None:
        """Remove the generations of all other times."""
        for time in [time for time in self.generations if not earliest <= time <= latest]:
            self.discard(self.generations.pop(time).folder)

    def clear(self) -> None:
        """Remove every generation, and whatever a killed run has left."""
        self.generations.clear()
        self.ranks.once(lambda: shutil.rmtree(self.scratch, ignore_errors=True))

    def save(self, time: float, folder: Path) -> None:
        """Put the files of a time in a checkpoint's folder. Before the first forecast there are none."""
        generation = self.generations.get(time) or Generation(folder, 0, Counter())
        saved = generation._replace(folder=folder)

        def make_empty() -> None:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)

        self.ranks.once(make_empty)
        sums = self.ranks.map(lambda k: _link(generation.file(k), saved.file(k)), generation.members)
        index = json.dumps({"time": time, "checksums": sums, "failures": generation.failures})
        self.ranks.once(lambda: (folder / INDEX).write_text(index, "utf-8"))

    def restore(self, time: float, folder: Path) -> bool:
        """Take up the files that were saved for a time. Return whether they are all as they were then."""
        try:
            index = json.loads((folder / INDEX).read_text("utf-8"))
            sums, is_sound = list(index["checksums"]), index["time"] == time
            saved = Generation(folder, len(sums), Counter(index["failures"]))
        except (OSError, ValueError, KeyError, TypeError):
            is_sound = False
        if not all(self.ranks.each(is_sound)):
            return False
        if not sums:
            return True
        own = saved._replace(folder=self.new_folder())
        if self.ranks.map(lambda k: _link(saved.file(k), own.file(k)), len(sums)) != sums:
            self.discard(own.folder)
            return False
        self.generations[time] = own
        return True


def _link(source: Path, target: Path) -> int | None:
    """Give a file a second name, or else copy it. Return its checksum, or None if there is no such file."""
    if not source.is_file():
        return None
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)
    checksum = 0
    with target.open("rb") as file:
        while block := file.read(BLOCK_BYTES):
            checksum = zlib.crc32(block, checksum)
    return checksum
