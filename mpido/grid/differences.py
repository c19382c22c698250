"""The divergence of flows and the gradient of pressures, on a grid's flat rows."""

from mpido.arrays import Array
from mpido.grid.grid import GHOSTS
from mpido.kernels.compiling import kernel
from mpido.kernels.simd import TILE, load, store, store_first
from mpido.kernels.thin import pitch


@kernel
def convergence(rows: Array, size: int, stride: int, out: Array) -> None:
    for row in range(len(rows)):
        for i in range(out.shape[1]):
            first, target = row * pitch(rows) + (i + GHOSTS) * stride + GHOSTS, out[row, i]
            for j in range(0, len(target), TILE):
                along_x = load(rows, first + j) - load(rows, first + j + stride)
                along_y = load(rows, first + j + size) - load(rows, first + j + size + 1)
                store_first(target, j, along_x + along_y, len(target) - j)


@kernel
def subtract_gradient(
    pressure: Array, mobility: Array, stride: int, first: int, end: int, rows: Array
) -> None:
    size = mobility.shape[1]
    for row in range(len(rows)):
        for point in range(first, end, TILE):
            here, at = row * size + point, row * pitch(rows) + point
            p = load(pressure, here)
            store(rows, at, load(rows, at) - load(mobility, point) * (p - load(pressure, here - stride)))
            push = load(mobility, size + point) * (p - load(pressure, here - 1))
            store(rows, at + size, load(rows, at + size) - push)
