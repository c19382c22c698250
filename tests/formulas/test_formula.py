import math
import pickle
import sys
import time

import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st
from support import call

from mpido.formulas import Formula


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2*x^2", 18),
        ("-x^2 + 1", -8),
        ("2^x^2", 512),
        ("2**-1 * x", 1.5),
        ("12 / x / 2", 2),
        ("x \N{MINUS SIGN} 2\N{MULTIPLICATION SIGN}x\N{SUPERSCRIPT TWO}", -15),
        ("  007 +\n  .5e1 * x ", 22),
        ("SIN(radians(10 * x))", 0.5),
        ("atan2(x, -x) / pi", 0.75),
        ("hypot(x, 4) + log10(100) + ln(exp(x))", 10),
        ("max(1, x, 2) - min(x, 7)", 0),
        ("where(2 < x <= 3, 10, 20)", 10),
        ("where(x > 5 or not x == 3, 10, 20)", 20),
        ("step(x - 3) + step(-x) + (x >= 4)", 1),
        ("-x % 5", 2),
    ],
)
def test_value(text, expected):
    assert Formula(text).evaluate({"x": 3}) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["lambda", "N", "E", "I", "gamma", "S", "in", "None", "exp", "atom0", "µ"])
def test_any_word_is_a_name(name):
    formula = Formula(f"exp({name}) * {name}")
    assert formula.names == {name}
    assert formula.derivative(name).evaluate({name: 1}) == pytest.approx(2 * math.e)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ('__import__("os")', "no meaning"),
        ("__import__(os)", "not a function"),
        ("x.real", "no meaning"),
        ("x[0]", "no meaning"),
        ("(lambda: 1)()", "no meaning"),
        ("x if y else z", "operator or a value is missing"),
        ("2x", "operator or a value is missing"),
        ("2(x + 1)", "operator is missing"),
        ("0,5 * x", "comma"),
        ("max(*x)", "only numbers"),
        ("sqr(x)", "did you mean sqrt"),
        ("sin(x, y)", "takes 1 argument"),
        ("(x + 1", "brackets"),
        (" ", "empty"),
        ("9**9**9", "power beyond 100"),
        ("x^101", "power beyond 100"),
        ("((x^9)^9)^9", "power beyond 100"),
        ("x^x^x^x^x^x", "nests more than 4 powers"),
        ("exp(exp(exp(exp(9))))", "too large"),
        ("9" * 3000, "too large"),
        ("x + 1/0", "undefined"),
        ("(" * 1000 + "x" + ")" * 1000, "nested"),
        ("-" * 3900 + "x", "nested"),
        ("x" + "+x" * 1500, "nested"),
        ("sin(" * 101 + "x" + ")" * 101, "nested"),
        ("x" + " % 2" * 40, "expands"),
        ("x" * 10**6, "longer than 4000"),
        (math.inf, "not a finite number"),
        (math.nan, "not a finite number"),
        (True, "not bool"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refused_at_once(source, cause):
    start = time.process_time()
    with pytest.raises(ValueError, match=cause) as refusal:
        Formula(source)
    assert time.process_time() - start < 1
    assert len(str(refusal.value)) < 300


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*"xy19.e+-*/^%(),<=> ", "sin", "max", "not ", "**"]), max_size=12))
def test_any_text_is_read_or_refused(pieces):
    try:
        formula = Formula("".join(pieces))
    except ValueError as error:
        assert str(error).startswith("formula ")
    else:
        assert formula.substitute({"x": Formula("x")}) == formula


def expressions(leaves, unary, binary):
    def grow(inner):
        return st.builds(str.format, st.sampled_from(unary + binary), inner, inner)

    return st.recursive(st.sampled_from(leaves), grow, max_leaves=8)


SMOOTH = expressions(
    ["x", "y", "0.7"],
    ["-({})", "sin({})", "cos({})", "tanh({})", "atan({})", "({})**3", "exp(sin({}))", "sqrt(1 + ({})**2)"],
    ["({}) + ({})", "({}) - ({})", "({}) * ({})", "({}) / (2 + cos({}))", "(2 + sin({}))**cos({})"],
)


@given(SMOOTH)
def test_derivative_agrees_with_sympy_on_the_whole_formula(text):
    expected = float(sympy.sympify(text).diff("x").subs({"x": 0.3, "y": -1.1}))
    slope = Formula(text).derivative("x")
    assert slope.evaluate({"x": 0.3, "y": -1.1}) == pytest.approx(expected)
    assert Formula(slope.text) == slope


@pytest.mark.parametrize(
    "text",
    [
        *(f"{name}(x / 2)" for name in ("tan", "asin", "acos", "sinh", "cosh", "log", "log10", "abs")),
        *(f"{name}(x, 1 - x)" for name in ("min", "max", "hypot", "atan2")),
        "where(x < 0.5, x^2, -x) + step(x - 1) + x % 0.5 + sign(x)",
    ],
)
def test_derivative_agrees_with_differences(text):
    formula, x = Formula(text), np.array([0.2, 0.7, 1.3])
    expected = (formula.evaluate({"x": x + 1e-6}) - formula.evaluate({"x": x - 1e-6})) / 2e-6
    np.testing.assert_allclose(formula.derivative("x").evaluate({"x": x}), expected, rtol=1e-7)


@pytest.mark.parametrize("text", ["x^2", "x^n", "abs(x) * x", "hypot(x, 0) * x", "where(x > 0, sqrt(x), 0)"])
def test_a_field_at_rest_has_finite_slopes(text):
    for name in "xn":
        assert Formula(text).derivative(name).evaluate({"x": 0, "n": 2}) == 0


def test_the_deepest_formula_can_be_differentiated_and_pickled():
    slope = pickle.loads(pickle.dumps(Formula("*".join("x" * 100)).derivative("x")))
    assert slope.evaluate({"x": 1}) == 100


@pytest.mark.parametrize(
    ("text", "linear"),
    [
        ("3", True),
        ("sin(t) * (a - 2 * b) / x + 1", True),
        ("where(x < 1, a, -b)", True),
        ("a * b", False),
        ("x / a", False),
        ("step(a)", False),
        ("where(a < 1, a, b)", False),
        ("abs(a)", False),
    ],
)
def test_linearity_is_joint(text, linear):
    assert Formula(text).is_linear_in(["a", "b"]) is linear


def test_substitution_is_simultaneous_and_keeps_precedence():
    swapped = Formula("a^2 - b").substitute({"a": Formula("-b"), "b": Formula("a - 1"), "other": 1})
    assert swapped.evaluate({"a": 5, "b": 3}) == 5
    assert Formula("a^2 + pi").substitute({"a": -2}).constant == 4 + math.pi
    assert Formula("where(k > 0, x / k, 0)").substitute({"k": 0}).constant == 0


def test_substitution_keeps_the_limits():
    with pytest.raises(ValueError, match="with n filled in: it raises to a power"):
        Formula("x^n").substitute({"n": 1e9})
    formula = Formula("x + x")
    with pytest.raises(ValueError, match=r"longer than|expands"):
        for _ in range(5):
            formula = formula.substitute({"x": formula})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("text", ["log(x)", "1 / (x + 1)", "x^0.5", "max(sqrt(x), 0)", "step(log(x))"])
def test_undefined_is_nan(text):
    assert np.isnan(Formula(text).evaluate({"x": [-1, 1]})).tolist() == [True, False]


def test_evaluation_broadcasts_and_copies():
    x = np.arange(3.0)
    assert Formula("x * y").evaluate({"x": x, "y": [[1], [2]], "z": "unused"}).shape == (2, 3)
    assert not np.shares_memory(Formula("x").evaluate({"x": x}), x)
    with pytest.raises(ValueError, match="no value for y"):
        Formula("x * y").evaluate({"x": x})


def test_a_formula_is_a_value():
    formula = Formula("x^2")
    formula.evaluate({"x": 1})
    assert {formula, Formula("x ** 2.0"), pickle.loads(pickle.dumps(formula))} == {formula}
    assert (formula.text, formula.constant, Formula(np.float64(0.1)).constant) == ("x^2", None, 0.1)
    with pytest.raises(AttributeError):
        formula.text = "y"


def test_reading_and_evaluating_load_no_heavy_library():
    script = (
        "import sys; from mpido.formulas import *; Formula('x^2').evaluate({'x': 1}); print(*sys.modules)"
    )
    assert not {"sympy", "numba"} & set(call(sys.executable, "-c", script).stdout.split())
