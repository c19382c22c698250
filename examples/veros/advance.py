"""Veros as mpido's solver.

    python advance.py STATE                          makes a first state
    python advance.py STATE PARAMETERS START END     carries a state on, in place

Veros's restart file has halos and three time levels, and no coordinates. So this adds `temp` and `salt` to it
as CF NetCDF, for mpido to correct, and takes them back at the next call.
"""

import gc
import json
import os
import sys
from pathlib import Path

import h5netcdf
import numpy as np
from basin import DAY, Basin
from veros.core.numerics import calc_initial_conditions

TRACERS = {"temp": ("sea_water_potential_temperature", "degC"), "salt": ("sea_water_salinity", "1e-3")}
INSIDE = slice(2, -2)  # the halo


def take_corrections(state, path):
    vs = state.variables
    with h5netcdf.File(path) as file, vs.unlock():
        for name in TRACERS:
            levels = getattr(vs, name).copy()
            levels[INSIDE, INSIDE, :, vs.tau] = np.nan_to_num(file[name][...].T)
            setattr(vs, name, levels)
    calc_initial_conditions(state)  # the density must follow


def come_to_rest(state):
    """Veros starts with currents but no vertical velocity, and its first step would then make salt."""
    vs = state.variables
    with vs.unlock():
        vs.u, vs.v, vs.psi = 0 * vs.u, 0 * vs.v, 0 * vs.psi


def show_tracers(state, path):
    vs = state.variables
    axes = {
        "z": (vs.zt, {"units": "m", "positive": "up"}),
        "lat": (vs.yt[INSIDE], {"units": "degrees_north"}),
        "lon": (vs.xt[INSIDE], {"units": "degrees_east"}),
    }
    with h5netcdf.File(path, "a") as file:
        for name, (values, attributes) in axes.items():
            file.dimensions[name] = len(values)
            file.create_variable(name, (name,), data=values).attrs.update(attributes)
        for name, (standard_name, units) in TRACERS.items():
            values = np.where(vs.maskT, getattr(vs, name)[..., vs.tau], np.nan)[INSIDE, INSIDE].T
            variable = file.create_variable(name, tuple(axes), data=values)
            variable.attrs.update(standard_name=standard_name, units=units)


def main(path, parameters=None, start=0.0, end=30 * DAY):
    path = Path(path).absolute()
    if parameters:
        choices = json.loads(Path(parameters).read_text()) | {"restart_input_filename": path.name}
    else:
        choices = {"closure": "horizontal", "diffusivity": 200.0}
    os.chdir(path.parent)  # members run at the same time, so each works in its own folder
    model = Basin(**choices, runlen=float(end) - float(start), restart_output_filename="next.h5")
    model.setup()
    if parameters:
        take_corrections(model.state, path)
    else:
        come_to_rest(model.state)
    model.run()
    show_tracers(model.state, "next.h5")
    Path("next.h5").replace(path)


if __name__ == "__main__":
    main(*sys.argv[1:])
    gc.freeze()  # or Python spends a tenth of so short a call on tidying up
