"""Lorenz-96 in DAPPER's LETKF, on the readings of local_speed.py. It prints JSON.

Run it with a Python that has dapper. Each line of standard input is a trial: a twin's file, the number of
members, the variables that share an analysis, the radius and the inflation. Only the filter is timed, without
DAPPER's statistics.
"""

import json
import sys
import time

import dapper.mods as modelling
import dapper.tools.progressbar
import numpy as np
from dapper.da_methods import LETKF
from dapper.mods.Lorenz96 import step
from dapper.tools.localization import nd_Id_localization
from dapper.tools.seeding import set_seed


class Means:
    """Stands in for DAPPER's statistics, and keeps the mean of each analysis."""

    def __init__(self):
        self.analyses = []

    def assess(self, k, ko=None, stage="a", E=None):
        if ko is not None and stage == "a":
            self.analyses.append(E.mean(axis=0))

    def new_series(self, *_): ...

    def write(self, *_): ...


def trial(path, members, batch, radius, inflation):
    twin = np.load(path)
    (cycles, size), truth, burn_in = twin["readings"].shape, twin["truth"], twin["burn_in"]
    readings = modelling.partial_Id_Obs(size, np.arange(size))
    readings |= {"noise": 1, "localizer": nd_Id_localization((size,), (batch,))}
    system = modelling.HiddenMarkovModel(
        {"M": size, "model": step, "noise": 0},
        readings,
        modelling.Chronology(0.05, dko=1, Ko=cycles - 1, BurnIn=0),
        modelling.GaussRV(mu=twin["guess"], C=0.25),
    )
    set_seed(1)
    method = LETKF(N=members, loc_rad=radius, infl=inflation, rot=True)
    method.stats, values = Means(), twin["readings"]
    began = time.process_time()
    LETKF.assimilate.__wrapped__(method, system, truth, values)
    seconds = (time.process_time() - began) / cycles
    errors = np.sqrt(np.mean((method.stats.analyses - truth[1:]) ** 2, axis=1))
    return {"seconds": seconds, "error": float(errors[burn_in:].mean())}


if __name__ == "__main__":
    dapper.tools.progressbar.disable_progbar = True
    for line in sys.stdin:
        print(json.dumps(trial(*json.loads(line))), flush=True)
