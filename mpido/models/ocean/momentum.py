"""The terms of the momentum equation that act within the basin, and the layer's continuity."""

from collections.abc import Sequence

import numpy as np

from mpido.arrays import Array
from mpido.discretisation.grid import FACES, Stagger, X, Y
from mpido.discretisation.stencil import Stencil
from mpido.discretisation.terms import (
    FILTER_STRENGTH,
    Equations,
    Field,
    Linear,
    Product,
    fixed_values,
    pointwise,
    product_of,
    scaled,
)
from mpido.formulas import Formula
from mpido.models.ocean.basin import Basin, reciprocal
from mpido.models.ocean.settings import GRAVITY, Drag

Flow = Sequence[Field]  # u and v
DRAG_MISFIT = 0.2  # no parabola fits the law where the water is slack, but there it hardly acts


def rotation(basin: Basin, flow: Flow, coriolis: Formula) -> Equations:
    """Return the Coriolis force, as f / H times the transport, averaged so that it does no work."""
    grid, out = basin.grid, Equations()
    f = fixed_values(coriolis, grid, Stagger.CENTRE, basin.maps(Stagger.CENTRE))
    vorticity = reciprocal(basin.depth) * (1.0 if f is None else np.where(basin.wet, f, 0))
    for axis, sign in ((X, 1), (Y, -1)):
        transport = basin.face_depth[1 - axis] * Stencil.of(grid, flow[1 - axis].name)
        force = sign * (vorticity * transport.mean(1 - axis, 1)).mean(axis, -1)
        out.terms += scaled(coriolis if f is None else Formula(1), flow[axis], force, oscillates=True)
    if f is not None:
        out.paces.append(float(np.abs(vorticity * basin.depth).max()))
    return out


def drag(basin: Basin, flow: Flow, laws: Drag, patches: Sequence[str], aground: Array) -> Equations:
    """Return -(rate + linear / H + quadratic |u| / H + g manning^2 |u| / H^(4/3)) u.

    The last two are multiplied by about exp(2 r), where r is the sum of the fields `patches`.
    `aground` (axis, point) marks the faces where the layer lies on the bottom.
    """
    out = Equations()
    for axis, field in enumerate(flow):
        mass, per_depth = basin.mass[axis], reciprocal(basin.face_depth[axis])
        along = Stencil.of(basin.grid, field.name)
        across = Stencil.of(basin.grid, flow[1 - axis].name).mean(1 - axis, 1).mean(axis, -1) * (1 / mass)
        rubbing = mass * aground[axis]
        out.terms += scaled(laws.rate, field, -rubbing * along)
        out.terms += scaled(laws.linear, field, -rubbing * per_depth * along)
        rougher = sum((Stencil.of(basin.grid, name) for name in patches), Stencil(basin.grid, {}))
        rougher = rougher.mean(axis, -1) * (1 / mass)
        roughness = product_of(Formula(GRAVITY), product_of(laws.manning, laws.manning))
        for coefficient, power in ((laws.quadratic, 1), (roughness, 4 / 3)):
            if coefficient.constant != 0:
                root = np.sqrt(rubbing * per_depth**power)
                inputs = {"a": root * along, "b": root * across}
                law = "-c * a * hypot(a, b)" + " * (1 + r + r * r / 2)^2" * bool(patches)
                term = pointwise(field, law, {"c": coefficient}, inputs | {"r": rougher})
                out.terms.append(term._replace(misfit=DRAG_MISFIT))
    return out


def friction(basin: Basin, flow: Flow, viscosity: Formula, no_slip: bool) -> Equations:
    grid, out = basin.grid, Equations()
    for axis, field in enumerate(flow):
        value, other = Stencil.of(grid, field.name), 1 - axis
        shear = basin.second_derivative(value, field.stagger, other)
        if no_slip:
            coasts = np.zeros(grid.size)
            for side, name in ((-1, ("west", "south")[other]), (1, ("east", "north")[other])):
                beyond = ~grid.shifted(grid.inside(field.stagger), other, side) & (name in basin.openings)
                coasts += (grid.shifted(basin.face_depth[axis], other, side) == 0) & ~beyond
            shear -= 2 * coasts / grid.spacing**2 * value
        stress = basin.second_derivative(value, field.stagger, axis) + basin.mass[axis] * shear
        out.terms += scaled(viscosity, field, stress)
    return out


def grid_filter(basin: Basin, field: Field, speed: float) -> Linear:
    """Return the fourth derivative that damps the noise of central advection."""
    value, damping = Stencil.of(basin.grid, field.name), Stencil(basin.grid, {})
    for axis in (X, Y):
        curvature = basin.second_derivative(value, field.stagger, axis)
        damping -= basin.second_derivative(curvature, field.stagger, axis)
    return Linear(field.name, FILTER_STRENGTH * speed * basin.grid.spacing**3 * damping)


def advection(basin: Basin, flow: Flow) -> Equations:
    """Return -(u . grad) u, which is left out on the open sides themselves."""
    grid, out, flux = basin.grid, Equations(), Stencil.of(basin.grid, "flux")
    for axis, field in enumerate(flow):
        other, inner = 1 - axis, basin.inner[axis].astype(float)
        along, across = Stencil.of(grid, field.name), Stencil.of(grid, flow[other].name)
        shear = inner * grid.shifted(inner, other, -1) * along.derivative(other, -1)
        from_centres = {field.name: -inner * flux.mean(axis, -1)}
        from_corners = {field.name: -inner * flux.mean(other, 1)}
        out.terms.append(Product(along.mean(axis, 1), along.derivative(axis, 1), from_centres))
        out.terms.append(Product(across.mean(axis, -1), shear, from_corners))
        out.terms.append(grid_filter(basin, field, field.scale))
    return out


def surface(
    basin: Basin,
    flows: Sequence[Flow],
    current: Sequence[Stencil],
    eta: Field,
    buoyancy: Formula,
    typical: float,
) -> Equations:
    """Return the sea level's push on each layer's flow, and d eta/dt = -div(buoyancy H current).

    `buoyancy` is 1 for a free surface and g' / g for reduced gravity; `typical` is its usual value.
    """
    grid, out = basin.grid, Equations()
    level, outflow = Stencil.of(grid, eta.name), Stencil(grid, {})
    for axis in (X, Y):
        push = -GRAVITY * level.derivative(axis, -1)
        out.terms += [Linear(flow[axis].name, push, oscillates=True) for flow in flows]
        outflow += (basin.face_depth[axis] * current[axis]).derivative(axis, 1)
    out.terms += scaled(buoyancy, eta, -outflow, oscillates=True)
    around = sum(basin.face_depth[axis] + grid.shifted(basin.face_depth[axis], axis, 1) for axis in (X, Y))
    out.waves.append(float(np.sqrt(2 * GRAVITY * typical * np.max(around * grid.owned)) / grid.spacing))
    return out


def stress_weights(basin: Basin, axis: int, density: float) -> Array:
    """Return what a unit stress on the surface adds to the sum of terms on the faces across an axis."""
    return basin.mass[axis] * reciprocal(density * basin.thickness(FACES[axis]))
