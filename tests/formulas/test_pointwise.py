import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mpido.formulas import Formula, compile_pointwise
from mpido.formulas.operations import FUNCTIONS
from mpido.formulas.pointwise import write_source

NAMES = (["N", "out"], ["lambda", "t"], ["x", "y"])
GROWTH = "lambda * N * (1 - N) * exp(-(x - 3)^2 - (y - 3)^2) * sin(t / 0.7) - out * (1 - exp(-N))"


def check_against_numpy(kernel, formulas, rows=5, points=37):
    rng = np.random.default_rng(0)
    arrays = [rng.normal(size=shape) for shape in [(2, rows, points), (2, rows), (2, points)]]
    out = np.empty((len(formulas), rows, points))
    kernel(*arrays, out)
    values = dict(zip(np.ravel(NAMES), [*arrays[0], *arrays[1][:, :, None], *arrays[2]], strict=True))
    for formula, result in zip(formulas, out, strict=True):
        expected = np.broadcast_to(formula.evaluate(values), result.shape)
        np.testing.assert_allclose(result, expected, rtol=1e-10, atol=1e-12, err_msg=formula.text)


def test_every_operation_agrees_with_numpy():
    texts = [f"{name}({', '.join(['N', 'x', 't'][: rule.arity])})" for name, rule in FUNCTIONS.items()]
    texts += ["2", "t", "x", "N^-2", "N^0.5", "N^-1.5", "N^t", "N / 0", "1 / x / t / N", GROWTH]
    texts += ["max(log(N), x)", "min(x, log(N))", "where(log(N) < 0, x, t)", "N == N", "x != t", "x <= t"]
    formulas = [Formula(text) for text in texts]
    check_against_numpy(compile_pointwise(formulas, *NAMES), formulas)


@settings(max_examples=100)
@given(
    st.recursive(
        st.sampled_from(["N", "out", "lambda", "t", "x", "y", "3", "0.7"]),
        lambda inner: st.builds(
            str.format,
            st.sampled_from(["{}+{}", "{}-{}", "{}*{}", "{}/cosh(x+{})", "({})*-({})"]),
            inner,
            inner,
        ),
        max_leaves=10,
    )
)
def test_regrouping_keeps_the_value(text):
    formulas, scope = [Formula(text)], {"np": np, "math": np, "nan": np.nan, "inf": np.inf}
    exec(write_source(formulas, *NAMES), scope)
    check_against_numpy(scope["kernel"], formulas, rows=2, points=3)


def test_the_inner_loop_holds_only_what_varies_and_holds_it_once():
    source = write_source([Formula(GROWTH), Formula(GROWTH).derivative("N")], *NAMES)
    inner = source.rpartition("for point")[2]
    assert re.findall(r"\w+\.\w+\(", inner) == ["elementary.exp("]
    assert source.count("math.exp(") == source.count("math.sin(") == 1
    assert "lambda" not in source


def test_the_inner_loop_is_vectorised_and_compiled_once():
    kernel = compile_pointwise([Formula("tanh(N) + log(N) * exp(out)")], *NAMES)
    assert re.search(r"fdiv [a-z ]*<\d+ x double>", kernel.inspect_llvm(kernel.signatures[0]))
    assert compile_pointwise([Formula("tanh(N)+log(N)*exp(out)")], *NAMES) is kernel
    with pytest.raises(ValueError, match="shapes"):
        kernel(np.zeros((2, 3, 4)), np.zeros((2, 3)), np.zeros((2, 5)), np.zeros((1, 3, 4)))


def test_our_own_functions_are_right_over_the_whole_range_of_floats():
    formulas = [Formula(f"{name}(v)") for name in ("exp", "tanh", "log")]
    sizes = np.concatenate(
        [np.geomspace(5e-324, 1e308, 5000), np.linspace(0, 750, 5001), np.linspace(0, 3, 5001)]
    )
    v = np.concatenate([sizes, -sizes, [np.nan, np.inf, -np.inf, 709.78, 709.79]])
    out, none = np.empty((3, 1, v.size)), np.empty((0, 0))
    compile_pointwise(formulas, ["v"], [], [])(v.reshape(1, 1, -1), none, none, out)
    for formula, result in zip(formulas, out[:, 0], strict=True):
        np.testing.assert_allclose(result, formula.evaluate({"v": v}), rtol=1e-15, atol=1e-323)


def test_an_unknown_name_is_named():
    with pytest.raises(ValueError, match="no value for q"):
        compile_pointwise([Formula("N * q")], *NAMES)
