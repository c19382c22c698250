"""The earlier readings from which a reading is predicted."""

import numpy as np
import scipy  # which loads each part on first use, and so shortens the start-up

from mpido.arrays import Array

# So many of the nearest are taken from all but one reading in 8, from all but one in 8 of those, and from the
# rest. Near ones alone could not average the noise away, and a wide error would be counted again and again.
NEIGHBOURS, THINNING = (14, 7, 4), 8
PAIRS_AT_ONCE = 2**16


def tiers_of(serials: Array) -> Array:
    """Return which of `NEIGHBOURS` each reading may be among, from its number in its series."""
    return sum((serials % THINNING**tier == 0).astype(int) for tier in range(1, len(NEIGHBOURS)))  # type: ignore[return-value]


def earlier_neighbours(places: Array, tiers: Array, targets: Array, limits: Array) -> Array:
    """Return (target, neighbour): rows of `places` before each target's limit, or -1. Limits ascend."""
    found = []
    for tier, count in enumerate(NEIGHBOURS):
        rows = np.flatnonzero(tiers == tier)
        own_limits = np.searchsorted(rows, limits)
        nearest = _nearest(places[rows], targets, own_limits, count)[1]
        found.append(np.r_[rows, -1][nearest])
    joined = np.hstack(found)
    return joined[:, (joined >= 0).any(axis=0)]


def _nearest(places: Array, targets: Array, limits: Array, count: int) -> tuple[Array, Array]:
    """Return the distances and the rows. Each half of the places is searched by the targets after it."""
    end = int(limits[-1]) if len(limits) else 0
    if end <= count or len(targets) * end <= PAIRS_AT_ONCE:
        distances = scipy.spatial.distance.cdist(targets, places[:end])
        distances[np.arange(end) >= limits[:, None]] = np.inf
        return _least(distances, np.broadcast_to(np.arange(end), distances.shape), count)
    middle = max(int(limits[0]), end // 2)
    early = np.searchsorted(limits, middle)
    before = _nearest(places, targets[:early], limits[:early], count)
    tree = scipy.spatial.KDTree(places[:middle], balanced_tree=False, compact_nodes=False)
    far, far_rows = tree.query(targets[early:], range(1, count + 1))
    near, near_rows = _nearest(places[middle:], targets[early:], limits[early:] - middle, count)
    after = _least(np.hstack([far, near]), np.hstack([far_rows, near_rows + middle]), count)
    return np.vstack([before[0], after[0]]), np.vstack([before[1], after[1]])


def _least(distances: Array, rows: Array, count: int) -> tuple[Array, Array]:
    if (lacking := count - distances.shape[1]) >= 0:
        distances = np.pad(distances, ((0, 0), (0, lacking)), constant_values=np.inf)
        rows = np.pad(rows, ((0, 0), (0, lacking)))
    else:
        least = np.argpartition(distances, count, axis=1)[:, :count]
        distances, rows = (np.take_along_axis(part, least, axis=1) for part in (distances, rows))
    return distances, np.where(np.isinf(distances), -1, rows)
