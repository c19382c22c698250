"""Random draws that depend on the seed, their purpose and the cycle, and on nothing else.

Candidates therefore share their random numbers, and no layout of ranks changes a result.
"""

import zlib

import numpy as np


def generator(seed: int, purpose: str, cycle: int = 0) -> np.random.Generator:
    """Return the generator for one purpose in one cycle."""
    key = (zlib.crc32(purpose.encode()), cycle)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))
