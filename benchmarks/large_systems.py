"""The local ensemble filter on large chaotic systems, with no setting of its own.

    python benchmarks/large_systems.py [lorenz96] [seeds] [gyre] [--seed N]

The readings come from solvers written here. It takes about ten CPU minutes.
"""

import argparse
import resource
import time
from pathlib import Path

import numpy as np
import pandas as pd
from numba import njit
from scipy.fft import dstn

import mpido

OUT = Path(__file__).parent / "out"
SIDE, GYRE_STEP = 129, 1.25


def lorenz96(states, parameters, time):
    ahead, behind, far_behind = (np.roll(states, shift, axis=1) for shift in (-1, 1, 2))
    return (ahead - far_behind) * behind - states + parameters["F"]


def runge_kutta(rate, states, step):
    a = rate(states)
    b = rate(states + step / 2 * a)
    c = rate(states + step / 2 * b)
    return states + step / 6 * (a + 2 * b + 2 * c + rate(states + step * c))


def lorenz96_twin(size, cycles, rng, steps=1):
    """Return a truth with F = 8 at every so many steps of 0.05, and a system that starts near it."""
    states = [8 + rng.normal(size=(1, size))]
    for _ in range(400 + cycles * steps):
        states.append(runge_kutta(lambda x: lorenz96(x, {"F": 8.0}, 0.0), states[-1], 0.05))
    guess = states[400][0] + 0.5 * rng.normal(size=size)
    system = mpido.System(variables=["X"], initial=guess, rate=lorenz96, scale=3.6, time_scale=0.2)
    return np.vstack(states[400::steps]), system


def readings(truth, every, entries, error, rng):
    """Return a table of some entries (time, reading) of a truth."""
    values = np.take_along_axis(truth[1:], entries, axis=1) + error * rng.normal(size=entries.shape)
    times = np.repeat(every * np.arange(1, len(truth)), entries.shape[1]).round(9)
    return pd.DataFrame(
        {"time": times, "x": entries.ravel(), "variable": "X", "value": values.ravel(), "error": error}
    )


def run(case, table):
    """Return the results, and the CPU time of the whole run."""
    began = time.process_time()
    results = mpido.run(case, observations=table, out=OUT / "large", overwrite=True, report=False, quiet=True)
    return results, time.process_time() - began


def error_and_spread(results, truth, model, burn_in):
    own = results.sel(model=model)
    mean, deviation = (own[f"model_X_{part}"].values.reshape(len(truth) - 1, -1) for part in ("mean", "std"))
    error, spread = (
        np.sqrt(np.mean(part**2, axis=1))[burn_in:].mean() for part in (mean - truth[1:], deviation)
    )
    learned = own.learned_value.values[burn_in:].mean(axis=0).round(3)
    return f"RMSE {error:.3f}, spread {spread:.3f}, inflation and radius {learned}"


def on_lorenz96(seed):
    for size, cycles in ((40, 600), (400, 400), (4000, 200)):
        truth, system = lorenz96_twin(size, cycles, rng := np.random.default_rng([seed, size]))
        table = readings(truth, 0.05, np.tile(np.arange(size), (cycles, 1)), 1.0, rng)
        candidates = {f"F{value}": {"parameters": {"F": value}} for value in (8, 7.8, 8.2)}
        candidates["unknown"] = {"parameters": {"F": {"uniform": [5, 12]}}}
        results, seconds = run({"system": system, "candidates": candidates, "seed": seed}, table)
        final, peak = results.isel(time=-1), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
        behind = final.log_evidence.values[0] - final.log_evidence.values[1:]
        forcing = final.sel(model="unknown", parameter="F")
        print(
            f"{size} variables: {error_and_spread(results, truth, 'F8', 100)}; "
            f"7.8, 8.2 and the unknown lag by {behind.round()}; "
            f"noise {final.log_evidence_noise.values.round()}; adequate {final.adequate.values}; "
            f"F = {forcing.model_parameter_mean:.4f} +- {forcing.model_parameter_std:.4f}; "
            f"{1e3 * seconds / cycles / len(candidates):.0f} ms a cycle and candidate; {peak:.0f} MB",
            flush=True,
        )


def on_seeds(seed):
    """Compare the evidence's stated noise with its scatter between the filter's seeds, on fixed readings."""
    size, cycles = 60, 100
    for stride, steps, error in ((1, 1, 1.0), (2, 2, 0.7), (1, 5, 1.5), (3, 2, 0.5)):
        truth, system = lorenz96_twin(
            size, cycles, rng := np.random.default_rng([seed, stride, steps]), steps
        )
        table = readings(truth, 0.05 * steps, np.tile(np.arange(0, size, stride), (cycles, 1)), error, rng)
        case = {"system": system, "parameters": {"F": 8}, "prior": {"kind": "spun_up"}}
        finals = [run(case | {"seed": own}, table)[0].isel(time=-1, model=0).load() for own in range(8)]
        evidences, stated = np.array([[own.log_evidence, own.log_evidence_noise] for own in finals]).T
        print(
            f"One in {stride} read every {0.05 * steps:g}, with error {error}: "
            f"scatter {evidences.std(ddof=1):.1f}, stated {np.sqrt(np.mean(stated**2)):.1f}",
            flush=True,
        )


@njit(fastmath=True)
def laplacian(a):
    out = np.zeros_like(a)
    for i in range(1, SIDE - 1):
        for j in range(1, SIDE - 1):
            out[i, j] = a[i + 1, j] + a[i - 1, j] + a[i, j + 1] + a[i, j - 1] - 4 * a[i, j]
    return out * (SIDE - 1) ** 2


@njit(fastmath=True)
def gyre_rate(p, q):
    """Return dq/dt for the stream function p, with Arakawa's Jacobian. The first index runs along x."""
    out, n = 2e-12 * laplacian(laplacian(laplacian(p))), SIDE - 1
    wind = 2 * np.pi * np.sin(2 * np.pi * np.arange(SIDE) / n)
    for i in range(1, n):
        for j in range(1, n):
            jacobian = (
                (p[i + 1, j] - p[i - 1, j]) * (q[i, j + 1] - q[i, j - 1])
                - (p[i, j + 1] - p[i, j - 1]) * (q[i + 1, j] - q[i - 1, j])
                + p[i + 1, j] * (q[i + 1, j + 1] - q[i + 1, j - 1])
                - p[i - 1, j] * (q[i - 1, j + 1] - q[i - 1, j - 1])
                - p[i, j + 1] * (q[i + 1, j + 1] - q[i - 1, j + 1])
                + p[i, j - 1] * (q[i + 1, j - 1] - q[i - 1, j - 1])
                + q[i, j + 1] * (p[i + 1, j + 1] - p[i - 1, j + 1])
                - q[i, j - 1] * (p[i + 1, j - 1] - p[i - 1, j - 1])
                - q[i + 1, j] * (p[i + 1, j + 1] - p[i + 1, j - 1])
                + q[i - 1, j] * (p[i - 1, j + 1] - p[i - 1, j - 1])
            ) * (n**2 / 12)
            out[i, j] = -(p[i + 1, j] - p[i - 1, j]) * n / 2 - 1e-5 * jacobian - out[i, j] - wind[j]
    return out


SINES = 2 * (np.cos(np.pi * np.arange(1, SIDE - 1) / (SIDE - 1)) - 1) * (SIDE - 1) ** 2
INVERSE = (1 / (SINES[:, None] + SINES - 1600)).astype("f4")


def stream_function(q):
    p = np.zeros_like(q)
    p[1:-1, 1:-1] = dstn(INVERSE * dstn(q[1:-1, 1:-1].astype("f4"), 1, norm="ortho"), 1, norm="ortho")
    return p


def gyre_step(states, parameters, start, end):
    """The double gyre of Sakov and Oke (2008)."""
    out, count = np.empty_like(states), int(np.ceil((end - start) / GYRE_STEP - 1e-9))
    for row, state in enumerate(states):
        p = np.pad(state.reshape(SIDE, SIDE)[1:-1, 1:-1], 1)
        q = laplacian(p) - 1600 * p
        for _ in range(count):
            q = runge_kutta(lambda q: gyre_rate(stream_function(q), q), q, (end - start) / count)
        out[row] = stream_function(q).ravel()
    return out


def gyre_snapshots():
    """Return states of a long run, 1,500 apart, after a spin-up from rest."""
    if not (path := OUT / "gyre.npy").exists():
        states = [gyre_step(np.zeros((1, SIDE**2)), {}, 0, 25_000)]
        for _ in range(6):
            states.append(gyre_step(states[-1], {}, 0, 1500))
        OUT.mkdir(exist_ok=True)
        np.save(path, np.vstack(states))
    return np.load(path)


def on_gyre(seed):
    """The first guess is a state of the gyre from long before, and the 300 readings shift at random."""
    rng, snapshots, cycles = np.random.default_rng(seed), gyre_snapshots(), 300
    truth = [snapshots[None, 3 + seed % 4]]
    for _ in range(cycles):
        truth.append(gyre_step(truth[-1], {}, 0, 5))
    truth, spacing = np.vstack(truth), SIDE**2 / 300
    entries = (spacing * (np.arange(300) + rng.uniform(size=(cycles, 1)))).astype(int)
    positions = np.argwhere(np.ones((SIDE, SIDE))) / (SIDE - 1)
    system = mpido.System(
        variables=["X"], initial=snapshots[0], step=gyre_step, scale=10, time_scale=25, positions=positions
    )
    case = {"system": system, "do": {"max_modes": 25}, "seed": seed}
    results, seconds = run(case, readings(truth, 5, entries, 2.0, rng))
    error = error_and_spread(results, truth, "model", 50)
    print(f"gyre: {error}; adequate {results.adequate.values}; {seconds:.0f} s")


if __name__ == "__main__":
    parts = {"lorenz96": on_lorenz96, "seeds": on_seeds, "gyre": on_gyre}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=list(parts))
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for name in arguments.parts or parts:
        parts[name](arguments.seed)
