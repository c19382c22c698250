"""The shared cells' solve and the trade of maps on more ranks than a test can start, played by threads."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from itertools import pairwise, product
from queue import SimpleQueue
from types import SimpleNamespace

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from mpido.discretisation import shared_cells
from mpido.parallel.mpi_communicator import MpiCommunicator
from mpido.storage.segment_draft import whole_lines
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

    def Alltoallv(self, sent, received):
        parts = self.alltoall(np.split(sent[0].ravel(), np.cumsum(sent[1])[:-1]))
        assert list(map(len, parts)) == list(received[1])
        np.concatenate(parts, out=received[0])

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
        shared.room(ROWS)[:] = true @ matrix
        shared.solve(ROWS)
        return np.abs(shared.room(ROWS) - true).max(), shared.longest_path(ROWS)

    monkeypatch.setattr(shared_cells, "MPI", THREADS)
    monkeypatch.setattr(shared_cells, "_free", lambda requests: None)
    with ThreadPoolExecutor(size) as pool:
        errors, counts = zip(*pool.map(solve, range(size)), strict=True)
    assert max(errors) < 1e-10
    modelled = shared_counts(SPLIT, SIDE, ROWS)
    for name in ("messages", "bytes"):
        assert 0.7 < counts[0][name] / modelled[name] < 1.3, (counts[0], modelled)


WIDTHS = st.lists(st.integers(0, 4), min_size=1, max_size=4).filter(any)


@settings(max_examples=30)
@given(WIDTHS, WIDTHS, st.lists(st.integers(1, 3), min_size=1, max_size=2))
def test_any_windows_of_maps_become_even_stretches_of_whole_lines(heights, widths, planes):
    maps = np.random.default_rng(0).random((*planes, sum(heights), sum(widths)), "f4")
    spans = product(*(pairwise(np.cumsum([0, *own])) for own in (heights, widths)))
    windows = np.array([(bottom, left, top - bottom, right - left) for (bottom, top), (left, right) in spans])
    common = [None] * len(windows), threading.Barrier(len(windows), timeout=PATIENCE), {}

    def trade(rank):
        bottom, left, up, across = windows[rank]
        own = maps[..., bottom : bottom + up, left : left + across].copy()
        first, lines = whole_lines(MpiCommunicator(ThreadRank(rank, *common)), own, windows, maps.shape[-2:])
        return first, lines.reshape(-1, sum(widths))

    with ThreadPoolExecutor(len(windows)) as pool:
        firsts, stretches = zip(*pool.map(trade, range(len(windows))), strict=True)
    counts = list(map(len, stretches))
    assert np.ptp(counts) <= 1 and list(firsts) == list(np.cumsum([0, *counts[:-1]]))
    np.testing.assert_array_equal(np.concatenate(stretches).ravel(), maps.ravel())
