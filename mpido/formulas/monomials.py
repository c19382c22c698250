"""A formula multiplied out, which shows when one is a weighted sum of others."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cache

from mpido.formulas.formula import Formula
from mpido.formulas.tree import Tree, render

MAX_TERMS = 200  # a larger product stays one factor
Terms = dict[tuple[str, ...], float]  # factors, with their coefficient


def monomials(formula: Formula, values: Mapping[str, Formula]) -> Terms:
    """Return the formula as a sum of products, with some names' values filled in.

    A function or a divisor counts as one opaque factor. So formulas may be equal though their terms differ.
    """

    @cache
    def named(name: str) -> Terms:
        return expand(values[name].tree) if name in values else {(name,): 1.0}

    def expand(tree: Tree) -> Terms:
        if isinstance(tree, float):
            return {(): tree}
        if isinstance(tree, str):
            return named(tree)
        if tree.name not in ("+", "-", "*", "/", "negate"):
            return {(render(tree),): 1.0}
        first, second = expand(tree.operands[0]), expand(tree.operands[-1])
        if tree.name == "negate":
            return _product(first, {(): -1.0})
        if tree.name in ("+", "-"):
            sign = 1 if tree.name == "+" else -1
            return {key: first.get(key, 0) + sign * second.get(key, 0) for key in first | second}
        if tree.name == "/":
            number = second.get(()) if len(second) == 1 else None
            second = {(): 1 / number} if number else {(f"1 / ({render(tree.operands[1])})",): 1.0}
        return _product(first, second) if len(first) * len(second) <= MAX_TERMS else {(render(tree),): 1.0}

    return expand(formula.tree)


def _product(first: Terms, second: Terms) -> Terms:
    out: Terms = defaultdict(float)
    for factors, coefficient in first.items():
        for others, other in second.items():
            out[tuple(sorted(factors + others))] += coefficient * other
    return dict(out)
