"""From users' text to a tree. Python's parser finds the structure; nothing is ever run."""

import ast
import difflib
import math
import re
import warnings
from collections.abc import Callable
from functools import reduce

from mpido.formulas.operations import FUNCTIONS
from mpido.formulas.tree import Operation, Tree, apply, leaves

MAX_LENGTH = 4000
MAX_DEPTH = 100
MAX_EXPONENT = 100
MAX_NESTED_POWERS = 4

_TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep (each term of a sum adds a level)"
_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+(?:_[0-9]+)*\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    r"|(?P<name>[^\W\d]\w*)|(?P<sign>\*\*|[<>=!]=|[-+*/^%(),<>])|(?P<other>\S)"
)
_TYPESET = str.maketrans(
    {"\N{MINUS SIGN}": "-", "\N{MULTIPLICATION SIGN}": "*", "\N{MIDDLE DOT}": "*"}
    | {"\N{SUPERSCRIPT TWO}": "^2 ", "\N{SUPERSCRIPT THREE}": "^3 "}
)
_ARITHMETIC = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**"}
_COMPARISONS = {ast.Lt: "<", ast.LtE: "<=", ast.Eq: "==", ast.NotEq: "!="}
_REVERSED = {ast.Gt: "<", ast.GtE: "<="}
_SYNONYMS = {"ln": "log", "arcsin": "asin", "arccos": "acos", "arctan": "atan", "arctan2": "atan2"}
_SHORTHANDS: dict[str, Callable[[Tree], Tree]] = {
    "radians": lambda angle: apply("*", angle, math.pi / 180),
    "degrees": lambda angle: apply("*", angle, 180 / math.pi),
    "log10": lambda value: apply("/", apply("log", value), math.log(10)),
    "step": lambda value: apply("<=", 0.0, value),
}


def parse(text: str) -> Tree:
    """Return the tree of a formula, or raise ValueError with the cause."""
    if len(text) > MAX_LENGTH:
        raise ValueError(f"it is longer than {MAX_LENGTH} characters")
    source, atoms = _disguise(text)
    if not source:
        raise ValueError("it is empty")
    try:
        with warnings.catch_warnings(action="ignore"):
            syntax = ast.parse(source, mode="eval").body
    except (RecursionError, MemoryError):
        raise ValueError(_TOO_DEEP) from None
    except SyntaxError as error:
        if "too many nested" in error.msg:
            raise ValueError(_TOO_DEEP) from None
        if source.count("(") != source.count(")"):
            raise ValueError("its brackets do not match") from None
        raise ValueError("an operator or a value is missing (write 2 * x, not 2x)") from None
    tree = _Reader(atoms).read(syntax, 0)
    check(tree)
    return tree


def check(tree: Tree) -> None:
    """Refuse a tree whose numbers, depth or powers are out of bounds."""
    if isinstance(tree, Operation) and tree.depth > MAX_DEPTH:
        raise ValueError(_TOO_DEEP)
    _powers(tree)
    if not all(isinstance(leaf, str) or math.isfinite(leaf) for leaf in leaves(tree)):
        raise ValueError("a number in it is undefined or too large")


def _powers(tree: Tree) -> tuple[int, float]:
    """Return how deeply powers nest and the greatest product of their exponents, both within the limits."""
    if not isinstance(tree, Operation):
        return 0, 1.0
    inner = [_powers(operand) for operand in tree.operands]
    nesting, exponent = max(pair[0] for pair in inner), max(pair[1] for pair in inner)
    if tree.name == "**":
        nesting += 1
        if isinstance(tree.operands[1], float):
            exponent = _checked_exponent(exponent * tree.operands[1])
    if nesting > MAX_NESTED_POWERS:
        raise ValueError(f"it nests more than {MAX_NESTED_POWERS} powers")
    return nesting, exponent


def _checked_exponent(exponent: float) -> float:
    if abs(exponent) > MAX_EXPONENT:
        raise ValueError(f"it raises to a power beyond {MAX_EXPONENT}")
    return abs(exponent)


def _disguise(text: str) -> tuple[str, dict[str, float | str]]:
    """Swap each name and number for a placeholder, so that `lambda` and `007` mean what they say."""
    words: list[str] = []
    atoms: dict[str, float | str] = {}
    for token in _TOKEN.finditer(text.translate(_TYPESET)):
        word = token.group()
        if token.lastgroup == "other":
            raise ValueError(f"{word!r} has no meaning in a formula")
        if token.lastgroup == "sign" or word in ("and", "or", "not"):
            words.append("**" if word == "^" else word)
        else:
            words.append(f"atom{len(atoms)}")
            atoms[words[-1]] = float(word) if token.lastgroup == "number" else word
    return " ".join(words), atoms


class _Reader:
    """The whitelist: any syntax that is not named here is refused."""

    def __init__(self, atoms: dict[str, float | str]) -> None:
        self.atoms = atoms

    def read(self, node: ast.expr, depth: int) -> Tree:
        if depth > MAX_DEPTH:
            raise ValueError(_TOO_DEEP)

        def each(*nodes: ast.expr) -> list[Tree]:
            return [self.read(inner, depth + 1) for inner in nodes]

        match node:
            case ast.Name(placeholder):
                return math.pi if self.atoms[placeholder] == "pi" else self.atoms[placeholder]
            case ast.UnaryOp(ast.UAdd(), operand):
                return each(operand)[0]
            case ast.UnaryOp(ast.USub(), operand):
                return apply("negate", *each(operand))
            case ast.UnaryOp(ast.Not(), operand):
                return apply("==", *each(operand), 0.0)
            case ast.BinOp(left, ast.Mod(), right):
                value, period = each(left, right)
                return apply("-", value, apply("*", period, apply("floor", apply("/", value, period))))
            case ast.BinOp(left, sign, right) if type(sign) in _ARITHMETIC:
                first, second = each(left, right)
                if isinstance(sign, ast.Pow) and isinstance(second, float):
                    _checked_exponent(second)
                return apply(_ARITHMETIC[type(sign)], first, second)
            case ast.Compare(left, signs, others):
                sides = each(left, *others)
                return _fold("min", list(map(_compare, signs, sides, sides[1:])))
            case ast.BoolOp(sign, values):
                truths = [apply("!=", value, 0.0) for value in each(*values)]
                return _fold("min" if isinstance(sign, ast.And) else "max", truths)
            case ast.Call(ast.Name(placeholder), arguments, []) if isinstance(self.atoms[placeholder], str):
                return _call(str(self.atoms[placeholder]), each(*arguments))
            case ast.Call():
                raise ValueError("an operator is missing before a bracket (write 2 * (x + 1))")
            case ast.Tuple():
                raise ValueError("it has a comma outside a function, or empty brackets (write 0.5, not 0,5)")
        raise ValueError("only numbers, names, arithmetic, comparisons and functions are allowed")


def _fold(name: str, operands: list[Tree]) -> Tree:
    return reduce(lambda first, second: apply(name, first, second), operands)


def _compare(sign: ast.cmpop, left: Tree, right: Tree) -> Tree:
    if type(sign) in _REVERSED:
        return apply(_REVERSED[type(sign)], right, left)
    return apply(_COMPARISONS[type(sign)], left, right)


def _call(written: str, arguments: list[Tree]) -> Tree:
    name = _SYNONYMS.get(written.lower(), written.lower())
    known = sorted([*FUNCTIONS, *_SHORTHANDS])
    if name not in known:
        close = difflib.get_close_matches(name, known, n=1)
        hint = f"did you mean {close[0]}?" if close else f"the functions are {', '.join(known)}"
        raise ValueError(f"{written[:40]!r} is not a function; {hint}")
    if name in ("min", "max") and len(arguments) > 2:
        return _fold(name, arguments)
    arity = FUNCTIONS[name].arity if name in FUNCTIONS else 1
    if len(arguments) != arity:
        raise ValueError(f"{written} takes {arity} argument{'s' * (arity > 1)}, not {len(arguments)}")
    return apply(name, *arguments) if name in FUNCTIONS else _SHORTHANDS[name](*arguments)
