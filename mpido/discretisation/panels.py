"""Products of a dense block with a vector (cell, row) of a few rows. BLAS would repack it each time."""

import numpy as np

from mpido.arrays import Array
from mpido.kernels.compiling import kernel
from mpido.kernels.simd import TILE, load, prefetch_line, splat, store_first

HEIGHT = 6  # of a panel, whose sums fill the registers


def in_panels(block: Array) -> Array:
    """Return (panel, column, row in the panel), so that a product reads the block in order."""
    padded = np.pad(block, ((0, -len(block) % HEIGHT), (0, 0)))
    return padded.reshape(len(padded) // HEIGHT, HEIGHT, block.shape[1]).swapaxes(1, 2).copy()


def narrow_zeros(cells: int, rows: int) -> Array:
    """Return a vector for `multiply_panels`, which may read up to a tile past its end."""
    return np.zeros(cells * rows + TILE)[: cells * rows].reshape(cells, rows)


@kernel
def multiply_panels(panels: Array, vector: Array, out: Array) -> None:
    """Set out = block @ vector."""
    depth, width = panels.shape[1], vector.shape[1]
    for panel in range(len(panels)):
        soon = (panel + 1) * depth * HEIGHT
        for first in range(0, width, TILE):
            s0 = s1 = s2 = s3 = s4 = s5 = splat(0.0)
            for k in range(depth):
                prefetch_line(panels, soon := soon + 2)  # three tiles' passes fetch the next panel
                x, own = load(vector, k * width + first), panels[panel, k]
                s0, s1, s2 = s0 + splat(own[0]) * x, s1 + splat(own[1]) * x, s2 + splat(own[2]) * x
                s3, s4, s5 = s3 + splat(own[3]) * x, s4 + splat(own[4]) * x, s5 + splat(own[5]) * x
            sums = s0, s1, s2, s3, s4, s5
            for i in range(min(HEIGHT, len(out) - panel * HEIGHT)):
                store_first(out, (panel * HEIGHT + i) * width + first, sums[i], width - first)
