"""A state's rows, as the maps that are stored."""

from itertools import chain

import numpy as np

from mpido.arrays import KEPT_BYTES, Array, release_heap_for
from mpido.dynamics.interface import Dynamics

AT_ONCE = 4  # rows, since turning one into a map takes several times its memory


def output_maps(dynamics: Dynamics, rows: Array) -> dict[str, Array]:
    """Return each variable's mean, and its standard deviation if there are modes."""
    maps, count = {}, 1 if rows.nbytes > KEPT_BYTES else AT_ONCE
    release_heap_for(rows.nbytes)
    for name in dynamics.variables:
        parts = (dynamics.space.to_output(rows[at : at + count], name) for at in range(0, len(rows), count))
        mean, *modes = next(parts)
        maps[f"{name}_mean"] = np.maximum(mean, 0) if name in dynamics.non_negative else mean
        if len(rows) > 1:
            maps[f"{name}_std"] = np.sqrt(
                sum(mode * mode for mode in chain(modes, chain.from_iterable(parts)))
            )
    return maps
