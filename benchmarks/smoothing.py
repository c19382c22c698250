"""The smoother against the filter over the first five time units of the obstacle case.

python benchmarks/smoothing.py [coarse] [full]
"""

import subprocess
import sys

import numpy as np
import xarray as xr
from runs import OUT, run

SIZES = {"coarse": ({"grid.spacing": 0.2, "do.samples": 2000}, range(10)), "full": ({}, range(1))}


def early_squares(name, changes, ranks):
    """Return the mean squared error and spread of the filter, and then of the smoother."""
    run(name, "obstacle", "--no-report", changes=changes, ranks=ranks)
    subprocess.run([sys.executable, "-m", "mpido", "smooth", OUT / name, f"-n={ranks}"], check=True, stdout=2)
    files = (
        xr.load_dataset(OUT / name / f"{file}.nc").sel(time=slice(5)) for file in ("results", "smoothed")
    )
    return [float((file[key] ** 2).mean()) for file in files for key in ("rmse", "spread")]


if __name__ == "__main__":
    for size in sys.argv[1:] or SIZES:
        changes, seeds = SIZES[size]
        ranks = 1 if changes else 2
        squares = np.array([early_squares(f"smoothing-{size}", changes | {"seed": s}, ranks) for s in seeds])
        print(
            f"{size}: filter's RMSE and spread, then the smoother's:", np.sqrt(squares.mean(axis=0)).round(4)
        )
        print("ratios by seed:", np.sqrt(squares[:, 2] / squares[:, 0]).round(2))
