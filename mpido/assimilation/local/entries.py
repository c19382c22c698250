"""Where the entries of a state lie, and which of them a rank works on."""

import numpy as np
from scipy import sparse

from mpido.arrays import Array
from mpido.assimilation.local.neighbourhoods import ReadingPlaces
from mpido.assimilation.local.territory import Territory
from mpido.assimilation.local.transform import Transforms
from mpido.dynamics.interface import Dynamics


class Entries:
    """The unknowns in this rank's `territory`: their `columns` in a row, and their `places` (entry, axis).

    Where every rank holds the whole state, the territories are slabs.
    """

    def __init__(self, dynamics: Dynamics) -> None:
        self.dynamics, self.space, self.ranks = dynamics, dynamics.space, dynamics.space.communicator
        columns, points = zip(*map(self.space.entries, dynamics.variables), strict=True)
        self.columns, self.places = np.concatenate(columns), np.vstack([*map(self.space.locate, points)])
        self.count, variables = self.space.dimension, np.repeat(np.arange(len(columns)), [*map(len, columns)])
        if cuts := self.space.cuts:
            self.territory = Territory(cuts, self.space.periods, self.ranks.rank)
        else:
            self.territory = Territory.slab(self.places, self.space.periods, self.ranks.rank, self.ranks.size)
            own = self.territory.holds(self.places)
            self.columns, self.places, variables = self.columns[own], self.places[own], variables[own]
        self.is_shared = self.ranks.size > 1 and not cuts
        values = [np.unique(np.concatenate(self.ranks.each(np.unique(own)))) for own in self.places.T]
        self.extents = np.array([np.ptp(own) for own in values])
        self.spacings = self.extents / np.maximum([len(own) - 1 for own in values], 1)
        # A number from 0 to 1 for each, as good as random, and the same however the ranks divide them.
        shares = (self.places - [own[0] for own in values]) / np.where(self.extents, self.extents, 1)
        self.lots = 1e3 * np.sin(variables + shares @ (1e3 * np.sqrt([2, 3, 5])[: shares.shape[1]])) % 1

    def scaled(self, positions: Array, widths: Array, numbers: Array | None = None) -> ReadingPlaces:
        """Return some readings' positions in units of the half-widths."""
        return ReadingPlaces(positions / widths, self.space.periods / widths, numbers)

    def transformed(self, rows: Array, transforms: Transforms, weights: sparse.csr_array) -> Array:
        out = self.dynamics.copy_of(rows)
        out[transforms.shifts.shape[1] :, self.columns] = 0  # the first rows only gain
        transforms.add(rows, self.columns, weights, out)
        if self.is_shared:
            out[:, self.ranks.gather(self.columns)] = self.ranks.gather(out[:, self.columns])
        return out
