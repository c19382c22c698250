"""Values at stations and times, and between them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy  # which loads each part on first use, and so shortens the start-up
from scipy import sparse

from mpido.arrays import Array

TREND = 10  # leads, over which a slope is taken: a shorter time would magnify noise


class ForcingSeries(NamedTuple):
    """One variable of a file."""

    times: Array  # increasing
    positions: Array  # (station, 2), on the grid
    values: Array  # (time, station)

    def at(self, targets: Array) -> Callable[[float], Array]:
        """Return the values at targets (point, 2) for any time. The first and the last hold beyond them."""
        weights = scattered(self.positions, targets)

        def values(time: float) -> Array:
            record = float(np.interp(time, self.times, np.arange(len(self.times))))
            early, share = int(record), record % 1
            late = min(early + 1, len(self.times) - 1)
            return weights @ ((1 - share) * self.values[early] + share * self.values[late])

        return values

    def ahead(self, lead: float) -> "ForcingSeries":
        """Return it some time early, along its recent trend, so that no value depends on a later record."""
        if not lead:
            return self
        before = [np.interp(self.times - TREND * lead, self.times, station) for station in self.values.T]
        return self._replace(values=self.values + (self.values - np.transpose(before)) / TREND)


def scattered(stations: Array, targets: Array) -> sparse.csr_array:
    """Return weights that are linear between the stations, and take the nearest beyond them."""
    corners = np.repeat(scipy.spatial.KDTree(stations).query(targets)[1][:, None], 3, axis=1)
    weights = np.full(corners.shape, 1 / 3)
    try:
        triangles = scipy.spatial.Delaunay(stations)
    except scipy.spatial.QhullError:  # too few, or all in a line
        pass
    else:
        inside = (found := triangles.find_simplex(targets)) >= 0
        transform = triangles.transform[found[inside]]
        shares = np.einsum("pij,pj->pi", transform[:, :2], targets[inside] - transform[:, 2])
        corners[inside] = triangles.simplices[found[inside]]
        weights[inside] = np.column_stack([shares, 1 - shares.sum(axis=1)])
    rows = np.repeat(np.arange(len(targets)), 3)
    return sparse.csr_array((weights.ravel(), (rows, corners.ravel())), shape=(len(targets), len(stations)))
