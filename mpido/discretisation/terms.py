"""The parts that a model on a grid is written in. `GridDynamics` compiles them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from mpido.arrays import Array
from mpido.discretisation.grid import Grid, Stagger
from mpido.discretisation.stencil import Stencil
from mpido.dynamics.collocation_samples import MISFIT
from mpido.formulas import Formula

# Central advection leaves grid noise undamped, and upwinding is not linear in the modes. This fourth
# derivative has half the strength of third-order upwinding at the typical speed.
FILTER_STRENGTH = 1 / 24


class Field(NamedTuple):
    """An unknown. Its rate is its inverse mass times the sum of the terms that feed it."""

    name: str
    stagger: Stagger
    inverse_mass: Array  # zero where the value is given or there is no water
    scale: float  # a typical size, which weighs it against the other fields
    initial: Formula
    non_negative: bool = False
    weight: float | Array = 1.0  # of each point in the inner product
    usable: Array | None = None  # the points that sensors may read, if not the usual ones
    maps: Mapping[str, Array] = {}  # what formulas may know of each point, besides x and y
    hidden: bool = False  # a part of the method, which is neither read nor mapped
    aloof: bool = False  # only aloof fields feed it, each point its own, and at rates that are uniform


class Linear(NamedTuple):
    """Feeds a field with a stencil of the state."""

    into: str
    stencil: Stencil
    oscillates: bool = False  # it damps nothing, and `Equations.waves` or `paces` bounds its step
    fast: bool = False  # a semi-implicit step takes it implicitly


class Product(NamedTuple):
    """Feeds fields with stencils of left * right, such as the divergence of a flux.

    Every stencil reaches the four nearest points at most. Those in `into` act on the product, by any name.
    """

    left: Stencil
    right: Stencil
    into: Mapping[str, Stencil]
    points: Array | None = None  # the only ones that it feeds, which lie close together


class Pointwise(NamedTuple):
    """Feeds fields with formulas of some stencils of the state, the parameters, x, y and t."""

    stagger: Stagger
    inputs: Mapping[str, Stencil]
    into: Mapping[str, Formula]
    linearise: bool = False
    maps: Mapping[str, Array] = {}  # further values of each point that the formulas may use
    misfit: float = MISFIT  # that a parabola across the spread may have
    points: Array | None = None  # the only ones that it feeds, if they are few


class Forcing(NamedTuple):
    """Feeds some points of a field with formula * weights * clock(t). The formula does not use the state."""

    into: str
    points: Array
    formula: Formula
    known: Mapping[str, Array]  # at the points
    weights: Array
    clock: Callable[[float], Array | float] | None = None
    fast: bool = False  # it balances fast terms, and so must go with them


class RandomField(NamedTuple):
    """Shapes that Wiener processes drive, `strength` being a share of the field's scale per root of time."""

    shapes: Callable[[], Mapping[str, Array]]
    strength: float


class Edge(NamedTuple):
    """Sets field[targets] = factor * field[sources] + gain * value, value being a formula at `positions`."""

    field: str
    targets: Array
    sources: Array
    factor: float
    gain: float = 0.0
    value: Formula = Formula(0)
    positions: Array = np.zeros((2, 1))


Term = Linear | Product | Pointwise


@dataclass
class Equations:
    """A model, or a part of one. Parts add."""

    fields: list[Field] = field(default_factory=list)
    terms: list[Term] = field(default_factory=list)
    edges: list[Edge] = field(default_factory=list)
    # Each takes a count, and returns about so many smooth shapes (shape, point) for one or more fields.
    shapes: list[Callable[[int], Mapping[str, Array]]] = field(default_factory=list)
    forcings: list[Forcing] = field(default_factory=list)
    imposed: list[Forcing] = field(default_factory=list)  # their sum is the value of points that cannot move
    random: list[RandomField] = field(default_factory=list)
    waves: list[float] = field(default_factory=list)  # the highest frequencies, which must stay stable
    slow_waves: list[float] = field(default_factory=list)  # those that no step takes implicitly
    other_flows: list[str] = field(default_factory=list)  # besides the first, each by its field along x
    paces: list[float] = field(default_factory=list)  # frequencies that must be followed accurately
    viscosities: list[float] = field(default_factory=list)  # of the fields that nothing else damps, all alike

    def __add__(self, other: "Equations") -> "Equations":
        return Equations(*(getattr(self, part) + getattr(other, part) for part in self.__dataclass_fields__))


def as_fast(equations: Equations) -> Equations:
    """Return the equations with their linear terms and their forcing marked as fast."""
    terms = [term._replace(fast=True) if isinstance(term, Linear) else term for term in equations.terms]
    return replace(equations, terms=terms, forcings=[own._replace(fast=True) for own in equations.forcings])


def product_of(a: Formula, b: Formula) -> Formula:
    return Formula(0) if 0 in (a.constant, b.constant) else Formula("a * b").substitute({"a": a, "b": b})


def fixed_values(formula: Formula, grid: Grid, stagger: Stagger, maps: Mapping[str, Array]) -> Array | None:
    """Return a formula at each point, if it depends on the place alone."""
    known = {**maps, **dict(zip("xy", grid.positions(stagger), strict=True))}
    return np.broadcast_to(formula.evaluate(known), grid.size) if formula.names <= known.keys() else None


def pointwise(
    into: Field, template: str, coefficients: Mapping[str, Formula], inputs: Mapping[str, Stencil]
) -> Pointwise:
    """Return the term that a template makes of some formulas and stencils, whatever names those use."""
    used, prefix = {name for formula in coefficients.values() for name in formula.names}, "operand_"
    while any(name.startswith(prefix) for name in used):
        prefix += "_"
    formula = Formula(template).substitute({**coefficients, **{n: Formula(prefix + n) for n in inputs}})
    operands = {prefix + name: stencil for name, stencil in inputs.items()}
    return Pointwise(into.stagger, operands, {into.name: formula}, maps=into.maps)


def scaled(coefficient: Formula, into: Field, stencil: Stencil, oscillates: bool = False) -> Sequence[Term]:
    """Return the term coefficient * stencil, in its fastest form."""
    if coefficient.constant is not None:
        return [Linear(into.name, coefficient.constant * stencil, oscillates)] if coefficient.constant else []
    if (values := fixed_values(coefficient, stencil.grid, into.stagger, into.maps)) is not None:
        return [Linear(into.name, np.where(into.inverse_mass > 0, values, 0) * stencil, oscillates)]
    return [pointwise(into, "c * a", {"c": coefficient}, {"a": stencil})]
