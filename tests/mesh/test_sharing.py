"""Ranks on one node hold one copy of a mesh's depths between them."""

import sys

import pytest
from support import on_ranks

PROGRAM = """
import re
from pathlib import Path
import numpy as np
from mpi4py import MPI
from mpido.parallel.sharing import broadcast

def own_kilobytes():
    return int(re.search(r"RssAnon:\\s+(\\d+)", Path("/proc/self/status").read_text())[1])

world, count = MPI.COMM_WORLD, 4_000_000
given = {"depth": np.arange(count, dtype=float).reshape(-1, 2).T, "name": "sea"} if world.rank == 0 else None
before = own_kilobytes()
found = broadcast(world, given)
assert found["name"] == "sea" and found["depth"][1, 0] == 1
assert found["depth"].sum() == count * (count - 1) / 2
assert own_kilobytes() - before < 0.25 * 8 * count / 1e3
found["depth"][0, 0] = world.rank
world.Barrier()
assert found["depth"][0, 0] == world.rank
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_broadcast_array_takes_no_rank_memory_of_its_own():
    on_ranks(2, "-m", "mpi4py", "-c", PROGRAM)
