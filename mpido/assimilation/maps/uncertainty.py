"""How uncertain the state is, away from the readings too: for maps, and for readings yet to be taken."""

from collections.abc import Callable

import numpy as np

from mpido.arrays import Array
from mpido.assimilation.maps.bands import RADIAL_STEP, RADII, at_one_place, radial_table
from mpido.assimilation.maps.errors import ErrorModel
from mpido.assimilation.maps.knowledge import Knowledge
from mpido.assimilation.maps.loops import add_increments


def variances_at(errors: ErrorModel, known: Knowledge, explained: Array, positions: Array) -> Array:
    """Return (position, field) as the fields are read, given what the maps explain where they reach."""
    space = errors.space
    climate, explained = (
        at_one_place(space.read @ own @ space.read.T, (space.vectors,) * 2).diagonal(axis1=1, axis2=2)
        for own in (errors.climate, explained)
    )
    covered = 1 - known.uncovered(errors.sampling, positions)
    return np.maximum(climate.sum(axis=0) - covered @ explained, 0) * known.scale


def covariance_of(
    errors: ErrorModel, known: Knowledge, positions: Array, slopes: Array
) -> tuple[Array, Callable[[int], Array]]:
    """Return the variances of readings with these slopes (reading, field), and a column of their covariance.

    Where the maps do not reach, a share of what they explain elsewhere is still unknown.
    """
    space, vectors = errors.space, errors.space.vectors
    tables = [
        known.scale * radial_table(space.read @ own @ space.read.T, (vectors, vectors))
        for own in (errors.climate - known.explained, known.explained)
    ]
    unexplained, explained = (slopes**2 @ np.diag(table[0]) for table in tables)
    variances = np.vecdot(slopes**2, variances_at(errors, known, known.explained, positions))
    unreached = np.sqrt(np.maximum(variances - unexplained, 0) / np.maximum(explained, 1e-300))
    steps = positions / (errors.sampling.spacing * RADIAL_STEP)

    def column(reading: int) -> Array:
        near = np.flatnonzero(np.linalg.norm(steps - steps[reading], axis=1) < len(RADII) - 2)
        ties, out = np.zeros((2, len(near), len(space.fields))), np.zeros(len(steps))
        for field in np.flatnonzero(slopes[reading]).tolist():
            # The loop takes one vector, and then scalars.
            pair = field % vectors + np.array([0, vectors, 0])
            columns = pair if field < 2 * vectors else np.r_[pair[:2], field]
            weights = slopes[reading, field] * np.eye(3)[[min(field // vectors, 2)]]
            for table, own in zip(tables, ties, strict=True):
                part = np.ascontiguousarray(table[:, :, columns].swapaxes(1, 2))
                add_increments(
                    part, vectors, steps[[reading]], weights, steps[near], np.empty(own.shape[1]), own
                )
        within, beyond = np.vecdot(ties, slopes[near])
        out[near] = within + beyond * unreached[near] * unreached[reading]
        return out

    return variances, column
