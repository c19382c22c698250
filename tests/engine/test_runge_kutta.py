"""The stages and the steps, against every Fourier mode of advection and diffusion."""

import numpy as np
import pytest
from engines import PERIODIC, assimilator_of, run_member, unknowns

from mpido.dynamics.runge_kutta import STABLE_RADIUS, diffusive_step, fractions

ANGLES = np.linspace(0, np.pi, 33)


def growth(z, diffusion):
    out = 1.0
    for fraction in fractions(diffusion):
        out = 1 + fraction * z * out
    return out


@pytest.mark.parametrize("seed", range(3))
def test_no_wave_grows_in_the_longest_step_or_a_shorter_one(seed):
    rng, (x, y) = np.random.default_rng(seed), np.meshgrid(ANGLES, ANGLES)
    for diffusion in 10 ** rng.uniform(-3, 1.5, 100):
        longest, along = diffusive_step(1.0, diffusion), rng.choice([1, rng.uniform()])
        assert longest > STABLE_RADIUS / max(diffusion, np.hypot(1, diffusion / 2))
        advection = rng.choice([1, rng.uniform()]) * (along * np.sin(x) + (1 - along) * np.sin(y))
        rates = 1j * advection - diffusion * (2 - np.cos(x) - np.cos(y)) / 4
        for step in longest * np.array([1, rng.uniform()]):
            assert np.abs(growth(step * rates, step * diffusion)).max() <= 1 + 1e-12


@pytest.mark.parametrize("diffusion", [0.01, 0.3, 0.7, 1.0, 1.4, 3.0])
def test_a_long_waves_phase_errs_no_more_than_by_the_grid_alone(diffusion):
    step, angle = diffusive_step(1.0, diffusion), 0.02
    speed = np.angle(growth(1j * step * np.sin(angle), step * diffusion)) / step
    assert abs(speed - angle) <= 1.01 * (angle - np.sin(angle))


def test_a_fast_viscous_stream_is_stable_and_as_exact_in_its_long_steps():
    def error(**more):
        initial = {"u": "2 + sin(x) * cos(y) / 10", "v": "-cos(x) * sin(y) / 10"}
        grid = {"size": [2 * np.pi] * 2, "spacing": np.pi / 32}
        tables = {"grid": grid, "flow": {"viscosity": 0.02, "initial": initial}, "boundaries": PERIODIC}
        dynamics, row = run_member(tables | more, 20.0)
        entries, (x, y) = unknowns(dynamics, "u")
        return np.abs(row[entries] - 2 - np.exp(-0.8) * np.sin(x - 40) * np.cos(y) / 10).max()

    assert error() < error(max_step=0.03) < 0.004


@pytest.mark.parametrize(
    "more",
    [
        {"tracers": {"c": {"initial": 1}}},
        {"flow": {"viscosity": "0.1 + t"}},
        {"flow": {"viscosity": 0.1, "forcing": {"u": "-u"}}},
    ],
)
def test_stages_count_on_no_viscosity_unless_it_alone_damps_every_field(more):
    tables = {"grid": {"size": [2, 2], "spacing": 0.25}, "flow": {"viscosity": 0.1}, "boundaries": PERIODIC}
    assert assimilator_of(tables).dynamics.diffusion == pytest.approx(12.8)
    assert assimilator_of(tables | more).dynamics.diffusion == 0
