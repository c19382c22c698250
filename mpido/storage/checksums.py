"""The checksum in a stored file's name: a CRC-32 of its length and its content, which ranks can share."""

import os
import zlib
from pathlib import Path

import numpy as np

from mpido.parallel.communicator import SOLO, Communicator

CHECKED_BLOCK, CHECKED_BLOCKS = 2**22, 64  # a larger file's rest is checked by its length alone
POLYNOMIAL, ONE_BYTE = 0xEDB88320, 1 << 23  # as zlib writes them, with the constant term in the highest bit


def _times(a: int, b: int) -> int:
    product = 0
    for bit in range(31, -1, -1):
        product ^= b * (a >> bit & 1)
        b = b >> 1 ^ POLYNOMIAL * (b & 1)
    return product


def _moved(crc: int, count: int) -> int:
    """Return a block's term in the CRC of a text in which so many bytes follow it."""
    power = ONE_BYTE
    while count:
        crc = _times(power, crc) if count & 1 else crc
        power, count = _times(power, power), count >> 1
    return crc


def checksum(path: Path, ranks: Communicator = SOLO) -> str:
    """Collective. Each rank reads some of the blocks."""
    terms = np.zeros(1 + CHECKED_BLOCKS, np.int64)
    if ranks.rank < CHECKED_BLOCKS:
        with path.open("rb") as file:
            length = os.fstat(file.fileno()).st_size
            end = min(length, CHECKED_BLOCK * CHECKED_BLOCKS)
            terms[-1] = _moved(zlib.crc32(str(length).encode()), end) * (ranks.rank == 0)
            for start in range(0, end, CHECKED_BLOCK)[ranks.rank :: ranks.size]:
                file.seek(start)
                crc = zlib.crc32(file.read(CHECKED_BLOCK))
                terms[start // CHECKED_BLOCK] = _moved(crc, max(end - start - CHECKED_BLOCK, 0))
    return f"{np.bitwise_xor.reduce(ranks.sum(terms)):08x}"
