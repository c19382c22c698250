"""How much current a sea takes through a side, for a level there. Nothing here starts MPI."""

from typing import TYPE_CHECKING

import numpy as np

from mpido.arrays import Array
from mpido.models.ocean.waters import Waters, depth_of

if TYPE_CHECKING:
    from mpido.models.ocean.model import OceanModel

LOSS = 0.15  # of a wave's height in a radian, which bounds a resonance


def admittances(model: "OceanModel", side: str, frequencies: Array) -> Array:
    """Return the complex current at each frequency, over that of a progressive wave of the same level.

    The sea is taken for a channel as wide as the side and of the same area, which ends in the other openings.
    """
    from mpido.mesh.mesh import EDGES

    waters, (x, y), width = Waters.of(model), model.domain.centres, model.domain.width
    is_reached = np.isin(waters.labels, list(waters.touching[side]))
    depth = sum(depth_of(model, x[:, None], y, layer) for layer in range(1 + len(model.ocean.below)))
    speeds = np.sqrt(model.gravity * depth) * is_reached
    flows = {name: width * speeds[EDGES[name]].sum() for name in waters.touching}  # for a unit of level
    own = flows.pop(side)
    ends = sum(flows.values()) / own
    turn = 1j * np.tan((1 - 1j * LOSS) * frequencies * is_reached.sum() * width**2 / own)
    return (ends + turn) / (1 + ends * turn)
