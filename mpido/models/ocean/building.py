"""From an ocean model's settings to its dynamics. Importing this starts PETSc."""

import math
from functools import partial
from itertools import pairwise

import numpy as np
from mpi4py import MPI

from mpido.arrays import Array
from mpido.discretisation.boundaries import SIDES
from mpido.discretisation.grid import FACES, Grid, Stagger, X, Y
from mpido.discretisation.pressure import PressureProjection
from mpido.discretisation.stencil import Stencil
from mpido.discretisation.terms import Equations, Field, Linear, Pointwise, as_fast, product_of
from mpido.formulas import Formula
from mpido.models.ocean import momentum, open_sides
from mpido.models.ocean.basin import Basin, reciprocal
from mpido.models.ocean.dynamics import OceanDynamics
from mpido.models.ocean.gravity_waves import GravityWaves
from mpido.models.ocean.held_sides import HeldSides
from mpido.models.ocean.holding import holds
from mpido.models.ocean.layers import Layer, carried_swell, interface, mean_current, shares, stratification
from mpido.models.ocean.model import OceanModel
from mpido.models.ocean.momentum import Flow
from mpido.models.ocean.plane_waves import process_fields
from mpido.models.ocean.processes import random_process, smooth_shapes
from mpido.models.ocean.settings import GRAVITY, Harmonic, LayerStart, OceanStart
from mpido.models.ocean.side_levels import SideLevel, strait_gauges
from mpido.models.ocean.signals import Constituent, Signal, feed_vector
from mpido.models.ocean.split_dynamics import SplitOceanDynamics
from mpido.models.ocean.tides import astronomy
from mpido.models.ocean.transport import carried
from mpido.models.ocean.waters import sets_flow, wet_cells


def _wet_counts(model: OceanModel) -> tuple[Array, Array]:
    wet = wet_cells(model)
    return wet.sum(axis=Y), wet.sum(axis=X)


class OceanBuilder:
    """Writes an ocean's equations, part by part. Only a group's first rank handles the whole basin."""

    def __init__(self, model: OceanModel, comm: MPI.Comm) -> None:
        self.model, self.ocean = model, model.ocean
        periodic = (model.sides["west"].kind == "periodic", model.sides["south"].kind == "periodic")
        load = comm.bcast(_wet_counts(model) if comm.rank == 0 else None)
        domain = model.domain
        self.grid = Grid(comm, domain.cells, domain.width, periodic, load=load, origin=domain.origin)
        self.basin = Basin(model, self.grid)
        self.rigid = self.ocean.layer == "rigid_lid"
        self.buoyancy = Formula(1)
        if self.ocean.layer == "reduced_gravity" and self.ocean.reduced_gravity is not None:
            self.buoyancy = product_of(Formula(1 / GRAVITY), self.ocean.reduced_gravity)
        self.layers = [self.layer(self.basin, "", "eta", self.ocean.initial)]
        for k, (name, own) in enumerate(self.ocean.below.items(), 1):
            self.layers.append(
                self.layer(Basin(model, self.grid, k), f"{name}_", f"{name}_rise", own.initial)
            )
        self.whole = self.basin.over([layer.basin for layer in self.layers[1:]])
        self.flows = [layer.flow for layer in self.layers]
        self.current = [mean_current(self.layers, axis) for axis in (X, Y)]
        self.held = HeldSides(self.basin, comm.bcast(holds(model) if comm.rank == 0 else None))
        self.impedance = open_sides.impedance(self.whole) * ~self.held.clamped
        self.root = Formula("sqrt(b)").substitute({"b": self.buoyancy})

    def dynamics(self) -> OceanDynamics:
        basin, flow = self.basin, self.flows[0]
        equations = sum(map(self.sides, self.flows), self.motion())
        held = as_fast(self.held.equations(self.flows, self.current, self.impedance, self.root))
        tracers = self.tracers()
        for field in equations.fields + tracers.fields:
            equations.shapes.append(partial(smooth_shapes, basin, field, basin.error_length))
        if self.model.takes_maps:
            equations += process_fields(basin, flow, self.model)
        else:
            for name, process in self.ocean.random.items():
                own = random_process(basin, flow, name, process, self.model)
                equations += own + self.felt_below(own)
        inverse_mass = np.array([field.inverse_mass for field in flow])
        lid = (
            PressureProjection(self.grid, inverse_mass, basin.face_depth / basin.mean_depth)
            if self.rigid
            else None
        )
        equations += tracers + held
        levels = self.side_levels()
        if self.model.is_split and (buoyancy := self.buoyancy.constant):
            waves = GravityWaves(
                self.whole, self.held, math.sqrt(buoyancy) * self.impedance, buoyancy, shares(self.layers)
            )
            dynamics: OceanDynamics = SplitOceanDynamics(self.model, basin, equations, waves, levels)
        else:
            dynamics = OceanDynamics(self.model, basin, equations, lid, levels)
        equations.terms.clear()  # they are compiled, and their weights would take as much as thirty modes
        for layer in self.layers:
            layer.basin.forget_maps(but={name for field in equations.fields for name in field.initial.names})
        return dynamics

    def velocity(self, basin: Basin, axis: int, name: str, initial: Formula) -> Field:
        inverse_mass = (basin.face_depth[axis] > 0) * reciprocal(basin.mass[axis])
        for side, faces in basin.openings.items():
            if self.rigid and SIDES[side].axis == axis and sets_flow(self.model, side):
                inverse_mass[faces] = 0
        field = basin.field(name, FACES[axis], inverse_mass, self.ocean.speed, initial)
        # In the norm of the energy, the pressure does no work.
        return field._replace(weight=field.weight * basin.face_depth[axis] / basin.mean_depth)

    def layer(self, basin: Basin, prefix: str, top: str, start: OceanStart | LayerStart) -> Layer:
        flow = [self.velocity(basin, k, prefix + name, getattr(start, name)) for k, name in enumerate("uv")]
        return Layer(basin, flow, top)

    def motion(self) -> Equations:
        """Return the layers' equations within the basin. Each has its flow and then its top, as fields."""
        ocean, basin, layers, out = self.ocean, self.basin, self.layers, Equations()
        patches = [name for name, process in ocean.random.items() if process.kind == "roughness"]
        floors = [*(layer.basin.face_depth == 0 for layer in layers[1:]), np.ones((2, self.grid.size))]
        for (own, flow, _), aground in zip(layers, floors, strict=True):
            out += momentum.rotation(own, flow, ocean.coriolis)
            out += momentum.drag(own, flow, ocean.drag, patches, aground)
            out += momentum.friction(own, flow, ocean.viscosity, ocean.coasts == "no_slip")
            if ocean.advection:
                out += momentum.advection(own, flow)
        out.fields += layers[0].flow
        if ocean.has_surface:
            typical = self.model.typical(self.buoyancy)
            scale = ocean.speed * math.sqrt(typical * basin.mean_depth / GRAVITY)  # of equal energy
            out.fields.append(
                eta := basin.field("eta", Stagger.CENTRE, basin.wet.astype(float), scale, ocean.initial.eta)
            )
            out += as_fast(
                momentum.surface(self.whole, self.flows, self.current, eta, self.buoyancy, typical)
            )
            out += carried_swell(layers) if ocean.advection else Equations()
        for (above, layer), settings in zip(pairwise(layers), ocean.below.values(), strict=True):
            out.fields += [*layer.flow, interface(self.model, above, layer, settings)]
        if ocean.below:
            out += stratification(self.model, layers, ocean.below)
        stored = self.model.series.get("wind", {})
        east, north = (Signal(getattr(ocean.wind, c), (), stored.get(c), ocean.wind.factor) for c in "uv")
        for axis, field in enumerate(layers[0].flow):
            weights = momentum.stress_weights(basin, axis, ocean.density)
            out += feed_vector(basin, field, axis, (east, north), weights)
        return out

    def sides(self, flow: Flow) -> Equations:
        basin, out = self.basin, Equations()
        for side in basin.openings:
            current = self.signal(side, "u"), self.signal(side, "v")
            outside = open_sides.Outside(current, self.signal(side, "eta"))
            if self.ocean.has_surface:
                mean = self.current[SIDES[side].axis]
                out += as_fast(
                    open_sides.radiating(basin, flow, mean, side, outside, self.impedance, self.root)
                )
            elif self.rigid and sets_flow(self.model, side):
                out += open_sides.given_flow(basin, flow, side, outside)
            elif self.rigid:
                out += open_sides.given_level(basin, flow, side, outside)
                if self.ocean.advection:
                    out += open_sides.entry_loss(basin, flow, side)
        return out

    def felt_below(self, processes: Equations) -> Equations:
        """Return the push on the lower layers of any random sea level, which is that on the top one."""
        pushes = [term for term in processes.terms if isinstance(term, Linear) and term.fast]
        return Equations(
            terms=[own._replace(into=f"{name}_{own.into}") for name in self.ocean.below for own in pushes]
        )

    def side_levels(self) -> list[SideLevel]:
        comm, names, advection = self.grid.comm, [side.name for side in self.held.sides], self.ocean.advection
        gauges = comm.bcast(strait_gauges(self.model, names) if comm.rank == 0 else None)
        varying = [name for name in names if advection or name in gauges]
        return [
            SideLevel(layer.basin, name, advection, gauges.get(name), k)
            for k, layer in enumerate(self.layers)
            for name in varying
        ]

    def signal(self, name: str, variable: str) -> Signal:
        side = self.model.sides[name]
        parts = {constituent: tide.parts[variable] for constituent, tide in side.tides.items()}
        tides = tuple(self.tide(*item) for item in parts.items() if item[1].amplitude.constant != 0)
        series = self.model.series.get(name, {}).get(variable)
        lead = sum(hold.lead for own in self.held.sides if own.name == name for hold in own.holds)
        return Signal(getattr(side, variable), tides, series and series.ahead(lead))

    def tide(self, name: str, harmonic: Harmonic) -> Constituent:
        mesh, amplitude = self.model.map_projection, harmonic.amplitude
        latitude = float(mesh.to_lonlat(*np.divide(mesh.extent, 2))[1]) if mesh else 45.0
        for phase in self.model.phases:  # the radius keeps the tide linear in a lone phase's components
            if not phase.amplitude and f"{phase.name}_cos" in harmonic.phase.names:
                amplitude = product_of(amplitude, Formula(f"hypot({phase.name}_cos, {phase.name}_sin)"))
        motion = astronomy(name, self.model.frame.origin, latitude, self.ocean.tide_source)
        return Constituent(*motion, amplitude, harmonic.phase)

    def tracers(self) -> Equations:
        model, grid, out = self.model, self.grid, Equations()
        velocity = [Stencil.of(grid, name) for name in "uv"]
        for current in self.ocean.currents:
            velocity = [velocity[axis] + Stencil.of(grid, f"{current}_{'uv'[axis]}") for axis in (X, Y)]
        for name in model.tracers:
            out += carried(model, self.basin, velocity, name)
        if reactions := model.reactions:
            inputs = {name: Stencil.of(grid, name) for name in model.tracers}
            inputs |= {name: velocity[axis].mean(axis, 1) for axis, name in enumerate("uv")}
            inputs |= {"eta": Stencil.of(grid, "eta")} if self.ocean.has_surface else {}
            maps = self.basin.maps(Stagger.CENTRE)
            linearise = model.do.reactions == "linearised"
            out.terms.append(Pointwise(Stagger.CENTRE, inputs, reactions, linearise, maps))
        return out
