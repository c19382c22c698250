"""One time's readings, of which a rank works on those in and around its territory."""

from typing import NamedTuple

import numpy as np

from mpido.arrays import Array
from mpido.assimilation.local.entries import Entries
from mpido.assimilation.local.neighbourhoods import NODE_SPACING, ReadingPlaces
from mpido.assimilation.local.observed import Seen
from mpido.assimilation.local.search import SUPPORT
from mpido.parallel.portion import Portion

# In half-widths. A territory's nodes, and the centres of its blocks, may lie a spacing outside it.
MARGIN = 1.01 * (SUPPORT + NODE_SPACING)


class Nearby(NamedTuple):
    """The readings that bear on this rank's territory, in order."""

    numbers: Array  # among all of them
    is_own: Array  # it lies in the territory
    places: ReadingPlaces
    seen: Seen

    def without(self, is_out: Array) -> "Nearby":
        """Take a mark for each of all the readings."""
        if (kept := ~is_out[self.numbers]).all():
            return self
        places = ReadingPlaces(self.places.positions[kept], self.places.periods, self.numbers[kept])
        return Nearby(self.numbers[kept], self.is_own[kept], places, self.seen.only(kept))


class PlacedReadings:
    """Every rank knows all the `positions` (reading, axis), but has `seen` only its `portion`."""

    def __init__(self, entries: Entries, positions: Array, seen: Seen, portion: Portion) -> None:
        self.entries, self.positions, self.seen, self.portion = entries, positions, seen, portion

    def nearby(self, widths: Array) -> Nearby:
        """Return those that this rank needs, placed in units of these half-widths. Collective."""
        territory, positions, seen = self.entries.territory, self.positions, self.seen
        numbers = np.flatnonzero(territory.borders(positions, MARGIN * widths))
        if self.entries.ranks.size > 1:
            rows, positions = self.portion.fetch(np.hstack(seen), numbers), positions[numbers]
            seen = Seen(*np.split(rows, [seen.misses.shape[1]], axis=1))
        return Nearby(
            numbers, territory.holds(positions), self.entries.scaled(positions, widths, numbers), seen
        )

    def nearest(self, nearby: Nearby, widths: Array, numbers: Array, count: int) -> Array:
        """Return the numbers of so many readings around each of some of this rank's own."""
        places = nearby.places.positions[np.searchsorted(nearby.numbers, numbers)]
        distances, found = nearby.places.tree.query(places, count)
        if len(nearby.numbers) == len(self.positions) or (distances <= SUPPORT).all():
            return nearby.numbers[found]
        everywhere = self.entries.scaled(self.positions, widths, np.arange(len(self.positions)))
        return everywhere.tree.query(places, count)[1]
