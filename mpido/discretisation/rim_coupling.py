"""The rows of a rank's factor that belong to the cells that it shares, kept apart from the rest.

No other row waits for them, and they are nearly dense. So they are taken in panels whose sums fill the
registers, and each panel is read once for all the tiles of right-hand sides.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from mpido.arrays import Array
from mpido.kernels.compiling import inlined, kernel
from mpido.kernels.simd import TILE, load, prefetch_line, splat, splat_at, store

HEIGHT = 6  # of a panel
AHEAD = 384  # entries, by which memory is asked for


class Coupling(NamedTuple):
    """Some rows of a sparse matrix, in panels that have all the columns which any of their rows has."""

    targets: Array  # (panel, row in it)
    starts: Array
    sources: Array
    values: Array  # (source, row in the panel)


def coupling_of(matrix: sparse.sparray | Array, first_row: int, first_column: int, spare: int) -> Coupling:
    """Return a block of a larger matrix. The last panel is filled up with the row `spare`."""
    matrix = sparse.csr_array(matrix)
    rows = np.flatnonzero(np.diff(matrix.indptr))
    # Rows that start alike have much the same columns.
    rows = rows[np.argsort(matrix.indices[matrix.indptr[rows]], kind="stable")]
    targets = np.r_[first_row + rows, np.full(-len(rows) % HEIGHT, spare)].reshape(-1, HEIGHT)
    entries = matrix[rows].tocoo()
    panels, places = np.divmod(entries.row.astype(np.int64), HEIGHT)
    pairs, which = np.unique(panels * matrix.shape[1] + entries.col, return_inverse=True)
    values = np.zeros((len(pairs), HEIGHT))
    values[which, places] = entries.data
    panels, sources = np.divmod(pairs, matrix.shape[1])
    starts = np.searchsorted(panels, np.arange(len(targets) + 1))
    return Coupling(targets, starts, (first_column + sources).astype(np.uint32), values)


@inlined
def _subtract_product(coupling: Coupling, all_tiles: Array) -> None:
    """Take the product with the sources from the targets, in each (unknown, lane) of `all_tiles`."""
    targets, starts, sources, values = coupling
    for panel in range(len(targets)):
        for part in range(len(all_tiles)):
            first = part * all_tiles.shape[1]
            s0 = s1 = s2 = s3 = s4 = s5 = splat(0.0)
            for k in range(starts[panel], starts[panel + 1]):
                x, at = load(all_tiles, (first + np.int64(sources[np.uint64(k)])) * TILE), k * HEIGHT
                prefetch_line(values, at + AHEAD)
                s0, s1 = s0 + splat_at(values, at) * x, s1 + splat_at(values, at + 1) * x
                s2, s3 = s2 + splat_at(values, at + 2) * x, s3 + splat_at(values, at + 3) * x
                s4, s5 = s4 + splat_at(values, at + 4) * x, s5 + splat_at(values, at + 5) * x
            sums = s0, s1, s2, s3, s4, s5
            for row in range(HEIGHT):
                at = (first + targets[panel, row]) * TILE
                store(all_tiles, at, load(all_tiles, at) - sums[row])


@kernel
def to_rim(coupling: Coupling, all_tiles: Array, first: int, out: Array) -> None:
    """Finish the right-hand sides of the unknowns from `first` on, and set them out as (row, cell)."""
    _subtract_product(coupling, all_tiles)
    for row in range(len(out)):
        for cell in range(out.shape[1]):
            out[row, cell] = all_tiles[row // TILE, first + cell, row % TILE]


@kernel
def from_rim(coupling: Coupling, solution: Array, first: int, all_tiles: Array) -> None:
    """Give those unknowns their `solution` (row, cell), and pass it on to the others."""
    for row in range(len(solution)):
        for cell in range(solution.shape[1]):
            all_tiles[row // TILE, first + cell, row % TILE] = solution[row, cell]
    _subtract_product(coupling, all_tiles)
