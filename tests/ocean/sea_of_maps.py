"""Maps of a wind-driven slab with slow eddies, made by Fourier transforms and none of mpido's code."""

import numpy as np
import pandas as pd

SPACING, STEP = 5000.0, 7200.0
CORIOLIS, DRAG, NOISE = 1e-4, 1e-5, 0.01


def random_field(rng, length, size):
    """Return a complex Matern field whose two parts have this size."""
    k = 2 * np.pi * np.fft.fftfreq(64, SPACING)
    amplitudes = 1 / (1 + (k[:, None] ** 2 + k**2) * length**2)
    white = rng.standard_normal((64, 64)) + 1j * rng.standard_normal((64, 64))
    return size * np.fft.fft2(white * amplitudes) / np.linalg.norm(amplitudes)


def currents(maps, side, seed, substeps=8):
    """Return u + iv (map, x, y)."""
    rng, step, out = np.random.default_rng(seed), STEP / substeps, []
    flow, stress, eddies = 0, random_field(rng, 4e4, 0.1), random_field(rng, 1.5e4, 0.1)
    turn, keep = np.exp(-(1j * CORIOLIS + DRAG) * step / 2), np.exp(-step / 4e4)
    for number in range(-20 * substeps, maps * substeps):
        stress = keep * stress + np.sqrt(1 - keep**2) * random_field(rng, 4e4, 0.1)
        flow = turn * (turn * flow + step * stress / (1025 * 20))
        if number >= 0 and number % substeps == 0:
            out.append((flow + eddies)[:side, :side])
    return np.array(out)


def table_of(truth, seed=0, missing=0.0):
    rng = np.random.default_rng(seed)
    time, x, y = np.indices(truth.shape).reshape(3, -1)
    places = pd.DataFrame({"time": STEP * (time + 1), "x": SPACING * (x + 0.6), "y": SPACING * (y + 0.6)})
    noise = NOISE * rng.standard_normal((2, truth.size))
    table = places.assign(u=truth.real.ravel() + noise[0], v=truth.imag.ravel() + noise[1])
    return table[rng.random(len(table)) >= missing]


def case_of(side, **ocean):
    slab = {
        "layer": "slab",
        "thickness": 20,
        "coriolis": CORIOLIS,
        "advection": False,
        "drag": {"rate": DRAG},
    }
    return {
        "observations": {"files": "maps.csv"},
        "grid": {"size": [side * SPACING] * 2, "spacing": SPACING},
        "ocean": slab | {"boundaries": {"default": "open"}} | ocean,
    }
