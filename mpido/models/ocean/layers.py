"""Layers of denser water under the top one, with the pressure of their interfaces."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mpido.arrays import Array
from mpido.discretisation.grid import Stagger, X, Y
from mpido.discretisation.stencil import Stencil
from mpido.discretisation.terms import Equations, Field, Linear, Product, scaled
from mpido.models.ocean.basin import Basin, reciprocal
from mpido.models.ocean.model import OceanModel
from mpido.models.ocean.momentum import Flow
from mpido.models.ocean.settings import LowerLayer


class Layer(NamedTuple):
    basin: Basin  # of its own thickness at rest
    flow: Flow
    top: str  # the field by which its top has risen


def shares(layers: Sequence[Layer]) -> Array:
    """Return (layer, axis, point): each layer's share of a face."""
    depths = np.array([layer.basin.face_depth for layer in layers])
    return depths * reciprocal(depths.sum(axis=0))


def mean_current(layers: Sequence[Layer], axis: int) -> Stencil:
    """Return the current along an axis, averaged over the depth."""
    grid = layers[0].basin.grid
    currents = [Stencil.of(grid, layer.flow[axis].name) for layer in layers]
    if len(layers) == 1:
        return currents[0]
    return sum(
        (share * own for share, own in zip(shares(layers)[:, axis], currents, strict=True)), Stencil(grid, {})
    )


def swell(layers: Sequence[Layer], k: int) -> Stencil:
    """Return how much thicker than at rest a layer is."""
    top, *floor = (Stencil.of(layer.basin.grid, layer.top) for layer in layers[k : k + 2])
    return top - floor[0] if floor else top


def interface(model: OceanModel, above: Layer, layer: Layer, settings: LowerLayer) -> Field:
    """Return the field of a layer's top, whose scale has the energy of the typical speed."""
    scale = model.speed * math.sqrt(above.basin.mean_depth / model.typical(settings.reduced_gravity))
    return layer.basin.field(
        layer.top, Stagger.CENTRE, layer.basin.wet.astype(float), scale, settings.initial.rise
    )


def stratification(model: OceanModel, layers: Sequence[Layer], below: Mapping[str, LowerLayer]) -> Equations:
    """Return how the interfaces move and push, and how the layers rub. The sea level's terms are apart."""
    grid, out, speed = layers[0].basin.grid, Equations(), np.zeros((2, layers[0].basin.grid.size))
    depths = np.array([layer.basin.face_depth for layer in layers])
    for k, ((above, layer), settings) in enumerate(zip(pairwise(layers), below.values(), strict=True), 1):
        over, under = depths[:k].sum(axis=0), depths[k:].sum(axis=0)
        speed += model.typical(settings.reduced_gravity) * over * under * reciprocal(over + under)
        for axis in (X, Y):
            slope = Stencil.of(grid, layer.top).derivative(axis, -1)
            for lower in layers[k:]:
                out.terms += scaled(settings.reduced_gravity, lower.flow[axis], -slope, oscillates=True)
                transport = lower.basin.face_depth[axis] * Stencil.of(grid, lower.flow[axis].name)
                out.terms.append(Linear(layer.top, -transport.derivative(axis, 1), oscillates=True))
            touching = layer.basin.mass[axis] * (layer.basin.face_depth[axis] > 0)
            for own, other in ((above, layer), (layer, above)):
                slip = Stencil.of(grid, other.flow[axis].name) - Stencil.of(grid, own.flow[axis].name)
                rub = touching * reciprocal(own.basin.face_depth[axis]) * slip
                out.terms += scaled(settings.coupling, own.flow[axis], rub)
    speed = np.sqrt(speed)  # of the internal waves: exact for two layers, and else a bound
    out.slow_waves.append(math.sqrt(8) * float(np.max(speed * grid.owned)) / grid.spacing)
    out.other_flows += [layer.flow[X].name for layer in layers[1:]]
    for layer, axis in ((layer, axis) for layer in layers for axis in (X, Y)):
        shear = Stencil.of(grid, layer.flow[axis].name) - mean_current(layers, axis)
        leaving = (layers[0].basin.mass[axis] < 1) * speed[axis] / grid.spacing
        out.terms.append(Linear(layer.flow[axis].name, -leaving * shear))
    return out


def carried_swell(layers: Sequence[Layer]) -> Equations:
    """Return the transport of each layer's extra thickness, which lifts every surface above it."""
    out, flux = Equations(), Stencil.of(layers[0].basin.grid, "flux")
    for k, layer in enumerate(layers):
        for axis, field in enumerate(layer.flow):
            at_face = swell(layers, k).mean(axis, -1) * (1 / layer.basin.mass[axis])
            lifted = {above.top: -flux.derivative(axis, 1) for above in layers[: k + 1]}
            out.terms.append(Product(Stencil.of(layer.basin.grid, field.name), at_face, lifted))
    return out
