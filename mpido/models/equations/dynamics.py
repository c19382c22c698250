"""A `System` behind the dynamics interface.

The rate is evaluated at a fixed set of coefficients and fitted by a quadratic in them. That is exact for
quadratic equations. While it fits others poorly, and the modes are few, `CollocationSamples` serve instead.
"""

from functools import cache

import numpy as np

from mpido.arrays import Array
from mpido.dynamics.collocation_samples import CURVED_MODES, MISFIT
from mpido.dynamics.interface import Batch, Dynamics
from mpido.dynamics.state_space import VectorSpace
from mpido.kernels.pairs import pair_count, pair_indices
from mpido.models.equations.solver import Solver
from mpido.parallel.communicator import SOLO, Communicator

TURN_PER_STEP = 0.25  # radians of the fastest motion: with no grid error to hide behind, accuracy sets it
POWER_ITERATIONS = 6
SMOOTHING_SWEEPS = 20
EACH_PERTURBED, SMOOTH_SHAPES = 10_000, 60  # a larger state is perturbed by smooth shapes


@cache
def design(rows: int) -> tuple[Array, Array]:
    """Return coefficients (node, row), and the map (pair, node) from values there to the best quadratic."""
    half = np.random.default_rng(rows).standard_normal((pair_count(rows) + rows, rows - 1))
    half = half @ np.linalg.inv(np.linalg.cholesky(half.T @ half / len(half))).T
    nodes = np.column_stack([np.ones(2 * len(half)), np.vstack([half, -half])])
    first, second = pair_indices(rows)
    return nodes, np.linalg.pinv(nodes[:, first] * nodes[:, second])


def _smoothed(fields: Array, positions: Array) -> Array:
    """Return fields (field, entry) averaged over their neighbours, with the same overall size."""
    from scipy.spatial import KDTree

    nearest = KDTree(positions).query(positions, min(1 + 2 * positions.shape[1], len(positions)))[1]
    out = fields.T
    for _ in range(SMOOTHING_SWEEPS):
        out = sum(out[column] for column in nearest.T) / nearest.shape[1]
    return out.T * (fields.std() / out.std())


class SystemDynamics(Dynamics):
    """Every process holds the whole state, which only the first counts; they share out the samples."""

    space: VectorSpace
    sampling = False
    slow_step = 0.0  # the coefficients move at every step

    def __init__(self, solver: Solver, ranks: Communicator = SOLO) -> None:
        self.solver, self.parameters, self.non_negative = solver, solver.parameters, solver.positive
        self.system = system = solver.system
        self.variables, self.time_scale = tuple(system.variables), system.time_scale
        self.scale = system.scales
        self.length = system.size // len(self.variables)
        self.space = VectorSpace(self.variables, self.scale, ranks, system.positions, system.periods)

    def _rate(self, states: Array, parameters: Array, time: float) -> Array:
        return self.system.total_rate(states, self.solver.columns(parameters), time)

    def _pairs(self, batch: Batch, time: float) -> Array:
        samples = batch.collocation() if batch.collocation and self.sampling else None
        nodes, fit = (samples.nodes, samples.fit) if samples else design(len(batch.fields))
        return fit @ self._rate(nodes @ batch.fields, nodes @ batch.parameters, time)

    def review(self, batch: Batch, time: float) -> None:
        self.sampling, rows = False, len(batch.fields)
        if rows <= 1 + CURVED_MODES:
            (nodes, fit), (first, second) = design(rows), pair_indices(rows)
            rates = self._rate(nodes @ batch.fields, nodes @ batch.parameters, time) / self.scale
            rates -= rates.mean(axis=0)
            error = rates - (nodes[:, first] * nodes[:, second]) @ (fit @ rates)
            self.sampling = not np.linalg.norm(error) <= MISFIT * np.linalg.norm(rates)

    def euler_step(self, start: Array, batch: Batch, time: float, step: float, out: Array) -> None:
        if batch.is_expansion:
            out[:] = start + step * batch.moments @ self._pairs(batch, time)
        else:
            out[:] = start + step * self._rate(batch.fields, batch.parameters, time)

    def galerkin_projection(self, batch: Batch, tests: Array, time: float) -> Array:
        return (tests * self.space.weights) @ self._pairs(batch, time).T

    def stable_step(self, batch: Batch, time: float) -> float:
        states, parameters = batch.fields, batch.parameters
        if batch.is_expansion:
            nodes = design(len(states))[0][:: len(states)]
            states, parameters = nodes @ states, nodes @ parameters
        rate, nudge = self._rate(states, parameters, time), 1e-6 * self.scale
        direction, growth = np.sin(np.arange(1.0, self.system.size + 1) ** 2) * np.ones_like(states), 1.0
        for _ in range(POWER_ITERATIONS):
            direction /= np.linalg.norm(direction, axis=1, keepdims=True) + 1e-300
            direction = (self._rate(states + nudge * direction, parameters, time) - rate) / nudge
            growth *= np.linalg.norm(direction, axis=1) ** (1 / POWER_ITERATIONS)
        fastest = np.nan_to_num(np.max(growth), nan=np.inf)
        return TURN_PER_STEP / self.space.communicator.max(max(float(fastest), 1 / self.time_scale))

    def first_guess(self, parameters: Array, time: float) -> Array:
        return self.system.first_guess(self.solver.columns(parameters), len(parameters))

    def perturbations(self) -> Array:
        return np.diag(self.scale) if self.system.size <= EACH_PERTURBED else self.noise_basis(SMOOTH_SHAPES)

    def perturb(self, size: float, count: int, rng: np.random.Generator) -> Array:
        """Each entry has its own error. On a plane or in a volume they are smooth, as a solver needs."""
        errors = size * rng.standard_normal((count, self.system.size))
        if len(self.space.axes) > 1:
            errors = _smoothed(errors.reshape(-1, self.length), self.space.positions).reshape(errors.shape)
        return errors * self.scale

    def draw_forcing(self, count: int, rng: np.random.Generator) -> Array:
        sizes = np.broadcast_to(np.asarray(self.system.noise, float), self.system.size)
        rows = self.zeros(count if len(forced := np.flatnonzero(sizes)) else 0)
        rows[:, forced] = sizes[forced] * rng.standard_normal((len(rows), len(forced)))
        return rows

    def noise_basis(self, count: int) -> Array:
        """Return the longest cosines along each variable: all of them, for a short one."""
        count = min(count, self.length)
        waves = np.cos(np.pi / self.length * np.outer(np.arange(count), np.arange(self.length) + 0.5))
        waves /= np.sqrt(count * (waves**2).mean(axis=1, keepdims=True))
        return np.kron(np.eye(len(self.variables)), waves) * self.scale

    def random_forcing(self) -> Array:
        sizes = np.broadcast_to(np.asarray(self.system.noise, float), self.system.size)
        rows = self.zeros(len(forced := np.flatnonzero(sizes)))
        rows[np.arange(len(forced)), forced] = sizes[forced]
        return rows


class MemberDynamics(SystemDynamics):
    """For members and particles, which are each carried by themselves."""

    carries_members = True

    def carry(self, states: Array, parameters: Array, start: float, end: float) -> Array:
        return self.solver.carry(states, parameters, start, end, self.space.communicator)

    def stable_step(self, batch: Batch, time: float) -> float:
        return np.inf

    def forcing_interval(self, parameters: Array, time: float) -> float:
        if self.system.step:
            return self.time_scale / 2
        with np.errstate(all="ignore"):
            return 2 * super().stable_step(Batch(self.first_guess(parameters, time), parameters), time)
