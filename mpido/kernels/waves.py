"""Lines of values to the eigenvectors of a symmetric operator and back, folded about its mirror lines."""

from typing import Any, NamedTuple

import numpy as np

from mpido.arrays import Array
from mpido.kernels.compiling import inlined, kernel
from mpido.kernels.simd import TILE, aligned_zeros, load, mirrored, store, store_first, whole_tiles
from mpido.kernels.thin import multiply_tile, pitch


class Blocks(NamedTuple):
    """The waves of one operator: one block, or the even and the odd one if it is symmetric."""

    forward: Array  # (block, folded y, wave)
    backward: Array  # (block, wave, folded y)


@inlined
def _size(blocks: Blocks) -> int:
    return len(blocks.forward) * blocks.forward.shape[1]


@inlined
def _width(blocks: Blocks) -> int:
    """As `_size`, with each block padded to whole tiles."""
    return len(blocks.forward) * blocks.forward.shape[2]


@inlined
def _transform(values: Array, start: int, matrices: Array, out: Array) -> None:
    blocks, size, width = matrices.shape
    for block in range(blocks):
        for column in range(0, width, TILE):
            at = start + block * width
            multiply_tile(values[:, at : at + size], matrices[block], column, out, at + column)


@inlined
def _fold(lines: Array, halves: tuple, out: Array) -> None:
    """Split each line into its even and its odd part, which halves the work of a transform."""
    size, odd = _size(halves[0]), _width(halves[0])
    for i in range(len(lines)):
        first, at = i * pitch(lines), i * pitch(out)
        for j in range(0, size, TILE):
            near, far = load(lines, first + j), mirrored(load(lines, first + 2 * size - TILE - j))
            store(out, at + j, near + far)
            store(out, at + odd + j, near - far)


@inlined
def _fold_twice(lines: Array, halves: tuple, out: Array) -> None:
    """As `_fold`, and in the same pass split the even part again, and the odd one if it is symmetric too."""
    _, size, width = halves[0].forward.shape
    for i in range(len(lines)):
        first, even, odd = i * pitch(lines), i * pitch(out), i * pitch(out) + 2 * width
        for j in range(0, size, TILE):
            a, b = load(lines, first + j), mirrored(load(lines, first + 4 * size - TILE - j))
            c, d = mirrored(load(lines, first + 2 * size - TILE - j)), load(lines, first + 2 * size + j)
            store(out, even + j, (a + b) + (c + d))
            store(out, even + width + j, (a + b) - (c + d))
            if len(halves[1].forward) == 2:
                store(out, odd + j, (a - b) + (c - d))
                store(out, odd + width + j, (a - b) - (c - d))
            else:
                store(out, odd + j, a - b)
                store(out, odd + 2 * size - TILE - j, mirrored(c - d))


@inlined
def _store_ends(lines: Array, span: tuple, j: int, near: Any, far: Any, half: int) -> None:
    """Write a tile so far in from each end of a span. The innermost spills past `half`, so it goes first."""
    store(lines, span[1] - TILE - j, mirrored(far))
    store_first(lines, span[0] + j, near, half - j)


@inlined
def _unfold(parts: Array, halves: tuple, lines: Array) -> None:
    size, width = _size(halves[0]), _width(halves[0])
    for i in range(len(lines)):
        first, at = i * pitch(lines), i * pitch(parts)
        for j in range(width - TILE, -1, -TILE):
            even, odd = load(parts, at + j), load(parts, at + width + j)
            _store_ends(lines, (first, first + 2 * size), j, even + odd, even - odd, size)


@inlined
def _unfold_twice(parts: Array, halves: tuple, lines: Array) -> None:
    _, size, width = halves[0].forward.shape
    for i in range(len(lines)):
        first, even, odd = i * pitch(lines), i * pitch(parts), i * pitch(parts) + 2 * width
        middle = first + 2 * size
        for j in range(width - TILE, -1, -TILE):
            one, other = load(parts, even + j), load(parts, even + width + j)
            a, c = one + other, one - other
            if len(halves[1].forward) == 2:
                one, other = load(parts, odd + j), load(parts, odd + width + j)
                b, d = one + other, one - other
            else:
                b, d = load(parts, odd + j), mirrored(load(parts, odd + 2 * size - TILE - j))
            _store_ends(lines, (first, middle), j, a + b, c + d, size)
            _store_ends(lines, (middle, middle + 2 * size), j, c - d, a - b, size)


@kernel
def to_waves(halves: tuple, lines: Array, strip: Array, waves: Array) -> None:
    parts, odd = strip[: len(lines)], _width(halves[0])
    if not len(halves[1].forward):
        _transform(lines, 0, halves[0].forward, waves)
        return
    if len(halves[0].forward) == 2:
        _fold_twice(lines, halves, parts)
    else:
        _fold(lines, halves, parts)
    for half in range(2):
        _transform(parts, half * odd, halves[half].forward, waves)


@kernel
def from_waves(halves: tuple, waves: Array, strip: Array, lines: Array) -> None:
    parts, odd = strip[: len(lines)], _width(halves[0])
    for half in range(2):
        _transform(waves, half * odd, halves[half].backward, parts)
    if len(halves[0].forward) == 2:
        _unfold_twice(parts, halves, lines)
    elif len(halves[1].forward):
        _unfold(parts, halves, lines)
    else:
        for i in range(len(lines)):
            for j in range(0, _size(halves[0]), TILE):
                store_first(
                    lines, i * pitch(lines) + j, load(parts, i * pitch(parts) + j), _size(halves[0]) - j
                )


def _folds(operator: Array) -> list[Array]:
    """Return the maps to the even and the odd part if the operator keeps them apart, or else the identity."""
    size, eye = len(operator), np.eye(len(operator))
    if size % 2 or size <= TILE or not np.array_equal(operator, operator[::-1, ::-1]):
        return [eye]
    return [(eye + sign * eye[::-1])[: size // 2] for sign in (1, -1)]


def waves_of(operator: Array) -> tuple[tuple, Array, Array]:
    """Return an operator's two halves (or it and nothing), its eigenvectors (y, wave) and eigenvalues."""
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
