"""What sensors measure, in fields that are known exactly."""

import numpy as np
import pandas as pd
import pytest

U, V = 0.3, -0.2


@pytest.fixture
def stream(pond):
    """A uniform current, a moment after the tracer was a paraboloid."""
    return pond | {
        "time": {"end": 1e-6, "every": 1e-6},
        "grid": {"size": [2, 2], "spacing": 0.05},
        "flow": {"viscosity": 0.01, "initial": {"u": U, "v": V}},
        "parameters": {"gain": 2},
        "tracers": {"c": {"initial": "(x - 1)^2 + (y - 1)^2"}},
        "filter": {"process_noise": False},
        "quantities": {
            "speed": {"formula": "gain * hypot(u, v)"},
            "radial": {"formula": "u * sin(radians(bearing)) + v * cos(radians(bearing))"},
            "patch": {"formula": "c", "footprint": 0.5},
            "transport": {"formula": "u * c", "section": [0, 0.6]},
        },
        "instruments": {"turned": {"rotation": 30}, "biased": {"offset": "gain / 4"}},
    }


COSINE, SINE = np.cos(np.pi / 6), np.sin(np.pi / 6)
EXACT = {
    ("speed", ""): 2 * np.hypot(U, V),
    ("radial", ""): U * SINE + V * COSINE,
    ("patch", ""): 0.2**2 + 0.5**2 / 2,
    ("transport", ""): U * (0.2**2 * 0.6 + 0.6**3 / 3),
    ("u", "turned"): U * COSINE + V * SINE,
    ("v", "turned"): V * COSINE - U * SINE,
    ("speed", "turned"): 2 * np.hypot(U, V),
    ("u", "biased"): U + 0.5,
}


def by_kind(results, values):
    kinds = zip(results.reading_variable.values, results.reading_instrument.values, strict=True)
    return dict(zip(kinds, values, strict=True))


def test_a_twin_simulates_each_kind_of_reading(run, stream):
    place = {"x": [1.2], "y": [1], "error": 1e-9, "columns": {"bearing": 30}}
    sensors = [{"variables": [name], "instrument": instrument, **place} for name, instrument in EXACT]
    results = run(stream, {"truth.sensors": sensors})
    assert by_kind(results, results.reading_value.values) == pytest.approx(EXACT, abs=1.5e-3)


def test_a_free_run_predicts_each_kind_in_a_table(run, stream):
    table = pd.DataFrame(list(EXACT), columns=["variable", "instrument"])
    results = run(stream, observations=table.assign(time=1e-6, x=1.2, y=1, value=5, error=1, Bearing=30))
    assert by_kind(results, 5 - results.innovation[0].values) == pytest.approx(EXACT, abs=1.5e-3)
    np.testing.assert_allclose(results.u_mean, U, atol=1e-6)
