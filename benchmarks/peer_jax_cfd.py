"""The carried Taylor-Green vortex of speed_steps.py in JAX-CFD, on one core. It prints JSON.

Run it with a Python that has jax and jax-cfd. It tries JAX-CFD's fastest settings: linear (central)
advection, the transform pressure solver, and each of its time schemes near its longest step, in both
precisions. Then it times again each trial whose number it reads from standard input.
"""

import json
import os
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
from jax_cfd import base as cfd

SIZE, CELLS, VISCOSITY, END = json.loads(sys.argv[1])
K = np.pi


def trial(scheme, steps):
    grid = cfd.grids.Grid(tuple(CELLS), domain=[(0, length) for length in SIZE])
    fields = (
        lambda x, y: 1 + jnp.sin(K * x) * jnp.cos(K * y) / 2,
        lambda x, y: -jnp.cos(K * x) * jnp.sin(K * y) / 2,
    )
    start = cfd.initial_conditions.initial_velocity_field(fields, grid)
    step = cfd.equations.semi_implicit_navier_stokes(
        density=1.0,
        viscosity=VISCOSITY,
        dt=END / steps,
        grid=grid,
        convect=cfd.advection.convect_linear,
        time_stepper=getattr(cfd.time_stepping, scheme),
    )
    run = jax.jit(cfd.funcutils.repeated(step, steps)).lower(start).compile()

    def once():
        began = time.process_time()
        jax.block_until_ready(run(start))
        return time.process_time() - began

    def timer():
        with jax.enable_x64(u.dtype == np.float64):
            return min(once() for _ in range(3))

    u = run(start)[0].data
    x, y = grid.mesh(grid.cell_faces[0])
    exact = 1 + np.exp(-2 * K**2 * VISCOSITY * END) * np.sin(K * (x - END)) * np.cos(K * y) / 2
    error = float(np.nan_to_num(np.abs(u - exact).max(), nan=1e9))
    return {"settings": f"{scheme}, {steps} steps, {u.dtype}", "seconds": timer(), "error": error}, timer


if __name__ == "__main__":
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    trials = []
    for double in (False, True):
        jax.config.update("jax_enable_x64", double)
        per_unit = [("classic_rk4", 15), ("forward_euler", 200), ("heun_rk2", 18.5), ("heun_rk2", 20)]
        per_unit += [("midpoint_rk2", steps) for steps in (18, 18.25, 18.5, 19, 20, 24, 48)]
        trials += [trial(scheme, round(steps * END)) for scheme, steps in per_unit]
    print(json.dumps([figures for figures, _ in trials]), flush=True)
    for line in sys.stdin:
        print(trials[int(line)][1](), flush=True)
