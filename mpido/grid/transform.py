"""A direct Poisson solver for a rectangle with a few altered faces, such as those around an obstacle.

The rectangle's operator is diagonalised along y and tridiagonal along x. The altered faces change it by a
matrix of low rank, which a dense capacitance matrix makes up for (Buzbee and others 1971).
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from mpido.arrays import Array
from mpido.kernels.compiling import inlined, kernel
from mpido.kernels.simd import TILE, aligned_zeros, load, store, whole_tiles
from mpido.kernels.thin import multiply_tile, pitch

STRIP = 40  # lines folded at a time


class Tables(NamedTuple):
    forward: Array  # (block, folded y, wave): one block, or the even and the odd one of a symmetric operator
    backward: Array  # (block, wave, folded y)
    basis: Array  # (y, wave) both blocks, unfolded
    pivots: Array  # (x, wave) reciprocals, from eliminating along x
    seam: Array  # (x, wave) the response to a jump between the ends of a periodic x; otherwise no lines
    lines: Array  # (cell,) where the cells beside the altered faces are
    columns: Array
    capacitance: Array  # (cell, cell)


@inlined
def _transform(values: Array, matrices: Array, out: Array) -> None:
    blocks, size, width = matrices.shape
    for block in range(blocks):
        for column in range(0, width, TILE):
            at = block * width
            multiply_tile(values[:, at : at + size], matrices[block], column, out, at + column)


@inlined
def _fold(line: Array, blocks: int, size: int, out: Array) -> None:
    """Split a line into its even and odd parts, which halves the work of transforming it."""
    odd, last = out[len(out) // 2 :], np.uint64(2 * size - 1)
    if blocks == 1:
        for j in range(size):
            out[j] = line[j]
    else:
        for j in range(size):
            near, far = line[j], line[last - np.uint64(j)]
            out[j], odd[j] = near + far, near - far


@inlined
def _unfold(parts: Array, blocks: int, size: int, line: Array) -> None:
    odd, last = parts[len(parts) // 2 :], np.uint64(2 * size - 1)
    if blocks == 1:
        for j in range(size):
            line[j] = parts[j]
    else:
        for j in range(size):
            line[j] = parts[j] + odd[j]
        for j in range(size):
            line[last - np.uint64(j)] = parts[j] - odd[j]


@kernel
def _solve_along_x(pivots: Array, seam: Array, right: Array, out: Array) -> None:
    width = pitch(pivots)
    for at in range(0, width, TILE):
        store(out, at, load(right, at) * load(pivots, at))
    for at in range(width, pivots.size, TILE):
        store(out, at, (load(right, at) + load(out, at - width)) * load(pivots, at))
    for at in range(pivots.size - width - TILE, -1, -TILE):
        store(out, at, load(out, at) + load(out, at + width) * load(pivots, at))
    for column in range(0, width if len(seam) else 0, TILE):  # Sherman and Morrison's formula
        jump = load(out, column) - load(out, pivots.size - width + column)
        for at in range(column, pivots.size, width):
            store(out, at, load(out, at) - jump * load(seam, at))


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


@kernel
def _solve(
    tables: Tables, right: Array, waves: Array, solved: Array, strip: Array, cells: Array, out: Array
) -> None:
    nx, (blocks, size, _) = len(waves), tables.forward.shape
    for row in range(len(right)):
        for start in range(0, nx, STRIP):
            count = min(STRIP, nx - start)
            for i in range(count):
                _fold(right[row, start + i], blocks, size, strip[i])
            _transform(strip[:count], tables.forward, waves[start:])
        if len(cells):
            _solve_along_x(tables.pivots, tables.seam, waves, solved)
            _correct(tables, solved, cells, waves)
        _solve_along_x(tables.pivots, tables.seam, waves, waves)
        for start in range(0, nx, STRIP):
            count = min(STRIP, nx - start)
            _transform(waves[start : start + count], tables.backward, strip)
            for i in range(count):
                _unfold(strip[i], blocks, size, out[row, start + i])


def _waves(operator: Array) -> tuple[Array, Array, Array, Array]:
    """Return the tables `forward`, `backward` and `basis` of a symmetric operator, and its eigenvalues."""
    ny, eye = len(operator), np.eye(len(operator))
    folds = [eye]
    if ny % 2 == 0 and np.array_equal(operator, operator[::-1, ::-1]):
        folds = [(eye + sign * eye[::-1])[: ny // 2] for sign in (1, -1)]
    blocks, size = len(folds), len(folds[0])
    forward, backward = aligned_zeros(2, blocks, size, whole_tiles(size))
    values = np.ones((blocks, whole_tiles(size)))
    for block, fold in enumerate(folds):
        values[block, :size], vectors = np.linalg.eigh(fold @ operator @ fold.T / blocks)
        forward[block, :, :size], backward[block, :, :size] = vectors / blocks**0.5, vectors.T / blocks**0.5
    basis = np.hstack([fold.T @ matrix for fold, matrix in zip(folds, forward, strict=True)])
    return forward, backward, basis, values.ravel()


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
        forward, backward, basis, values = _waves(along_y)
        width = len(values)
        pivots = aligned_zeros(nx, width)
        diagonal = _diagonal(nx, open_ends[0])[:, None] + values
        if not np.any(open_ends):
            diagonal[0, 0] += 1  # fixes the constant, and changes nothing else where a solution exists
        for i in range(nx):
            pivots[i] = 1 / (diagonal[i] - pivots[i - 1] * (i > 0))
        self.room = aligned_zeros(nx, width), aligned_zeros(nx, width), aligned_zeros(STRIP, width)
        seam, nothing = aligned_zeros(nx * periodic[0], width), np.zeros(0, np.int64)
        if periodic[0]:
            seam[0], seam[-1] = 1, -1
            _solve_along_x(pivots, seam[:0], seam, seam)
            seam /= 1 + seam[0] - seam[-1]
        self.tables = Tables(forward, backward, basis, pivots, seam, nothing, nothing, np.zeros((0, 0)))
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
