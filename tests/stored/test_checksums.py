"""A file's checksum is one CRC-32, however it is cut into blocks and shared out."""

import zlib

import numpy as np
import pytest

from mpido.parallel.communicator import Communicator
from mpido.storage import checksums


class OneOfSeveral(Communicator):
    """Adds to a total, which is whole once the last rank has come."""

    def __init__(self, rank, size, total):
        self.rank, self.size, self.total = rank, size, total

    def sum(self, local):
        self.total += local
        return self.total


@pytest.mark.parametrize("length", [0, 1, 7, 200, 448, 1000])
@pytest.mark.parametrize("ranks", [1, 3, 70])
def test_ranks_share_the_crc_of_a_files_length_and_first_blocks(monkeypatch, tmp_path, length, ranks):
    monkeypatch.setattr(checksums, "CHECKED_BLOCK", 7)
    (path := tmp_path / "file").write_bytes(content := np.random.default_rng(length).bytes(length))
    total = np.zeros(1 + checksums.CHECKED_BLOCKS, np.int64)
    found = [checksums.checksum(path, OneOfSeveral(rank, ranks, total)) for rank in range(ranks)]
    assert found[-1] == f"{zlib.crc32(str(length).encode() + content[:448]):08x}"
