"""Derivatives and linearity.

SymPy differentiates each smooth operation, and the chain rule joins the pieces. It never sees a whole
formula: it would rewrite one by the rules of complex numbers, in a time that no limit on the text bounds.
"""

import operator
from collections.abc import Collection
from functools import cache

from mpido.formulas.operations import COMPARISONS, RULES
from mpido.formulas.parsing import parse
from mpido.formulas.tree import Operation, Tree, apply, replace

_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_OPERATORS |= {"**": operator.pow, "negate": operator.neg}  # type: ignore[dict-item]

# At a kink these take a finite slope, so that a field at rest has a finite Jacobian.
_SLOPES_WITH_KINKS = {
    "abs": ("sign(a)",),
    "hypot": ("where(hypot(a, b) == 0, 0, a / hypot(a, b))", "where(hypot(a, b) == 0, 0, b / hypot(a, b))"),
}
_CHOOSES_FIRST = {"min": "a <= b", "max": "a >= b"}


@cache
def _partials(name: str) -> tuple[Tree, ...]:
    """Return an operation's derivatives by its operands, which are called a and b."""
    if name in _SLOPES_WITH_KINKS:
        return tuple(map(parse, _SLOPES_WITH_KINKS[name]))
    import sympy

    operands = sympy.symbols("a b")[: RULES[name].arity]
    value = (_OPERATORS.get(name) or getattr(sympy, name))(*operands)
    return tuple(parse(str(sympy.powsimp(value.diff(operand)))) for operand in operands)


def differentiate(tree: Tree, name: str) -> Tree:
    if not isinstance(tree, Operation):
        return float(tree == name)
    if tree.name in COMPARISONS or tree.name in ("sign", "floor"):
        return 0.0
    slopes = [differentiate(operand, name) for operand in tree.operands]
    operands = dict(zip("ab", tree.operands, strict=False))
    if tree.name == "where":
        return _tidily("where", tree.operands[0], *slopes[1:])
    if tree.name in _CHOOSES_FIRST:
        return _tidily("where", replace(parse(_CHOOSES_FIRST[tree.name]), operands), *slopes)
    total: Tree = 0.0
    for index, slope in enumerate(slopes):
        if slope != 0.0:
            partial = replace(_partials(tree.name)[index], operands, _tidily)
            if tree.name == "**" and index == 1:  # a**b log(a) tends to 0 with a
                partial = _tidily("where", apply("==", tree, 0.0), 0.0, partial)
            total = _tidily("+", total, _tidily("*", partial, slope))
    return total


def _tidily(name: str, *operands: Tree) -> Tree:
    """Apply an operation, leaving out the zeros and ones that differentiation makes."""
    match name, *operands:
        case ("*", 0.0, _) | ("*", _, 0.0):
            return 0.0
        case ("**", _, 0.0):
            return 1.0
        case ("+", 0.0, kept) | ("+", kept, 0.0) | ("*", 1.0, kept) | ("*" | "/" | "**", kept, 1.0):
            return kept
        case ("*", -1.0, kept) | ("*", kept, -1.0):
            return apply("negate", kept)
        case ("where", _, then, otherwise) if then == otherwise:
            return then
    return apply(name, *operands)


NONLINEAR = 2


def degree(tree: Tree, names: Collection[str]) -> int:
    """Return 0 if the tree is free of the names, 1 if it is written as affine in them, and else NONLINEAR."""
    if not isinstance(tree, Operation):
        return int(tree in names)
    degrees = [degree(operand, names) for operand in tree.operands]
    if tree.name == "*":
        return min(sum(degrees), NONLINEAR)
    if (
        tree.name in ("+", "-", "negate")
        or (tree.name == "/" and not degrees[1])
        or (tree.name == "where" and not degrees[0])
        or (tree.name == "**" and tree.operands[1] == 1.0)
    ):
        return max(degrees)
    return NONLINEAR if any(degrees) else 0
