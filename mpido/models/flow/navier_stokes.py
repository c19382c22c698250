"""Incompressible flow in two dimensions: central, energy-conserving finite volumes on a staggered grid.

Importing this starts PETSc.
"""

from collections.abc import Mapping
from functools import partial

import numpy as np
from mpi4py import MPI

from mpido.arrays import Array
from mpido.discretisation.boundaries import SIDES, cell_edge
from mpido.discretisation.grid import FACES, Grid, Stagger, X, Y
from mpido.discretisation.grid_dynamics import GridDynamics
from mpido.discretisation.immersed import immerse
from mpido.discretisation.smooth import smooth_fields
from mpido.discretisation.stencil import Stencil
from mpido.discretisation.terms import Edge, Equations, Field, Pointwise, Product, Term, scaled
from mpido.models.flow.model import FlowModel, solid
from mpido.models.flow.settings import BoundarySettings
from mpido.models.flow.tracers import tracer_equations

Conditions = Mapping[str, BoundarySettings]  # by side


def flow_dynamics(model: FlowModel, comm: MPI.Comm) -> GridDynamics:
    periodic = (model.boundaries.west.kind == "periodic", model.boundaries.south.kind == "periodic")
    grid = Grid(comm, model.domain.cells, model.domain.width, periodic, origin=model.domain.origin)
    return GridDynamics(grid, partial(equations, model), list(model.uncertain), model.typical_time.length)


def equations(model: FlowModel, grid: Grid) -> Equations:
    """Return du/dt = -div(u u) + viscosity * laplacian(u) + forcing, and the tracers' equations.

    The pressure is not among the terms: `GridDynamics` projects the flow after each stage of a step.
    """
    flow, boundaries = model.flow, dict(model.boundaries)
    body = solid(model.obstacle) if model.obstacle else None
    walls = [immerse(grid, stagger, body) for stagger in FACES]
    out = Equations(terms=advection(grid, boundaries))
    for axis, (name, stagger, wall) in enumerate(zip("uv", FACES, walls, strict=True)):
        inverse_mass = wall.inverse_mass * free_faces(grid, boundaries, axis)
        field = Field(name, stagger, inverse_mass, flow.speed, getattr(flow.initial, name))
        out.fields.append(field)
        velocity = Stencil.of(grid, name)
        friction = laplacian(velocity) - velocity * (wall.drag / grid.spacing**2)
        out.terms += scaled(flow.viscosity, field, friction)
        out.viscosities += [flow.viscosity.constant] if flow.viscosity.constant else []
        if (force := getattr(flow.forcing, name)).constant != 0:
            inputs = {variable: at_faces(grid, axis, variable) for variable in model.variables}
            out.terms.append(Pointwise(stagger, inputs, {name: force}))
    fluid = np.array([wall.fluid for wall in walls])
    out.edges += velocity_edges(grid, boundaries, fluid)
    out.shapes.append(partial(eddies, grid, boundaries, fluid))
    return out + tracer_equations(model, grid, out.fields)


def free_faces(grid: Grid, boundaries: Conditions, axis: int) -> Array:
    """Mark the faces across an axis whose flow no boundary sets."""
    free = grid.inside(FACES[axis])
    for name, boundary in boundaries.items():
        if SIDES[name].axis == axis and boundary.kind not in ("outflow", "periodic"):
            free[SIDES[name].faces(grid)] = False
    return free


def velocity_edges(grid: Grid, boundaries: Conditions, fluid: Array) -> list[Edge]:
    """Return the rules for u and v. `fluid` (2, point) marks the faces that no solid covers."""
    across, along = [], []
    for name, boundary in boundaries.items():
        if boundary.kind == "periodic":
            continue
        side, velocity = SIDES[name], (boundary.u, boundary.v)
        normal, tangent, faces = side.axis, 1 - side.axis, side.faces(grid)
        if boundary.kind == "outflow":
            along.append(Edge("uv"[normal], faces + side.outward * grid.offset(normal), faces, 1.0))
        else:
            wet = fluid[normal, faces]
            positions = side.positions(grid, FACES[normal])[:, wet]
            across.append(Edge("uv"[normal], faces[wet], faces[wet], 0.0, 1.0, velocity[normal], positions))
        slip = velocity[tangent] if boundary.grips else None
        along.append(cell_edge(grid, side, "uv"[tangent], FACES[tangent], slip))
    return across + along


def laplacian(value: Stencil) -> Stencil:
    return value.derivative(X, 1).derivative(X, -1) + value.derivative(Y, 1).derivative(Y, -1)


def at_faces(grid: Grid, axis: int, name: str) -> Stencil:
    """Return a component of the velocity, or a field at the centres, on the faces across an axis."""
    value = Stencil.of(grid, name)
    if name == "uv"[axis]:
        return value
    return value.mean(axis, -1).mean(1 - axis, 1) if name == "uv"[1 - axis] else value.mean(axis, -1)


def advection(grid: Grid, boundaries: Conditions) -> list[Term]:
    """Return -div(u u) but for a gradient: u u and v v at the centres, and u v at the corners.

    The pressure can take up v v, which saves a third of the products (Basdevant 1983). Beyond an outflow the
    pressure is fixed, so v v is put back there. That is cheap in the west and the east, which are lines.
    """
    u, v, flux = (Stencil.of(grid, name) for name in ("u", "v", "flux"))
    u_centre, v_centre, along_x = u.mean(X, 1), v.mean(Y, 1), {"u": -flux.derivative(X, -1)}
    shear = Product(u.mean(Y, -1), v.mean(X, -1), {"u": -flux.derivative(Y, 1), "v": -flux.derivative(X, 1)})
    outlets = [SIDES[name] for name, boundary in boundaries.items() if boundary.kind == "outflow"]
    if any(side.axis == Y for side in outlets):
        along_y = {"v": -flux.derivative(Y, -1)}
        return [Product(u_centre, u_centre, along_x), Product(v_centre, v_centre, along_y), shear]
    terms: list[Term] = [Product(u_centre - v_centre, u_centre + v_centre, along_x), shear]
    for side in outlets:
        beyond = {"u": Stencil(grid, {("flux", min(side.outward, 0), 0): -side.outward / grid.spacing})}
        terms.append(Product(v_centre, v_centre, beyond, side.faces(grid)))
    return terms


def eddies(grid: Grid, boundaries: Conditions, fluid: Array, count: int) -> dict[str, Array]:
    """Return smooth flows from streamfunctions that vanish on solids and on sides that set the flow."""
    pinned = np.zeros(grid.size, bool)
    for axis in (X, Y):
        pinned |= ~fluid[axis] | grid.shifted(~fluid[axis], 1 - axis, -1)
    for name, boundary in boundaries.items():
        if boundary.grips:
            pinned[SIDES[name].faces(grid)] = True
    closed = {name: boundary.kind != "outflow" for name, boundary in boundaries.items()}
    vanish = ((closed["west"], closed["east"]), (closed["south"], closed["north"]))
    stream = smooth_fields(grid, Stagger.CORNER, count, vanish, pinned)
    u, v = grid.shifted(stream, Y, 1), grid.shifted(stream, X, 1)
    return {"u": np.subtract(u, stream, out=u), "v": np.subtract(stream, v, out=v)}
