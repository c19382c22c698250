"""How well a grid resolves a flow that has no body to count its cells across."""

import numpy as np

from mpido.arrays import Array
from mpido.discretisation.grid import X, Y
from mpido.discretisation.grid_dynamics import GridDynamics

FAINT = 0.05  # of a field's mean or its scale: ripples that are smaller than this matter less
MOST_CELLS = 1000.0


def cells_across_features(dynamics: GridDynamics, row: Array) -> float:
    """Return the cells across the features of the velocity or a tracer, whichever has fewest. Collective.

    A wave that is n cells from crest to trough has second differences of (pi / n)^2 times its size.
    """
    grid, fields = dynamics.grid, dynamics.layout.fields.values()
    grid.exchange(rows := dynamics.copy_of(row[None]))
    sums, free = [], dynamics.layout.inverse_mass > 0
    for field, values, owned in zip(fields, rows.reshape(free.shape), free, strict=True):
        inside, bends = grid.inside(field.stagger), []
        for axis in (X, Y):
            clear = owned & grid.shifted(inside, axis, 1) & grid.shifted(inside, axis, -1)
            bend = grid.shifted(values, axis, 1) - 2 * values + grid.shifted(values, axis, -1)
            bends.append(np.sum(bend[clear] ** 2))
        sums.append([owned.sum(), values[owned].sum(), np.sum(values[owned] ** 2), *bends])
    totals = grid.communicator.sum(np.array(sums))
    means, squares, *bends = totals.T[1:] / np.maximum(totals.T[0], 1)
    scales = np.array([field.scale for field in fields])
    variances = squares - means**2 + FAINT**2 * np.maximum(means**2, scales**2)
    sizes, bent = (np.r_[own[:2].sum(), own[2:]] for own in (variances, np.max(bends, axis=0)))  # u with v
    return float(np.pi / max((bent / sizes).max() ** 0.25, np.pi / MOST_CELLS))
