"""Steps that gravity waves do not bound."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ocean.member import Sea

from mpido.dynamics.interface import Batch
from mpido.dynamics.stepping import Stepper

TIDES = {"tides": {"M2": {"amplitude": 0.5}, "K1": {"amplitude": 0.3}}}


def explicit(sea):
    sea.dynamics.split = False
    return sea


def test_depth_does_not_shorten_the_step():
    seas = [
        Sea([1e5, 4e4], 4e3, {"depth": depth, "coriolis": 1e-4, "boundaries": {"west": TIDES}})
        for depth in (40, 4000)
    ]
    shallow, deep = (sea.run(2e4).dynamics.stable_step(sea.member, 2e4) for sea in seas)
    assert deep == shallow > 50 * 4e3 / np.sqrt(9.81 * 4000)


@settings(max_examples=6)
@given(
    st.floats(0.3, 3),
    st.floats(10, 3000),
    st.sampled_from([{}, {"layer": "reduced_gravity", "reduced_gravity": 3}]),
)
def test_the_implicit_rate_is_the_rate_where_it_leads(ripple, step, layer):
    sides = {"west": TIDES | {"eta": 0.1}, "south": {"eta": 0.2}, "east": {"u": 0.1}, "north": TIDES}
    ocean = {
        "depth": f"50 + 60 * sin({ripple} * x / 1000 + y * y / 1e7)",
        "coriolis": 1e-4,
        "boundaries": sides,
    }
    sea = Sea([2e4, 1.6e4], 1e3, ocean | layer | {"advection": False})
    dynamics = sea.dynamics
    rows, fast, slow, whole = (dynamics.zeros(1) for _ in range(4))
    rows[:] = np.random.default_rng(0).normal(size=rows.shape) * (dynamics.layout.inverse_mass.ravel() > 0)
    dynamics.fast_rate(batch := Batch(rows, sea.member.parameters), 100.0, step, fast)
    rows += step * fast
    dynamics.slow_rate(batch, 100.0, slow)
    dynamics.euler_step(dynamics.zeros(1), batch, 100.0, 1.0, whole)
    np.testing.assert_allclose(slow + fast, whole, atol=1e-11)


def test_it_converges_to_the_explicit_answer_at_third_order():
    ocean = {"depth": "10 + y / 1e3", "coriolis": 1e-4, "drag": {"rate": 2e-4}}
    ocean["boundaries"] = {"west": {"eta": "0.5 * sin(t / 8e3)^4"}, "east": "open"}
    exact, *others = (Sea([6e4, 1.2e4], 2e3, ocean) for _ in range(3))
    Stepper(explicit(exact).dynamics, max_step=20).advance(exact.member, 0, 2e4)
    for sea, step in zip(others, (200, 100), strict=True):
        Stepper(sea.dynamics, max_step=step).advance(sea.member, 0, 2e4)
    long, short = (np.abs(sea["u"] - exact["u"]).max() for sea in others)
    assert np.log2(long / short) > 2.5 and long < 1e-4


def test_a_seiche_is_followed_if_the_start_has_it_or_a_wind_raises_it():
    length, depth = 2e4, 20
    period, ocean = 2 * length / np.sqrt(9.81 * depth), {"depth": depth, "coriolis": 0, "advection": False}
    sea = Sea([length, 2e3], 500, ocean | {"initial": {"eta": f"0.1 * cos(pi * x / {length})"}})
    np.testing.assert_allclose(sea.run(3 * period)["eta"], 0.1 * np.cos(np.pi * sea.x / length), atol=0.002)
    sea = Sea([length, 2e3], 500, ocean | {"wind": {"u": 0.2}})
    tilt = 0.2 / (1025 * 9.81 * depth) * length / 2
    assert sea.run(1.5 * period)["eta"].max() == pytest.approx(2 * tilt, rel=0.12)


def test_a_quick_formula_shortens_the_steps_while_it_acts():
    side = {"eta": "0.1 * exp(-((t - 3e4) / 600)^2)"}
    sea = Sea([1e5, 4e3], 1e3, {"depth": 20, "coriolis": 0, "advection": False, "boundaries": {"west": side}})
    assert sea.dynamics.stable_step(sea.member, 0.0) > 900
    assert sea.run(3.3e4)["eta"].max() == pytest.approx(0.1, rel=0.05)


@pytest.mark.slow
def test_a_tide_that_nearly_drains_a_bay_stays_stable():
    ocean = {"depth": "40 - 38 * min(x / 2e4, 1)", "coriolis": 0, "drag": {"manning": 0.03}}
    ocean["boundaries"] = {"west": {"tides": {"M2": {"amplitude": 1.6, "phase": 90}}}}
    split, plain = (Sea([2.4e4, 4e3], 1e3, ocean) for _ in range(2))
    Stepper(explicit(plain).dynamics, max_step=30).advance(plain.member, 0, 5.6e4)
    np.testing.assert_allclose(split.run(5.6e4)["eta"], plain["eta"], atol=0.02)
