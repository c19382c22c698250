"""Fields whose tiles are mostly alike, such as masks. Each kind is kept once, and so stays in cache."""

from typing import Any, NamedTuple

import numpy as np

from mpido.arrays import Array
from mpido.kernels.compiling import inlined
from mpido.kernels.simd import TILE, aligned_zeros, load


class Palette(NamedTuple):
    starts: Array  # (field, tile) in `values`
    values: Array


def palette_of(fields: Array, run: slice) -> Palette:
    """Return the palette of a run of whole tiles of each field, and of the tile after it."""
    tiles = np.ascontiguousarray(fields[:, run.start : run.stop + TILE], float).reshape(-1, TILE)
    kinds: dict[bytes, int] = {}  # in the order in which the kernels will meet them
    numbers = np.array([kinds.setdefault(tile.tobytes(), len(kinds)) for tile in tiles])
    values = aligned_zeros(len(kinds), TILE)
    values[numbers] = tiles
    return Palette(TILE * numbers.reshape(len(fields), -1), values)


@inlined
def pick(palette: Palette, field: int, position: int) -> Any:
    """Return the tile of a field that starts so far into the run."""
    return load(palette.values, palette.starts[np.uint64(field), np.uint64(position) // np.uint64(TILE)])
