"""A state's rows, as the maps that are stored."""

import numpy as np

from mpido.arrays import Array
from mpido.dynamics.interface import Dynamics


def output_maps(dynamics: Dynamics, rows: Array) -> dict[str, Array]:
    """Return each variable's mean, and its standard deviation if there are modes."""
    maps = {}
    for name in dynamics.variables:
        gridded = dynamics.space.to_output(rows, name)
        maps[f"{name}_mean"] = np.maximum(gridded[0], 0) if name in dynamics.non_negative else gridded[0]
        if len(rows) > 1:
            maps[f"{name}_std"] = np.sqrt(np.einsum("i...,i...->...", gridded[1:], gridded[1:]))
    return maps
