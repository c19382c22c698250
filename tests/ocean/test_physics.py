"""The ocean's equations against exact solutions and conservation laws."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ocean.member import Sea

from mpido.discretisation import compiled
from mpido.discretisation.terms import Equations
from mpido.do.expansion import Expansion
from mpido.dynamics.interface import Batch
from mpido.kernels.taps import GROUP
from mpido.models.ocean import open_sides
from mpido.parallel.communicator import SOLO

G = 9.81
STILL = {"coriolis": 0, "advection": False}
PERIODIC = {"default": "periodic"}
CHANNEL = {"west": "open", "east": "open"}


def rough(a, b):
    """Depths from below 0, which is land, to 110 m."""
    return f"50 + 60 * sin({a} * x / 1000 + y * y / 1e7) * cos({b} * y / 1000)"


def stommel(x, y, r=0.05):
    a, b = -1 / (2 * r) + np.array([1, -1]) * np.hypot(1 / (2 * r), np.pi)
    p = (1 - np.exp(b)) / (np.exp(a) - np.exp(b))
    return np.sin(np.pi * y) * (1 - p * np.exp(a * x) - (1 - p) * np.exp(b * x)) / (r * np.pi)


def test_stommel_gyre_converges_at_second_order():
    assert stommel(0.156, 0.5) == pytest.approx(2.027591, abs=1e-6)
    ocean = {"layer": "rigid_lid", "depth": 1, "density": 1, "coriolis": "y", "drag": {"rate": 0.05}}
    ocean |= {"advection": False, "wind": {"u": "-cos(pi * y)"}, "speed": 0.001}
    errors = []
    for n in (20, 40):
        sea = Sea([1, 1], 1 / n, ocean).run(220)
        x, y = sea.x + 0.5 / n, sea.y + 0.5 / n
        stream = -np.cumsum(sea.at("u", x.ravel(), sea.y.ravel()).reshape(n, n), axis=1) / n
        errors.append(np.abs(stream - stommel(x, y)).max())
    assert np.log2(errors[0] / errors[1]) == pytest.approx(2, abs=0.15)
    assert stream[19, 19] == pytest.approx(1.362963, abs=0.005)
    assert stream.max() == pytest.approx(2.027591, abs=0.025)


@pytest.mark.parametrize("layer", ["free_surface", "rigid_lid", "slab"])
def test_inertial_oscillation_turns_clockwise_in_its_period(layer):
    ocean = {"layer": layer, "depth": 1, "coriolis": 1e-4, "boundaries": PERIODIC, "initial": {"u": 0.1}}
    sea, period = Sea([8e4, 8e4], 1e4, ocean), 2 * np.pi / 1e-4
    for share in (0.25, 1, 3):
        sea.run(share * period)
        np.testing.assert_allclose(sea["u"] + 1j * sea["v"], 0.1 * np.exp(-2j * np.pi * share), atol=1e-4)


def test_a_mesh_rotates_as_its_latitude_says_and_shows_east_and_north():
    ocean = {"layer": "slab", "advection": False, "wind": {"u": 0.1}}
    sea = Sea(None, 5e4, ocean, mesh={"box": [-140, -120, -56, -50], "depth": 10}).run(20_000)
    f = 2 * 7.2921e-5 * np.sin(np.radians(sea.model.map_projection.to_lonlat(sea.x, sea.y)[1]))
    exact = 0.1 / 10250 * (1 - np.exp(-1j * f * 20_000)) / (1j * f)
    assert np.abs(sea.model.map_projection.north_angle(sea.x, sea.y)).max() > 0.1
    np.testing.assert_allclose(sea["u"] + 1j * sea["v"], exact, rtol=0.01)


@pytest.mark.parametrize("gravity", [G, 0.02])
def test_kelvin_wave_keeps_its_shape_at_the_long_wave_speed(gravity):
    c, radius = np.sqrt(gravity * 40), 1e5
    shape = f"0.01 * exp(-y / {radius}) * cos(2 * pi * x / 1e6)"
    ocean = {"depth": 40, "coriolis": c / radius, "advection": False}
    ocean |= {"initial": {"eta": shape, "u": f"{G / c} * {shape}"}}
    ocean |= {"boundaries": {"west": "periodic", "east": "periodic"}}
    ocean |= {} if gravity == G else {"layer": "reduced_gravity", "reduced_gravity": gravity}
    sea = Sea([1e6, 6e5], 2e4, ocean).run(4e5 / c)
    wave = (sea["eta"] * np.exp(2j * np.pi * sea.x / 1e6)).mean(axis=0)
    assert np.angle(wave[0]) / (2 * np.pi) * 1e6 / sea.time == pytest.approx(c, rel=0.005)
    np.testing.assert_allclose(2 * np.abs(wave[:10]), 0.01 * np.exp(-sea.y[0, :10] / radius), rtol=0.02)


@settings(max_examples=5)
@given(st.floats(0.3, 3), st.floats(0.3, 3), st.sampled_from(["wall", {"eta": 0.4}]))
def test_a_lake_at_rest_over_rough_depth_stays_at_rest(a, b, side):
    ocean = {"depth": rough(a, b), "coriolis": 1e-4, "viscosity": 5, "initial": {"eta": 0.4}}
    sea = Sea([2e4, 1.6e4], 1e3, ocean | {"boundaries": {"default": side}}).run(3600)
    wet = sea.dynamics.space.output_grid.wet
    assert np.abs([sea["u"], sea["v"], wet * (sea["eta"] - 0.4)]).max() < 1e-12


@settings(max_examples=5)
@given(st.floats(0.3, 3), st.floats(0.3, 3))
def test_volume_is_conserved_and_a_uniform_tracer_stays_uniform(a, b):
    depth = f"where({rough(a, b)} > 5, {rough(a, b)}, 0)"
    ocean = {"depth": depth, "coriolis": 1e-4, "wind": {"u": 0.3}, "initial": {"eta": "0.5 * x / 2e4"}}
    sea = Sea([2e4, 1.6e4], 1e3, ocean, tracers={"salt": {"initial": 35, "diffusivity": 3}})
    before = sea["eta"].copy()
    sea.run(7200)
    assert np.abs(sea["eta"] - before).max() > 0.05
    assert sea["eta"].sum() == pytest.approx(before.sum(), rel=1e-12)
    np.testing.assert_allclose(sea["salt"][sea.dynamics.space.output_grid.wet], 35, rtol=1e-12)


@settings(max_examples=8)
@given(st.floats(0.3, 3), st.floats(0.3, 3), st.sampled_from(["free_surface", "rigid_lid"]))
def test_rotation_and_pressure_do_no_work(a, b, layer):
    ocean = {"layer": layer, "depth": rough(a, b), "coriolis": "1e-3 * (1 + y / 1e4)", "advection": False}
    sea = Sea([2e4, 1.6e4], 1e3, ocean | {"initial": {"u": "sin(x * y)", "v": "cos(y)", "eta": "sin(x)"}})
    dynamics, rate = sea.dynamics, sea.dynamics.zeros(1)
    dynamics.euler_step(dynamics.zeros(1), sea.member, 0.0, 1.0, rate)
    dynamics.constrain(sea.member._replace(fields=rate), 0.0)
    work = dynamics.space.inner(rate, sea.member.fields).item()
    assert abs(work) < 1e-9 * np.sqrt(sea.energy() * dynamics.space.inner(rate, rate).item())


@pytest.mark.parametrize(
    ("drag", "speed"),
    [
        ({"rate": 1e-3}, 0.2 / (1e-3 * 8e3)),
        ({"linear": "depth / 1e3"}, 0.2 / 8),
        ({"quadratic": 0.02}, np.sqrt(0.2 / 20)),
        ({"manning": 0.05}, np.sqrt(0.2 / 1000 * 2 / (G * 0.05**2))),
    ],
)
def test_each_drag_law_balances_the_wind(drag, speed):
    ocean = {"layer": "slab", "depth": 8, "density": 1000, "drag": drag, "boundaries": {"default": "open"}}
    sea = Sea([4e3, 4e3], 1e3, ocean | STILL | {"wind": {"u": 0.12, "v": -0.16}}).run(4e4)
    np.testing.assert_allclose(sea["u"] + 1j * sea["v"], speed * (0.6 - 0.8j), rtol=1e-4)


def test_wind_between_no_slip_coasts_drives_a_parabola():
    ocean = {"layer": "rigid_lid", "depth": 1, "density": 1, "viscosity": 1, "coasts": "no_slip", **STILL}
    sea = Sea([0.5, 1], 1 / 16, ocean | {"wind": {"u": 8}, "boundaries": CHANNEL}).run(1)
    np.testing.assert_allclose(sea["u"], 4 * sea.y * (1 - sea.y), atol=0.005)


def test_advection_carries_a_vortex_with_the_stream():
    bump = "exp(-((x - {0})^2 + (y - 2)^2) / 0.3)"
    initial = {"u": f"1 - (y - 2) * {bump.format(1.5)}", "v": f"(x - 1.5) * {bump.format(1.5)}"}
    ocean = {"layer": "rigid_lid", "depth": 3, "coriolis": 0, "boundaries": PERIODIC, "initial": initial}
    errors = []
    for spacing in (0.1, 0.05):
        sea = Sea([4, 4], spacing, ocean, tracers={"dye": {"initial": bump.format(1.5)}}).run(0.5)
        moved = np.exp(-((sea.x - 2) ** 2 + (sea.y - 2) ** 2) / 0.3)
        errors.append([np.abs(sea["v"] - (sea.x - 2) * moved).max(), np.abs(sea["dye"] - moved).max()])
    np.testing.assert_allclose(np.log2(np.divide(*errors)), 2, atol=0.2)


def test_waves_leave_through_open_sides():
    ocean = {"depth": 10, **STILL, "boundaries": CHANNEL, "initial": {"eta": "exp(-((x - 5e4) / 1e4)^2)"}}
    sea = Sea([1e5, 4e3], 1e3, ocean)
    before = sea.energy()
    assert sea.run(9e4 / np.sqrt(G * 10)).energy() < 1e-5 * before


def test_a_tide_that_varies_along_the_side_enters_as_a_progressive_wave():
    c, frequency = np.sqrt(G * 10), 2 * np.pi / (12.4206012 * 3600)
    shape = f"0.3 * exp(-y * 1e-4 / {c})"
    tide = {"amplitude": shape, "phase": 40, "u": {"amplitude": f"{G / c} * {shape}", "phase": 40}}
    sides = {"west": {"tides": {"m2": tide}}, "east": "open"}
    sea = Sea([3e5, 4e4], 5e3, {"depth": 10, "coriolis": 1e-4, "advection": False, "boundaries": sides})
    exact = 0.3 * np.exp(-sea.y * 1e-4 / c) * np.cos(frequency * (1.5e5 - sea.x / c) - np.radians(40))
    np.testing.assert_allclose(sea.run(1.5e5)["eta"], exact, atol=0.005)


def test_dated_phases_are_greenwich_lags():
    """S2 peaks at Greenwich noon and midnight, and M2 with it at a new moon, such as the eclipse of 2017."""
    from datetime import datetime

    from mpido.models.ocean.tides import astronomy

    assert np.cos(astronomy("S2", datetime(2020, 3, 5, 12), 45)[1]) == pytest.approx(1, abs=1e-3)
    assert np.sin(astronomy("S2", datetime(2020, 3, 5, 3), 45)[1]) == pytest.approx(1, abs=1e-3)
    moon, sun = (astronomy(name, datetime(2017, 8, 21, 18, 30), 45) for name in ("M2", "S2"))
    assert np.cos(moon[1] - sun[1]) > 0.95  # the true moon strays some degrees from the mean one
    assert moon[2] == pytest.approx(1.03, abs=0.01)  # the nodal factor was near its peak


def test_a_rigid_lid_carries_a_given_flow_over_a_sill_beside_a_closed_lake():
    depth = "where(y < 4e3, 30 - 20 * exp(-((x - 1e4) / 3e3)^2), 10 * (y > 5e3) * (abs(x - 1e4) < 5e3))"
    sides = {"west": {"u": "0.2 * min(t / 1e3, 1)", "tracers": {"dye": 1}}, "east": "open"}
    ocean = {"layer": "rigid_lid", "depth": depth, "coriolis": 0, "boundaries": sides, "wind": {"u": 0.01}}
    sea = Sea([2e4, 8e3], 500, ocean, tracers={"dye": {}}).run(2e5)
    expected = 0.2 * 30 / (30 - 20 * np.exp(-(((sea.x - 1e4) / 3e3) ** 2)))
    np.testing.assert_allclose(sea["u"][:, :8], expected[:, :8], rtol=0.03)
    np.testing.assert_allclose(sea["dye"][:, :8], 1, atol=0.01)
    assert np.abs([sea["u"][:, 9:], sea["dye"][:, 9:]]).max() < 1e-8


def test_a_difference_of_level_drives_a_flow_under_a_rigid_lid():
    sides = {"west": {"eta": "head"}, "east": "open"}
    ocean = {"layer": "rigid_lid", "depth": 10, "drag": {"rate": "r * depth"}, "boundaries": sides, **STILL}
    priors = {"head": {"uniform": [0, 1]}, "r": {"uniform": [0, 1]}}
    sea = Sea([1e4, 4e3], 1e3, ocean, [0.1, 1e-4], parameters=priors).run(2e4)
    np.testing.assert_allclose(sea["u"], G * 0.1 / 1e4 / 1e-3, rtol=1e-6)


def test_water_that_enters_under_a_rigid_lid_pays_for_its_speed():
    """With almost no drag, a head of 1 cm gives Torricelli's speed."""
    sides = {"west": {"eta": 0.01}, "east": "open"}
    ocean = {"layer": "rigid_lid", "depth": 10, "coriolis": 0, "drag": {"rate": 1e-9}, "boundaries": sides}
    np.testing.assert_allclose(Sea([1e4, 4e3], 1e3, ocean).run(3e5)["u"], np.sqrt(2 * G * 0.01), rtol=1e-3)


def test_eddies_draw_no_energy_through_the_open_sides_of_a_rigid_lid():
    start = {"u": "0.3 * sin(y / 2e3 + x / 5e3)", "v": "0.3 * cos(x / 1.5e3)"}
    ocean = {"layer": "rigid_lid", "depth": 10, "coriolis": 0, "boundaries": {"default": "open"}}
    sea = Sea([1.6e4, 1.2e4], 1e3, ocean | {"initial": start})
    before = sea.energy()
    assert max(sea.run(time).energy() for time in np.linspace(2e4, 2e5, 10)) < before


def test_the_loss_at_an_open_side_is_the_same_from_its_own_faces_as_from_the_whole_sea(monkeypatch):
    def rates():
        ocean = {"layer": "rigid_lid", "depth": rough(1, 2), "coriolis": 0, "boundaries": {"default": "open"}}
        dynamics, rng = Sea([1.6e4, 1.2e4], 1e3, ocean).dynamics, np.random.default_rng(0)
        fields, out = dynamics.copy_of(dynamics.noise_basis(3)), dynamics.zeros(6)
        samples = np.vstack([np.ones(500), rng.standard_normal((5, 500))])
        batch = Expansion(fields, np.zeros((6, 0)), samples, 500).batch(SOLO)
        dynamics.review(batch, 0.0)
        dynamics.euler_step(dynamics.zeros(6), batch, 0.0, 1.0, out)
        return out, dynamics.galerkin_projection(batch, fields, 0.0), dynamics._decay(batch, 0.0)

    def everywhere(*arguments, usual=open_sides.entry_loss):
        return Equations(terms=[term._replace(points=None) for term in usual(*arguments).terms])

    scattered = rates()
    monkeypatch.setattr(open_sides, "entry_loss", everywhere)
    for ours, plain in zip(scattered, rates(), strict=True):
        np.testing.assert_allclose(ours, plain, rtol=0, atol=1e-12 * np.abs(plain).max())


def test_passing_the_land_by_changes_no_rate(monkeypatch):
    depth = f"99 * sin(x / 3e3 + y / {1e3 * GROUP}) - 30"  # the land is wider than a group on any processor
    ocean = {"layer": "slab", "coriolis": 1e-4, "viscosity": 50, "depth": depth}
    rng = np.random.default_rng(0)

    def rates():
        dynamics = Sea([9e3, 2e4 * GROUP], 1e3, ocean).dynamics
        rows, out, members = dynamics.zeros(4), dynamics.zeros(4), dynamics.zeros(4)
        rows[:] = np.sin(np.arange(rows.size)).reshape(rows.shape) * (dynamics.space.weights > 0)
        dynamics.euler_step(rows, batch := Batch(rows, np.zeros((4, 0)), True, moments), 0.0, 100.0, out)
        dynamics.euler_step(rows, Batch(*batch[:2]), 0.0, 100.0, members)
        return dynamics.polynomial.program, out, members, dynamics.galerkin_projection(batch, rows, 0.0)

    moments = rng.standard_normal((4, 10))
    program, *found = rates()
    assert 0.2 < np.mean(program.places >= 0) < 0.6 and program.needed.mean() < 0.6
    monkeypatch.setattr(compiled, "_places", lambda _, __, run: (np.r_[run], np.r_[run][::GROUP] - run.start))
    monkeypatch.setattr(compiled, "_needed", lambda *_: np.ones_like(program.needed))
    for mine, expected in zip(found, rates()[1:], strict=True):
        np.testing.assert_allclose(mine, expected, atol=1e-12 * np.abs(expected).max())
