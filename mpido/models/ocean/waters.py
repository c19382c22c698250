"""An ocean's depths and bodies of water, and the checks on them. Nothing here starts MPI."""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mpido.arrays import Array
from mpido.formulas import Formula
from mpido.models.ocean.settings import EARTH_ROTATION, OceanSettings, OceanSide
from mpido.models.ocean.tides import DISPUTED
from mpido.settings.mistakes import Key, Mistake

if TYPE_CHECKING:
    from mpido.models.ocean.model import OceanModel

SLIVER = 0.2  # of the water above it: a lower layer that would be thinner is left out


def depth_of(model: "OceanModel", x: Array, y: Array, layer: int = 0) -> Array:
    """Return a layer's thickness at rest in the cells that hold some points, and 0 where it has none."""
    positions = np.broadcast_arrays(*model.domain.from_corner(x, y))
    i, j = (
        np.clip(np.nan_to_num(position) // model.domain.width, 0, cells - 1).astype(int)
        for position, cells in zip(positions, model.domain.cells, strict=True)
    )
    if model.map_projection:
        depth = model.map_projection.depth[i, j]
    else:
        centres = {"x": model.domain.centres[0][i], "y": model.domain.centres[1][j]}
        formula = model.ocean.depth or Formula(model.ocean.floors[-1])
        depth = np.broadcast_to(formula.evaluate(centres), i.shape)
    top, floor = [0.0, *model.ocean.floors][layer : layer + 2]
    thickness = np.clip(np.nan_to_num(depth), top, floor) - top
    return np.where(thickness >= min(SLIVER * top, floor - top), thickness, 0.0)


def geography(model: "OceanModel", x: Array, y: Array) -> dict[str, Array]:
    """Return what formulas know of some points on a map: longitude, latitude and the Coriolis parameter."""
    if not model.map_projection:
        return {}
    lon, lat = model.map_projection.to_lonlat(x, y)
    return {"lon": lon, "lat": lat, "f": 2 * EARTH_ROTATION * np.sin(np.radians(lat))}


def error_length(model: "OceanModel") -> float:
    return model.ocean.length or min(model.domain.size) / 5


def wet_cells(model: "OceanModel") -> Array:
    if model.map_projection:
        return model.map_projection.wet
    x, y = model.domain.centres
    return depth_of(model, x[:, None], y) > 0


def side_key(ocean: OceanSettings, name: str) -> Key:
    return ("ocean", "boundaries", name if getattr(ocean.boundaries, name) else "default")


def sets_flow(model: "OceanModel", name: str) -> bool:
    """Say whether a current is given beyond a side."""
    side = model.sides[name]
    tidal = [part.amplitude for tide in side.tides.values() for part in (tide.u, tide.v)]
    from_parent = not model.series.get(name, {}).keys().isdisjoint("uv")
    return from_parent or any(formula.constant != 0 for formula in (side.u, side.v, *tidal))


class Waters(NamedTuple):
    """The separate bodies of water."""

    labels: Array  # of each cell, from 1; 0 on land
    touching: dict[str, set[int]]  # by open side

    @classmethod
    def of(cls, model: "OceanModel") -> "Waters":
        from scipy import ndimage, sparse

        from mpido.mesh.mesh import EDGES

        labels, count = ndimage.label(wet_cells(model))
        seams = [
            np.array([labels[EDGES[one]].ravel(), labels[EDGES[other]].ravel()])
            for one, other in (("west", "east"), ("south", "north"))
            if model.sides[one].kind == "periodic"
        ]
        if seams:
            ends = np.hstack(seams)
            joins = sparse.coo_array((ends.all(axis=0), tuple(ends)), shape=(count + 1, count + 1)).tocsr()
            joins.eliminate_zeros()
            labels = sparse.csgraph.connected_components(joins, directed=False)[1][labels]
        touching = {name: set(np.unique(labels[EDGES[name]]).tolist()) - {0} for name in model.open_sides}
        return cls(labels, touching)

    def closed(self, model: "OceanModel") -> set[int]:
        """Return those in which a rigid lid's pressure has no open side to refer to."""
        free = [bodies for name, bodies in self.touching.items() if not sets_flow(model, name)]
        return set(np.unique(self.labels).tolist()).difference({0}, *free)


def check_ocean(model: "OceanModel") -> None:
    ocean = model.ocean
    if not model.mesh and ocean.depth is None and math.isinf(ocean.floors[-1]):
        raise Mistake(("ocean", "depth"), "this setting is needed when there is no [mesh]")
    if model.mesh and ocean.depth is not None:
        raise Mistake(("ocean", "depth"), "the mesh gives the depths: use mesh.depth or ocean.thickness")
    if not wet_cells(model).any():
        raise Mistake(("ocean", "depth"), "it is nowhere above 0, so there is no water")
    x, y = model.domain.centres
    for layer, name in enumerate(ocean.below, 1):
        if not depth_of(model, x[:, None], y, layer).any():
            raise Mistake(("ocean", "below", name), "the water is nowhere deep enough to hold this layer")
    for one, other in (("west", "east"), ("south", "north")):
        if (model.sides[one].kind == "periodic") != (model.sides[other].kind == "periodic"):
            raise Mistake(("ocean", "boundaries"), f"{one} and {other} must be periodic together")
    for name, side in model.sides.items():
        _check_side(model, side, side_key(ocean, name))
    waters = Waters.of(model)
    forced = [name for name in waters.touching if model.sides[name].given]
    if forced and not any(waters.touching[name] for name in forced):
        raise Mistake(side_key(ocean, forced[0]), "this side is all land, so nothing can enter through it")
    for name, bodies in waters.touching.items() if ocean.layer == "rigid_lid" else ():
        if bodies & waters.closed(model):
            cause = "under a rigid lid what flows in must leave: keep another side open with no current given"
            raise Mistake(side_key(ocean, name), cause)
    for name, process in ocean.random.items():
        if process.kind == "sea_level" and (ocean.layer == "slab" or not any(waters.touching.values())):
            cause = "a sea level needs an open side, and a layer with pressure"
            raise Mistake(("ocean", "random", name), cause)


def _check_side(model: "OceanModel", side: OceanSide, key: Key) -> None:
    model.check_tracer_names(side.tracers, key)
    if model.ocean.layer == "slab" and (given := [name for name in side.given if name != "tracers"]):
        raise Mistake((*key, given[0]), "a slab has no pressure, so it would not feel this")
    for name, (difference, sources) in DISPUTED.items():
        if name in side.tides and model.frame.origin and model.ocean.tide_source not in sources:
            choices = " or ".join(f'"{source}"' for source in sources)
            cause = f"{difference} between sources, so say whose this is: set ocean.tide_source to {choices}"
            raise Mistake((*key, "tides", name), cause)
