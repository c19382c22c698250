"""Steps of the temperature, the salinity, the currents and their turbulence."""

import math
from typing import TYPE_CHECKING

import numpy as np

from mpido.arrays import Array
from mpido.models.column import kpp, mixing
from mpido.models.column.bulk import BulkFluxes
from mpido.models.column.forcing import FACES, Forcing, each_step
from mpido.models.column.seawater import GRAVITY, Seawater, buoyancy_gain, gradients
from mpido.models.column.settings import FLUXES, RICHARDSON
from mpido.models.column.transport import accelerate, deposit, mix

if TYPE_CHECKING:
    from mpido.models.column.model import ColumnModel

ROTATION = 7.292115e-5
BED_ROUGHNESS = 0.003  # metres
LEAST_FRICTION = 1e-4  # m/s


def passing_light(model: "ColumnModel", forcing: Forcing) -> tuple[Array, Array]:
    """Return the shares of the sunlight, red and blue, that pass each face."""
    light, faces = model.column.light, model.levels.faces[:, None]
    red = np.clip(forcing(light.red_share), 0, 1)
    lengths = (np.maximum(forcing(length), 1e-3) for length in (light.red_length, light.blue_length))
    first, second = (
        share * np.exp(-faces / length) for share, length in zip((red, 1 - red), lengths, strict=True)
    )
    return first, second


class Physics:
    """Carries some members over one run of steps, in place.

    `water` is (temperature and salinity, level, member), `current` the same for u and v, and `speed` the root
    of the turbulent energy on the faces. Coefficients beyond their ranges are taken at the nearer end.
    """

    def __init__(
        self,
        model: "ColumnModel",
        seawater: Seawater,
        bulk: BulkFluxes | None,
        forcing: Forcing,
        water: Array,
        current: Array,
        speed: Array,
    ) -> None:
        self.column, self.levels, self.seawater, self.bulk = model.column, model.levels, seawater, bulk
        self.water, self.current, self.speed, self.times = water, current, speed, forcing.times
        column, closure, (faces, members) = self.column, self.column.mixing, speed.shape

        def rows(*values: Array) -> Array:
            out = np.empty((len(self.times), len(values), members))
            for row, own in enumerate(values):
                out[:, row] = own[:, 0]
            return out

        surface, stated = column.surface, model.fluxes
        self.fluxes = rows(*(forcing(stated.get(name, 0)) for name in FLUXES))
        self.from_bulk = {row: name for row, name in enumerate(FLUXES) if name not in stated}
        self.corrections = rows(forcing(surface.heat_bias), forcing(surface.stress_factor))
        coriolis = column.coriolis or 2 * ROTATION * math.sin(math.radians(column.position[1]))
        slopes = (-GRAVITY * forcing(slope) for slope in (column.slope_x, column.slope_y))
        self.rates = rows(forcing(coriolis), np.maximum(forcing(column.damping), 0), *slopes)
        richardson = forcing(closure.richardson or RICHARDSON[closure.scheme])
        self.coefficients = rows(np.clip(richardson, 0.01, 0.95), np.maximum(forcing(closure.strength), 0))
        self.backgrounds = [
            np.maximum(forcing(own, FACES), 0) for own in (closure.viscosity, closure.diffusivity)
        ]
        passing = np.add(*passing_light(model, forcing))
        passing[:, -1] *= not column.seabed
        self.passing = each_step(passing, faces, members)
        self.drag = column.seabed * (mixing.KARMAN / math.log1p(self.levels.gaps[-1] / BED_ROUGHNESS)) ** 2

        self.n2, self.shear, self.length, self.eddy, self.carried, self.still = np.zeros((6, faces, members))
        self.viscosity, self.diffusivity = np.zeros((2, faces, members))
        self.work, self.stress = np.zeros((4, faces, members)), np.zeros((3, members))
        self.buoyancy, self.layer = np.zeros((3, members)), np.zeros((2, members))
        self.carried[0] = 1
        np.maximum(speed, math.sqrt(mixing.LEAST_ENERGY), out=speed)
        self._find_gradients()

    def step(self, number: int, step: float) -> None:
        """Take one of the steps. `diffusivity` is then the one that it used."""
        water, current, levels, fluxes = self.water, self.current, self.levels, self.fluxes[number]
        if self.bulk:
            found = self.bulk.at(self.times[number], water[0, 0])
            for row, name in self.from_bulk.items():
                fluxes[row] = found.get(name, 0.0)
        (bias, factor), stress = self.corrections[number], self.stress
        heat = (fluxes[0] + bias) / self.seawater.heat_capacity
        sunlight, salt = fluxes[1] / self.seawater.heat_capacity, -fluxes[2] * water[1, 0]
        stress[:2] = fluxes[3:] * (factor / self.seawater.density)
        if self.drag:
            stress[2] = self.drag * np.hypot(current[0, -1], current[1, -1])
        self.viscosity[:], self.diffusivity[:] = (own[number % len(own)] for own in self.backgrounds)
        passing, (richardson, strength) = self.passing(number), self.coefficients[number]
        mixed = self.viscosity, self.diffusivity

        if (scheme := self.column.mixing.scheme) == "richardson":
            mixing.pacanowski_philander(self.n2, self.shear, richardson, strength, *mixed)
        elif scheme == "kpp":
            friction = self.buoyancy[0]
            friction[:] = np.sqrt(np.hypot(stress[0], stress[1]) + LEAST_FRICTION**2)
            buoyancy_gain(water, self.seawater.buoyancy[0], heat, salt, sunlight, self.buoyancy[1:])
            kpp.boundary_layer(
                current, self.n2, self.buoyancy, passing, richardson, strength, levels, self.work, self.layer
            )
            kpp.k_profile(
                self.n2, self.shear, friction, self.layer, strength, levels, self.work, *mixed, self.carried
            )
        elif scheme == "tke":
            mixing.eddy_viscosity(
                self.speed, self.n2, richardson, levels, self.column.seabed, self.length, self.eddy
            )
            self.viscosity += self.eddy
            self.diffusivity += self.eddy

        deposit(water[0], sunlight, passing, levels.thickness, step)
        deposit(water[0], heat, self.carried, levels.thickness, step)
        deposit(water[1], salt, self.carried, levels.thickness, step)
        mix(water, self.diffusivity, self.still, self.still[0], levels, step, self.work)
        accelerate(current, self.viscosity, self.rates[number], stress, levels, step, self.work)
        self._find_gradients()
        if scheme == "tke":
            self.layer[0] = mixing.WALL_ENERGY * strength * np.hypot(stress[0], stress[1])
            self.layer[1] = (
                mixing.WALL_ENERGY * stress[2] ** 2 / self.drag if self.drag else self.speed[-2] ** 2
            )
            mixing.turbulent_energy(
                self.speed, self.n2, self.shear, self.length, self.eddy, self.layer, levels, step, self.work
            )

    def _find_gradients(self) -> None:
        gradients(self.water, self.current, self.seawater.buoyancy, self.levels.gaps, self.n2, self.shear)
