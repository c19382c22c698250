"""The density of one time's readings, as a product over small blocks of them (Vecchia 1988).

Each block is predicted from the tapered readings of the blocks before it. However the blocks are cut, that
is a proper density of all the readings, and with no taper it is the global filter's.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mpido.arrays import Array
from mpido.assimilation.local.neighbourhoods import NODE_SPACING, ReadingPlaces, distinct_rows
from mpido.assimilation.local.regions import Room, Table, predict_blocks
from mpido.mixture.update import Condensed, Observed, condense
from mpido.parallel.communicator import Communicator

BLOCK_READINGS = 16


@dataclass(frozen=True)
class Conditionals:
    """Each of this rank's readings, given the earlier ones of all the `ranks`. It is collective."""

    misses: Array  # (reading, column): what is left of each column of misses
    variances: Array  # (reading,)
    ranks: Communicator

    @cached_property
    def white(self) -> Array:
        return self.misses / np.sqrt(self.variances)[:, None]

    @cached_property
    def unexplained(self) -> Array:
        """The whitened innovations, less what the parameters can explain of them."""
        innovations, effects = self.white[:, 0], self.white[:, 1:]
        if not effects.shape[1]:
            return innovations
        products = self.ranks.sum(effects.T @ self.white)
        return innovations - effects @ np.linalg.solve(
            np.eye(len(products)) + products[:, 1:], products[:, 0]
        )

    def condensed(self, factor: float = 1.0) -> Condensed:
        """Return what all the whitened readings, times a factor, tell of the parameters' coefficients."""
        white, nothing = factor * self.white, np.zeros((len(self.white), 0))
        return condense(Observed(white[:, 0], -white[:, 1:], nothing, nothing), self.ranks)


class Blocks:
    """The readings in blocks. A rank predicts the `own` ones, of blocks whose first reading `is_own`."""

    def __init__(self, readings: ReadingPlaces, is_own: Array, ranks: Communicator) -> None:
        self.ranks, count = ranks, len(readings.positions)
        cells = distinct_rows(np.floor(readings.positions / NODE_SPACING + 1e-6).astype(int))[1]
        order, sizes = np.argsort(cells, kind="stable"), np.bincount(cells)
        slots = (np.arange(count) - np.repeat(sizes.cumsum() - sizes, sizes)) % BLOCK_READINGS
        numbers = np.empty(count, int)
        numbers[order] = np.cumsum(slots == 0) - 1
        members = np.full((numbers.max(initial=-1) + 1, slots.max(initial=0) + 1), -1)
        members[numbers[order], slots] = order
        mine = np.flatnonzero(is_mine := is_own[members[:, 0]])
        self.members, self.own, self.earlier = members[mine], np.flatnonzero(is_mine[numbers]), []
        centres = readings.positions[self.members].mean(axis=1, where=self.members[:, :, None] >= 0)
        for near in readings.around(centres):
            is_earlier = numbers[near.readings] < mine[near.places, None]
            self.earlier.append((near.places, near.readings, near.taper * is_earlier))

    def conditionals(self, table: Table, errors: Array, inflations: Array) -> list[Conditionals]:
        """Take the table of readings with these errors, and return what each inflation gives. Collective."""
        out = np.zeros((len(inflations), table.misses + 1, len(errors)))
        room = Room.of(table, table.modes + BLOCK_READINGS + table.misses, 2)
        for blocks, earlier, taper in self.earlier:
            predict_blocks(table, inflations, self.members[blocks], earlier, taper, room, out)
        out, errors = (out * errors).take(self.own, axis=2), errors[self.own]
        if self.ranks.max(float(not np.isfinite(out).all())):
            raise np.linalg.LinAlgError("the readings' density is not finite")
        return [Conditionals(own[:-1].T, own[-1] * errors, self.ranks) for own in out]
