"""The communicator of several MPI ranks. Importing this module starts MPI."""

import math
from collections import Counter

import numpy as np

from mpido.arrays import Array
from mpido.parallel.communicator import Communicator, T
from mpido.parallel.mpi import MPI
from mpido.parallel.world import wait_for_all

TRAFFIC: Counter[str] = Counter()  # what this rank has called for and sent so far, for scaling studies


class MpiCommunicator(Communicator):
    def __init__(self, comm: MPI.Comm) -> None:
        self.comm, self.rank, self.size = comm, comm.rank, comm.size

    def _reduced(self, local: Array, operation: MPI.Op) -> Array:
        TRAFFIC["reductions"] += 1
        TRAFFIC["reduced"] += 8 * np.size(local)
        if self.size == 1:
            return local
        total = np.array(local, order="C")
        self.comm.Allreduce(MPI.IN_PLACE, total, operation)
        return total

    def sum(self, local: Array) -> Array:
        return self._reduced(local, MPI.SUM)

    def maxima(self, local: Array) -> Array:
        return self._reduced(local, MPI.MAX)

    def max(self, local: float) -> float:
        # With a NaN among them, MPI's maximum could differ from rank to rank.
        return float(self._reduced(np.array([math.inf if math.isnan(local) else float(local)]), MPI.MAX)[0])

    def each(self, local: T) -> list[T]:
        wait_for_all(self.comm)  # asleep, since others may still need the cores
        return self.comm.allgather(local)

    def gather(self, local: Array) -> Array:
        whole = local if self.size == 1 else self._joined(local)
        TRAFFIC.update(gathers=1, gathered=whole.nbytes)
        return whole

    def swap(self, items: Array, sent: Array, received: Array) -> Array:
        width, out = math.prod(items.shape[1:]), np.empty((received.sum(), *items.shape[1:]), items.dtype)
        TRAFFIC.update(messages=int(np.count_nonzero(sent)), bytes=items.nbytes)
        self.comm.Alltoallv([np.ascontiguousarray(items), width * sent], [out, width * received])
        return out

    def _joined(self, local: Array) -> Array:
        """Pickles would cost each rank some microseconds for every other."""
        self.comm.Allgather(
            np.array([local.shape[-1], ord(local.dtype.char)]), told := np.empty((self.size, 2), int)
        )
        counts, dtype = told[:, 0], np.result_type(*map(chr, np.unique(told[:, 1])))
        columns = np.ascontiguousarray(np.moveaxis(local, -1, 0), dtype)
        whole = np.empty((counts.sum(), *columns.shape[1:]), dtype)
        self.comm.Allgatherv(columns, [whole, counts * math.prod(columns.shape[1:])])
        return np.ascontiguousarray(np.moveaxis(whole, 0, -1))
