"""A solve for the cells that ranks share: up through the levels of `fronts.py`, and down again.

A front is too small to be worth cutting up. So each rank of a team holds it whole, and takes a few of
the rows of right-hand sides. The ranks that a level does not need wait for the others.
"""

import weakref
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import pairwise
from operator import or_
from typing import Any, NamedTuple

import numpy as np
from mpi4py import MPI

from mpido.arrays import Array
from mpido.discretisation.fronts import SLOTS, Feed, Rim, Task, plan_levels, post
from mpido.discretisation.panels import in_panels, multiply_panels
from mpido.kernels.compiling import kernel
from mpido.parallel.mpi_communicator import TRAFFIC

KEPT_WIDTHS = 8  # counts of rows, for which routes are kept
CHANNEL = MPI.Comm.Create_keyval(delete_fn=lambda comm, key, own: own.Free())


def channel_of(comm: MPI.Comm) -> MPI.Comm:
    """Return a copy of a communicator for the solves' messages. MPI has few, so all solvers share it."""
    own: Any = comm.Get_attr(CHANNEL)
    if own is None:
        comm.Set_attr(CHANNEL, own := comm.Dup())
    return own


@kernel
def _sum_by_place(source: Array, origins: Array, out: Array, places: Array) -> None:
    """Set out[places] to the sums of source[origins] that fall there."""
    for k in range(len(places)):
        out[places[k]] = 0.0
    for k in range(len(places)):
        out[places[k]] += source[origins[k]]


def _rows_of(team: Sequence[int], rank: int, width: int) -> range:
    place = team.index(rank)
    return range(place * width // len(team), (place + 1) * width // len(team))


class Job:
    """A task, with its blocks laid out for the products of either way."""

    def __init__(self, task: Task) -> None:
        self.team, self.first_slot, self.cells, self.feeds, blocks = task
        self.lengths = [len(block) for block in blocks]
        self.upward, self.downward = [in_panels(own.T) for own in blocks], [in_panels(own) for own in blocks]

    def products(self, inputs: Array, outputs: Array) -> tuple[list[tuple], list[tuple]]:
        """Return the arguments of `multiply_panels`, for the way up and the way down."""
        between = (np.zeros((len(inputs), length)) for length in self.lengths[:-1])
        pairs = list(pairwise([inputs, *between, outputs]))
        up = [(below, *own, above) for own, (below, above) in zip(self.upward, pairs, strict=True)]
        down = [(above, *own, below) for own, (below, above) in zip(self.downward, pairs, strict=True)]
        return up, down[::-1]


class Vectors:
    """This rank's rows (row, cell) of some tasks' inputs or outputs, end to end."""

    def __init__(self, rows: Sequence[range], lengths: Sequence[int]) -> None:
        self.rows = rows
        self.starts = np.cumsum([0, *(len(own) * n for own, n in zip(rows, lengths, strict=True))])
        self.whole = np.zeros(self.starts[-1])
        parts = zip(np.split(self.whole, self.starts)[1:-1], rows, lengths, strict=True)
        self.parts = [part.reshape(len(own), length) for part, own, length in parts]

    def places(self, task: int, rows: Array, cells: Array) -> Array:
        return self.starts[task] + (rows - self.rows[task].start) * self.parts[task].shape[1] + cells


class Parcels:
    """Values by the rank that they go to or come from, and their places in some vectors."""

    def __init__(self, vectors: Vectors, routes: dict[int, tuple[Array, Array]]) -> None:
        """Each route holds the places in the vectors, and those in its parcel."""
        ends = np.cumsum([0, *(own.max() + 1 for _, own in routes.values())])
        self.vector, self.whole = vectors.whole, np.zeros(ends[-1])
        self.by_rank = list(zip(np.split(self.whole, ends)[1:-1], routes, strict=True))
        pairs = [(places, own + end) for (places, own), end in zip(routes.values(), ends, strict=False)]
        self.places, self.slots = np.hstack([np.zeros((2, 0)), *pairs]).astype(np.uint32)

    def counts(self, rank: int) -> Counter[str]:
        sizes = [parcel.nbytes for parcel, other in self.by_rank if other != rank]
        return Counter(messages=len(sizes), bytes=sum(sizes))


def _free(requests: Sequence[MPI.Prequest]) -> None:
    for request in () if MPI.Is_finalized() else requests:
        request.Free()


def _delivery(comm: MPI.Comm, sent: Parcels, received: Parcels) -> Callable[[], None]:
    """Return what sends some parcels from their vectors, while others come into theirs."""
    requests = [comm.Recv_init(*parcel) for parcel in received.by_rank]
    requests += [comm.Send_init(*parcel) for parcel in sent.by_rank]

    def deliver() -> None:
        _sum_by_place(sent.vector, sent.places, sent.whole, sent.slots)
        MPI.Prequest.Startall(requests)
        MPI.Request.Waitall(requests)
        _sum_by_place(received.whole, received.slots, received.vector, received.places)

    weakref.finalize(deliver, _free, requests)
    return deliver


class Outputs(NamedTuple):
    """This rank's part of a level's outputs. A value's label is its slot times the width, plus its row."""

    vectors: Vectors
    first_slots: list[int]  # of their tasks

    def route(self, labels: Array, width: int) -> tuple[Array, Array]:
        slots, rows = np.divmod(labels, width)
        places = np.zeros(len(labels), int)
        for task, first in enumerate(self.first_slots):
            own = slots // SLOTS == first // SLOTS
            places[own] = self.vectors.places(task, rows[own], slots[own] - first)
        return places, np.arange(len(labels))


def _wanted(jobs: Sequence[Job], inputs: Vectors, width: int) -> dict[int, Array]:
    """Return, by the rank that has them, the labels of the values for some inputs, and their places."""
    wanted = defaultdict(list)
    for task, job in enumerate(jobs):
        order = job.cells.argsort()
        for feed in job.feeds:
            cells = order[np.searchsorted(job.cells, feed.cells, sorter=order)]
            for rank in feed.team:
                if both := [row for row in _rows_of(feed.team, rank, width) if row in inputs.rows[task]]:
                    rows = np.array(both)[:, None]
                    pair = feed.slots * width + rows, inputs.places(task, rows, cells)
                    wanted[rank].append(np.reshape(pair, (2, -1)))
    return {rank: np.hstack(pairs) for rank, pairs in wanted.items()}


class Stage:
    """This rank's part in one level of a solve, of so many rows. Every method is collective."""

    def __init__(self, comm: MPI.Comm, jobs: Sequence[Job], below: Outputs, width: int) -> None:
        rows = [_rows_of(job.team, comm.rank, width) for job in jobs]
        inputs = Vectors(rows, [len(job.cells) for job in jobs])
        outputs = Vectors(rows, [job.lengths[-1] for job in jobs])
        self.outputs = Outputs(outputs, [job.first_slot for job in jobs])
        ways = list(map(Job.products, jobs, inputs.parts, outputs.parts))
        self.up, self.down = ([own for both in ways for own in both[way] if len(own[0])] for way in (0, 1))

        routes, requests = {}, []
        for rank, (labels, places) in _wanted(jobs, inputs, width).items():
            labels, slots = np.unique(labels, return_inverse=True)  # what several tasks need comes once
            routes[rank] = places, slots
            requests.append((rank, (comm.rank, labels)))
        asked = {rank: below.route(labels, width) for rank, labels in post(comm, requests)}
        given, taken = Parcels(below.vectors, asked), Parcels(inputs, routes)
        self._take, self._return = _delivery(comm, given, taken), _delivery(comm, taken, given)

        # Each way, a rank waits for the more of what it sends and what it receives.
        each_way = given.counts(comm.rank) | taken.counts(comm.rank)
        self.counts = each_way + each_way
        for own, values, *_ in (*self.up, *self.down):
            self.counts.update(entries=values.size, products=values.size * len(own))

    def eliminate(self) -> None:
        self._take()
        for product in self.up:
            multiply_panels(*product)

    def substitute(self) -> None:
        for product in self.down:
            multiply_panels(*product)
        self._return()


class SharedCells:
    """Solves for the cells that ranks share, given each rank's Schur complement on those that it touches.

    The cells' numbers rise. `ranks` and `ground` are as in a `Rim`. Every method is collective.
    """

    def __init__(
        self, comm: MPI.Comm, split: tuple[int, int], cells: Array, ranks: Array, matrix: Array, ground: Array
    ) -> None:
        self.comm, self.size, self.first_slot = comm, len(cells), comm.rank * SLOTS
        feed = Feed((comm.rank,), self.first_slot + np.arange(len(cells)), cells)
        levels = plan_levels(comm, split, Rim(cells, ranks, matrix, ground, [feed]))
        self.levels = [[Job(task) for task in tasks] for tasks in levels]
        self._plans: dict[int, tuple[Array, list[Stage], Counter[str]]] = {}

    def plan(self, width: int) -> tuple[Array, list[Stage], Counter[str]]:
        """Return the room for so many right-hand sides, the stages of their solve, and this rank's counts."""
        if width not in self._plans:
            if len(self._plans) == KEPT_WIDTHS:
                self._plans.clear()
            stages, below = [], Outputs(own := Vectors([range(width)], [self.size]), [self.first_slot])
            for jobs in self.levels:
                stages.append(stage := Stage(self.comm, jobs, below, width))
                below = stage.outputs
            self._plans[width] = own.parts[0], stages, sum((own.counts for own in stages), Counter[str]())
        return self._plans[width]

    def longest_path(self, width: int) -> Counter[str]:
        """Return the sum over the levels of the busiest rank's counts, which is what a solve waits for."""
        levels = (self.comm.allreduce(stage.counts, op=or_) for stage in self.plan(width)[1])
        return sum(levels, Counter[str]())

    def room(self, width: int) -> Array:
        """Return where so many right-hand sides (row, cell) go."""
        return self.plan(width)[0]

    def solve(self, width: int) -> None:
        """Replace the right-hand sides in the `room` by the solutions for the sum of the ranks' ones."""
        _, stages, counts = self.plan(width)
        TRAFFIC.update(counts)
        for stage in stages:
            stage.eliminate()
        for stage in reversed(stages):
            stage.substitute()


def lone_front(cells: int) -> SharedCells:
    """Return some cells that are shared with no other rank, to compile or to time one level."""
    matrix, ranks = 2 * np.eye(cells) - 1 / cells, np.zeros((3, cells), int)
    return SharedCells(MPI.COMM_SELF, (1, 1), np.arange(cells), ranks, matrix, np.ones(cells))
