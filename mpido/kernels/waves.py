"""Lines of values to the eigenvectors of a second difference and back: a fast cosine or Fourier transform.

Each fold lays the far half of every block of a line over its near half, and mixes them into two blocks with
waves of their own. That halves the work. The last blocks are short enough to be multiplied by matrices.
"""

from typing import Any, NamedTuple

import numpy as np

from mpido.arrays import Array
from mpido.kernels.compiling import inlined, kernel
from mpido.kernels.simd import TILE, aligned_zeros, load, mirrored, store, store_first, whole_tiles
from mpido.kernels.thin import five_products, five_rows, in_tiles, pitch

MOST_FOLDS = 3  # whose tiles fit in the registers
WAVE_COST = 12  # of all that a wave needs besides the matrices, in multiplications

# What lies beyond an end of a block, as its diagonal entry: the block's mirror image, zeros, or its negative.
EVEN, OPEN, ODD = 1, 2, 3
Ends = tuple[int, int] | None  # None joins them


class Transform(NamedTuple):
    """Blocks start on whole tiles. A mirror mixes two tiles by a reflection, which undoes itself."""

    mirrors: Array  # (mirror, cosine or sine, place) of the folds after the first, which adds and subtracts
    joins: Array  # (join, 2) the first wave of two blocks whose waves are mixed too, and the room for one
    join_mirrors: Array  # (join, cosine or sine, place)
    forward: Array  # (block, tile, value, wave in the tile)
    backward: Array  # (block, tile, wave, value in the tile)


@inlined
def _multiply(values: Array, matrices: Array, out: Array) -> None:
    blocks, tiles, size, _ = matrices.shape
    for i in range(0, len(values), 5):
        sources, targets = five_rows(i, len(values), pitch(values)), five_rows(i, len(values), pitch(out))
        for block in range(0, blocks * tiles, tiles):
            for tile in range(block, block + tiles):
                sums = five_products(
                    values, sources, (block * TILE, size), matrices, (tile * size * TILE, TILE)
                )
                for k in range(5):
                    store(out, targets[k] + tile * TILE, sums[k])


@inlined
def _mixed(mirrors: Array, mirror: int, place: int, one: Any, other: Any) -> tuple:
    room = mirrors.shape[2]
    cosine, sine = load(mirrors, 2 * mirror * room + place), load(mirrors, (2 * mirror + 1) * room + place)
    return cosine * one + sine * other, sine * one - cosine * other


@inlined
def _folded_twice(mirrors: Array, first: int, place: int, tiles: tuple) -> tuple:
    a, c = _mixed(mirrors, first, place, tiles[0], tiles[3])
    b, d = _mixed(mirrors, first + 1, place, tiles[1], tiles[2])
    return _mixed(mirrors, first + 2, place, a, b) + _mixed(mirrors, first + 3, place, c, d)


@inlined
def _unfolded_twice(mirrors: Array, first: int, place: int, parts: Array, at: int) -> tuple:
    room = mirrors.shape[2]
    a, b = _mixed(mirrors, first + 2, place, load(parts, at), load(parts, at + room))
    c, d = _mixed(mirrors, first + 3, place, load(parts, at + 2 * room), load(parts, at + 3 * room))
    outer, inner = _mixed(mirrors, first, place, a, c), _mixed(mirrors, first + 1, place, b, d)
    return outer[0], inner[0], inner[1], outer[1]


@inlined
def _load_ends(lines: Array, first: int, size: int, place: int) -> tuple:
    """Return a tile so far in from each end of two blocks' worth of a line, both pointing inwards."""
    return load(lines, first + place), mirrored(load(lines, first + 2 * size - TILE - place))


@inlined
def _store_ends(lines: Array, first: int, size: int, place: int, near: Any, far: Any) -> None:
    store(lines, first + 2 * size - TILE - place, mirrored(far))  # first, since it may spill past the middle
    store_first(lines, first + place, near, size)


@inlined
def _store_blocks(parts: Array, at: int, room: int, tiles: tuple) -> None:
    for block in range(len(tiles)):
        store(parts, at + block * room, tiles[block])


@inlined
def _fold(transform: Transform, lines: Array, parts: Array) -> None:
    mirrors, (blocks, _, size, _), room = (
        transform.mirrors,
        transform.forward.shape,
        transform.mirrors.shape[2],
    )
    for i in range(len(lines)):
        for tile in range(0, size, TILE):
            place = max(min(tile, size - TILE), 0)  # the last tile overlaps the one before
            first, even = i * pitch(lines), i * pitch(parts) + place
            odd = even + blocks // 2 * room
            a, b = _load_ends(lines, first, size, place)
            if blocks == 2:
                _store_blocks(parts, even, room, (a + b, a - b))
                continue
            c, d = _load_ends(lines, first + 2 * size, size, place)
            if blocks == 4:
                _store_blocks(parts, even, room, _mixed(mirrors, 0, place, a + d, b + c))
                _store_blocks(parts, odd, room, _mixed(mirrors, 1, place, a - d, b - c))
                continue
            e, f = _load_ends(lines, first + 4 * size, size, place)
            g, h = _load_ends(lines, first + 6 * size, size, place)
            _store_blocks(parts, even, room, _folded_twice(mirrors, 0, place, (a + h, b + g, c + f, d + e)))
            _store_blocks(parts, odd, room, _folded_twice(mirrors, 4, place, (a - h, b - g, c - f, d - e)))


@inlined
def _unfold(transform: Transform, parts: Array, lines: Array) -> None:
    mirrors, (blocks, _, size, _), room = (
        transform.mirrors,
        transform.forward.shape,
        transform.mirrors.shape[2],
    )
    for i in range(len(lines)):
        for tile in range(0, size, TILE):
            place = max(min(tile, size - TILE), 0)
            first, even = i * pitch(lines), i * pitch(parts) + place
            odd = even + blocks // 2 * room
            if blocks == 1:
                store_first(lines, first + place, load(parts, even), size)
            elif blocks == 2:
                a, b = load(parts, even), load(parts, odd)
                _store_ends(lines, first, size, place, a + b, a - b)
            elif blocks == 4:
                a, b = _mixed(mirrors, 0, place, load(parts, even), load(parts, even + room))
                c, d = _mixed(mirrors, 1, place, load(parts, odd), load(parts, odd + room))
                _store_ends(lines, first, size, place, a + c, b + d)
                _store_ends(lines, first + 2 * size, size, place, b - d, a - c)
            else:
                a, b, c, d = _unfolded_twice(mirrors, 0, place, parts, even)
                e, f, g, h = _unfolded_twice(mirrors, 4, place, parts, odd)
                _store_ends(lines, first, size, place, a + e, b + f)
                _store_ends(lines, first + 2 * size, size, place, c + g, d + h)
                _store_ends(lines, first + 4 * size, size, place, d - h, c - g)
                _store_ends(lines, first + 6 * size, size, place, b - f, a - e)


@inlined
def _join(transform: Transform, join: int, waves: Array) -> None:
    first, room = transform.joins[join, 0], transform.joins[join, 1]
    for place in range(0, room, TILE):
        for at in range(first + place, len(waves) * pitch(waves), pitch(waves)):
            tiles = _mixed(transform.join_mirrors, join, place, load(waves, at), load(waves, at + room))
            _store_blocks(waves, at, room, tiles)


@kernel
def to_waves(transform: Transform, lines: Array, strip: Array, waves: Array) -> None:
    parts = strip[: len(lines)]
    if len(transform.forward) == 1:
        _multiply(lines, transform.forward, waves)
        return
    _fold(transform, lines, parts)
    _multiply(parts, transform.forward, waves)
    for join in range(len(transform.joins)):
        _join(transform, join, waves[: len(lines)])


@kernel
def from_waves(transform: Transform, waves: Array, strip: Array, lines: Array) -> None:
    """The waves are spoilt."""
    parts = strip[: len(lines)]
    for join in range(len(transform.joins) - 1, -1, -1):
        _join(transform, join, waves)
    _multiply(waves, transform.backward, parts)
    _unfold(transform, parts, lines)


def second_difference(size: int, ends: Ends) -> Array:
    matrix = 2 * np.eye(size) - np.eye(size, k=1) - np.eye(size, k=-1)
    for own, other, end in zip((0, -1), (-1, 0), ends or (None, None), strict=True):
        matrix[own, other if end is None else own] += -1 if end is None else end - OPEN
    return matrix


def _halves(size: int, ends: Ends) -> tuple[Array, Ends, Ends]:
    """Return the angles of the mirrors that fold a block, and the ends of the two blocks that result.

    Unlike ends have waves cos((m + 1/2) phase). The cosine of a sum splits them into cosines and sines of
    the even multiples of the phase, which a join puts together again.
    """
    angles = np.full(size // 2, np.pi / 4)
    if ends is None:
        return angles, (EVEN, EVEN), (ODD, ODD)
    if ends == (ODD, ODD):  # the even multiples first, as with cosines
        return -angles, ends, (ODD, EVEN)
    if ends[0] == ends[1]:
        return angles, (ends[0], EVEN), (ends[0], ODD)
    angles = np.pi * (np.arange(size // 2) + 0.5) / (2 * size)
    return angles if ends[0] == EVEN else np.pi / 2 - angles, (EVEN, EVEN), (ODD, ODD)


def _best_folds(size: int, ends: Ends) -> int:
    most = MOST_FOLDS if ends is None or OPEN not in ends else int(ends[0] == ends[1])
    folds = [0, *(n + 1 for n in range(most) if size % (2 << n) == 0 and size >> n > TILE)]
    return min(folds, key=lambda n: (whole_tiles(size >> n) << n) * ((size >> n) + WAVE_COST))


class _Plan:
    """Gathers the parts of a transform while it folds blocks down to `size` values."""

    def __init__(self, size: int) -> None:
        self.size, self.matrices = size, list[Array]()
        self.angles, self.joins, self.join_angles = list[Array](), list[tuple[int, int]](), list[Array]()

    def eigenvectors(self, size: int, ends: Ends) -> Array:
        """Add a block, and return its eigenvectors (value, wave)."""
        operator, first = second_difference(size, ends), len(self.matrices) * whole_tiles(self.size)
        if size == self.size:
            # The shortest sine has no cosine to pair with, and takes the place of the constant.
            self.matrices.append(np.roll(np.linalg.eigh(operator)[1], int(ends == (ODD, ODD)), axis=1))
            return np.pad(self.matrices[-1], ((0, 0), (0, -size % TILE)))
        angles, *halves = _halves(size, ends)
        self.angles += [own[:: (-1) ** k] for k, own in enumerate(angles.reshape(-1, self.size))]
        one, other = (self.eigenvectors(size // 2, own) for own in halves)
        cosine, sine = np.cos(angles)[:, None], np.sin(angles)[:, None]
        one = np.vstack([cosine * one, (sine * one)[::-1]])
        other = np.vstack([sine * other, -(cosine * other)[::-1]])
        if ends and ends[0] != ends[1]:
            angles = np.pi / 4 * np.sign(np.sum(one * (operator @ other), axis=0).round(12))
            self.joins.append((first, len(angles)))
            self.join_angles.append(angles)
            cosine, sine = np.cos(angles), np.sin(angles)
            one, other = cosine * one + sine * other, sine * one - cosine * other
        return np.hstack([one, other])


def _mirrors(angles: list[Array], room: int) -> Array:
    out = aligned_zeros(len(angles), 2, room)
    for mirror, own in zip(out, angles, strict=True):
        mirror[:, : len(own)] = np.cos(own), np.sin(own)
    return out


def waves_of(size: int, ends: Ends) -> tuple[Transform, Array, Array]:
    """Return a second difference's transform, its eigenvectors (value, wave) and its eigenvalues."""
    plan = _Plan(size >> _best_folds(size, ends))
    basis, blocks, room = plan.eigenvectors(size, ends), len(plan.matrices), whole_tiles(plan.size)
    matrices = np.array(plan.matrices) / np.sqrt(min(blocks, 2))  # for the first fold, which only adds
    forward, backward = aligned_zeros(2, blocks, room // TILE, plan.size, TILE)
    forward[:], backward[:] = [in_tiles(m) for m in matrices], [in_tiles(m.T) for m in matrices]
    mirrors, joins = _mirrors(plan.angles[blocks // 2 :], room), np.array(plan.joins, np.int64).reshape(-1, 2)
    eigenvalues = np.sum(basis * (second_difference(size, ends) @ basis), axis=0)
    eigenvalues[~basis.any(axis=0)] = eigenvalues.max()  # of the padding
    transform = Transform(mirrors, joins, _mirrors(plan.join_angles, basis.shape[1]), forward, backward)
    return transform, basis, eigenvalues
