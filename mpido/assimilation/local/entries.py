"""Where the entries of a state lie, and which of them a rank works on."""

import numpy as np
from scipy import sparse

from mpido.arrays import Array
from mpido.assimilation.local.neighbourhoods import ReadingPlaces, lattice
from mpido.assimilation.local.transform import Transforms
from mpido.dynamics.interface import Dynamics


class Entries:
    """This rank's unknowns: their `columns` in a row, and their `places` (entry, axis).

    Either each rank owns some, or all hold all of them and the space `is_shared`.
    """

    def __init__(self, dynamics: Dynamics) -> None:
        self.dynamics, self.space, self.ranks = dynamics, dynamics.space, dynamics.space.communicator
        columns, points = zip(*map(self.space.entries, dynamics.variables), strict=True)
        self.columns, self.places = np.concatenate(columns), np.vstack([*map(self.space.locate, points)])
        self.count = self.space.dimension
        self.is_shared = (
            self.ranks.size > 1 and self.ranks.each(len(self.columns)) == [self.count] * self.ranks.size
        )
        values = [np.unique(np.concatenate(self.ranks.each(np.unique(own)))) for own in self.places.T]
        self.extents = np.array([np.ptp(own) for own in values])
        self.spacings = self.extents / np.maximum([len(own) - 1 for own in values], 1)
        # A number from 0 to 1 for each, as good as random, and the same however the ranks divide them.
        shares = (self.places - [own[0] for own in values]) / np.where(self.extents, self.extents, 1)
        variables = np.repeat(np.arange(len(columns)), [len(own) for own in columns])
        self.lots = 1e3 * np.sin(variables + shares @ (1e3 * np.sqrt([2, 3, 5])[: shares.shape[1]])) % 1

    def scaled(self, positions: Array, widths: Array) -> ReadingPlaces:
        """Return some readings' positions in units of the half-widths."""
        return ReadingPlaces(positions / widths, self.space.periods / widths)

    def nodes(self, widths: Array) -> tuple[Array, sparse.csr_array]:
        """Return this rank's nodes, in units of the half-widths, and their weights at each entry."""
        nodes, weights = lattice(self.places / widths, self.space.periods / widths)
        mine = self.ranks.share(len(nodes)) if self.is_shared else slice(None)
        return nodes[mine], weights[mine]

    def transformed(self, rows: Array, transforms: Transforms, weights: sparse.csr_array) -> Array:
        out, is_counted = self.dynamics.copy_of(rows), not (self.is_shared and self.ranks.rank)
        out[transforms.shifts.shape[1] * is_counted :, self.columns] = 0  # the first rows only gain
        transforms.add(rows, self.columns, weights, out)
        if self.is_shared:
            out[:, self.columns] = self.ranks.sum(out[:, self.columns])
        return out
