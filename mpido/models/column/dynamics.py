"""A column behind the dynamics interface. Its members are carried each by itself, by implicit steps."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import pairwise

import numpy as np

from mpido.arrays import Array
from mpido.dynamics.interface import Batch, Dynamics
from mpido.models.column.bulk import BulkFluxes
from mpido.models.column.forcing import FACES, Forcing, each_step
from mpido.models.column.model import ColumnModel
from mpido.models.column.model_error import EDDY_PASSAGE, SHAPES, error_shapes
from mpido.models.column.physics import Physics
from mpido.models.column.seawater import Seawater
from mpido.models.column.space import ColumnSpace
from mpido.models.column.tracers import Sources, TracerTransport
from mpido.parallel.communicator import SOLO, Communicator

RUN_STEPS = 256  # whose forcing is worked out together
MEMBERS_AT_ONCE = 256  # so that a step's arrays stay in the cache
EDGE = 1e-3  # seconds, within which a time is on a bin's edge


class ColumnDynamics(Dynamics):
    space: ColumnSpace
    carries_members = True

    def __init__(self, model: ColumnModel, ranks: Communicator = SOLO) -> None:
        self.model, self.space, column = model, ColumnSpace(model, ranks), model.column
        self.variables, self.parameters = model.variables, tuple(model.uncertain)
        self.time_scale, self.non_negative = model.typical_time.length, tuple(column.tracers)
        self.shape = len(model.profiles), column.levels
        self.sizes = np.array([process.size for process in column.random.values()])
        self.memories = np.array([process.memory for process in column.random.values()])[:, None]
        self.has_sources = any(field.source.constant != 0 for field in column.fields.values())
        if column.physics:
            self.seawater = Seawater.of(model.levels, column.position, *model.typical_profiles()[2:4])
            height = column.surface.air_height
            self.bulk = BulkFluxes(model.inputs, column.position[1], height) if model.uses_weather else None

    def carry(self, states: Array, parameters: Array, start: float, end: float) -> Array:
        ranks, whole = self.space.communicator, states.reshape(len(states), -1)
        mine = ranks.share(whole.shape[1])
        out, values = whole[:, mine].copy(), np.tile(parameters, (states.shape[1], 1))[mine]
        with np.errstate(all="ignore"):
            for first in range(0, len(values), MEMBERS_AT_ONCE):
                some = slice(first, first + MEMBERS_AT_ONCE)
                columns = dict(zip(self.parameters, np.ascontiguousarray(values[some].T), strict=True))
                for run in self._runs(start, end):
                    with self._keeping_to_budget(out[:, some], run[1] - run[0]):
                        self._run(out[:, some], columns, *run)
        out[:, ~np.isfinite(out).all(axis=0)] = np.nan
        return ranks.gather(out).reshape(states.shape)

    @contextmanager
    def _keeping_to_budget(self, states: Array, time: float) -> Iterator[None]:
        """Book the heat that a run brings, and take back some of what process noise has lent.

        All depths give alike, which leaves the stratification as it is.
        """
        budget, share = states[self.space.budget], -math.expm1(-time / EDDY_PASSAGE)
        if not len(budget):
            yield
            return
        temperature = states[self.space.part("temperature", self.space.now)]
        temperature -= share * (self._mean_temperature(states) - budget)
        budget -= self._mean_temperature(states)
        yield
        budget += self._mean_temperature(states)

    def _mean_temperature(self, states: Array) -> Array:
        temperature = states[self.space.part("temperature", self.space.now)]
        return self.model.levels.thickness @ temperature / self.model.column.depth

    def _runs(self, start: float, end: float) -> Iterator[tuple[float, float, float]]:
        """Yield each run's start and end, and for how long the means have been gathered by then."""
        width, origin = self.model.bin, self.model.frame.origin
        assert origin
        offset = (origin - datetime(1970, 1, 1)).total_seconds()  # as the readings' bins count
        opened = math.ceil((end + offset - EDGE) / width - 1) * width - offset if width else end
        for begin, stop in pairwise(sorted({start, max(opened, start), end})):
            count = math.ceil((stop - begin) / (RUN_STEPS * self.model.step))
            for first, last in pairwise(np.linspace(begin, stop, count + 1).tolist()):
                yield first, last, first - opened

    def _run(
        self, states: Array, parameters: dict[str, Array], start: float, end: float, gathered: float
    ) -> None:
        """Carry (entry, member) in place. The means are left alone unless `gathered` is zero or more."""
        model, column, space, members = self.model, self.model.column, self.space, states.shape[1]
        count = math.ceil((end - start) / model.step - 1e-9) or 1
        step = (end - start) / count
        elapsed = step * (np.arange(count) + 0.5)
        processes = np.exp(-elapsed[:, None, None] / self.memories) * states[space.random]
        forcing = Forcing(model, start + elapsed, parameters, processes)
        fields = np.zeros((self.shape[0] + 1, column.levels, members))  # the last is the light
        now, speed = fields[:-1], np.zeros((column.levels + 1, members))
        now[:] = states[space.now].reshape(now.shape)
        speed[: space.speed.stop - space.speed.start] = states[space.speed]
        tracers = now[self.shape[0] - len(column.tracers) :]
        np.maximum(tracers, 0, out=tracers)

        if column.physics:
            physics = Physics(model, self.seawater, self.bulk, forcing, now[2:4], now[:2], speed)
        else:
            given = each_step(np.maximum(forcing(column.mixing.diffusivity, FACES), 0), *speed.shape)
        sources = Sources(model, forcing, fields) if self.has_sources else None
        transport = TracerTransport(model, forcing, tracers)
        total = now / 2
        for number in range(count):
            if sources:
                sources.step(number, step)
            if column.physics:
                physics.step(number, step)
            transport.step(number, step, physics.diffusivity if column.physics else given(number))
            if gathered >= 0:
                total += now

        if gathered >= 0:
            integral = step * (total - now / 2).reshape(-1, members)
            states[space.seen] = (gathered * states[space.seen] + integral) / (gathered + end - start)
        states[space.now] = now.reshape(-1, members)
        states[space.random] *= np.exp((start - end) / self.memories)
        states[space.speed] = speed[: space.speed.stop - space.speed.start]

    def _rows(self, profiles: Array) -> Array:
        """Return the states that have had these profiles (row, variable, level) for a while."""
        rows = self.zeros(len(profiles))
        rows[:, self.space.now] = rows[:, self.space.seen] = profiles.reshape(len(profiles), -1)
        return rows

    def _on_budget(self, rows: Array) -> Array:
        """Return rows whose heat is all their own, as a start's is."""
        if self.model.learns_heat_bias:
            rows[:, self.space.budget] = self._mean_temperature(rows.T)[:, None]
        return rows

    def first_guess(self, parameters: Array, time: float) -> Array:
        columns = dict(zip(self.parameters, parameters.T, strict=True))
        return self._on_budget(self._rows(self.model.first_profiles(columns, time, len(parameters))))

    def first_members(self, parameters: Array, time: float, rng: np.random.Generator) -> Array:
        states = self.first_guess(parameters, time)
        states[:, self.space.random] = rng.standard_normal((len(states), len(self.sizes))) * self.sizes
        return states

    def noise_basis(self, count: int) -> Array:
        return self._rows(error_shapes(self.model, self.model.typical_profiles(), count))

    def noise_around(self, state: Array, count: int) -> Array:
        return self._rows(error_shapes(self.model, state[self.space.now].reshape(self.shape), count))

    def perturbations(self) -> Array:
        return self._on_budget(self.noise_basis(SHAPES))

    def random_forcing(self) -> Array:
        rows = self.zeros(len(self.sizes))
        rows[:, self.space.random] = np.diag(self.sizes) * np.sqrt(2 / self.memories)
        return rows

    def stable_step(self, batch: Batch, time: float) -> float:
        return math.inf

    def euler_step(self, start: Array, batch: Batch, time: float, step: float, out: Array) -> None:
        raise TypeError("a column has implicit steps, and no rate")

    def galerkin_projection(self, batch: Batch, tests: Array, time: float) -> Array:
        raise TypeError("a column has implicit steps, and no rate")
