"""Steps of the tracers, and of any sources of temperature and salinity."""

from typing import TYPE_CHECKING

import numpy as np

from mpido.arrays import Array
from mpido.formulas.pointwise import compile_pointwise
from mpido.models.column.forcing import BOTTOM, CENTRES, FACES, Forcing, each_step
from mpido.models.column.physics import passing_light
from mpido.models.column.transport import mix, react

if TYPE_CHECKING:
    from mpido.models.column.model import ColumnModel


class Sources:
    """Carries the fields (variable, level, member) over one run of steps, by Heun's method, in place.

    They are in the order of `ColumnModel.profiles`, and a spare one follows for the light.
    """

    def __init__(self, model: "ColumnModel", forcing: Forcing, fields: Array) -> None:
        self.fields, self.thickness, (_, levels, members) = (
            fields,
            model.levels.thickness[:, None],
            fields.shape,
        )
        column, steps = model.column, len(forcing.times)
        formulas = [field.source for field in column.fields.values()]
        names = frozenset().union(*(formula.names for formula in formulas))
        own = [*forcing.parameters, *column.random]  # each member's
        given = sorted(names - {*model.profiles, "light", *own})
        self.rate = compile_pointwise(formulas, [*model.profiles, "light"], given, own)
        self.given = np.empty((steps, len(given), levels))
        for row, name in enumerate(given):
            self.given[:, row] = forcing.value(name, CENTRES)[:, :, 0]
        self.parameters = np.empty((steps, len(own), members))
        for row, name in enumerate(own):
            self.parameters[:, row] = forcing.value(name, CENTRES)[:, 0]
        self.first = len(model.profiles) - len(formulas)  # the currents have no sources
        self.water = len(formulas) - len(column.tracers)
        self.rates, self.before = np.empty((2, len(formulas), levels, members))
        self.longest = np.empty((levels, members))

        blue = passing_light(model, forcing)[1]
        self.light = forcing(model.fluxes.get("shortwave", 0)), np.sqrt(blue[:, 1:] * blue[:, :-1])
        self.shading = {
            model.profiles.index(name): np.maximum(forcing(tracer.shading, CENTRES), 0) * self.thickness
            for name, tracer in column.tracers.items()
            if tracer.shading.constant != 0
        }

    def step(self, number: int, step: float) -> None:
        own, rates, water = self.fields[self.first : -1], self.rates, self.water
        surface, share = (part[number % len(part)] for part in self.light)
        np.multiply(np.maximum(surface, 0), share, out=self.fields[-1])
        if self.shading:
            absorbed = sum(part[number % len(part)] * self.fields[row] for row, part in self.shading.items())
            self.fields[-1] *= np.exp(absorbed / 2 - np.cumsum(absorbed, axis=0))
        self.before[:] = own
        for _ in range(2):
            self.rate(self.fields, self.given[number], self.parameters[number], rates)
            own[:water] += step * rates[:water]
            react(own[water:], rates[water:], step, self.longest, own[water:])
        own += self.before
        own /= 2


class TracerTransport:
    """Mixes and sinks the tracers (tracer, level, member) over one run of steps, in place."""

    def __init__(self, model: "ColumnModel", forcing: Forcing, fields: Array) -> None:
        self.fields, self.levels, self.is_open = fields, model.levels, not model.column.seabed
        shape, tracers = (fields.shape[1] + 1, fields.shape[2]), model.column.tracers.values()
        self.sinking = [each_step(forcing(tracer.sinking, FACES), *shape) for tracer in tracers]
        self.below = [np.maximum(forcing(own.below, BOTTOM), 0) if own.below else None for own in tracers]
        self.work = np.zeros((4, *shape))

    def step(self, number: int, step: float, diffusivity: Array) -> None:
        for row, (sinking, below) in enumerate(zip(self.sinking, self.below, strict=True)):
            speeds = sinking(number)
            leak = np.maximum(speeds[-1], 0) * self.is_open
            if below is not None:
                exchange = diffusivity[-1] / self.levels.gaps[-1]
                entering = (exchange - np.minimum(speeds[-1], 0) * self.is_open) * below[
                    number % len(below), 0
                ]
                self.fields[row, -1] += step / self.levels.thickness[-1] * entering
                leak += exchange
            mix(self.fields[row : row + 1], diffusivity, speeds, leak, self.levels, step, self.work)
