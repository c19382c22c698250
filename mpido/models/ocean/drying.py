"""Finding where a layer has thinned to nothing, which its equations do not allow for."""

import numpy as np

from mpido.arrays import Array
from mpido.discretisation.compiled import RowLayout
from mpido.discretisation.grid import Stagger
from mpido.models.ocean.model import OceanModel
from mpido.models.ocean.settings import GRAVITY


def dry_place(model: OceanModel, layout: RowLayout, at_rest: list[Array], row: Array, values: Array) -> str:
    """Describe the cell where a state's layer is thinnest, if no water is left there. Collective."""
    ocean, grid = model.ocean, layout.grid
    tops = np.array([row[layout.whole(name)] for name in ("eta", *(f"{own}_rise" for own in ocean.below))])
    if ocean.layer == "reduced_gravity" and ocean.reduced_gravity is not None:
        tops *= GRAVITY / ocean.reduced_gravity.evaluate(dict(zip(model.uncertain, values, strict=True)))
    depths = np.array(at_rest)
    thickness = np.where(grid.owned & (depths > 0), depths - np.diff(tops, axis=0, append=0), np.inf)
    layer, point = np.unravel_index(thickness.argmin(), thickness.shape)
    if grid.communicator.max(-float(thickness[layer, point])) < 0:
        return ""
    mine = (thickness[layer, point], layer, depths[layer, point], *grid.positions(Stagger.CENTRE)[:, point])
    least, layer, depth, x, y = min(grid.comm.allgather(mine))
    name = ["the top layer" if ocean.below else "the water", *(f"the layer {own}" for own in ocean.below)][
        layer
    ]
    return f"{name} is {least:.3g} m thick at {model.frame.place(x, y)}, where it has {depth:.3g} m at rest"
