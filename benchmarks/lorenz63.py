"""The built-in Lorenz-63 case against a bootstrap particle filter that shares no code with mpido.

python3 run.py python benchmarks/lorenz63.py [SEED]
"""

import json
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import logsumexp

from mpido.case.case import Case

OUT = Path(__file__).parent / "out" / "lorenz63"
INTERVAL, STEPS, VARIANCE = 0.25, 25, 2.0
BURN_IN = 64  # cycles left out of the average error


@numba.njit(fastmath=True, inline="always")
def rate(x, y, z):
    return 10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z


@numba.njit(fastmath=True)
def advance(particles):
    """Classical Runge-Kutta over one interval."""
    h, (xs, ys, zs) = INTERVAL / STEPS, (particles[0], particles[1], particles[2])
    for _ in range(STEPS):
        for n in range(len(xs)):
            x, y, z = xs[n], ys[n], zs[n]
            a = rate(x, y, z)
            b = rate(x + h / 2 * a[0], y + h / 2 * a[1], z + h / 2 * a[2])
            c = rate(x + h / 2 * b[0], y + h / 2 * b[1], z + h / 2 * b[2])
            d = rate(x + h * c[0], y + h * c[1], z + h * c[2])
            xs[n] += h / 6 * (a[0] + 2 * b[0] + 2 * c[0] + d[0])
            ys[n] += h / 6 * (a[1] + 2 * b[1] + 2 * c[1] + d[1])
            zs[n] += h / 6 * (a[2] + 2 * b[2] + 2 * c[2] + d[2])


def particle_filter(readings, noise, count, rng):
    """Return each cycle's log likelihood and mean, starting from the attractor."""
    particles, logs, means = rng.normal([[0], [0], [25]], 5, (3, count)), [], []
    for _ in range(40):
        advance(particles)
    for reading in readings:
        advance(particles)
        particles += noise * np.sqrt(INTERVAL) * rng.standard_normal(particles.shape)
        fits = -((particles - reading[:, None]) ** 2).sum(axis=0) / (2 * VARIANCE) - 1.5 * np.log(
            2 * np.pi * VARIANCE
        )
        logs.append(logsumexp(fits) - np.log(count))
        weights = np.exp(fits - logs[-1]) / count
        means.append(particles @ weights)
        chosen = np.searchsorted(np.cumsum(weights), (np.arange(count) + rng.uniform()) / count)
        particles = particles.take(np.minimum(chosen, count - 1), axis=1)
    return np.array(logs), np.array(means)


def main(seed="0"):
    command = ["mpido", "run", "lorenz63", "-n", "1", "--out", OUT, "--overwrite", "--set", f"seed={seed}"]
    subprocess.run(command, check=True, stdout=sys.stderr)
    summary, results = json.loads((OUT / "summary.json").read_text()), xr.open_dataset(OUT / "results.nc")
    truth = np.column_stack([results[f"{name}_truth"] for name in "XYZ"])
    readings = pd.read_csv(OUT / "observations.csv").pivot(index="time", columns="variable", values="value")
    evidence = summary["models"]["standard"]["log_evidence"][-1] / len(truth)
    print(
        f"mpido: RMSE {np.mean(summary['twin']['rmse'][BURN_IN:]):.3f}, log evidence {evidence:.4f} a cycle"
    )
    noise = Case.load("lorenz63").candidates["standard"].equations["X"].noise
    for count in (100_000, 400_000):
        logs, means = particle_filter(readings.to_numpy(), noise, count, np.random.default_rng(0))
        error = np.sqrt(((means - truth) ** 2).mean(axis=1))[BURN_IN:].mean()
        print(f"{count} particles: RMSE {error:.3f}, log evidence {logs.mean():.4f} a cycle")


if __name__ == "__main__":
    main(*sys.argv[1:])
