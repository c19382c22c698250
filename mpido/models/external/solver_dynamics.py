"""A user's solver behind the dynamics interface."""

import math
from collections.abc import Mapping
from itertools import product

import numpy as np
from scipy.linalg import block_diag

from mpido.arrays import Array
from mpido.dynamics.interface import Batch, Dynamics
from mpido.models.equations.dynamics import MemberDynamics
from mpido.models.equations.solver import Solver
from mpido.models.external.member_runs import MemberRuns
from mpido.models.external.space import FileSpace

KICK_SHAPES = 40  # for each field
MOST_WAVES = 12  # half waves along one direction
VERTICAL_EASE = 0.7  # of a half wave in depth, against one across the map: errors are layered
QUIETEST = 0.05  # the least variation of a layer, as a share of the field's
LAYERS = 50
# For a first state that is uniform, in mpido's units.
USUAL_SCALES = {"temperature": 1.0, "salinity": 0.1, "u": 0.1, "v": 0.1, "eta": 0.1}


class CarriedByProgram(Dynamics):
    """What the two kinds of restart file have in common."""

    carries_members = True
    runs: MemberRuns
    known: Mapping[str, float]

    def carry(self, states: Array, parameters: Array, start: float, end: float) -> Array:
        assert states.shape[1] == 1, "a member has one file, so it can have no copies"
        columns = {name: np.full((len(parameters), 1), value) for name, value in self.known.items()}
        columns |= dict(zip(self.parameters, parameters.T[:, :, None], strict=True))
        return self.runs.carry(states[:, 0].T, columns, start, end).T[:, None]

    def stable_step(self, batch: Batch, time: float) -> float:
        return math.inf


class VectorProgramDynamics(CarriedByProgram, MemberDynamics):
    """For a file of plain vectors. All but the carrying is that of a `System` with a step."""

    def __init__(self, runs: MemberRuns, solver: Solver) -> None:
        MemberDynamics.__init__(self, solver, runs.ranks)
        self.runs, self.known, self.member_files = runs, solver.known, runs.files


class FieldProgramDynamics(CarriedByProgram):
    """For a file of fields on a grid. `first` is the first state's row."""

    space: FileSpace

    def __init__(
        self,
        runs: MemberRuns,
        space: FileSpace,
        first: Array,
        scales: Mapping[str, float],
        known: Mapping[str, float],
        parameters: tuple[str, ...],
        time_scale: float,
    ) -> None:
        self.runs, self.member_files = runs, runs.files
        self.space, self.variables = space, tuple(space.parts)
        self.first, self.scales = first, scales
        self.known, self.parameters, self.time_scale = known, parameters, time_scale
        bounds = {name: runs.restart.bounds[field.label] for name, field in space.geometry.fields.items()}
        self.non_negative = tuple(name for name, (least, _) in bounds.items() if least == 0)

    def euler_step(self, start: Array, batch: Batch, time: float, step: float, out: Array) -> None:
        raise NotImplementedError("a program gives no rate")

    def galerkin_projection(self, batch: Batch, tests: Array, time: float) -> Array:
        raise NotImplementedError("a program gives no rate")

    def first_guess(self, parameters: Array, time: float) -> Array:
        return np.tile(self.first, (len(parameters), 1))

    def perturbations(self) -> Array:
        return self.noise_basis(KICK_SHAPES)

    def perturb(self, size: float, count: int, rng: np.random.Generator) -> Array:
        """As the default, but spread evenly, and with one field's shapes in memory at a time."""
        rows = self.zeros(count)
        for name, part in self.space.parts.items():
            shapes = self._shapes(name, KICK_SHAPES)
            rows[:, part] = size * even_draws(count, len(shapes), rng) @ shapes
        return rows

    def noise_basis(self, count: int) -> Array:
        return block_diag(*(self._shapes(name, count) for name in self.variables))

    def _shapes(self, name: str, count: int) -> Array:
        """Return smooth errors of one field, which are larger in the layers where it varies more."""
        entries, places = self.space.entries(name)
        return self.scales[name] * by_layer(self.first[entries], places) * smooth_shapes(places, count)


def even_draws(count: int, size: int, rng: np.random.Generator) -> Array:
    """Return (draw, coordinate), like standard normals, but centred and at right angles to each other.

    A few independent ones would crowd into some directions by chance. A lone draw is simply normal.
    """
    draws = rng.standard_normal((count, size))
    if count == 1:
        return draws
    axes, _, turns = np.linalg.svd(draws - draws.mean(axis=0), full_matrices=False)
    rank = min(count - 1, size)
    return np.sqrt(count * size / rank) * axes[:, :rank] @ turns[:rank]


def field_scale(name: str, values: Array) -> float:
    """Return the typical size of a field's variations, from its values in the first state."""
    size = float(np.abs(values).max())
    if values.std() > 1e-6 * size:
        return float(values.std())
    return USUAL_SCALES.get(name, size or 1.0)


def smooth_shapes(places: Mapping[str, Array], count: int) -> Array:
    """Return up to `count` rows (shape, point), whose sum with standard normal weights has a size of one."""
    fractions, waves, ease = [], [], []
    for axis, values in places.items():
        distinct, numbers = np.unique(values, return_inverse=True)
        # Models put their levels where the water varies, so depth is counted in levels.
        along = numbers if axis == "depth" else values - distinct[0]
        fractions.append(along / (along.max() or 1))
        waves.append(range(min(len(distinct), MOST_WAVES)))
        ease.append(VERTICAL_EASE if axis == "depth" else 1.0)
    numbers = np.array(list(product(*waves)))
    lengths = np.linalg.norm(numbers * ease, axis=1)
    longest = np.argsort(lengths, kind="stable")[:count]
    shapes = np.array([np.cos(np.pi * numbers[k, :, None] * fractions).prod(axis=0) for k in longest])
    shapes /= np.sqrt((1 + lengths[longest, None] ** 2) * (shapes**2).mean(axis=1, keepdims=True))
    return shapes / np.sqrt((shapes**2).sum(axis=0).mean())


def by_layer(values: Array, places: Mapping[str, Array]) -> Array:
    """Return how much a field varies in and around each point's layer, with a mean square of one.

    An error of the thermocline's size would overturn the deep water.
    """
    if "depth" not in places or values.std() <= 1e-6 * np.abs(values).max():
        return np.ones(len(values))
    edges = np.unique(np.quantile(places["depth"], np.linspace(0, 1, LAYERS), method="nearest"))
    _, layers, counts = np.unique(
        edges.searchsorted(places["depth"]), return_inverse=True, return_counts=True
    )
    means = np.bincount(layers, values) / counts
    variances = np.bincount(layers, (values - means[layers]) ** 2) / counts
    steps = np.gradient(means) if len(means) > 1 else 0.0
    sizes = np.sqrt(variances + steps**2 + (QUIETEST * values.std()) ** 2)[layers]
    return sizes / np.sqrt(np.mean(sizes**2))
