"""Where the basin meets the ocean beyond it."""

from typing import NamedTuple

import numpy as np

from mpido.arrays import Array
from mpido.discretisation.boundaries import SIDES
from mpido.discretisation.stencil import Stencil
from mpido.discretisation.terms import Equations, pointwise, scaled
from mpido.formulas import Formula
from mpido.models.ocean.basin import Basin
from mpido.models.ocean.momentum import Flow
from mpido.models.ocean.settings import GRAVITY
from mpido.models.ocean.signals import Signal, feed_vector


class Outside(NamedTuple):
    """The state beyond a side."""

    current: tuple[Signal, Signal]  # eastward and northward
    level: Signal


def marked(basin: Basin, side: str) -> Array:
    """Return 1 on the wet faces of an open side."""
    out = np.zeros(basin.grid.size)
    out[basin.openings[side]] = 1
    return out


def level_weights(basin: Basin, side: str) -> Array:
    """Return the push on a side's faces of a unit sea level beyond it."""
    return -SIDES[side].outward * GRAVITY / basin.grid.spacing * marked(basin, side)


def given_level(basin: Basin, flow: Flow, side: str, outside: Outside) -> Equations:
    return outside.level.feed(basin, flow[SIDES[side].axis], level_weights(basin, side))


def entry_loss(basin: Basin, flow: Flow, side: str) -> Equations:
    """Return the drop of level, u^2 / 2g, that sets the water outside moving inwards (Bernoulli's law).

    Without it, what enters under a rigid lid brings its kinetic energy for nothing, and jets blow up.
    """
    if not basin.grid.communicator.max(len(basin.openings[side])):
        return Equations()
    axis, outward = SIDES[side]
    faces = marked(basin, side) / np.sqrt(2 * basin.grid.spacing)
    inflow = -outward * faces * Stencil.of(basin.grid, flow[axis].name)
    along = 2 * faces * Stencil.of(basin.grid, flow[1 - axis].name).mean(1 - axis, 1).mean(axis, -1)
    formula = f"{outward} * max(a, 0) * hypot(a, b)"
    term = pointwise(flow[axis], formula, {}, {"a": inflow, "b": along})
    return Equations(terms=[term._replace(points=basin.openings[side])])


def impedance(basin: Basin) -> Array:
    """Return (axis, point): the rate at which a free surface's waves take momentum from the open faces."""
    return (basin.mass < 1) * np.sqrt(GRAVITY * basin.face_depth) / basin.grid.spacing


def radiating(
    basin: Basin, flow: Flow, current: Stencil, side: str, outside: Outside, rates: Array, root: Formula
) -> Equations:
    """Return Flather's condition: the level on the side is the outside's + (c / g) * (the excess outflow).

    Only the incoming wave is set, so outgoing ones leave. The face's half cell feels that level as a
    pressure, which takes energy out and never puts any in. `root` * `rates` is the `impedance`,
    and `current` the mean over the depth.
    """
    axis = SIDES[side].axis
    rate = marked(basin, side) * rates[axis]
    out = Equations(terms=[*scaled(root, flow[axis], -rate * current)])
    east, north = (signal.times(root) for signal in outside.current)
    out += feed_vector(basin, flow[axis], axis, (east, north), rate)
    return out + given_level(basin, flow, side, outside)


def given_flow(basin: Basin, flow: Flow, side: str, outside: Outside) -> Equations:
    """Return the rule that sets the flow across a side exactly, as a rigid lid needs."""
    axis = SIDES[side].axis
    fed = feed_vector(basin, flow[axis], axis, outside.current, marked(basin, side))
    return Equations(imposed=fed.forcings, paces=fed.paces)
