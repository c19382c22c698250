"""The formula that the rest of mpido handles."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mpido.arrays import Array
from mpido.formulas.calculus import NONLINEAR, degree, differentiate
from mpido.formulas.operations import RULES
from mpido.formulas.parsing import check, parse
from mpido.formulas.tree import Tree, names_in, render, replace


@dataclass(frozen=True, init=False, repr=False)
class Formula:
    """A number, or an expression in named values. Bad text raises ValueError.

    Two formulas are equal when they differ only in spelling, such as `x^2` and `x ** 2.0`.
    """

    tree: Tree
    text: str = field(compare=False)

    def __init__(self, source: "str | float | Formula") -> None:
        if isinstance(source, Formula):
            self.__setstate__(source.__getstate__())
            return
        if isinstance(source, bool) or not isinstance(source, str | Real):
            raise ValueError(f"a formula is a number or text, not {type(source).__name__}")
        text = str(source).strip()
        with _blaming(text):
            tree = parse(text)
            if not isinstance(source, str) and not isinstance(tree, float):
                raise ValueError("it is not a finite number")
        self.__setstate__((tree, text))

    def __getstate__(self) -> tuple[Tree, str]:
        return self.tree, self.text

    def __setstate__(self, state: tuple[Tree, str]) -> None:
        self.__dict__["tree"], self.__dict__["text"] = state

    def __repr__(self) -> str:
        return f"Formula({self.text!r})"

    def __str__(self) -> str:
        return self.text

    @cached_property
    def names(self) -> frozenset[str]:
        """The names whose values it needs."""
        return names_in(self.tree)

    @property
    def constant(self) -> float | None:
        """Its value, if it needs no names."""
        return self.tree if isinstance(self.tree, float) else None

    def substitute(self, mapping: Mapping[str, "Formula | float"]) -> "Formula":
        """Put formulas or numbers in the place of names, all at once. The limits hold for the result."""
        trees = {name: Formula(mapping[name]).tree for name in self.names if name in mapping}
        if not trees:
            return self
        with _blaming(self.text, f" with {', '.join(sorted(trees))} filled in"):
            tree = replace(self.tree, trees)
            check(tree)
            return _from_tree(parse(render(tree)))

    def derivative(self, name: str) -> "Formula":
        with _blaming(self.text, f", differentiated by {name}"):
            return _from_tree(differentiate(self.tree, name))

    def is_linear_in(self, names: Iterable[str]) -> bool:
        """Say whether it is written as affine in these names jointly. Terms are not cancelled first."""
        return degree(self.tree, frozenset(names)) < NONLINEAR

    def evaluate(self, values: Mapping[str, ArrayLike]) -> Array:
        """Return a new array, broadcast over the names it needs, with NaN where it is undefined."""
        if missing := sorted(name for name in self.names if name not in values):
            with _blaming(self.text):
                raise ValueError(f"there is no value for {', '.join(missing)}")
        arrays = {name: np.asarray(values[name], dtype=float) for name in self.names}
        with np.errstate(all="ignore"):
            result = self._on_arrays(arrays)
        return np.where(np.isfinite(result), result, np.nan)

    @cached_property
    def _on_arrays(self) -> Callable[[Mapping[str, Array]], Any]:
        return _closure(self.tree)


def _from_tree(tree: Tree) -> Formula:
    formula = Formula.__new__(Formula)
    formula.__setstate__((tree, render(tree)))
    return formula


def _closure(tree: Tree) -> Callable[[Mapping[str, Array]], Any]:
    if isinstance(tree, float):
        return lambda values: tree
    if isinstance(tree, str):
        return lambda values: values[tree]
    function, operands = RULES[tree.name].on_arrays, [_closure(operand) for operand in tree.operands]
    return lambda values: function(*[operand(values) for operand in operands])


@contextmanager
def _blaming(text: str, circumstance: str = "") -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        shown = text if len(text) <= 60 else f"{text[:57]}..."
        raise ValueError(f"formula {shown!r}{circumstance}: {error}") from None
