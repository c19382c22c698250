"""Small models for tests of the engine, built as users would state them."""

import numpy as np
import pandas as pd
from mpi4py import MPI

from mpido.assimilation.filter import Assimilator
from mpido.assimilation.schedule import Schedule
from mpido.case.case import Case
from mpido.dynamics.interface import Batch
from mpido.models.equations.system import System
from mpido.observations.readings import Readings

PERIODIC = dict.fromkeys(("west", "east", "south", "north"), "periodic")
PLAIN = {"process_noise": False, "outlier_rate": 0}
REACTING = {
    "grid": {"size": [2 * np.pi] * 2, "spacing": 2 * np.pi / 16},
    "parameters": {"nu": {"uniform": [0.02, 0.3]}, "rate": {"normal": [1, 0.2]}},
    "flow": {"viscosity": "nu", "initial": {"u": "sin(x) * cos(y)", "v": "-cos(x) * sin(y)"}},
    "boundaries": PERIODIC,
    "tracers": {"c": {"initial": "1.5 + 0.3 * sin(x)", "reaction": "-rate * c / 3 - c^2 / 5"}},
    "prior": {"kind": "kl"},
}
# Of three entries, and an uncertain forcing as the fourth.
DRIFT = np.array([[-0.1, 1.0, 0.0, 0.0], [-1.0, -0.1, 0.3, 0.0], [0.0, 0.0, -0.4, 1.0], [0.0, 0.0, 0.0, 0.0]])


def linear_case(noise):
    """Return a linear Gaussian problem, whose state and parameter together follow DRIFT."""
    system = System(
        initial=[1, 0, 0], noise=noise, linear=lambda x, p, t: x @ DRIFT[:3, :3].T + p["push"] * [0, 0, 1]
    )
    return {
        "system": system,
        "parameters": {"push": {"normal": [0.5, 1]}},
        "max_step": 0.02,
        "prior": {"kind": "kl", "spread": 1},
        "do": {"modes": 4, "tolerance": 0, "samples": 2000},
        "filter": PLAIN,
    }


def moments(state):
    rows = np.hstack([state.fields, state.parameters])
    return rows[0], rows[1:].T @ rows[1:]


def assimilator_of(case, name=None):
    case = Case.from_tables(case) if isinstance(case, dict) else case
    model = case.candidates[name or case.chosen[0]]
    assimilator = Assimilator(model, model.build(MPI.COMM_SELF), case.settings.seed)
    assimilator.settings = case.settings  # for `observations_of`
    return assimilator


def run_member(tables, end):
    """Return the dynamics, and their first guess carried to a time."""
    stepper, nothing = assimilator_of(tables).stepper, np.zeros((1, 0))
    member = Batch(stepper.dynamics.first_guess(nothing, 0.0), nothing)
    stepper.advance(member, 0.0, end)
    return stepper.dynamics, member.fields[0]


def unknowns(dynamics, variable):
    entries, points = dynamics.space.entries(variable)
    return entries, np.array([points["x"], points["y"]])


def probe(dynamics, variable, x, y):
    return dynamics.space.interpolation(variable, {"x": x, "y": y})


def observations_of(assimilator, **columns):
    table = pd.DataFrame({"x": np.nan, "y": np.nan, "instrument": "", "lognormal": False, **columns})
    readings = Readings(table).in_order()
    schedule = Schedule(np.unique(readings.table["time"]), readings, settings=assimilator.settings)
    return assimilator.observation_model(schedule)


def filter_all(assimilator, observations, estimate=None):
    """Return the last belief, and every cycle's record."""
    estimate, records = estimate or assimilator.prior(0.0), []
    for cycle in range(len(observations.schedule.times)):
        estimate, record, _ = assimilator.cycle(estimate, observations, cycle)
        records.append(record)
    return estimate, records
