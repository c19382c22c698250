"""Terms and edge rules, turned into tables for the kernels."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np

from mpido.arrays import Array
from mpido.discretisation.grid import Grid
from mpido.discretisation.local_quadratics import LocalFormulas, parameter_rows
from mpido.discretisation.stencil import Stencil, pack
from mpido.discretisation.terms import Edge, Field, Linear, Pointwise, Product, Term
from mpido.dynamics.interface import Batch
from mpido.kernels import fluxes
from mpido.kernels.compiling import Frequent, kernel
from mpido.kernels.member_pass import MemberPass
from mpido.kernels.pairs import pair_count, pair_scratch
from mpido.kernels.palette import palette_of
from mpido.kernels.quadratics import add_rates, copy_point
from mpido.kernels.simd import LANES, TILE, aligned_zeros, prefetch_line, whole_tiles
from mpido.kernels.taps import GROUP, apply_stencil
from mpido.kernels.thin import pitch
from mpido.parallel.communicator import Communicator

KNOWN_BATCHES = 30  # whose steady boundary values are kept
Span = Any  # of a field's points: a slice, or their numbers if they are scattered


class RowLayout:
    """Where each field lies in a row."""

    def __init__(self, grid: Grid, fields: Sequence[Field]) -> None:
        self.grid, self.fields = grid, {field.name: field for field in fields}
        self.starts = {field.name: k * grid.size for k, field in enumerate(fields)}
        self.inverse_mass = aligned_zeros(len(fields), grid.size)
        self.inverse_mass[:] = [field.inverse_mass * grid.owned for field in fields]

    def whole(self, name: str) -> slice:
        return slice(self.starts[name], self.starts[name] + self.grid.size)


def _of_products(grid: Grid, products: Sequence[Product], name: str) -> Stencil:
    """Return what a field gains from the products, as a stencil on inputs that are named by their numbers."""
    feeding = [(str(k), product.into[name]) for k, product in enumerate(products) if name in product.into]
    return Stencil(grid, {(k, i, j): w for k, into in feeding for (_, i, j), w in into.weights.items()})


def _places(stencils: Sequence[Stencil], is_fed: Array, run: slice) -> tuple[Array, Array]:
    """Return the points whose weights are kept, and a program's `places`.

    A group with no point that is fed keeps none, and one that is like the last shares that one's.
    """
    has_water = is_fed[run].reshape(-1, GROUP).any(axis=1)
    is_new = np.arange(has_water.sum()) == 0
    for weights in (w for stencil in stencils for w in stencil.weights.values() if isinstance(w, np.ndarray)):
        groups = weights[run].reshape(-1, GROUP)[has_water]
        is_new[1:] |= (groups[1:] != groups[:-1]).any(axis=1)
    places = np.full(len(has_water), -1)
    places[has_water] = GROUP * (is_new.cumsum() - 1)
    return (run.start + GROUP * np.flatnonzero(has_water)[is_new, None] + np.arange(GROUP)).ravel(), places


def _needed(grid: Grid, is_fed: Array, run: slice, overlap: int) -> Array:
    is_felt = np.any([np.roll(is_fed, by) for by in (0, -1, 1, -grid.stride, grid.stride)], axis=0)
    return is_felt[run.start - grid.stride :][: run.stop - run.start + overlap].reshape(-1, TILE).any(axis=1)


def _flux_scratch(windows: int, rows: int) -> fluxes.FluxScratch:
    left, right, tests = aligned_zeros(3, rows, fluxes.RUN + LANES)
    return fluxes.FluxScratch(left, right, tests, aligned_zeros(rows, windows + 3 * LANES))


class PolynomialTerms:
    """Linear and product terms in one pass, over the owned points or over those of them that are given.

    With a `count`, the pass feeds only so many fields, and the rows that it writes need no more.
    """

    def __init__(
        self, layout: RowLayout, terms: Sequence[Term], points: Array | None = None, count: int | None = None
    ) -> None:
        grid, nothing = layout.grid, Stencil(layout.grid, {})
        run = grid.run
        fed: float | Array = 1.0
        if points is not None:
            first = points.min() - (points.min() - run.start) % GROUP  # within the whole pass's groups
            run = slice(first, points.max() + 1)
            fed = np.isin(np.arange(grid.size), points).astype(float)
        run = slice(run.start, run.start + whole_tiles(run.stop - run.start, GROUP))
        products = [term for term in terms if isinstance(term, Product)]
        if any(stencil.reach > 1 for p in products for stencil in (p.left, p.right, *p.into.values())):
            raise ValueError("the stencils of a product reach the four nearest points at most")
        linear = [
            sum((term.stencil for term in terms if isinstance(term, Linear) and term.into == name), nothing)
            for name in layout.fields
        ]
        overlap = whole_tiles(2 * grid.stride)
        window = overlap + max(fluxes.CHUNK, whole_tiles(2 * overlap, GROUP))
        divergences = [_of_products(grid, products, name) for name in layout.fields]
        adjoints = [
            sum(((fed * stencil).transposed(name) for name, stencil in p.into.items()), nothing)
            for p in products
        ]
        inverse_mass = fed * layout.inverse_mass[:count]
        kept, places = _places([*linear, *divergences], is_fed := inverse_mass.any(axis=0), run)
        factors = pack([own for product in products for own in (product.left, product.right)], layout.starts)
        self.program = fluxes.Program(
            factors,
            np.array([product.left is product.right for product in products], bool),
            np.array([fluxes.form_of(factors, flux) for flux in range(len(products))], np.int64),
            pack(linear, layout.starts, kept),
            pack(divergences, {str(k): k * window for k in range(len(products))}, kept),
            pack(adjoints, layout.starts),
            palette_of(inverse_mass, run),
            grid.size,
            int(run.start),
            int(run.stop - run.start),
            grid.stride,
            window,
            overlap,
            places,
            _needed(grid, is_fed, run, overlap),
        )
        self._room_for = lru_cache(1)(partial(_flux_scratch, len(products) * window))
        self._euler_step = Frequent(fluxes.euler_step)

    @cached_property
    def _member_pass(self) -> MemberPass:
        return MemberPass(self.program)

    def euler_step(self, start: Array, batch: Batch, step: float, out: Array) -> None:
        if not len(batch.moments):
            self._member_pass.euler_step(start, batch.fields, step, out)
            return
        room, pairs = self._room_for(len(start)), pair_scratch(len(batch.moments), TILE)
        self._euler_step(self.program, start, batch.fields, batch.moments, step, room, pairs, out)

    def galerkin_projection(self, rows: Array, tests: Array) -> Array:
        modes, room = rows[1:], self._room_for(len(rows))  # pairs with the mean are linear, and not used
        out = np.zeros((len(tests), pair_count(len(modes))))
        room = room._replace(left=room.left[1:], right=room.right[1:])
        fluxes.add_tested_fluxes(self.program, modes, tests, room, pair_scratch(len(modes)), out)
        return np.hstack([np.zeros((len(tests), len(rows))), out])


def polynomial_passes(layout: RowLayout, terms: Sequence[Term]) -> list[PolynomialTerms]:
    """Return the pass over the whole grid, and then one for each product that feeds a few points here."""
    owned, passes = layout.grid.owned, []
    whole = [term for term in terms if not isinstance(term, Product) or term.points is None]
    for term in terms:
        if isinstance(term, Product) and term.points is not None and owned[term.points].any():
            passes.append(PolynomialTerms(layout, [term], term.points[owned[term.points]]))
    return [PolynomialTerms(layout, whole), *passes]


class PointwiseTerm:
    """One `Pointwise` term, evaluated a block of points at a time so that its arrays stay in cache."""

    BLOCK = 2048
    TRIAL_NODES = 8
    sampling = False

    def __init__(self, layout: RowLayout, term: Pointwise, parameters: Sequence[str]) -> None:
        self.layout, self.into, self.misfit = layout, list(term.into), term.misfit
        needed = frozenset().union(*(formula.names for formula in term.into.values()))
        inputs = {name: stencil for name, stencil in term.inputs.items() if name in needed}
        self.stencils = list(inputs.values())
        self.columns = [k for k, name in enumerate(parameters) if name in needed]
        names = [*inputs, *(parameters[k] for k in self.columns)]
        non_negative = {name for name, field in layout.fields.items() if field.non_negative}
        floors = [0.0 if name in non_negative else -np.inf for name in names]
        maps = {name: values for name, values in term.maps.items() if name in needed}
        self.formulas = LocalFormulas([*term.into.values()], names, floors, term.linearise, ["x", "y", *maps])
        self.starts = np.array([layout.starts[name] for name in self.into])
        self.inverse_mass = [layout.inverse_mass[list(layout.fields).index(name)] for name in self.into]
        # Formulas are evaluated at a wet point's place and values wherever there is no water, to stay finite.
        self.active = np.any(self.inverse_mass, axis=0)
        self._plan(term, np.vstack([layout.grid.positions(term.stagger), *maps.values()]))

    def _plan(self, term: Pointwise, positions: Array) -> None:
        self.taps, run = pack(self.stencils, self.layout.starts), self.layout.grid.run
        blocks = [slice(at, min(at + self.BLOCK, run.stop)) for at in range(run.start, run.stop, self.BLOCK)]
        self.blocks = [self._block(span, positions) for span in blocks if self.active[span].any()]

    def _block(self, span: Span, positions: Array) -> tuple[Span, Array, int, Array]:
        idle, wet_point = np.flatnonzero(~self.active[span]), int(np.argmax(self.active[span]))
        places = positions[:, span].copy()
        places[:, idle] = places[:, [wet_point]]
        return span, idle, wet_point, places

    def _read(self, rows: Array, span: Span, out: Array) -> None:
        for k in range(len(self.stencils)):
            apply_stencil(self.taps, k, rows, span.start, out.shape[2], out[k])

    def _feed(self, rates: Array, step: float, span: Span, out: Array) -> None:
        add_rates(rates, step, self.layout.inverse_mass, self.starts + span.start, out)

    def _inputs(self, batch: Batch) -> Iterator[tuple[Span, Array, Array]]:
        """Yield each block's span, the formulas' inputs (input, row, point) there, and its places."""
        for span, idle, wet_point, places in self.blocks:
            values = np.empty((len(self.formulas.inputs), len(batch.fields), places.shape[1]))
            self._read(batch.fields, span, values)
            copy_point(values, wet_point, idle)
            values[len(self.stencils) :] = batch.parameters.T[self.columns, :, None]
            yield span, values, places

    def add(self, batch: Batch, time: float, step: float, out: Array) -> None:
        collocation = batch.collocation() if batch.collocation and self.sampling else None
        for span, values, places in self._inputs(batch):
            if collocation:
                rates = self.formulas.sampled_rates(values, collocation, time, places)
            else:
                rates = self.formulas.rates(values, batch, time, places)
            self._feed(rates, step, span, out)

    def galerkin_projection(self, batch: Batch, tests: Array, time: float) -> Array:
        out = np.zeros((len(tests), pair_count(len(batch.fields))))
        collocation = batch.collocation() if batch.collocation and self.sampling else None
        for span, values, places in self._inputs(batch) if len(self.formulas.curved) else ():
            fed = np.array([tests[:, self.layout.whole(name)][:, span] for name in self.into])
            if collocation:
                out += self.formulas.sampled_pairs(values, fed, collocation, time, places)
            else:
                out += self.formulas.galerkin_projection(values, fed, time, places)
        return out

    def review(self, batch: Batch, time: float) -> None:
        """Choose how to follow the formulas across the spread, for the next few steps. Collective."""
        if not (batch.collocation and self.formulas.may_misfit):
            return
        nodes, squares = batch.collocation().nodes, np.zeros((2, len(self.into)))
        trial = nodes[:: max(len(nodes) // self.TRIAL_NODES, 1)]
        for span, values, places in self._inputs(batch):
            squares += self.formulas.misfit(values, trial, time, places) @ self.active[span].astype(float)
        error, change = self.layout.grid.communicator.sum(squares)
        self.sampling = not np.all(error <= self.misfit**2 * change)

    def add_stiffness(
        self, batch: Batch, time: float, ensemble_ranks: Communicator, out: Mapping[str, Array]
    ) -> None:
        """Add to each field a bound, at each point, on the rate at which this term acts."""
        norms = np.array([stencil.norm() for stencil in self.stencils]).reshape(-1, self.layout.grid.size)
        for span, values, places in self._inputs(batch) if self.stencils else ():
            slopes = self.formulas.steepness(values, batch.is_expansion, time, places)[: len(norms)]
            slopes = ensemble_ranks.maxima(slopes)
            for k, name in enumerate(self.into):
                # Only a field's own inputs count at full weight; the others' are put in its units.
                ratios = [self._scale(stencil) / self.layout.fields[name].scale for stencil in self.stencils]
                out[name][span] += self.inverse_mass[k][span] * (ratios @ (slopes[:, k] * norms[:, span]))

    def _scale(self, stencil: Stencil) -> float:
        fields = [self.layout.fields[name] for name, _, _ in stencil.weights]
        return max(0.0 if field.aloof else field.scale for field in fields)


@kernel
def _fill(rows: Array, targets: Array, sources: Array, factors: Array, values: Array) -> None:
    for i in range(len(rows)):
        for k in range(len(targets)):
            prefetch_line(rows, (i + 1) * pitch(rows) + targets[k])
            rows[i, np.uint64(targets[k])] = factors[k] * rows[i, np.uint64(sources[k])] + values[i, k]


class EdgeRules:
    """The values on and beyond the domain's edges, set in the order given."""

    def __init__(self, layout: RowLayout, edges: Sequence[Edge], parameters: Sequence[str]) -> None:
        self.edges, self.parameters = [edge for edge in edges if len(edge.targets)], parameters
        nothing = np.zeros(0, np.int64)
        self.targets = np.concatenate([nothing, *(e.targets + layout.starts[e.field] for e in self.edges)])
        self.sources = np.concatenate([nothing, *(e.sources + layout.starts[e.field] for e in self.edges)])
        self.factors = np.repeat([float(e.factor) for e in self.edges], [len(e.targets) for e in self.edges])
        self.unsteady = any("t" in edge.value.names for edge in self.edges)
        self._known: dict[object, Array] = {}

    def _values(self, batch: Batch, time: float) -> Array:
        expanded = batch.is_expansion
        key = (batch.parameters.shape, batch.parameters.tobytes(), expanded, self.unsteady and time)
        if key not in self._known:
            if self.unsteady or len(self._known) > KNOWN_BATCHES:
                self._known.clear()
            values, at = np.zeros((len(batch.fields), len(self.targets))), 0
            for edge in self.edges:
                if edge.value.constant != 0:
                    known = {"x": edge.positions[0], "y": edge.positions[1], "t": time}
                    rows = parameter_rows(edge.value, self.parameters, batch.parameters, expanded, known)
                    values[:, at : at + len(edge.targets)] = edge.gain * rows
                at += len(edge.targets)
            self._known[key] = values
        return self._known[key]

    def apply(self, batch: Batch, time: float | None) -> None:
        """Set the edges as at `time`, or with zero boundary values if that is None."""
        if not self.edges:
            return
        shape = (len(batch.fields), len(self.targets))
        values = np.zeros(shape) if time is None else self._values(batch, time)
        _fill(batch.fields, self.targets, self.sources, self.factors, values)
