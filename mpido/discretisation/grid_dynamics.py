"""Equations on a grid, behind the dynamics interface."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache, partial

import numpy as np

from mpido.arrays import Array, kept_if_small
from mpido.discretisation.compiled import EdgeRules, RowLayout, polynomial_passes
from mpido.discretisation.forcing import ForcingTerm
from mpido.discretisation.grid import GHOSTS, Grid, X
from mpido.discretisation.grid_space import GridSpace
from mpido.discretisation.local_quadratics import parameter_rows
from mpido.discretisation.pressure import PressureProjection
from mpido.discretisation.redistribution import Redistribution
from mpido.discretisation.scattered import pointwise_term
from mpido.discretisation.stencil import Stencil
from mpido.discretisation.terms import Equations, Linear, Pointwise, Product
from mpido.dynamics.interface import Batch, Dynamics
from mpido.dynamics.runge_kutta import STABLE_RADIUS, diffusive_step
from mpido.dynamics.semi_implicit import SLOW_DECAY, SLOW_RADIUS
from mpido.kernels.speeds import fastest

PERTURBATION_SHAPES = 100
LEAST_COARSE_CELLS = 60  # across a grid that is still worth spinning up on
MOST_WHOLE_CELLS = 200_000  # of a grid that every rank may hold whole
MOST_CACHED_CELLS = 20_000  # of a grid on which a mean and its modes stay in cache together
TURN_PER_STEP = 0.25  # radians of a motion that must be followed accurately


class GridDynamics(Dynamics):
    """The first two fields are the flow along x and y, which `_pressure` may constrain.

    `write` gives the equations on any grid, so that the model can make a coarser copy of itself.
    """

    may_drop_moments = True

    def __init__(
        self, grid: Grid, write: Callable[[Grid], Equations], parameters: Sequence[str], time_scale: float
    ) -> None:
        self.grid, self.write, self.parameters, self.time_scale = grid, write, tuple(parameters), time_scale
        self.equations = equations = write(grid)
        self.layout = layout = RowLayout(grid, equations.fields)
        self.variables = tuple(field.name for field in equations.fields if not field.hidden)
        self.non_negative = tuple(field.name for field in equations.fields if field.non_negative)
        self.polynomial, *self.patches = polynomial_passes(layout, equations.terms)
        self.pointwise = [
            pointwise_term(layout, t, parameters) for t in equations.terms if isinstance(t, Pointwise)
        ]
        self.edges = EdgeRules(layout, equations.edges, parameters)
        # A projection needs only the given flows through the edges, and no ghosts.
        self._through = EdgeRules(layout, [edge for edge in equations.edges if not edge.factor], parameters)
        self.forcings = [ForcingTerm(layout, term, parameters) for term in equations.forcings]
        self.imposed = [ForcingTerm(layout, term, parameters, imposed=True) for term in equations.imposed]
        self.projection, wet = self._pressure()
        self.advects = any(isinstance(term, Product) for term in equations.terms)
        self.linear = not self.advects and not any(len(term.formulas.curved) for term in self.pointwise)

        inverse_mass = layout.inverse_mass
        weights = [np.broadcast_to(field.weight / field.scale**2, grid.size) for field in equations.fields]
        rate_weights = ((inverse_mass > 0) * np.array(weights) / np.prod(grid.cells)).ravel()
        # With the points' masses in the inner product, the projection is orthogonal.
        state_weights = rate_weights / np.where(inverse_mass > 0, inverse_mass, 1).ravel()
        self.space: GridSpace = self._space(state_weights, wet)
        damping = dict.fromkeys(layout.fields, Stencil(grid, {}))
        for term in equations.terms:
            if isinstance(term, Linear) and not term.oscillates and not (term.fast and self.split):
                damping[term.into] += term.stencil
        self._damping = inverse_mass * [stencil.norm() for stencil in damping.values()]
        self._linear_decay = float(self._damping.max())
        is_viscous = len(equations.viscosities) == len(equations.fields)
        if is_viscous and not any(term.stencils for term in self.pointwise):
            self.diffusion = 8 * equations.viscosities[0] / grid.spacing**2
        self._tests = self.zeros(0)
        # The count of members follows the rank, and each of these holds its members twice over.
        self._redistribution = lru_cache(1)(partial(Redistribution, grid, fields=len(layout.fields)))
        if self.projection and not (self.pointwise or self.forcings):
            self.members_at_once = self.projection.at_once
        if self.projection and MOST_CACHED_CELLS < math.prod(grid.cells) <= MOST_WHOLE_CELLS:
            # Close members magnify an iterative solver's error, and any kink in a boundary's formula.
            is_smooth = all(edge.value.is_linear_in(parameters) for edge in equations.edges)
            # A rank holds only the forcings of its own points, and all ranks must answer alike.
            has_more = grid.communicator.max(len(self.pointwise) + len(self.forcings) + len(self.imposed))
            self.prefers_members = self.projection.direct and is_smooth and not has_more

    def _space(self, weights: Array, wet: Array) -> GridSpace:
        return GridSpace(self.grid, self.layout, weights, wet)

    def _pressure(self) -> tuple[PressureProjection | None, Array]:
        """Return what keeps the flow divergence-free, if anything does, and which cells hold water."""
        inverse_mass = np.array([field.inverse_mass for field in self.equations.fields[:2]])
        projection = PressureProjection(self.grid, inverse_mass)
        return projection, projection.wet

    def euler_step(self, start: Array, batch: Batch, time: float, step: float, out: Array) -> None:
        self.polynomial.euler_step(start, batch, step, out)
        for patch in self.patches:
            patch.euler_step(out, batch, step, out)
        for term in self.pointwise:
            term.add(batch, time, step, out)
        for forcing in self.forcings:
            forcing.add(batch, time, step, out)

    def galerkin_projection(self, batch: Batch, tests: Array, time: float) -> Array:
        room = self._tests if self._tests.shape == tests.shape else self.zeros(len(tests))
        rate_weights = self.space.weights * self.layout.inverse_mass.ravel()
        self._tests, tests = kept_if_small(room), np.multiply(tests, rate_weights, out=room)
        out = self.polynomial.galerkin_projection(batch.fields, tests)
        out = sum((patch.galerkin_projection(batch.fields, tests) for patch in self.patches), out)
        return sum((term.galerkin_projection(batch, tests, time) for term in self.pointwise), out)

    def constrain(self, batch: Batch, time: float | None) -> None:
        """As in `Dynamics`; without a time, the boundary values are zero."""
        self._through.apply(batch, time)
        for term in self.imposed:
            batch.fields[:, term.entries] = 0
        for term in self.imposed if time is not None else ():
            term.add(batch, time or 0.0, 1.0, batch.fields)
        if self.projection:
            self.projection.project(batch.fields)
        self.grid.exchange(batch.fields)
        self.edges.apply(batch, time)

    def constrain_combinations(self, members: Batch, time: float) -> None:
        """Under linear boundaries they need no projection, but rows from a checkpoint lack their ghosts."""
        if self.prefers_members:
            self._fill_ghosts(members, time)
        else:
            self.constrain(members, time)

    def review(self, batch: Batch, time: float) -> None:
        for term in self.pointwise:
            term.review(batch, time)

    def _decay(self, batch: Batch, time: float) -> float:
        if not self.pointwise:
            return self._linear_decay
        damping = self._damping.copy()
        by_field = dict(zip(self.layout.fields, damping, strict=True))
        for term in self.pointwise:
            term.add_stiffness(batch, time, self.ensemble_ranks, by_field)
        return float(damping.max())

    def _speed(self, batch: Batch) -> float:
        """Return the greatest |u| + |v| on this rank, or the flow's scale if that is more."""
        grid, (lines, count) = self.grid, self.grid.owned_shape
        speeds, room = [self.equations.fields[X].scale], np.empty((2, count))
        for name in (self.equations.fields[X].name, *self.equations.other_flows) if self.advects else ():
            block = self.layout.starts[name] + grid.run.start + GHOSTS, grid.size, lines, grid.stride, count
            speeds.append(fastest(batch.fields, tuple(map(int, block)), batch.reach, room))
        return np.max(speeds)

    def stable_step(self, batch: Batch, time: float) -> float:
        grid, equations = self.grid, self.equations
        waves = (0 if self.split else sum(equations.waves)) + sum(equations.slow_waves)
        own = np.array([self._speed(batch), self._decay(batch, time), waves, max(equations.paces, default=0)])
        own[np.isnan(own)] = np.inf
        # Each is the greatest of all ranks before they are combined, or the step would depend on the split.
        speed, decay, waves, pace = self.ensemble_ranks.maxima(grid.communicator.maxima(own))
        frequency = speed / grid.spacing + waves + pace
        # The waves that travel fastest are twice as long as those that decay fastest.
        rate = np.max([decay, np.hypot(frequency, decay / 2)])
        if self.diffusion:
            rate = STABLE_RADIUS / np.float64(diffusive_step(frequency, self.diffusion))
        if self.split:
            rate = STABLE_RADIUS * np.max([decay / SLOW_DECAY, np.hypot(frequency, decay / 2) / SLOW_RADIUS])
        return float(STABLE_RADIUS / np.maximum(rate, pace * STABLE_RADIUS / TURN_PER_STEP))

    def first_guess(self, parameters: Array, time: float) -> Array:
        rows = self.zeros(len(parameters))
        for field in self.equations.fields:
            entries, points = self.space.entries(field.name)
            maps = {name: values[entries % self.grid.size] for name, values in field.maps.items()}
            known = {**maps, **points, "t": time}
            rows[:, entries] = parameter_rows(field.initial, self.parameters, parameters, False, known)
        self.constrain(Batch(rows, parameters), time)
        return rows

    def _rows_of(self, shapes: Mapping[str, Array]) -> Array:
        """Return a family of shapes as rows whose random sum has unit norm a field."""
        rows = self.zeros(len(next(iter(shapes.values()))))
        for name, values in shapes.items():
            own = self.layout.whole(name)
            np.multiply(values, self.layout.inverse_mass.ravel()[own], out=rows[:, own])
        for start in range(0, len(rows), 10):
            self.constrain(Batch(rows[start : start + 10], np.zeros(0)), None)
        squares = np.einsum("ij,ij,j->", rows, rows, self.space.weights)
        rows *= np.sqrt(len(shapes) / (self.grid.communicator.sum(np.array([squares]))[0] or 1))
        return rows

    def _joined(self, families: list[Array]) -> Array:
        """Stack rows, and empty the list as they are copied: untouched zeros take no memory."""
        if len(families) == 1:
            return families[0]
        out, end = self.zeros(total := sum(map(len, families))), total
        while families:
            out[end - len(families[-1]) : end] = families[-1]
            end -= len(families.pop())
        return out

    def noise_basis(self, count: int) -> Array:
        return self._joined([self._rows_of(make(count)) for make in self.equations.shapes])

    def random_forcing(self) -> Array:
        driven = (field for field in self.equations.random if field.strength)
        return self._joined([self._rows_of(field.shapes()) * field.strength for field in driven])

    def perturbations(self) -> Array:
        return self.noise_basis(PERTURBATION_SHAPES)

    @contextmanager
    def ensemble_parallel(self, members: Batch) -> Iterator[tuple[Dynamics, Batch]]:
        """On a small grid, ranks that share every member would spend their time on messages."""
        ranks, count = self.grid.communicator, len(members.fields)
        if members.is_expansion or not 1 < ranks.size <= count or not self._alone:
            yield self, members
            return
        spread, alone, share = self._redistribution(count), self._alone, ranks.share(count)
        mine = Batch(alone.zeros(share.stop - share.start), members.parameters[share])
        parts = np.ascontiguousarray(self.space.owned_view(members.fields)[0])
        whole = alone.space.owned_view(mine.fields)[0]
        whole[:] = spread.out(parts).reshape(whole.shape)
        alone._fill_ghosts(mine)
        yield alone, mine
        spread.whole[:] = whole.reshape(spread.whole.shape)
        spread.back(parts)
        self.space.owned_view(members.fields)[0][:] = parts
        self._fill_ghosts(members)

    @cached_property
    def _alone(self) -> "GridDynamics | None":
        direct = self.projection and self.projection.direct
        # `self.edges` holds only this rank's, and all ranks must answer alike.
        steady = not self.imposed and not any("t" in edge.value.names for edge in self.equations.edges)
        if not (direct and steady) or np.prod(self.grid.cells) > MOST_WHOLE_CELLS:
            return None
        alone = GridDynamics(self.grid.unsplit(), self.write, self.parameters, self.time_scale)
        alone.ensemble_ranks = self.grid.communicator
        return alone

    def _fill_ghosts(self, batch: Batch, time: float = 0.0) -> None:
        self.grid.exchange(batch.fields)
        self.edges.apply(batch, time)

    def coarsened(self) -> tuple[Dynamics, Callable[[Array], Array]] | None:
        if min(self.grid.cells) < 2 * LEAST_COARSE_CELLS or (grid := self.grid.halved()) is None:
            return None
        coarse = GridDynamics(grid, self.write, self.parameters, self.time_scale)

        def refine(rows: Array) -> Array:
            out = self.zeros(len(rows))
            for field in self.equations.fields:
                entries, points = self.space.entries(field.name)
                weights = coarse.space.bilinear(field.name, points)
                out[:, entries] = rows[:, coarse.layout.whole(field.name)] @ weights.T
            return out

        return coarse, refine
