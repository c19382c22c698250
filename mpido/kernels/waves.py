"""Lines of values to the eigenvectors of a symmetric operator and back, folded about its mirror lines."""

from typing import NamedTuple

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
def to_waves(halves: tuple, lines: Array, strips: Array, waves: Array) -> None:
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


@kernel
def from_waves(halves: tuple, waves: Array, strips: Array, lines: Array) -> None:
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
