"""Time steps that take fast, linear terms implicitly: scheme (4,4,3) of Ascher, Ruuth and Spiteri (1997).

It is of third order, and damps the waves that it cannot follow. Schemes with fewer solves go unstable when a
part of the waves' speed is explicit, as it is where the sea level is a fifth of the depth.
"""

import numpy as np
from scipy.linalg.blas import daxpy

from mpido.arrays import Array
from mpido.dynamics.interface import Batch, Dynamics

TIMES = (0, 1 / 2, 2 / 3, 1 / 2, 1)
DIAGONAL = 1 / 2
# Each stage's weights on the earlier rates, which are slow and fast by turns.
WEIGHTS = (
    (1 / 2,),
    (11 / 18, 1 / 6, 1 / 18),
    (5 / 6, -1 / 2, -5 / 6, 1 / 2, 1 / 2),
    (1 / 4, 3 / 2, 7 / 4, -3 / 2, 3 / 4, 1 / 2, -7 / 4),
)
SLOW_RADIUS, SLOW_DECAY = 1.5, 2.0  # the slow terms' greatest stable frequency and decay, times the step
ROOM = 9  # copies of the rows that a step needs


def semi_implicit_step(dynamics: Dynamics, batch: Batch, time: float, step: float, room: Array) -> None:
    """Advance the rows in place. `room` has `ROOM` arrays of as many rows, with the `stepped` entries."""
    rows, by_row = batch.fields[:, : dynamics.stepped], room.swapaxes(0, 1)
    dynamics.drift(batch, step / 2)
    room[0] = rows
    for stage, weights in enumerate(WEIGHTS):
        dynamics.slow_rate(batch, time + TIMES[stage] * step, room[2 * stage + 1])
        factors, now = np.array([1, *(step * weight for weight in weights)]), time + TIMES[stage + 1] * step
        np.matmul(factors, by_row[:, : len(factors)], out=rows)
        dynamics.constrain_for_fast_rate(batch, now)
        dynamics.fast_rate(batch, now, DIAGONAL * step, fast := room[2 * stage + 2])
        for row, rate in zip(rows, fast, strict=True):
            daxpy(rate, row, a=DIAGONAL * step)
        dynamics.constrain(batch, now)
    dynamics.drift(batch, step / 2)
