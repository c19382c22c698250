"""The shared cells' solve on more ranks than a test can start, with threads in their place."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from queue import SimpleQueue
from types import SimpleNamespace

import numpy as np

from mpido.discretisation import shared_cells
from mpido.workflows.scale.projection import shared_counts

SPLIT, SIDE, ROWS, PATIENCE = (13, 10), 8, 21, 60


class ThreadRank:
    """What the solve takes from a communicator. A request is what it does at its start, and at its end."""

    def __init__(self, rank, table, barrier, queues):
        self.rank, self.size, self.table, self.barrier, self.queues = rank, len(table), table, barrier, queues

    def _everyones(self, own):
        self.table[self.rank] = own
        self.barrier.wait()
        found = list(self.table)
        self.barrier.wait()
        return found

    def alltoall(self, items):
        return [sent[self.rank] for sent in self._everyones(items)]

    def allreduce(self, own, op):
        found = self._everyones(own)
        return self._everyones(None if self.rank else reduce(op, found))[0]

    def Send_init(self, parcel, rank):
        queue = self.queues.setdefault((self.rank, rank), SimpleQueue())
        return lambda: queue.put(parcel.copy()), lambda: None

    def Recv_init(self, parcel, rank):
        queue = self.queues.setdefault((rank, self.rank), SimpleQueue())
        return lambda: None, lambda: np.copyto(parcel, queue.get(timeout=PATIENCE))


THREADS = SimpleNamespace(
    Prequest=SimpleNamespace(Startall=lambda requests: [start() for start, _ in requests]),
    Request=SimpleNamespace(Waitall=lambda requests: [end() for _, end in requests]),
)


def rim_of(rank):
    """Return a square's shared cells, their ranks, and its Schur complement and ground, in a closed sea."""
    cells = SIDE * np.array(SPLIT)
    numbers = np.arange(cells.prod()).reshape(cells)
    i, j = np.indices(cells).reshape(2, -1)
    owners = (i // SIDE * SPLIT[1] + j // SIDE).reshape(cells)
    ranks = np.array([owners, np.r_[owners[1:], owners[-1:]], np.c_[owners[:, 1:], owners[:, -1]]])
    ahead = np.r_[numbers[1:][owners[1:] == rank], numbers[:, 1:][owners[:, 1:] == rank]]
    behind = np.r_[numbers[:-1][owners[1:] == rank], numbers[:, :-1][owners[:, 1:] == rank]]
    touched = np.union1d(ahead, behind)
    gradient = 1.0 * (ahead[:, None] == touched) - (behind[:, None] == touched)
    matrix = gradient.T * (1 + i[behind] / 25) @ gradient + np.diag(touched == 0)
    ranks = ranks.reshape(3, -1)[:, touched]
    own = (ranks == rank).all(axis=0)
    coupling = matrix[own][:, ~own]
    matrix = matrix[~own][:, ~own] - coupling.T @ np.linalg.solve(matrix[own][:, own], coupling)
    return touched[~own], ranks[:, ~own], matrix, matrix.sum(axis=1) * (rank == 0)


def test_130_ranks_solve_exactly_and_send_what_the_model_of_scaling_says(monkeypatch):
    size = SPLIT[0] * SPLIT[1]
    common = [None] * size, threading.Barrier(size, timeout=PATIENCE), {}

    def solve(rank):
        cells, _, matrix, _ = rim = rim_of(rank)
        shared = shared_cells.SharedCells(ThreadRank(rank, *common), SPLIT, *rim)
        true = np.sin(np.outer(np.arange(1, 1 + ROWS), cells)) + cells / 1000
        return np.abs(shared.solve([true @ matrix]) - true).max(), shared.longest_path(ROWS)

    monkeypatch.setattr(shared_cells, "MPI", THREADS)
    monkeypatch.setattr(shared_cells, "_free", lambda requests: None)
    with ThreadPoolExecutor(size) as pool:
        errors, counts = zip(*pool.map(solve, range(size)), strict=True)
    assert max(errors) < 1e-10
    modelled = shared_counts(SPLIT, SIDE, ROWS)
    for name in ("messages", "bytes"):
        assert 0.7 < counts[0][name] / modelled[name] < 1.3, (counts[0], modelled)
