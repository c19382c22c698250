"""The shapes of a column's model error, which follow its present profiles.

What a column lacks is mostly the flow around it. That lifts and lowers the water, which shows where the
gradients are, and brings other water, which a mixed layer takes up as a whole.

Such noise has no memory, so its heat would add up without bound, and pass for a bias of the fluxes. Where
that bias is learned, the noise only lends its heat, as an eddy does that moves on.
"""

from typing import TYPE_CHECKING

import numpy as np

from mpido.arrays import Array

if TYPE_CHECKING:
    from mpido.models.column.model import ColumnModel

SHAPES = 20  # of each kind
HEAVE = 20.0  # metres in a time scale, at a level of one
LAYER_CONTRAST = 0.5  # of a scale, by which waters differ that are replaced independently
DEPTH_CONTRAST = 300.0  # metres that count for as much
EDDY_PASSAGE = 30 * 86400.0  # seconds in which lent heat is taken back: some 100 km at 4 cm/s
TRACE = 0.02  # of a tracer's scale, which may arrive where there is none


def smooth_shapes(along: Array, count: int) -> Array:
    """Return cosines (shape, level) of a rising coordinate, whose sum has about unit variance and range."""
    length = max(along[-1] - along[0], 1e-9)
    numbers = np.arange(count)[:, None]
    sizes = np.where(numbers, np.sqrt(2), 1) / np.hypot(1, np.pi * numbers / length)
    shapes = sizes * np.cos(np.pi * numbers * (along - along[0]) / length)
    return shapes / np.sqrt((shapes**2).sum(axis=0))


def error_shapes(model: "ColumnModel", profiles: Array, count: int) -> Array:
    """Return (shape, variable, level), for the profiles (variable, level)."""
    centres, names, count = model.levels.centres, model.profiles, min(count, SHAPES, model.column.levels)
    scales = np.array([model.scales[name] for name in names])[:, None]
    is_carried = np.isin(names, list(model.column.fields))[:, None]
    changes = np.linalg.norm(np.diff(profiles * is_carried / scales), axis=0) / LAYER_CONTRAST
    shapes = smooth_shapes(centres / DEPTH_CONTRAST + np.r_[0, changes.cumsum()], count)
    lifts = HEAVE * np.tanh(centres / HEAVE) * smooth_shapes(centres / (2 * HEAVE), count)
    out = [lifts[:, None] * np.gradient(profiles, centres, axis=1) * is_carried]
    for row, name in enumerate(names):
        size = (
            np.maximum(profiles[row], 0) + TRACE * scales[row]
            if name in model.column.tracers
            else scales[row]
        )
        own = shapes if is_carried[row] else shapes[:2]
        out.append(np.zeros((len(own), *profiles.shape)))
        out[-1][:, row] = size * own
    return np.concatenate(out)
