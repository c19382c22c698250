"""Learn the forcing of the Lorenz-96 model from readings of every other variable.

Run it with `python lorenz96.py`, or on several ranks with `mpiexec -n 2 python lorenz96.py`.
"""

import numpy as np

import mpido

SIZE = 40


def rate(states, parameters, time):
    """Each row is a state, and each parameter is a column."""
    ahead, behind, far_behind = (np.roll(states, shift, axis=1) for shift in (-1, 1, 2))
    return (ahead - far_behind) * behind - states + parameters["F"]


lorenz96 = mpido.System(variables=["X"], initial=np.full(SIZE, 8.0), rate=rate, scale=3.6, time_scale=0.2)
sensors = {"variables": ["X"], "x": list(range(0, SIZE, 2)), "error": 0.5}
case = {
    "system": lorenz96,
    "parameters": {"F": {"uniform": [5, 12]}},
    "time": {"end": 10, "every": 0.1},
    "truth": {"parameters": {"F": 8}, "sensors": [sensors]},
}

final = mpido.run(case).isel(time=-1).sel(parameter="F")
print(f"F = {final.parameter_mean:.2f} +- {final.parameter_std:.2f}")
