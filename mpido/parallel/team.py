"""The ranks that share one candidate."""

from collections import Counter

import numpy as np
from mpi4py import MPI

from mpido.arrays import Array
from mpido.dynamics.space import Team

TRAFFIC: Counter[str] = Counter()  # what this rank has sent and solved so far, for scaling studies


class Ranks(Team):
    def __init__(self, comm: MPI.Comm) -> None:
        self.comm, self.rank, self.size = comm, comm.rank, comm.size

    def _reduced(self, local: Array, operation: MPI.Op) -> Array:
        if self.size == 1:
            return local
        TRAFFIC["reductions"] += 1
        total = np.array(local, order="C")
        self.comm.Allreduce(MPI.IN_PLACE, total, operation)
        return total

    def sum(self, local: Array) -> Array:
        return self._reduced(local, MPI.SUM)

    def maxima(self, local: Array) -> Array:
        return self._reduced(local, MPI.MAX)

    def max(self, local: float) -> float:
        TRAFFIC["reductions"] += self.size > 1
        return local if self.size == 1 else self.comm.allreduce(local, op=MPI.MAX)

    def gather(self, local: Array) -> Array:
        return local if self.size == 1 else np.concatenate(self.comm.allgather(local), axis=-1)
