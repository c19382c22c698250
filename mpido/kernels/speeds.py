"""The greatest speed of a flow, which bounds its time step."""

import math
from functools import partial

import numpy as np

from mpido.arrays import Array
from mpido.kernels.compiling import kernel

UNSIGNED = 2**63 - 1  # the bits of a double but for its sign, which a NaN may have


@partial(kernel, fastmath=False)
def fastest(rows: Array, block: tuple, reach: float, room: Array) -> float:
    """Return the greatest |u| + |v| of any member, or of a mean with a `reach` of so many deviations.

    The `block` is u's first point, the distance to v's, and the count, stride and length of the lines.
    """
    first, size, lines, stride, count = block
    speeds, squares = room[0], room[1]
    peak, bits = 0, speeds.view(np.int64)  # integers have a maximum that vectorises, and that NaN wins
    for line in range(first, first + lines * stride, stride):
        for row in range(1 if reach else len(rows)):
            u, v = rows[row, line:], rows[row, line + size :]
            for k in range(count):
                speeds[k] = abs(u[k]) + abs(v[k])
            for start in range(line, line + 2 * size if reach else line, size):
                for k in range(count):
                    squares[k] = 0.0
                for mode in range(1, len(rows)):
                    values = rows[mode, start:]
                    for k in range(count):
                        squares[k] += values[k] * values[k]
                for k in range(count):
                    speeds[k] += reach * math.sqrt(squares[k])
            for k in range(count):
                peak = max(peak, bits[k] & UNSIGNED)
    return np.int64(peak).view(np.float64)
