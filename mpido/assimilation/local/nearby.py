"""One time's readings, of which a rank works on those in and around its territory."""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from mpido.arrays import Array, LastResult
from mpido.assimilation.local.entries import Entries
from mpido.assimilation.local.evidence import Blocks
from mpido.assimilation.local.neighbourhoods import NODE_SPACING, Neighbours, lattice
from mpido.assimilation.local.observed import Seen
from mpido.assimilation.local.search import SUPPORT
from mpido.parallel.portion import Portion

# In half-widths. A territory's nodes, and the centres of its blocks, may lie a spacing outside it.
MARGIN = 1.01 * (SUPPORT + NODE_SPACING)
SAMPLED_REGIONS = 16
MOST_KEPT = 1_000_000  # pairs of a node and a reading or an entry, from one cycle to the next


class Nearby:
    """The readings that bear on this rank's territory, in units of some half-widths, and who is near whom.

    They have these `numbers` among all the `positions` (reading, axis).
    """

    def __init__(self, entries: Entries, positions: Array, widths: Array, numbers: Array) -> None:
        self.entries, self.positions, self.widths, self.numbers = entries, positions, widths, numbers
        self.is_own = entries.territory.holds(own := positions.take(numbers, axis=0))
        self.places = entries.scaled(own, widths, numbers)
        pairs = len(numbers) * (2 * SUPPORT / NODE_SPACING) ** len(widths)
        self.is_small = pairs + len(entries.places) * 2 ** len(widths) <= MOST_KEPT

    @classmethod
    def of(cls, entries: Entries, positions: Array, widths: Array) -> "Nearby":
        numbers = np.flatnonzero(entries.territory.borders(positions, MARGIN * widths))
        return cls(entries, positions, widths, numbers)

    def without(self, is_out: Array) -> "Nearby":
        """Take a mark for each of all the readings."""
        return Nearby(self.entries, self.positions, self.widths, self.numbers[~is_out[self.numbers]])

    @cached_property
    def blocks(self) -> Blocks:
        return Blocks(self.places, self.is_own, self.entries.ranks)

    @cached_property
    def lattice(self) -> tuple[Array, sparse.csr_array]:
        """This rank's nodes, and their weights at each entry."""
        return lattice(self.entries.places / self.widths, self.places.periods)

    def around_nodes(self) -> Iterable[Neighbours]:
        return self._around_nodes if self.is_small else self.places.around(self.lattice[0])

    @cached_property
    def _around_nodes(self) -> list[Neighbours]:
        return [*self.places.around(self.lattice[0])]

    @cached_property
    def sampled_regions(self) -> list[Neighbours]:
        """This rank's part of a few, each around a reading."""
        is_sampled = self.numbers % (1 + len(self.positions) // SAMPLED_REGIONS) == 0
        return [*self.places.around(self.places.positions[self.is_own & is_sampled])]

    def nearest(self, numbers: Array, count: int) -> Array:
        """Return the numbers of so many readings around each of some of this rank's own."""
        places = self.places.positions[np.searchsorted(self.numbers, numbers)]
        distances, found = self.places.tree.query(places, count)
        if len(self.numbers) == len(self.positions) or (distances <= SUPPORT).all():
            return self.numbers[found]
        everywhere = self.entries.scaled(self.positions, self.widths, np.arange(len(self.positions)))
        return everywhere.tree.query(places, count)[1]


class PlacedReadings(NamedTuple):
    """Every rank knows all the `positions` (reading, axis), but has `seen` only its `portion`."""

    entries: Entries
    positions: Array
    seen: Seen
    portion: Portion
    last: LastResult[Nearby]  # which serves again while the sensors and the half-widths stay as they are

    def nearby(self, widths: Array) -> tuple[Nearby, Seen]:
        """Return those that this rank needs. Collective."""
        nearby = self.last.given(
            [self.positions, widths], lambda: Nearby.of(self.entries, self.positions, widths)
        )
        if not nearby.is_small:
            self.last.forget()
        if self.entries.ranks.size == 1:
            return nearby, self.seen
        rows = self.portion.fetch(np.hstack(self.seen), nearby.numbers)
        return nearby, Seen(*np.split(rows, [self.seen.misses.shape[1]], axis=1))
