"""Many items, such as one time's readings, of which each rank works on some. Nothing here starts MPI."""

from typing import NamedTuple

import numpy as np

from mpido.arrays import Array
from mpido.parallel.communicator import SOLO, Communicator
from mpido.parallel.route import Route

BLOCK = 2048  # items, whose work stays in cache. Fewer are not worth the messages.


class Portion(NamedTuple):
    """This rank's `items`, of `size` in all. By default every rank works on all of them, by itself."""

    ranks: Communicator = SOLO
    items: slice = slice(None)
    size: int = 0

    @classmethod
    def of(cls, ranks: Communicator, size: int) -> "Portion":
        """Give whole blocks to as many ranks as there are blocks for."""
        if ranks.size == 1 or size < BLOCK:
            return cls()
        blocks = ranks.share(-(-size // BLOCK))
        return cls(ranks, slice(blocks.start * BLOCK, min(blocks.stop * BLOCK, size)), size)

    def whole(self, own: Array) -> Array:
        """Return (item, ...) for all the items, from each rank's own. Collective."""
        return own if self.ranks.size == 1 else self.ranks.gather(own.T).T

    def fetch(self, own: Array, wanted: Array) -> Array:
        """Return (item, ...) for the items whose numbers this rank has `wanted`. Collective."""
        if self.ranks.size == 1:
            return own[wanted]
        route = Route(
            self.ranks, np.searchsorted(self.ranks.gather(np.array([len(own)])).cumsum(), wanted, "right")
        )
        return route.back(own[route.out(wanted) - self.items.start])
