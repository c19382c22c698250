"""Lines of values to the eigenvectors of a symmetric operator and back, folded about its mirror lines."""

from typing import Any, NamedTuple

import numpy as np

from mpido.arrays import Array
from mpido.kernels.compiling import inlined, kernel
from mpido.kernels.simd import TILE, aligned_zeros, load, mirrored, store, store_first, whole_tiles
from mpido.kernels.thin import in_tiles, multiply_tile, pitch


class Blocks(NamedTuple):
    """The waves of one half: one block, or two if the half folds again."""

    forward: Array  # (block, tile, folded y, wave in the tile)
    backward: Array  # (block, tile, wave, folded y in the tile)
    mirrors: Array  # (2, cosine or sine, place) that mix the two blocks before and after, or none


NO_BLOCKS = Blocks(np.zeros((0, 0, 0, 0)), np.zeros((0, 0, 0, 0)), np.zeros((0, 2, 0)))


@inlined
def _size(blocks: Blocks) -> int:
    return len(blocks.forward) * blocks.forward.shape[2]


@inlined
def _width(blocks: Blocks) -> int:
    """As `_size`, with each block padded to whole tiles."""
    return len(blocks.forward) * blocks.forward.shape[1] * TILE


@inlined
def _transform(values: Array, start: int, matrices: Array, out: Array) -> None:
    blocks, tiles, size, _ = matrices.shape
    for block in range(blocks):
        at = start + block * tiles * TILE
        for tile in range(tiles):
            multiply_tile(values[:, at : at + size], matrices[block, tile], 0, out, at + tile * TILE)


@inlined
def _reflected(mirror: Array, j: int, one: Any, other: Any) -> tuple:
    """Mix two tiles, in a way that undoes itself."""
    cosine, sine = load(mirror, j), load(mirror, pitch(mirror) + j)
    return cosine * one + sine * other, sine * one - cosine * other


@inlined
def _mixed(odd: Blocks, j: int, one: Any, other: Any) -> tuple:
    """Fold or unfold two tiles of the odd part."""
    return _reflected(odd.mirrors[0], j, one, other) if len(odd.mirrors) else (one + other, one - other)


@inlined
def _mix_waves(odd: Blocks, waves: Array) -> None:
    width = _width(odd) // 2
    for i in range(len(waves) if len(odd.mirrors) else 0):
        for j in range(0, width, TILE):
            at = i * pitch(waves) + 2 * width + j
            one, other = _reflected(odd.mirrors[1], j, load(waves, at), load(waves, at + width))
            store(waves, at, one)
            store(waves, at + width, other)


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
    """As `_fold`, and in the same pass split both parts again."""
    size, width = _size(halves[0]) // 2, _width(halves[0]) // 2
    for i in range(len(lines)):
        first, even, odd = i * pitch(lines), i * pitch(out), i * pitch(out) + 2 * width
        for j in range(0, size, TILE):
            a, b = load(lines, first + j), mirrored(load(lines, first + 4 * size - TILE - j))
            c, d = mirrored(load(lines, first + 2 * size - TILE - j)), load(lines, first + 2 * size + j)
            store(out, even + j, (a + b) + (c + d))
            store(out, even + width + j, (a + b) - (c + d))
            one, other = _mixed(halves[1], j, a - b, c - d)
            store(out, odd + j, one)
            store(out, odd + width + j, other)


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
    size, width = _size(halves[0]) // 2, _width(halves[0]) // 2
    for i in range(len(lines)):
        first, even, odd = i * pitch(lines), i * pitch(parts), i * pitch(parts) + 2 * width
        middle = first + 2 * size
        for j in range(width - TILE, -1, -TILE):
            one, other = load(parts, even + j), load(parts, even + width + j)
            a, c = one + other, one - other
            b, d = _mixed(halves[1], j, load(parts, odd + j), load(parts, odd + width + j))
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
    _mix_waves(halves[1], waves[: len(lines)])


@kernel
def from_waves(halves: tuple, waves: Array, strip: Array, lines: Array) -> None:
    """The waves are spoilt."""
    parts, odd = strip[: len(lines)], _width(halves[0])
    _mix_waves(halves[1], waves)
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


def _blocks(matrices: list[Array], mirrors: Array) -> Blocks:
    size = len(matrices[0])
    forward, backward = aligned_zeros(2, len(matrices), whole_tiles(size) // TILE, size, TILE)
    forward[:], backward[:] = [in_tiles(m) for m in matrices], [in_tiles(m.T) for m in matrices]
    return Blocks(forward, backward, np.pad(mirrors, ((0, 0), (0, 0), (0, -size % TILE))))


def _folded_half(operator: Array, outer: Array) -> tuple[Blocks, list[Array]]:
    """Return a half's blocks and the eigenvectors of each."""
    folds = [inner @ outer for inner in _folds(outer @ operator @ outer.T)]
    matrices = [np.linalg.eigh(fold @ operator @ fold.T)[1] / np.linalg.norm(fold[0]) for fold in folds]
    return _blocks(matrices, NO_BLOCKS.mirrors), [fold.T @ m for fold, m in zip(folds, matrices, strict=True)]


def _reflected_half(outer: Array) -> tuple[Blocks, list[Array]]:
    """As `_folded_half`, for the odd half between two walls, which is not symmetric.

    Its waves are cos((2m +- 1/2) phase). The cosine of a sum splits them into a block of cos(2m phase) and
    one of sin(2m phase), between two reflections. The first and the last wave need only one block each.
    """
    size = len(outer) // 2
    m, phase = np.arange(size), np.pi * (np.arange(size) + 0.5) / len(outer)
    shapes = np.cos(2 * np.outer(phase, m)), np.sin(2 * np.outer(phase, np.where(m, m, size)))
    matrices = [shape / np.linalg.norm(shape, axis=0) / np.linalg.norm(outer[0]) for shape in shapes]
    mirrors = np.array([[np.cos(angle), np.sin(angle)] for angle in (phase / 2, np.pi / 4 * (m > 0))])
    ((c, s), (cosine, sine)), near, far = mirrors, outer[:size].T, outer[::-1][:size].T
    one, other = (c * near + s * far) @ matrices[0], (s * near - c * far) @ matrices[1]
    return _blocks(matrices, mirrors), [cosine * one + sine * other, sine * one - cosine * other]


def waves_of(operator: Array) -> tuple[tuple, Array, Array]:
    """Return a second difference's two halves (or it and nothing), eigenvectors (y, wave) and eigenvalues."""
    outers = _folds(operator)
    halves, bases = map(list, zip(*(_folded_half(operator, outer) for outer in outers), strict=True))
    if len(bases[0]) > len(bases[-1]):
        halves[1], bases[1] = _reflected_half(outers[1])
    basis = np.hstack([np.pad(b, ((0, 0), (0, -b.shape[1] % TILE))) for half in bases for b in half])
    eigenvalues = np.sum(basis * (operator @ basis), axis=0)
    eigenvalues[~basis.any(axis=0)] = eigenvalues.max()  # of the padding
    return (*halves, NO_BLOCKS)[:2], basis, eigenvalues
