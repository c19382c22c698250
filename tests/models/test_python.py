"""The Python interface, and the check of a user's own system."""

import re
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal
from support import ROOT, call, on_ranks

import mpido

TABLE = pd.DataFrame({"time": [1.0, 2, 3], "variable": "X", "value": [1.2, 1.5, 1.4], "error": 0.2})


def test_building_and_checking_a_case_starts_no_mpi():
    script = (
        "import sys, mpido; assert 'numpy' not in sys.modules; [getattr(mpido, n) for n in mpido.__all__];"
        "mpido.Case.load('plankton'); assert 'mpi4py.MPI' not in sys.modules"
    )
    call(sys.executable, "-c", script)


@pytest.mark.slow
def test_lorenz96_learns_its_forcing_on_two_ranks(tmp_path):
    example = ROOT / "examples" / "lorenz96.py"
    assert len(example.read_text().splitlines()) < 40
    first, second = re.findall(r"F = (\d\.\d+) \+- (\d\.\d+)", on_ranks(2, example, cwd=tmp_path).stdout)
    assert first == second
    assert abs(float(first[0]) - 8) <= 3 * float(first[1]) < 0.3


def test_a_data_frame_gives_the_exact_posterior_and_evidence(run, decay):
    changes = {"filter.process_noise": False, "filter.outlier_rate": 0, "filter.max_components": 1}
    final = run(mpido.Case.from_tables(decay), changes, observations=TABLE).isel(time=-1)
    precision = 1 / 0.5**2 + 3 / 0.2**2
    exact = multivariate_normal(np.ones(3), 0.5**2 + 0.2**2 * np.eye(3)).logpdf(TABLE["value"])
    np.testing.assert_allclose(final.parameter_mean, (1 / 0.5**2 + 4.1 / 0.2**2) / precision, rtol=1e-3)
    np.testing.assert_allclose(final.parameter_std, precision**-0.5, rtol=1e-3)
    np.testing.assert_allclose(final.log_evidence, exact, atol=1e-2)
    assert "X_truth" not in final


def test_a_run_is_stopped_resumed_and_never_overwritten_by_accident(run, decay, tmp_path):
    options = {"observations": TABLE.set_index("time"), "out": tmp_path / "out", "report": False}
    with pytest.raises(mpido.Stopped):
        mpido.run(decay, stop_after=0, **options)
    with pytest.raises(mpido.InputError, match=r"holds no results\.nc"):
        mpido.open_results(tmp_path / "out")
    with pytest.raises(mpido.InputError, match="already holds"):
        mpido.run(decay, **options)
    resumed = mpido.run(decay, resume=True, **options)
    np.testing.assert_array_equal(resumed.log_evidence, run(decay, observations=TABLE).log_evidence)


def test_a_rate_its_linear_and_bilinear_parts_and_formulas_agree(run, decay):
    def linear(states, parameters, time):
        return parameters["level"] - states

    def bilinear(left, right):
        return -0.5 * left * right

    def rate(states, parameters, time):
        return linear(states, parameters, time) + bilinear(states, states)

    del decay["equations"]
    decay["candidates"] = {
        "formulas": {"equations": {"X": {"rate": "level - X - X^2 / 2"}}},
        "parts": {"system": mpido.System(variables=["X"], initial=[0], linear=linear, bilinear=bilinear)},
        "rate": {"system": mpido.System(variables=["X"], initial=[0], rate=rate)},
    }
    results = run(decay)
    np.testing.assert_allclose(results.probability, 1 / 3, atol=1e-3)
    assert abs(results.X_truth - (np.sqrt(1 + 2 * 1.3) - 1)).max() < 1e-6


def spoiling(states, parameters, time):
    states *= -1
    return states


KEPT = np.zeros((10, 4))
GOOD = mpido.System(initial=[1, 2, 3, 4], rate=lambda s, p, t: p["F"] * np.roll(s, 1, axis=1) * s)
NO_RATE = {"rate": None}


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        (NO_RATE, "give rate, or linear and bilinear"),
        ({"rate": np.eye(4)}, "rate must be a function"),
        ({"initial": [1, np.nan]}, "initial must hold"),
        ({"initial": np.zeros(1_000_001)}, "1 to 1,000,000"),
        ({"variables": "XY"}, "list of names"),
        ({"variables": ["x"]}, "must differ"),
        ({"variables": ["A", "B", "C"]}, "cannot share equally"),
        ({"scale": [1, 2]}, "scale must be one number or 4"),
        ({"scale": 0}, "above zero"),
        ({"noise": -1}, "noise must be"),
        ({"positions": np.zeros((1, 4))}, "positions must have a row"),
        ({"periods": [0.5]}, "no shorter than the span"),
        ({"periods": [9, 9]}, "periods must be a list of 1"),
        ({"time_scale": 0}, "time_scale"),
        ({"rate": lambda s: s}, "rate raised TypeError"),
        ({"rate": lambda s, p, t: s[7]}, "IndexError at test_python.py, line"),
        ({"rate": lambda s, p, t: p["G"] * s}, "asks for 'G', but the parameters are: F"),
        ({"rate": lambda s, p, t: None}, "gave NoneType"),
        ({"rate": lambda s, p, t: s.T}, "gave shape (4, 3)"),
        ({"rate": lambda s, p, t: s.astype("f4")}, "double precision"),
        ({"rate": lambda s, p, t: np.log(2.5 - s)}, "not finite near the first guess, in entry 2"),
        ({"rate": spoiling}, "changes its arguments"),
        ({"rate": lambda s, p, t: s + np.random.default_rng().normal()}, "put random forcing in noise"),
        ({"rate": lambda s, p, t: np.negative(s, out=KEPT[: len(s)])}, "overwrites its last result"),
        ({"rate": lambda s, p, t: np.roll(s, 1)}, "mixes the rows"),
        ({"rate": lambda s, p, t: p["F"][0] * s}, "mixes the rows"),
        ({"linear": lambda s, p, t: s**3}, "linear is not linear"),
        ({"bilinear": lambda a, b: a * b + 1}, "not linear in its first argument"),
        ({"bilinear": lambda a, b: a * b**2}, "not linear in its second argument"),
    ],
)
def test_the_check_names_each_fault(changes, fault):
    (found,) = mpido.check_system(replace(GOOD, **changes), {"F": 8})
    assert fault in found


def test_the_check_passes_good_systems():
    parts = {"linear": lambda s, p, t: np.sin(t) - p["F"] * s, "bilinear": lambda a, b: a[:, ::-1] * b}
    assert mpido.check_system(GOOD, {"F": 8}) == []
    assert mpido.check_system(replace(GOOD, **NO_RATE, **parts, scale=1e-3), {"F": 0}, time=1) == []


def test_a_run_checks_its_systems_first(run, decay, tmp_path):
    del decay["equations"]
    with pytest.raises(mpido.InputError, match="the system of candidate model: rate asks for 'F'"):
        run(decay, {"system": GOOD})
    assert not any(tmp_path.iterdir())


def test_a_second_run_into_the_same_folder_returns_its_own_results(decay, tmp_path):
    options = {"out": tmp_path / "same", "overwrite": True, "report": False, "quiet": True}
    first = mpido.run(decay, observations=TABLE, **options)
    second = mpido.run(decay, observations=TABLE[:2], **options)
    assert (first.sizes["time"], second.sizes["time"]) == (3, 2)
    assert first.parameter_mean[-1].item() != second.parameter_mean[-1].item()
