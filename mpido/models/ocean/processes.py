"""Unknown forcing, as Ornstein-Uhlenbeck fields.

The correlation of one after a time t is exp(-t / memory) * cos(2 pi t / period).
"""

from collections.abc import Mapping
from functools import partial

import numpy as np

from mpido.arrays import Array
from mpido.discretisation.boundaries import SIDES
from mpido.discretisation.grid import FACES, Stagger
from mpido.discretisation.smooth import red_fields
from mpido.discretisation.stencil import Stencil
from mpido.discretisation.terms import Equations, Field, Linear, RandomField
from mpido.models.ocean.basin import Basin, reciprocal
from mpido.models.ocean.model import OceanModel
from mpido.models.ocean.momentum import Flow, stress_weights
from mpido.models.ocean.open_sides import level_weights
from mpido.models.ocean.settings import RandomProcess


def smooth_shapes(basin: Basin, field: Field, length: float, count: int) -> Mapping[str, Array]:
    """Return shapes that run up to the coasts. Those of u and of v are independent, so they diverge."""
    return {field.name: red_fields(basin.grid, field.stagger, count, length) * reciprocal(field.inverse_mass)}


def random_process(
    basin: Basin, flow: Flow, name: str, process: RandomProcess, model: OceanModel
) -> Equations:
    """Return a process's fields, and how they drive the flow. A current only adds to what is read."""
    grid, out, numbers = basin.grid, Equations(), model.guessed(process)
    if process.kind == "roughness":
        return _wandering(basin, process, numbers, name, Stagger.CENTRE, basin.wet.astype(float))
    if process.kind == "sea_level":
        level, beside = Stencil.of(grid, name), np.zeros(grid.size)
        for where, faces in basin.openings.items():
            side = SIDES[where]
            inward = -1 if side.outward > 0 else 0
            beside[faces + inward * grid.offset(side.axis)] = 1
            push = level_weights(basin, where) * level.shifted(side.axis, inward)
            out.terms.append(Linear(flow[side.axis].name, push, oscillates=True, fast=True))
        return out + _wandering(basin, process, numbers, name, Stagger.CENTRE, beside)
    for axis, field in enumerate(flow):
        component = f"{name}_{field.name}"
        if process.kind == "stress":
            push = stress_weights(basin, axis, model.ocean.density) * Stencil.of(grid, component)
            out.terms.append(Linear(field.name, push, oscillates=True))
        free = basin.beside_water[axis] if process.kind == "current" else basin.face_depth[axis] > 0
        out += _wandering(basin, process, numbers, component, FACES[axis], free.astype(float))
    return out


def _wandering(
    basin: Basin,
    process: RandomProcess,
    numbers: Mapping[str, float],
    name: str,
    stagger: Stagger,
    free: Array,
) -> Equations:
    """Return a field that varies where `free` is 1. With a period, a second lags it by a quarter."""
    out, names = Equations(), [name, f"{name}_lag"] if process.period else [name]
    grid, memory = basin.grid, numbers["memory"]
    share = grid.communicator.sum(np.array([free[grid.owned].sum()]))[0] / np.prod(grid.cells)
    for own in names:
        field = basin.field(own, stagger, free, numbers["size"])._replace(weight=1 / (share or 1), aloof=True)
        out.fields.append(field)
        out.terms.append(Linear(own, Stencil.of(grid, own) * (-1 / memory)))
        shapes = partial(smooth_shapes, basin, field, numbers["length"], process.shapes)
        out.random.append(RandomField(shapes, np.sqrt(2 / memory)))
    if process.period:
        frequency = 2 * np.pi / process.period
        out.terms.append(Linear(name, -frequency * Stencil.of(grid, names[1]), oscillates=True))
        out.terms.append(Linear(names[1], frequency * Stencil.of(grid, name), oscillates=True))
        out.paces.append(frequency)
    return out
