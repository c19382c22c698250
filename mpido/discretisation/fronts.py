"""The equations of the cells that ranks share, solved exactly by nested dissection.

The ranks are quartered again and again. Each group eliminates the cells between its quarters, and leaves
those on its own rim to the group above it. Its dense matrix, a front, is spread over its ranks by rows and by
columns, so that what a rank sends for one front does not grow with the group.

Cells feel distant ones smoothly. So a block of a front is the product of two thin factors, to rounding, and
a stretch of the rim is sent as its few coefficients in a basis.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from mpi4py import MPI

from mpido.arrays import Array
from mpido.discretisation.front_matrix import FrontMatrix, Group, Places, Rim
from mpido.discretisation.grid import Grid, X, Y
from mpido.discretisation.panels import in_panels, multiply_panels, narrow_zeros
from mpido.discretisation.splitting import Box, quarters
from mpido.kernels.compiling import kernel
from mpido.parallel.mpi_communicator import TRAFFIC

NEGLIGIBLE = 1e-14  # of a block's largest singular value; weights sum to one at most
KEPT_WIDTHS = 4  # of vectors, for which a front has room


def _free(comm: MPI.Comm, key: int, known: dict[tuple[int, int], list[Group]]) -> None:
    for own in (own for groups in known.values() for group in groups for own in group):
        own.Free()


GROUPS = MPI.Comm.Create_keyval(delete_fn=_free)  # MPI has few communicators, so all solvers share these


def groups_of(grid: Grid) -> list[Group]:
    """Return the groups that hold this rank, smallest first. Collective."""
    known: Any = grid.comm.Get_attr(GROUPS)
    if known is None:
        grid.comm.Set_attr(GROUPS, known := {})
    if grid.split not in known:
        x, y = (grid.cuts[axis].index(grid.ranges[axis][0]) for axis in (X, Y))
        box: Box = range(grid.split[X]), range(grid.split[Y])
        whole, groups = grid.comm.Dup(), []
        while whole.size > 1:
            row, column = divmod(whole.rank, min(map(len, box)))
            groups.append(Group(whole, whole.Split(row), whole.Split(column)))
            part, box = next((k, own) for k, own in enumerate(quarters(box)) if x in own[X] and y in own[Y])
            whole = whole.Split(part)
        whole.Free()
        known[grid.split] = groups[::-1]
    return known[grid.split]


@kernel
def _sum_by_place(parts: Array, places: Array, out: Array) -> None:
    for cell in range(len(out)):
        for row in range(out.shape[1]):
            out[cell, row] = 0.0
    for part in range(len(parts)):
        for row in range(out.shape[1]):
            out[np.uint64(places[part]), row] += parts[part, row]


def _thin_factors(block: Array, scale: float | None = None) -> tuple[Array, Array]:
    """Return factors of a block, to the rounding of `scale` or else its own. The second is orthonormal."""
    left, sizes, right = np.linalg.svd(block, full_matrices=False)
    kept = sizes > NEGLIGIBLE * (scale or sizes.max(initial=0))
    return left[:, kept] * sizes[kept], right[kept]


def _rim_basis(group: Group, weights: Array) -> Array:
    """Return an orthonormal basis for the weights of a row of ranks, padded to an equal share for each."""

    def spanning(*blocks: Array) -> Array:
        return _thin_factors(np.hstack(blocks), 1.0)[0]

    basis = group.row.allreduce(spanning(weights), op=spanning)
    each = -(-group.whole.allreduce(basis.shape[1], op=MPI.MAX) // group.row.size)
    padding = each * group.row.size - basis.shape[1]
    return np.pad(basis / np.linalg.norm(basis, axis=0), ((0, 0), (0, padding)))


def _transposed(group: Group, block: Array) -> Array:
    """Return this rank's block of the transpose of a matrix that is spread as a front is."""
    across, down = group.row.size, group.column.size
    height, width = len(block) // across, block.shape[1] // down
    sent = np.ascontiguousarray(block.reshape(across, height, down, width).transpose(2, 0, 1, 3))
    group.whole.Alltoall(sent, received := np.empty_like(sent))
    return received.transpose(1, 3, 0, 2).reshape(across * width, down * height)


class Parcels(NamedTuple):
    """Rows of a vector, in the order of the ranks that they go to or come from."""

    whole: Array
    by_rank: list[tuple[Array, int]]

    @classmethod
    def of(cls, places: Places, width: int) -> "Parcels":
        ends = np.cumsum([0, *map(len, places.values())])
        whole = np.empty((ends[-1], width))
        return cls(whole, list(zip(np.split(whole, ends)[1:-1], places, strict=True)))


def _deliver(comm: MPI.Comm, outgoing: Parcels, incoming: Parcels) -> None:
    requests = [comm.Irecv(*parcel) for parcel in incoming.by_rank]
    MPI.Request.Waitall(requests + [comm.Isend(*parcel) for parcel in outgoing.by_rank])


class Room:
    """The vectors (cell, row) of a solve in a front, which would take longer to make than to use."""

    def __init__(self, front: "Front", width: int) -> None:
        _, row, column = front.group
        self.given, self.taken = Parcels.of(front.sent, width), Parcels.of(front.received, width)
        self.piece, self.quarter = narrow_zeros(front.length, width), np.empty_like(self.given.whole)
        self.inner, self.rim = self.piece[: front.inner], self.piece[front.inner :][: front.kept]
        self.change = np.empty_like(self.rim)
        self.in_column, self.in_row = (narrow_zeros(own.size * front.inner, width) for own in (column, row))
        self.share, count, thin = np.empty((front.share, width)), row.size * front.share, front.thin
        # The rim's coefficients in this row, those of the inner cells, and the rim's in this column.
        short = narrow_zeros(count + thin + column.size * front.share, width)
        self.coefficients, self.shares = short[:count], short[count + thin :]
        self.upward, self.downward = short[: count + thin], short[count:]


class Front:
    """One group's part of a solve. Every method is collective."""

    def __init__(self, matrix: FrontMatrix) -> None:
        self.group, self.inner, self.length = matrix.group, matrix.inner, matrix.length
        self.sent, self.received = matrix.sent, matrix.received
        self.order, self.slots = (
            np.concatenate([np.zeros(0, int), *places.values()]) for places in (self.sent, self.received)
        )
        self.back = self.order.argsort()
        inverse, weights = matrix.solution_blocks()
        basis, (left, right) = _rim_basis(self.group, weights), _thin_factors(inverse)
        weights, own = basis.T @ weights, basis[self.group.row.rank * matrix.outer :][: len(matrix.piece)]
        blocks = own, own.T, np.vstack([weights, right]), np.hstack([left, _transposed(self.group, weights)])
        self.basis, self.adjoint, self.upward, self.downward = map(in_panels, blocks)
        self.kept, self.thin, self.share = len(own), len(right), len(weights) // self.group.row.size
        self.products = sum(block.size for block in blocks)
        self._rooms: dict[int, Room] = {}

    def _room(self, width: int) -> Room:
        if width not in self._rooms:
            if len(self._rooms) == KEPT_WIDTHS:
                self._rooms.clear()
            self._rooms[width] = Room(self, width)
        return self._rooms[width]

    def eliminate(self, right: Array) -> Array:
        """Turn this rank's piece (cell, row) of its quarter's right-hand sides into that of the rim's."""
        (whole, row, column), room = self.group, self._room(right.shape[1])
        right.take(self.order, 0, room.given.whole, "clip")  # the default mode takes a further copy
        _deliver(whole, room.given, room.taken)
        _sum_by_place(room.taken.whole, self.slots, room.piece)
        column.Allgather(room.inner, room.in_column)
        multiply_panels(self.upward, room.in_column, room.upward)
        if self.share:
            row.Allreduce(MPI.IN_PLACE, room.coefficients)
            multiply_panels(self.basis, room.coefficients, room.change)
            room.rim += room.change
        return room.rim

    def substitute(self, rim: Array) -> Array:
        """After `eliminate`, turn this rank's piece of the rim's solutions into that of its quarter's."""
        (whole, row, column), room = self.group, self._room(rim.shape[1])
        room.rim[:] = rim
        if self.share:
            multiply_panels(self.adjoint, room.rim, room.coefficients)
            row.Reduce_scatter_block(room.coefficients, room.share)
            column.Allgather(room.share, room.shares)
        multiply_panels(self.downward, room.downward, room.in_row)
        row.Reduce_scatter_block(room.in_row, room.inner)
        room.piece.take(self.slots, 0, room.taken.whole, "clip")
        _deliver(whole, room.taken, room.given)
        return room.given.whole.take(self.back, 0, room.quarter, "clip")

    def counts(self) -> Counter[str]:
        """Return a solve's messages, and its bytes and products for a row. Collectives double recursively."""
        whole, row, column = self.group
        pieces = [(column, self.inner), (row, self.inner)]
        if self.share:  # an Allreduce is a Reduce_scatter and an Allgather
            pieces += [(comm, self.share) for comm in (row, row, row, column)]
        parcels = [len(own) for k, own in (*self.sent.items(), *self.received.items()) if k != whole.rank]
        return Counter(
            messages=len(parcels) + sum((comm.size - 1).bit_length() for comm, _ in pieces),
            bytes=8 * (sum(parcels) + sum((comm.size - 1) * length for comm, length in pieces)),
            products=self.products,
        )


class SharedCells:
    """Solves for the cells that ranks share, given each rank's Schur complement on those that it touches.

    `ground` is what each of its rows sums to.
    """

    def __init__(
        self, groups: Sequence[Group], cells: Array, shares: Array, complement: Array, ground: Array
    ) -> None:
        self.fronts: list[Front] = []
        every = np.arange(len(cells))
        rim = Rim(cells, shares, True, every, every, every, complement)
        for group in groups:
            self.fronts.append(front := Front(matrix := FrontMatrix(group, rim)))
            rim = matrix.rim(ground := front.eliminate(ground[:, None])[:, 0])
        self._counts = sum((front.counts() for front in self.fronts), Counter[str]())

    def solve(self, vector: Array) -> Array:
        """Solve for the sum of the ranks' right-hand sides. The next solve reuses the result's room."""
        for name, count in self._counts.items():
            TRAFFIC[name] += count if name == "messages" else count * vector.shape[1]
        for front in self.fronts:
            vector = front.eliminate(vector)
        for front in reversed(self.fronts):
            vector = front.substitute(vector)
        return vector


def lone_front(cells: int) -> SharedCells:
    """Return a front on this rank alone, with as many inner cells as on its rim, to compile or to time."""
    group, complement = Group(*3 * [MPI.COMM_SELF]), 2 * np.eye(cells) - 1 / cells
    return SharedCells([group], np.arange(cells), 1 / (1 + np.arange(cells) % 2), complement, np.ones(cells))
