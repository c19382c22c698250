import pytest

import mpido


@pytest.fixture
def run(tmp_path):
    """Run a case in this process, and return its results."""

    def run(case, changes=None, **options):
        out = tmp_path / f"run-{len(list(tmp_path.glob('run-*')))}"
        return mpido.run(case, changes, out=out, quiet=True, report=False, **options).load()

    return run


@pytest.fixture
def wake():
    """A coarse wake that sheds vortices."""
    return {
        "time": {"end": 15},
        "grid": {"size": [8, 4], "spacing": 0.25},
        "flow": {"viscosity": 0.0125},
        "boundaries": {"west": {"kind": "inflow", "u": 1}, "east": "outflow"},
        "obstacle": {"outline": "circle", "centre": [2, 2]},
        "prior": {"spin_up": 40, "members": 6},
        "do": {"modes": 7, "max_modes": 7, "samples": 1000},
        "truth": {"sensors": [{"variables": ["u", "v"], "x": [4, 5, 6], "y": [1.3, 2, 2.7], "error": 0.05}]},
    }


@pytest.fixture
def pond():
    """Still water in a periodic box, whose state at the start is all but certain. A free run."""
    return {
        "time": {"end": 2},
        "grid": {"size": [1, 1], "spacing": 0.25},
        "flow": {"viscosity": 0.01, "speed": 1e-3},
        "time_scale": 1,
        "max_step": 0.05,
        "boundaries": dict.fromkeys(["west", "east", "south", "north"], "periodic"),
        "prior": {"spin_up": 0, "window": 0, "spread": 1e-9},
        "do": {"modes": 4, "max_modes": 4, "samples": 1000},
        "observations": {"assimilate": False},
    }


@pytest.fixture
def decay():
    """One variable that relaxes towards an uncertain level."""
    return {
        "time": {"end": 5},
        "parameters": {"level": {"normal": [1, 0.5]}},
        "equations": {"X": {"rate": "level - X"}},
        "prior": {"spin_up": 20, "window": 0},
        "do": {"modes": 2, "max_modes": 2, "samples": 1000},
        "truth": {"parameters": {"level": 1.3}, "sensors": [{"variables": ["X"], "error": 0.2}]},
    }
