"""A direct Poisson solver for a rectangle with a few altered faces, such as those around an obstacle.

The rectangle's operator is diagonalised along y and tridiagonal along x. The altered faces change it by a
matrix of low rank, which a dense capacitance matrix makes up for (Buzbee and others 1971).
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from mpido.arrays import Array
from mpido.kernels.compiling import inlined, kernel
from mpido.kernels.simd import TILE, aligned_zeros, load, mirrored, store, store_first, whole_tiles
from mpido.kernels.thin import multiply_tile, pitch

STRIP = 40  # lines folded at a time


class Blocks(NamedTuple):
    """The waves of one operator: one block, or the even and the odd one if it is symmetric."""

    forward: Array  # (block, folded y, wave)
    backward: Array  # (block, wave, folded y)


class Tables(NamedTuple):
    halves: tuple  # of Blocks: the even and the odd part of a symmetric operator, or else it and nothing
    basis: Array  # (y, wave) all blocks, unfolded
    pivots: Array  # (x, wave) reciprocals, from eliminating along x
    seam: Array  # (x, wave) the response to a jump between the ends of a periodic x; otherwise no lines
    lines: Array  # (cell,) where the cells beside the altered faces are
    columns: Array
    capacitance: Array  # (cell, cell)


@inlined
def _size(blocks: Blocks) -> int:
    return len(blocks.forward) * blocks.forward.shape[1]


@inlined
def _transform(values: Array, start: int, matrices: Array, out: Array, out_start: int) -> None:
    blocks, size, width = matrices.shape
    for block in range(blocks):
        for column in range(0, width, TILE):
            at = start + block * width
            multiply_tile(
                values[:, at : at + size], matrices[block], column, out, out_start + block * width + column
            )


@inlined
def _fold(lines: Array, start: int, size: int, out: Array, odd: int) -> None:
    """Split 2 * size values of each line into even and odd parts, which halves the work of a transform."""
    for i in range(len(lines)):
        first, at = i * pitch(lines) + start, i * pitch(out)
        for j in range(0, size, TILE):
            near, far = load(lines, first + j), mirrored(load(lines, first + 2 * size - TILE - j))
            store(out, at + j, near + far)
            store(out, at + odd + j, near - far)


@inlined
def _unfold(parts: Array, odd: int, size: int, lines: Array, start: int) -> None:
    for i in range(len(lines)):
        first, at = i * pitch(lines) + start, i * pitch(parts)
        for j in range(0, size, TILE):  # the last tile spills past the middle, and is then overwritten
            store(
                lines, first + 2 * size - TILE - j, mirrored(load(parts, at + j) - load(parts, at + odd + j))
            )
        for j in range(0, size, TILE):
            store_first(lines, first + j, load(parts, at + j) + load(parts, at + odd + j), size - j)


@kernel
def _solve_along_x(pivots: Array, seam: Array, right: Array, out: Array) -> None:
    width = pitch(pivots)
    for at in range(0, width, TILE):
        store(out, at, load(right, at) * load(pivots, at))
    for at in range(width, pivots.size, TILE):
        store(out, at, (load(right, at) + load(out, at - width)) * load(pivots, at))
    for at in range(pivots.size - width - TILE, -1, -TILE):
        store(out, at, load(out, at) + load(out, at + width) * load(pivots, at))
    if len(seam):  # Sherman and Morrison's formula; the ends go last, as they give the jump
        last = pivots.size - width
        for line in range(width, last, width):
            for column in range(0, width, TILE):
                jump = load(out, column) - load(out, last + column)
                store(out, line + column, load(out, line + column) - jump * load(seam, line + column))
        for column in range(0, width, TILE):
            jump = load(out, column) - load(out, last + column)
            store(out, column, load(out, column) - jump * load(seam, column))
            store(out, last + column, load(out, last + column) - jump * load(seam, last + column))


@inlined
def _correct(tables: Tables, solved: Array, cells: Array, waves: Array) -> None:
    """Take from the right-hand side the sources that stand in for the altered faces."""
    for cell in range(len(cells)):
        line, basis, total = solved[tables.lines[cell]], tables.basis[tables.columns[cell]], 0.0
        for wave in range(len(line)):
            total += line[wave] * basis[wave]
        cells[cell] = total
    for cell in range(len(cells)):
        line, basis, total = waves[tables.lines[cell]], tables.basis[tables.columns[cell]], 0.0
        for other in range(len(cells)):
            total += tables.capacitance[cell, other] * cells[other]
        for wave in range(len(line)):
            line[wave] -= total * basis[wave]


@inlined
def _to_waves(halves: tuple, lines: Array, strips: Array, waves: Array) -> None:
    """Fold the lines once and, where the parts are symmetric too, again."""
    once, twice, middle, at = strips[0, : len(lines)], strips[1, : len(lines)], strips.shape[2] // 2, 0
    if not len(halves[1].forward):
        _transform(lines, 0, halves[0].forward, waves, 0)
        return
    _fold(lines, 0, _size(halves[0]), once, middle)
    for half in range(2):
        matrices = halves[half].forward
        blocks, size, width = matrices.shape
        if blocks == 2:
            _fold(once, half * middle, size, twice, width)
        _transform(twice if blocks == 2 else once, 0 if blocks == 2 else half * middle, matrices, waves, at)
        at += blocks * width


@inlined
def _from_waves(halves: tuple, waves: Array, strips: Array, lines: Array) -> None:
    once, twice, middle, at = strips[0, : len(lines)], strips[1, : len(lines)], strips.shape[2] // 2, 0
    for half in range(2):
        matrices = halves[half].backward
        blocks, size, width = matrices.shape
        _transform(waves, at, matrices, twice if blocks == 2 else once, 0 if blocks == 2 else half * middle)
        if blocks == 2:
            _unfold(twice, width, size, once, half * middle)
        at += blocks * width
    if len(halves[1].backward):
        _unfold(once, middle, _size(halves[0]), lines, 0)
    else:
        for i in range(len(lines)):
            for j in range(0, _size(halves[0]), TILE):
                store_first(
                    lines, i * pitch(lines) + j, load(once, i * pitch(once) + j), _size(halves[0]) - j
                )


@kernel
def _solve(
    tables: Tables, right: Array, waves: Array, solved: Array, strips: Array, cells: Array, out: Array
) -> None:
    nx = len(waves)
    for row in range(len(right)):
        for start in range(0, nx, STRIP):
            _to_waves(tables.halves, right[row, start : min(start + STRIP, nx)], strips, waves[start:])
        if len(cells):
            _solve_along_x(tables.pivots, tables.seam, waves, solved)
            _correct(tables, solved, cells, waves)
        _solve_along_x(tables.pivots, tables.seam, waves, waves)
        for start in range(0, nx, STRIP):
            end = min(start + STRIP, nx)
            _from_waves(tables.halves, waves[start:end], strips, out[row, start:end])


def _folds(operator: Array) -> list[Array]:
    """Return the maps to the even and the odd part if the operator keeps them apart, or else the identity."""
    size, eye = len(operator), np.eye(len(operator))
    if size % 2 or size <= TILE or not np.array_equal(operator, operator[::-1, ::-1]):
        return [eye]
    return [(eye + sign * eye[::-1])[: size // 2] for sign in (1, -1)]


def _waves(operator: Array) -> tuple[tuple, Array, Array]:
    """Return the tables `halves` and `basis` of a symmetric operator, and its eigenvalues."""
    halves, bases, eigenvalues = [], [], []
    for outer in (outers := _folds(operator)):
        folds = [inner @ outer for inner in _folds(outer @ operator @ outer.T)]
        size, terms = len(folds[0]), len(outers) * len(folds)
        halves.append(Blocks(*aligned_zeros(2, len(folds), size, whole_tiles(size))))
        for fold, forward, backward in zip(folds, *halves[-1], strict=True):
            values, vectors = np.linalg.eigh(fold @ operator @ fold.T / terms)
            forward[:, :size], backward[:, :size] = vectors / terms**0.5, vectors.T / terms**0.5
            bases.append(fold.T @ forward)
            eigenvalues.append(np.pad(values, (0, whole_tiles(size) - size), constant_values=1))
    nothing = Blocks(*np.zeros((2, 0, 0, 0)))
    return (*halves, nothing)[:2], np.hstack(bases), np.concatenate(eigenvalues)


def _diagonal(cells: int, open_ends: tuple[bool, bool]) -> Array:
    diagonal = np.full(cells, 2.0)
    diagonal[[0, -1]] -= np.logical_not(open_ends)
    return diagonal


class TransformSolver:
    """Solves (A + D^T diag(changes) D) p = b on whole fields.

    A is -h^2 times the Laplacian, with p = 0 beyond open ends and no flux through the others unless they
    are periodic. Each row of D is the difference across one altered face, from `behind` to `ahead`: cells
    numbered x * ny + y, or -1.
    """

    def __init__(
        self,
        cells: tuple[int, int],
        open_ends: tuple[tuple[bool, bool], ...],
        periodic: tuple[bool, bool],
        faces: tuple[Array, Array, Array],
    ) -> None:
        nx, ny = cells
        along_y = np.diag(_diagonal(ny, (True, True) if periodic[1] else open_ends[1]))
        first = np.arange(ny if periodic[1] else ny - 1)
        along_y[first, (first + 1) % ny] = along_y[(first + 1) % ny, first] = -1
        halves, basis, values = _waves(along_y)
        width = len(values)
        pivots = aligned_zeros(nx, width)
        diagonal = _diagonal(nx, open_ends[0])[:, None] + values
        if not np.any(open_ends):
            diagonal[0, 0] += 1  # fixes the constant, and changes nothing else where a solution exists
        for i in range(nx):
            pivots[i] = 1 / (diagonal[i] - pivots[i - 1] * (i > 0))
        self.room = aligned_zeros(nx, width), aligned_zeros(nx, width), aligned_zeros(2, STRIP, width)
        seam, nothing = aligned_zeros(nx * periodic[0], width), np.zeros(0, np.int64)
        if periodic[0]:
            seam[0], seam[-1] = 1, -1
            _solve_along_x(pivots, seam[:0], seam, seam)
            seam /= 1 + seam[0] - seam[-1]
        self.tables = Tables(halves, basis, pivots, seam, nothing, nothing, np.zeros((0, 0)))
        if len(faces[0]):
            self.tables = self._altered(*faces)

    def _altered(self, behind: Array, ahead: Array, changes: Array) -> Tables:
        nx, ny = len(self.tables.pivots), len(self.tables.basis)
        ends = np.r_[behind, ahead]
        touched, where = np.unique(ends[ends >= 0], return_inverse=True)
        face, signs = np.tile(np.arange(len(behind)), 2), np.repeat([-1.0, 1.0], len(behind))
        difference = sparse.coo_array((signs[ends >= 0], (face[ends >= 0], where))).toarray()
        lines, columns = np.divmod(touched.astype(np.int64), ny)
        green, vectors = np.empty((len(touched), len(touched))), self.tables.basis[columns]
        for line in np.unique(lines):
            self.room[0][:] = np.arange(nx)[:, None] == line
            _solve_along_x(self.tables.pivots, self.tables.seam, *self.room[:2])
            green[lines == line] = vectors[lines == line] @ (self.room[1][lines] * vectors).T
        weighted = changes[:, None] * difference
        # Singular where closed faces cut off the inside of a solid, whose pressure does not matter.
        inverse = np.linalg.pinv(np.eye(len(changes)) + weighted @ green @ difference.T, rcond=1e-10)
        return self.tables._replace(
            lines=lines, columns=columns, capacitance=difference.T @ inverse @ weighted
        )

    def solve(self, right: Array, out: Array) -> None:
        """Solve for each of (row, x, y); points beyond the cells are left alone."""
        _solve(self.tables, right, *self.room, np.empty(len(self.tables.lines)), out)
