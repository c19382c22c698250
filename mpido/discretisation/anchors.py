"""The bodies of water whose pressure nothing fixes: closed seas, lakes, and ponds within an obstacle."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from mpido.arrays import Array
from mpido.discretisation.grid import Grid, X, Y

OPEN = -np.inf


def anchors(grid: Grid, conductance: Array, diagonal: Array) -> Array:
    """Mark one of the best connected cells of each closed body, on the rank that owns it. Collective.

    `conductance` (axis, point) joins the cells, and `diagonal` is its sum around each, or zero on land.
    """
    wet, links = diagonal > 0, []
    for axis in (X, Y):
        faces = np.flatnonzero((grid.owned | grid.shifted(grid.owned, axis, -1)) & (conductance[axis] > 0))
        links.append([faces - grid.offset(axis), faces])
    ends = np.hstack(links)
    joins = wet[ends].all(axis=0)
    graph = sparse.coo_array((np.ones(np.count_nonzero(joins)), tuple(ends[:, joins])), (grid.size,) * 2)
    count, parts = connected_components(graph, directed=False)

    names = np.where(wet & grid.owned, grid.numbers - 2.0**40 * np.frexp(diagonal)[1], np.inf)
    labels = names.copy()
    labels[ends[:, ~joins]] = OPEN
    while True:  # each body takes its least label, which goes one rank further each time
        grid.exchange(labels)
        np.minimum.at(least := np.full(count, np.inf), parts, labels)
        before, labels = labels, least[parts]
        if not grid.communicator.max(float((labels != before)[grid.owned].any())):
            return wet & grid.owned & (labels == names)
