"""The column against exact solutions, published laws and its budgets."""

from datetime import datetime

import gsw
import numpy as np
import pytest
from columns import DAY, carried, dynamics_of, profile
from hypothesis import given, settings
from hypothesis import strategies as st

from mpido.models.column.levels import Levels
from mpido.models.column.seawater import GRAVITY, Seawater, gradients
from mpido.models.column.sun import sunlight

SCHEMES = ["richardson", "kpp", "tke"]
NPZD = {
    "N": {"initial": "0.1 + depth / 50", "source": "(0.1 * D + 0.2 * Z^2 - uptake) / 86400"},
    "P": {"initial": 0.3, "source": "(uptake - grazing) / 86400", "shading": 0.03, "sinking": -1e-5},
    "Z": {"initial": 0.1, "source": "(0.6 * grazing - 0.2 * Z^2) / 86400"},
    "D": {"initial": 0, "source": "(0.4 * grazing - 0.1 * D) / 86400", "sinking": "1e-4 + 1e-6 * depth"},
}


def test_ekman_spiral():
    """The wind rises slowly, which leaves no inertial oscillation."""
    dynamics = dynamics_of(
        {
            "depth": 150,
            "levels": 80,
            "top_cell": 0.05,
            "coriolis": 1e-4,
            "surface": {"stress_u": "0.1 * (1 + tanh(t / 86400 - 6)) / 2"},
            "mixing": {"scheme": "none", "viscosity": 0.01},
        }
    )
    states, levels = carried(dynamics, 14 * DAY), dynamics.model.levels
    current = profile(dynamics, states, "u") + 1j * profile(dynamics, states, "v")
    exact = 0.0976 * np.exp(-0.25j * np.pi - (1 + 1j) * levels.centres / 14.14)
    assert np.abs(current - exact).max() < 0.003 * 0.0976
    assert current @ levels.thickness == pytest.approx(-0.976j, abs=0.002)


@pytest.mark.parametrize("levels", [{"depth": 250}, {"levels": 100, "top_cell": 0.5, "step": 200}])
@pytest.mark.parametrize(("scheme", "within"), [("kpp", 0.15), ("tke", 0.05)])
def test_kato_and_phillips_deepening(scheme, within, levels):
    haline = gsw.beta(gsw.SR_from_SP(35), 20, 0) * gsw.SR_from_SP(1)
    column = {
        "depth": 50,
        "coriolis": 0,
        "salinity": {"initial": f"35 + {1e-4 / (GRAVITY * haline)} * depth"},
        "surface": {"stress_u": 1025 * 0.01**2},
        "mixing": {"scheme": scheme, "viscosity": 1e-6, "diffusivity": 1e-7},
    }
    column |= levels
    dynamics = dynamics_of(column, max_step=column.pop("step", None))
    for time in (DAY / 2, DAY):
        steps = np.diff(profile(dynamics, carried(dynamics, time), "salinity"))
        steepest = dynamics.model.levels.faces[1 + np.argmax(steps / dynamics.model.levels.gaps[1:-1])]
        assert steepest == pytest.approx(1.05 * 0.01 * np.sqrt(time / 0.01), rel=within)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_cooling_deepens_a_layer_at_least_as_its_heat_budget_demands(scheme):
    """Plumes that overshoot may add a fifth or so."""
    column = {"temperature": {"initial": "20 - depth / 50"}, "surface": {"heat_flux": -200}}
    dynamics = dynamics_of(column | {"mixing": {"scheme": scheme}})
    temperature, levels = profile(dynamics, carried(dynamics, 4 * DAY), "temperature"), dynamics.model.levels
    layer = levels.faces[1 + np.argmax(np.diff(temperature) / levels.gaps[1:-1] < -0.015)]
    assert 0.97 < layer / np.sqrt(2 * 50 * 200 * 4 * DAY / dynamics.seawater.heat_capacity) < 1.25


@settings(max_examples=12)
@given(
    st.sampled_from(SCHEMES),
    st.floats(-500, 300),
    st.floats(0, 1),
    st.integers(3, 40),
    st.floats(600, 20_000),
)
def test_heat_and_salt_are_conserved(scheme, flux, stress, levels, step):
    surface = {"heat_flux": flux, "heat_bias": "b", "shortwave": 150, "stress_v": stress}
    column = {"temperature": {"initial": "15 - depth / 20"}, "salinity": {"initial": "34 + depth / 100"}}
    column |= {"surface": surface, "levels": levels, "seabed": True, "mixing": {"scheme": scheme}}
    dynamics = dynamics_of(column, max_step=step, parameters={"b": {"normal": [0, 10]}})
    before, after = (carried(dynamics, *times, parameters=[[7.0]]) for times in ((), (DAY, 2 * DAY)))
    heat, salt = (
        profile(dynamics, after - before, name) @ dynamics.model.levels.thickness
        for name in ("temperature", "salinity")
    )
    assert heat * dynamics.seawater.heat_capacity / (2 * DAY) == pytest.approx(flux + 157, abs=1e-5)
    assert salt == pytest.approx(0, abs=1e-8)


@pytest.mark.parametrize(("bias", "left"), [("b", np.exp(-1)), (7, 1)])
def test_process_noise_only_lends_its_heat_where_a_bias_is_learned(bias, left):
    column = {"temperature": {"initial": "15 - depth / 20"}, "levels": 8, "surface": {"heat_bias": bias}}
    column["mixing"] = {"scheme": "none", "diffusivity": 0}
    dynamics = dynamics_of(column, max_step=DAY, parameters={"b": {"normal": [0, 10]}})
    parameters, thickness = np.full((2, len(dynamics.parameters)), 7.0), dynamics.model.levels.thickness
    before = dynamics.first_guess(parameters, 0.0)
    before[1] += dynamics.noise_around(before[0], 3)[0]  # a lift
    after = dynamics.carry(before.T[:, None], parameters, 0.0, 30 * DAY)[:, 0].T
    gained = profile(dynamics, after - before, "temperature") @ thickness
    assert gained * dynamics.seawater.heat_capacity / (30 * DAY) == pytest.approx(7)
    lent, kept = (profile(dynamics, np.diff(states, axis=0), "temperature") for states in (before, after))
    mean = np.average(lent, weights=thickness)
    assert abs(mean) > 0.1
    np.testing.assert_allclose(kept, lent - (1 - left) * mean, atol=1e-9)


@pytest.mark.parametrize("growth", [1, 200])
def test_nitrogen_is_conserved_and_stays_positive(growth):
    """The quicker uptake would empty a cell many times in a step."""
    column = {"tracers": NPZD, "seabed": True, "surface": {"shortwave": "0.7 * sun", "stress_u": 0.1}}
    definitions = {"uptake": f"{growth} * light / (20 + light) * N / (0.3 + N) * P", "grazing": "P * Z"}
    dynamics = dynamics_of(column, definitions=definitions)
    before, after = (
        np.array([profile(dynamics, states, name) for name in NPZD])
        for states in (carried(dynamics), carried(dynamics, 10 * DAY))
    )
    thickness = dynamics.model.levels.thickness
    assert after.sum(axis=0) @ thickness == pytest.approx(before.sum(axis=0) @ thickness, rel=1e-12)
    assert after.min() >= 0
    assert after[3] @ thickness > 5


def test_sinking_and_mixing_reach_their_steady_profile_at_first_order():
    def error(levels):
        tracer = {"initial": 1, "sinking": 2e-4, "below": 1}
        column = {"physics": False, "levels": levels, "top_cell": 100, "tracers": {"c": tracer}}
        dynamics = dynamics_of(column | {"mixing": {"diffusivity": 0.01}})
        exact = np.exp((dynamics.model.levels.centres - 100) / 50)
        return np.abs(profile(dynamics, carried(dynamics, 100 * DAY), "c") - exact).max()

    coarse, fine = error(25), error(50)
    assert fine < 0.02
    assert coarse / fine == pytest.approx(2, rel=0.1)


def test_light_fades_through_the_water_and_what_shades_it():
    tracers = {"shade": {"initial": 2, "shading": 0.01}, "dose": {"initial": 0, "source": "light / 86400"}}
    column = {
        "physics": False,
        "tracers": tracers,
        "mixing": {"diffusivity": 0},
        "surface": {"shortwave": 100},
    }
    dynamics = dynamics_of(column)
    exact = 33 * np.exp(-(1 / 17 + 0.02) * dynamics.model.levels.centres)
    np.testing.assert_allclose(profile(dynamics, carried(dynamics, DAY), "dose"), exact, rtol=1e-9)


@pytest.mark.parametrize("salinity", [7, 35])
def test_stratification_is_that_of_teos_10(salinity):
    levels = Levels.of(1000, 30, 1)
    water = np.array([2 + 25 * np.exp(-levels.centres / 200), salinity + levels.centres / 1000])
    n2, shear = np.zeros((2, 31, 1))
    fit = Seawater.of(levels, (0, 45), *water).buoyancy
    gradients(water[:, :, None].copy(), np.zeros((2, 30, 1)), fit, levels.gaps, n2, shear)
    absolute, pressure = gsw.SR_from_SP(water[1]), gsw.p_from_z(-levels.centres, 45)
    states = np.array([absolute, gsw.CT_from_pt(absolute, water[0]), pressure])
    between, (salt, heat, _) = (states[:, 1:] + states[:, :-1]) / 2, np.diff(states)
    exact = GRAVITY * (gsw.beta(*between) * salt - gsw.alpha(*between) * heat) / levels.gaps[1:-1]
    np.testing.assert_allclose(n2[1:-1, 0], exact, rtol=0.015)


def test_the_sun_keeps_its_hours_and_its_yearly_mean():
    hours = 3600.0 * np.arange(24 * 365)
    found = sunlight(datetime(2021, 1, 1), hours, (-90, 0))
    assert found["sun"].reshape(-1, 24).mean(axis=0).argmax() == 18
    assert [found[name].mean() for name in found] == pytest.approx([416, 416], rel=0.005)
    assert sunlight(datetime(2021, 12, 21), hours[:24], (0, 80))["daily_sun"].max() == 0


def test_readings_see_the_mean_over_their_bin_however_the_way_is_cut():
    column = {"temperature": {"source": "1e-5"}}
    dynamics = dynamics_of(column, observations={"bin": "1 d"}, time={"start": "2020-06-01T06:00"})
    operator = dynamics.space.interpolation("temperature", {"depth": np.array([3.0])})
    for stops in ([1.75], [0.75, 1.75], [0.5, 1, 1.1, 1.75]):
        mean = operator @ carried(dynamics, *(DAY * np.array(stops)))[0]
        assert mean == pytest.approx(20 + 1e-5 * 1.25 * DAY, abs=1e-9)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_members_do_not_feel_each_other(scheme):
    column = {"temperature": {"initial": "15 - depth / 20"}, "mixing": {"scheme": scheme}}
    column["surface"] = {"stress_u": "wind", "heat_flux": "100 - 1000 * wind"}
    dynamics = dynamics_of(column, parameters={"wind": {"uniform": [0, 1]}})
    winds = np.linspace(0, 0.5, 11)[:, None]
    alone = [carried(dynamics, DAY / 2, parameters=[wind])[0] for wind in winds]
    np.testing.assert_allclose(carried(dynamics, DAY / 2, parameters=winds), alone, atol=1e-9)
