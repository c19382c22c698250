"""A formula as a tree of numbers, names and operations."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mpido.formulas.operations import COMPARISONS, FUNCTIONS, RULES

# Derivatives outgrow the formulas they come from, so these are well above the limits on users' text.
MAX_TREE_SIZE = 50_000
MAX_TREE_DEPTH = 250


class Operation(NamedTuple):
    name: str
    operands: tuple[Any, ...]
    size: int
    depth: int


Tree: TypeAlias = float | str | Operation


def apply(name: str, *operands: Tree) -> Tree:
    """Return the tree of one operation, worked out at once if its operands are numbers."""
    if all(isinstance(operand, float) for operand in operands):
        with np.errstate(all="ignore"):
            return float(RULES[name].on_arrays(*operands))
    if name == "where" and isinstance(operands[0], float) and not np.isnan(operands[0]):
        return operands[1] if operands[0] else operands[2]
    inner = [operand for operand in operands if isinstance(operand, Operation)]
    size = 1 + sum(operand.size for operand in inner)
    depth = 1 + max((operand.depth for operand in inner), default=0)
    if size > MAX_TREE_SIZE or depth > MAX_TREE_DEPTH:
        raise ValueError(f"it expands to more than {MAX_TREE_SIZE} operations or {MAX_TREE_DEPTH} levels")
    return Operation(name, operands, size, depth)


def leaves(tree: Tree) -> Iterator[float | str]:
    waiting = [tree]
    while waiting:
        node = waiting.pop()
        if isinstance(node, Operation):
            waiting.extend(node.operands)
        else:
            yield node


def names_in(tree: Tree) -> frozenset[str]:
    return frozenset(leaf for leaf in leaves(tree) if isinstance(leaf, str))


def replace(tree: Tree, trees: Mapping[str, Tree], build: Callable[..., Tree] = apply) -> Tree:
    """Put trees in the place of names, all at once."""
    if isinstance(tree, Operation):
        return build(tree.name, *[replace(operand, trees, build) for operand in tree.operands])
    return trees.get(tree, tree) if isinstance(tree, str) else tree


_BINDING = dict.fromkeys(COMPARISONS, 0) | {"+": 1, "-": 1, "*": 2, "/": 2, "negate": 3, "**": 4}
_TIGHTEST = 5


def render(tree: Tree, least_binding: int = 0) -> str:
    """Return text that parses to the same tree, in brackets if it binds less tightly than asked."""
    if isinstance(tree, str):
        return tree
    if isinstance(tree, float):
        text = repr(tree).removesuffix(".0")
        binding = _BINDING["negate"] if text.startswith("-") else _TIGHTEST
    elif tree.name in FUNCTIONS:
        return f"{tree.name}({', '.join([render(operand) for operand in tree.operands])})"
    elif tree.name == "negate":
        binding = _BINDING["negate"]
        text = f"-{render(tree.operands[0], binding)}"
    else:
        binding = _BINDING[tree.name]
        left = render(tree.operands[0], binding + (tree.name == "**" or tree.name in COMPARISONS))
        right = render(tree.operands[1], binding + 1)
        text = f"{left}**{right}" if tree.name == "**" else f"{left} {tree.name} {right}"
    return f"({text})" if binding < least_binding else text
