"""The dense equations of a group of ranks, spread over them by rows and by columns, and their elimination."""

from typing import NamedTuple

import numpy as np
from mpi4py import MPI

from mpido.arrays import Array

PANEL = 96  # cells that are eliminated together
Places = dict[int, Array]  # by the other rank, the rows of a vector that go there or come from there


class Group(NamedTuple):
    """Some ranks, and this one's row and column when they are laid out row by row."""

    whole: MPI.Comm
    row: MPI.Comm
    column: MPI.Comm


class Rim(NamedTuple):
    """The cells that some ranks share with others, and one rank's part of their equations."""

    cells: Array  # their numbers
    shares: Array  # of the ranks that touch each, the share that is among these
    leads: bool  # whether this rank speaks for them all
    piece: Array  # the places in `cells` of this rank's piece of a vector,
    rows: Array  # and of its block of the matrix
    columns: Array
    block: Array


def _by_value(values: Array) -> Places:
    return {int(value): np.flatnonzero(values == value) for value in np.unique(values)}


class FrontMatrix:
    """The sum of some quarters' equations, with the cells between the quarters eliminated. Collective.

    Each rank holds a piece of a vector: some inner cells, then some of the rim, padded to one length. Its
    block has the rows of the pieces in its row of ranks, and the columns of those in its column. Cells keep
    the order of their quarters, so that a row's lie together and many stay on their rank.
    """

    def __init__(self, group: Group, quarter: Rim) -> None:
        self.group, whole = group, group.whole
        rims = [rim for rim in whole.allgather(quarter[:2] if quarter.leads else None) if rim]
        numbers, shares = (np.concatenate(parts) for parts in zip(*rims, strict=True))
        self.cells, firsts, which = np.unique(numbers, return_index=True, return_inverse=True)
        self.shares, order = np.bincount(which, shares, len(self.cells)), firsts.argsort()
        is_inner = self.shares[order] > 0.99  # thirds may not quite sum to one
        inner, self.rim_places = order[is_inner], order[~is_inner]
        self.inner, self.outer = (-(-len(kind) // whole.size) for kind in (inner, self.rim_places))
        self.length = self.inner + self.outer
        self.owners, self.slots = np.zeros((2, len(self.cells)), int)
        for kind, each, first in ((inner, self.inner, 0), (self.rim_places, self.outer, self.inner)):
            self.owners[kind], self.slots[kind] = np.divmod(np.arange(len(kind)), max(each, 1))
            self.slots[kind] += first
        self.piece = np.flatnonzero(self.owners[self.rim_places] == whole.rank)

        places = np.searchsorted(self.cells, quarter.cells)
        self.sent, self.received = self._routes(places[quarter.piece])
        self.block = self._assembled(quarter, places)
        for start in range(0, len(inner), PANEL):
            self._sweep(inner[start : start + PANEL])

    def solution_blocks(self) -> tuple[Array, Array]:
        """Return what a right-hand side on the inner cells gives their solutions, and the rim's equations."""
        across, down = self.group.row.size, self.group.column.size
        parts = -self.block.reshape(across, self.length, down, self.length)[..., : self.inner]
        return (
            parts[:, : self.inner].reshape(across * self.inner, down * self.inner),
            parts[:, self.inner :].reshape(across * self.outer, down * self.inner),
        )

    def rim(self, ground: Array) -> Rim:
        """Return the equations that are left, given what each row of this rank's piece must sum to.

        Their diagonal is set from that, as `factorise` sets a pivot.
        """
        places, (whole, row, _) = self.rim_places, self.group
        (rows, down), (columns, across) = self._here(places)
        block = self.block[np.ix_(down, across)]
        _, i, j = np.intersect1d(rows, columns, return_indices=True)  # the cells of this rank's piece
        block[i, j] = 0
        row.Allreduce(MPI.IN_PLACE, sums := block.sum(axis=1))
        block[i, j] = ground - sums[i]
        return Rim(self.cells[places], self.shares[places], whole.rank == 0, self.piece, rows, columns, block)

    def _homes(self, places: Array) -> tuple[Array, Array, Array, Array]:
        """Return the row and the column of ranks that hold some cells, and their places in those blocks."""
        rows, columns = np.divmod(self.owners[places], self.group.row.size)
        slots = self.slots[places]
        return rows, columns, columns * self.length + slots, rows * self.length + slots

    def _here(self, places: Array) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
        """Return which of some cells are among this block's rows, and where; and the same for its columns."""
        rows, columns, down, across = self._homes(places)
        rows = np.flatnonzero(rows == self.group.column.rank)
        columns = np.flatnonzero(columns == self.group.row.rank)
        return (rows, down[rows]), (columns, across[columns])

    def _routes(self, piece: Array) -> tuple[Places, Places]:
        """Return where this rank's piece of its quarter's vector goes, and whence its new piece comes."""
        whole, sent = self.group.whole, _by_value(self.owners[piece])
        slots = [self.slots[piece[sent[k]]] if k in sent else None for k in range(whole.size)]
        return sent, {rank: own for rank, own in enumerate(whole.alltoall(slots)) if own is not None}

    def _assembled(self, quarter: Rim, places: Array) -> Array:
        """Return this rank's block of the sum of the quarters' matrices."""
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
        return matrix

    def _sweep(self, panel: Array) -> None:
        """Take a step of Gauss-Jordan elimination. With P the inverse of A, the whole of it turns

        [A,  B]     into     [ -P,  P B       ]
        [B', C]              [B' P, C - B' P B]
        """
        matrix, ((rows, down), (columns, across)) = self.block, self._here(panel)
        lying = np.zeros((len(panel), matrix.shape[1]))
        standing = np.zeros((len(matrix) + len(panel), len(panel)))
        lying[rows] = matrix[down]
        self.group.column.Allreduce(MPI.IN_PLACE, lying)
        standing[:, columns] = np.vstack([matrix[:, across], lying[:, across]])
        self.group.row.Allreduce(MPI.IN_PLACE, standing)
        standing, pivot = standing[: len(matrix)], standing[len(matrix) :]
        matrix[down] = matrix[:, across] = standing[down] = lying[:, across] = 0
        standing[down, rows] = lying[columns, across] = -1
        matrix -= standing @ np.linalg.solve(pivot, lying)
