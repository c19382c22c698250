"""How a grid's cells are shared out over ranks. Nothing here starts MPI."""

import numpy as np

from mpido.arrays import Array
from mpido.errors import InputError

LEAST_CELLS = 3  # of a rank, in each direction


def choose_split(cells: tuple[int, int], ranks: int, asked: tuple[int, int] = (0, 0)) -> tuple[int, int]:
    """Return the ranks along x and y that cut the fewest faces, unless others are asked for."""
    splits = [(along, ranks // along) for along in range(ranks, 0, -1) if ranks % along == 0]
    as_asked = [(x, y) for x, y in splits if asked[0] in (0, x) and asked[1] in (0, y)] or splits
    fitting = [(x, y) for x, y in as_asked if cells[0] >= LEAST_CELLS * x and cells[1] >= LEAST_CELLS * y]
    if not fitting:
        raise InputError(
            f"a grid of {cells[0]} x {cells[1]} cells cannot be split over {ranks} ranks, each of which "
            f"needs {LEAST_CELLS} x {LEAST_CELLS}: use fewer ranks"
        )
    return min(fitting, key=lambda split: split[0] * cells[1] + split[1] * cells[0])


def choose_cuts(load: Array, parts: int) -> list[int]:
    """Return where to cut a row of cells into parts of equal load, each of at least LEAST_CELLS."""
    totals, cuts = np.cumsum(load), [0]
    for part in range(1, parts):
        even = int(np.searchsorted(totals * parts, totals[-1] * part, side="right"))
        cuts.append(min(max(even, cuts[-1] + LEAST_CELLS), len(load) - LEAST_CELLS * (parts - part)))
    return cuts


def levels_of(split: tuple[int, int]) -> list[int]:
    """Return the sides of ever larger boxes of ranks, from one rank to all."""
    return [2**level for level in range((max(split) - 1).bit_length() + 1)]


def team_size(ranks: int) -> int:
    """Return how many of a box's ranks divide the rows of a task. Powers of two divide them alike."""
    # In a large box, each of its three tasks has a team of its own.
    return min(2 ** (ranks.bit_length() - 1), 16 if ranks < 3 * 32 else 32)
