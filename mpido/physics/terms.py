"""The parts that a model on a grid is written in. `GridDynamics` compiles them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mpido.arrays import Array
from mpido.formulas import Formula
from mpido.grid.grid import Place
from mpido.grid.stencil import Stencil


class Field(NamedTuple):
    """An unknown. Its rate is its mobility times the sum of the terms that feed it."""

    name: str
    place: Place
    mobility: Array  # zero where the value is given or there is no water
    scale: float  # a typical size, which weighs it against the other fields
    initial: Formula
    non_negative: bool = False


class Linear(NamedTuple):
    """Feeds a field with a stencil of the state."""

    into: str
    stencil: Stencil


class Product(NamedTuple):
    """Feeds fields with stencils of left * right, such as the divergence of a flux.

    Every stencil reaches the four nearest points at most. Those in `into` act on the product, by any name.
    """

    left: Stencil
    right: Stencil
    into: Mapping[str, Stencil]


class Pointwise(NamedTuple):
    """Feeds fields with formulas of some stencils of the state, the parameters, x, y and t."""

    place: Place
    inputs: Mapping[str, Stencil]
    into: Mapping[str, Formula]
    linearise: bool = False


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

    def __add__(self, other: "Equations") -> "Equations":
        return Equations(*(getattr(self, part) + getattr(other, part) for part in self.__dataclass_fields__))


def scaled(coefficient: Formula, into: Field, stencil: Stencil) -> Sequence[Term]:
    """Return the term coefficient * stencil, in its fastest form."""
    if coefficient.constant is not None:
        return [Linear(into.name, coefficient.constant * stencil)] if coefficient.constant else []
    operand = "operand"
    while operand in coefficient.names:
        operand += "_"
    formula = Formula("a * b").substitute({"a": coefficient, "b": Formula(operand)})
    return [Pointwise(into.place, {operand: stencil}, {into.name: formula})]
