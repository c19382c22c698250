"""The time and memory of one global analysis, with 10,000 readings and with 100,000."""

import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
from mpi4py import MPI

from mpido.assimilation.filter import Assimilator
from mpido.assimilation.schedule import plan_schedule
from mpido.case.case import Case

SIDE = 1e5
MODEL = {
    "grid": {"size": [SIDE, SIDE], "spacing": SIDE / 40},
    "ocean": {"layer": "rigid_lid", "depth": 50, "coriolis": 1e-4},
    "prior": {"kind": "kl"},
    "do": {"samples": 2000},
    "filter": {"analysis": "global"},  # or so many at one time would count as a map
}
ERRORS = {"pooled": {}, "independent": {"correlation": 0}, "correlated": {"correlation_length": SIDE / 3}}


def analyse(count: int, options: dict, folder: Path) -> tuple[float, float]:
    """Return the least CPU seconds of two analyses, and the most megabytes that one allocates."""
    rng = np.random.default_rng(0)
    x, y = rng.uniform(0, SIDE, (2, count))
    table = {"time": 1, "x": x, "y": y, "variable": np.resize(["u", "v"], count), "error": 0.1}
    values = 0.1 * np.clip(rng.standard_normal(count), -3, 3)
    values[::1000] = 5  # wild ones, in the same share
    pd.DataFrame(table).assign(value=values).to_csv(folder / "readings.csv", index=False)
    case = Case.from_tables(MODEL | {"observations": {"files": "readings.csv", **options}}, folder=folder)
    model = case.candidates["model"]
    assimilator = Assimilator(model, model.build(MPI.COMM_SELF), case.settings.seed)
    estimate, observations = assimilator.prior(0.0), assimilator.observation_model(plan_schedule(case))
    tracemalloc.start()
    assimilator.cycle(estimate, observations, 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    seconds = []
    for _ in range(2):
        began = time.process_time()
        assimilator.cycle(estimate, observations, 0)
        seconds.append(time.process_time() - began)
    return min(seconds), peak / 1e6


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for name, options in ERRORS.items():
            few, many = (analyse(count, options, Path(scratch)) for count in (10_000, 100_000))
            sizes = " then ".join(f"{seconds:.2f} s and {memory:.0f} MB" for seconds, memory in (few, many))
            print(f"{name} errors: {sizes}; ratios {many[0] / few[0]:.1f} and {many[1] / few[1]:.1f}")
