"""The density of one time's readings, as a product over small blocks of them (Vecchia 1988).

Each block is predicted from the tapered readings of the blocks before it. However the blocks are cut, that
is a proper density of all the readings, and with no taper it is the global filter's.
"""

from typing import NamedTuple

import numpy as np

from mpido.arrays import Array
from mpido.assimilation.local.matrices import room
from mpido.assimilation.local.neighbourhoods import NODE_SPACING, ReadingPlaces, distinct_rows, table_of
from mpido.assimilation.local.regions import predict_blocks
from mpido.parallel.communicator import Communicator

BLOCK_READINGS = 16


class Conditionals(NamedTuple):
    """Each reading, given the earlier ones."""

    misses: Array  # (reading, column): what is left of each column of misses
    variances: Array  # (reading,)

    @property
    def white(self) -> Array:
        return self.misses / np.sqrt(self.variances)[:, None]

    def unexplained(self) -> Array:
        """Return the whitened innovations, less what the parameters can explain of them."""
        innovations, effects = self.white[:, 0], self.white[:, 1:]
        precision = np.eye(effects.shape[1]) + effects.T @ effects
        return innovations - effects @ np.linalg.solve(precision, innovations @ effects)


class Blocks:
    """The readings in blocks, of which each rank predicts its share."""

    def __init__(self, readings: ReadingPlaces, ranks: Communicator) -> None:
        self.ranks, count = ranks, len(readings.positions)
        cells = distinct_rows(np.floor(readings.positions / NODE_SPACING + 1e-6).astype(int))[1]
        order, sizes = np.argsort(cells, kind="stable"), np.bincount(cells)
        slots = (np.arange(count) - np.repeat(sizes.cumsum() - sizes, sizes)) % BLOCK_READINGS
        numbers = np.empty(count, int)
        numbers[order] = np.cumsum(slots == 0) - 1
        members = np.full((numbers.max() + 1, slots.max() + 1), -1)
        members[numbers[order], slots] = order
        mine = ranks.share(len(members))
        self.members, self.earlier = members[mine], []
        centres = readings.positions[self.members].mean(axis=1, where=self.members[:, :, None] >= 0)
        for near in readings.around(centres):
            own = mine.start + np.arange(near.places.start, near.places.stop)
            is_earlier = numbers[near.readings] < own[:, None]
            self.earlier.append((near.places, near.readings, near.taper * is_earlier))

    def conditionals(self, modes: Array, misses: Array, errors: Array) -> Conditionals:
        """Take the forecast's `modes` (reading, mode) and `misses` (reading, column). Collective."""
        table, most = table_of(modes, misses), self.members.shape[1]
        table /= errors[:, None]
        out = np.zeros((len(errors), misses.shape[1] + 1))
        rooms = room(3, modes.shape[1] + most, table.shape[1] + most)
        for blocks, earlier, taper in self.earlier:
            rows = room(earlier.shape[1], table.shape[1])
            predict_blocks(table, self.members[blocks], earlier, taper, rows, rooms, out)
        if not np.isfinite(out := self.ranks.sum(out) * errors[:, None]).all():
            raise np.linalg.LinAlgError("the readings' density is not finite")
        return Conditionals(out[:, :-1], out[:, -1] ** 2)
