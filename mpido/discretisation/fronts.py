"""The equations of the cells that ranks share, solved exactly by nested dissection.

The ranks are quartered again and again. Each group eliminates the cells between its quarters, and leaves
those on its own rim to the group above it. Its dense matrix, a front, is spread over its ranks by rows and by
columns, so that what a rank sends for one front does not grow with the group.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from mpi4py import MPI

from mpido.arrays import Array
from mpido.discretisation.grid import Grid, X, Y
from mpido.discretisation.splitting import Box, quarters
from mpido.parallel.mpi_communicator import TRAFFIC

PANEL = 96  # cells that are eliminated together
NEGLIGIBLE = 1e-14  # of the weights, which sum to one at most, by which a cell follows the rim
Places = Mapping[int, Array]  # by the other rank, the rows of a vector that go there or come from there


class Group(NamedTuple):
    """Some ranks, and this one's row and column when they are laid out row by row."""

    whole: MPI.Comm
    row: MPI.Comm
    column: MPI.Comm


class Rim(NamedTuple):
    """The cells that some ranks share with others, and one rank's part of their equations."""

    cells: Array  # their numbers, in order
    shares: Array  # of the ranks that touch each, the share that is among these
    leads: bool  # whether this rank speaks for them all
    piece: Array  # the places in `cells` of this rank's piece of a vector,
    rows: Array  # and of its block of the matrix
    columns: Array
    block: Array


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


def _count(comm: MPI.Comm, piece: Array) -> None:
    """Count a collective as recursive doubling does it."""
    TRAFFIC.update(messages=(comm.size - 1).bit_length(), bytes=(comm.size - 1) * piece.nbytes)


def _gathered(comm: MPI.Comm, piece: Array) -> Array:
    """Return the ranks' pieces of a vector (cell, row), one after another."""
    if comm.size == 1:
        return piece
    comm.Allgather(piece, pieces := np.empty((comm.size * len(piece), piece.shape[1])))
    _count(comm, piece)
    return pieces


def _summed(comm: MPI.Comm, pieces: Array) -> Array:
    """Return this rank's piece of the sum of the ranks' vectors."""
    if comm.size == 1:
        return pieces
    comm.Reduce_scatter_block(pieces, piece := np.empty((len(pieces) // comm.size, pieces.shape[1])))
    _count(comm, piece)
    return piece


def _carried(comm: MPI.Comm, vector: Array, sent: Places, received: Places, length: int) -> Array:
    """Return the vector of this length that is the sum of what the ranks send here."""
    outgoing = {rank: vector[places] for rank, places in sent.items()}
    incoming = {rank: np.empty((len(places), vector.shape[1])) for rank, places in received.items()}
    if comm.rank in outgoing:
        incoming[comm.rank] = outgoing.pop(comm.rank)
    requests = [comm.Irecv(part, rank) for rank, part in incoming.items() if rank != comm.rank]
    MPI.Request.Waitall(requests + [comm.Isend(part, rank) for rank, part in outgoing.items()])
    TRAFFIC.update(messages=len(outgoing), bytes=sum(part.nbytes for part in outgoing.values()))
    out = np.zeros((length, vector.shape[1]))
    for rank, places in received.items():
        out[places] += incoming[rank]
    return out


def _by_value(values: Array) -> dict[int, Array]:
    return {int(value): np.flatnonzero(values == value) for value in np.unique(values)}


def _low_rank(weights: Array) -> tuple[Array, Array]:
    """Return two thin factors. The inner cells meet the rim at four points, and else feel it smoothly."""
    left, sizes, right = np.linalg.svd(weights, full_matrices=False)
    kept = sizes > NEGLIGIBLE
    return left[:, kept] * sizes[kept], right[kept]


class Front:
    """One group's equations. Each rank holds a piece of a vector: some inner cells, then some of the rim.

    A rank's block of the matrix has the rows of the pieces in its row of ranks, and the columns of those in
    its column. Pieces are padded to one length.
    """

    def __init__(self, group: Group) -> None:
        self.group, self.known = group, np.zeros(0)

    def factorise(self, quarter: Rim) -> Rim:
        """Join the quarters' equations, eliminate the inner cells, and return what is left. Collective."""
        whole, row, column = self.group
        rims = [rim for rim in whole.allgather(quarter[:2] if quarter.leads else None) if rim]
        numbers, shares = (np.concatenate(parts) for parts in zip(*rims, strict=True))
        cells, which = np.unique(numbers, return_inverse=True)
        shares = np.bincount(which, shares, len(cells))
        is_inner = shares > 0.99
        inner, outer = np.flatnonzero(is_inner), np.flatnonzero(~is_inner)
        self.inner, self.outer = (-(-len(kind) // whole.size) for kind in (inner, outer))
        self.length = self.inner + self.outer
        self.owners, self.slots = np.zeros((2, len(cells)), int)
        for kind, each, first in ((inner, self.inner, 0), (outer, self.outer, self.inner)):
            self.owners[kind], self.slots[kind] = np.divmod(np.arange(len(kind)), max(each, 1))
            self.slots[kind] += first

        matrix = self._assembled(quarter, np.searchsorted(cells, quarter.cells))
        for start in range(0, len(inner), PANEL):
            self._sweep(matrix, inner[start : start + PANEL])
        parts = matrix.reshape(row.size, self.length, column.size, self.length)[..., : self.inner]
        width = column.size * self.inner
        self.inverse = -parts[:, : self.inner].reshape(row.size * self.inner, width)
        self.to_rim, self.from_inner = _low_rank(
            -parts[:, self.inner :].reshape(row.size * self.outer, width)
        )

        (rows, down), (columns, across) = self._here(outer)
        piece = np.flatnonzero(self.owners[outer] == whole.rank)
        self.kept = len(piece)
        return Rim(
            cells[outer], shares[outer], whole.rank == 0, piece, rows, columns, matrix[np.ix_(down, across)]
        )

    def _homes(self, places: Array) -> tuple[Array, Array, Array, Array]:
        """Return the row and the column of ranks that hold some cells, and their places in those blocks."""
        rows, columns = np.divmod(self.owners[places], self.group.row.size)
        return (
            rows,
            columns,
            columns * self.length + self.slots[places],
            rows * self.length + self.slots[places],
        )

    def _here(self, places: Array) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
        """Return which of some cells are among this block's rows, and where; and the same for its columns."""
        rows, columns, down, across = self._homes(places)
        rows, columns = (
            np.flatnonzero(rows == self.group.column.rank),
            np.flatnonzero(columns == self.group.row.rank),
        )
        return (rows, down[rows]), (columns, across[columns])

    def _assembled(self, quarter: Rim, places: Array) -> Array:
        """Return this rank's block of the sum of the quarters' matrices, and plan their vectors' way."""
        whole, row, column = self.group
        rows, _, down, _ = self._homes(places[quarter.rows])
        _, columns, _, across = self._homes(places[quarter.columns])
        blocks: list[tuple | None] = [None] * whole.size
        by_column = _by_value(columns)
        for i, own_rows in _by_value(rows).items():
            for j, own_columns in by_column.items():
                block = quarter.block[np.ix_(own_rows, own_columns)]
                blocks[i * row.size + j] = down[own_rows], across[own_columns], block
        matrix = np.zeros((row.size * self.length, column.size * self.length))
        for down, across, block in filter(None, whole.alltoall(blocks)):
            matrix[np.ix_(down, across)] += block

        piece, self.given = places[quarter.piece], len(quarter.piece)
        self.sent = _by_value(self.owners[piece])
        slots = [self.slots[piece[self.sent[k]]] if k in self.sent else None for k in range(whole.size)]
        self.received = {rank: own for rank, own in enumerate(whole.alltoall(slots)) if own is not None}
        return matrix

    def _sweep(self, matrix: Array, panel: Array) -> None:
        """Take a step of Gauss-Jordan elimination. With P the inverse of A, the whole of it turns

        [A,  B]     into     [ -P,  P B       ]
        [B', C]              [B' P, C - B' P B]
        """
        (rows, down), (columns, across) = self._here(panel)
        lying, standing = (
            np.zeros((len(panel), matrix.shape[1])),
            np.zeros((len(matrix) + len(panel), len(panel))),
        )
        lying[rows] = matrix[down]
        self.group.column.Allreduce(MPI.IN_PLACE, lying)
        standing[:, columns] = np.vstack([matrix[:, across], lying[:, across]])
        self.group.row.Allreduce(MPI.IN_PLACE, standing)
        standing, pivot = standing[: len(matrix)], standing[len(matrix) :]
        matrix[down] = matrix[:, across] = standing[down] = lying[:, across] = 0
        standing[down, rows] = lying[columns, across] = -1
        matrix -= standing @ np.linalg.solve(pivot, lying)

    def eliminate(self, right: Array) -> Array:
        """Turn this rank's piece (cell, row) of its quarter's right-hand sides into that of the rim's."""
        whole, row, column = self.group
        own, count = _carried(whole, right, self.sent, self.received, self.length), right.shape[1]
        inner = _gathered(column, own[: self.inner])
        parts = [
            (self.inverse @ inner).reshape(row.size, self.inner, count),
            (self.to_rim @ (self.from_inner @ inner)).reshape(row.size, self.outer, count),
        ]
        TRAFFIC["products"] += count * (self.inverse.size + 2 * (self.to_rim.size + self.from_inner.size))
        change = _summed(row, np.concatenate(parts, axis=1).reshape(-1, count))
        self.known = change[: self.inner]
        return (own + change)[self.inner : self.inner + self.kept]

    def substitute(self, rim: Array) -> Array:
        """Turn this rank's piece of the rim's solutions into that of its quarter's."""
        whole, row, column = self.group
        own = np.zeros((self.length, rim.shape[1]))
        own[: self.inner], own[self.inner : self.inner + self.kept] = self.known, rim
        if self.outer:
            felt = self.to_rim.T @ _gathered(row, own[self.inner :])
            own[: self.inner] += _summed(column, self.from_inner.T @ felt)
        return _carried(whole, own, self.received, self.sent, self.given)


class SharedCells:
    """Solves for the cells that ranks share, given each rank's Schur complement on those that it touches."""

    def __init__(self, grid: Grid, cells: Array, shares: Array, complement: Array) -> None:
        self.fronts, every = [Front(group) for group in groups_of(grid)], np.arange(len(cells))
        rim = Rim(cells, shares, True, every, every, every, complement)
        for front in self.fronts:
            rim = front.factorise(rim)

    def solve(self, vector: Array) -> Array:
        """Return the solutions (cell, row), for the sum of the ranks' right-hand sides. Collective."""
        for front in self.fronts:
            vector = front.eliminate(vector)
        for front in reversed(self.fronts):
            vector = front.substitute(vector)
        return vector
