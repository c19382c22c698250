"""Items that go from each rank to the ranks that can deal with them. Nothing here starts MPI."""

import numpy as np

from mpido.arrays import Array
from mpido.parallel.communicator import Communicator


class Route:
    """Each of this rank's items has one of the `ranks` as its destination. Every method is collective."""

    def __init__(self, ranks: Communicator, destinations: Array) -> None:
        self.ranks, self.order = ranks, np.argsort(destinations, kind="stable")
        self.sent, one_each = np.bincount(destinations, minlength=ranks.size), np.ones(ranks.size, int)
        self.received = ranks.swap(self.sent, one_each, one_each)

    def out(self, items: Array) -> Array:
        """Send (item, ...), and return those that come to this rank."""
        return self.ranks.swap(items[self.order], self.sent, self.received)

    def back(self, answers: Array) -> Array:
        """Send an answer for each item that came, and return those for this rank's own."""
        out = np.empty((len(self.order), *answers.shape[1:]), answers.dtype)
        out[self.order] = self.ranks.swap(answers, self.received, self.sent)
        return out
