"""Everything that a formula can do, on arrays and inside a compiled loop."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Rule(NamedTuple):
    arity: int
    on_arrays: Callable[..., Any]
    in_loop: str


def _comparison(test: np.ufunc, sign: str) -> Rule:
    """A comparison is 1 or 0, and undefined if either side is."""
    return Rule(
        2,
        lambda a, b: np.where(np.isnan(a) | np.isnan(b), np.nan, test(a, b)),
        f"nan if ({{0}} != {{0}}) | ({{1}} != {{1}}) else 1.0 if {{0}} {sign} {{1}} else 0.0",
    )


def _where(condition: Any, then: Any, otherwise: Any) -> Any:
    return np.where(condition == 0, otherwise, np.where(np.isnan(condition), np.nan, then))


COMPARISONS = {
    "<": _comparison(np.less, "<"),
    "<=": _comparison(np.less_equal, "<="),
    "==": _comparison(np.equal, "=="),
    "!=": _comparison(np.not_equal, "!="),
}
OPERATORS = {
    "+": Rule(2, np.add, "{0} + {1}"),
    "-": Rule(2, np.subtract, "{0} - {1}"),
    "*": Rule(2, np.multiply, "{0} * {1}"),
    "/": Rule(2, np.divide, "{0} / {1}"),
    "**": Rule(2, np.power, "{0} ** {1}"),
    "negate": Rule(1, np.negative, "-{0}"),
}
SMOOTH_FUNCTIONS = {
    name: Rule(1, getattr(np, name), f"math.{name}({{0}})")
    for name in ("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "exp", "log", "sqrt")
} | {"atan2": Rule(2, np.arctan2, "math.atan2({0}, {1})")}
FUNCTIONS = SMOOTH_FUNCTIONS | {
    "abs": Rule(1, np.abs, "abs({0})"),
    "sign": Rule(1, np.sign, "1.0 if {0} > 0 else -1.0 if {0} < 0 else {0}"),
    "floor": Rule(1, np.floor, "np.floor({0})"),
    "min": Rule(2, np.minimum, "{0} if ({0} < {1}) | ({0} != {0}) else {1}"),
    "max": Rule(2, np.maximum, "{0} if ({0} > {1}) | ({0} != {0}) else {1}"),
    "hypot": Rule(2, np.hypot, "math.sqrt({0} * {0} + {1} * {1})"),
    "where": Rule(3, _where, "{2} if {0} == 0 else {1} if {0} == {0} else nan"),
}
RULES = COMPARISONS | OPERATORS | FUNCTIONS
