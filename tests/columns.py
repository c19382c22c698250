"""Water columns to test, and their runs without a filter."""

import numpy as np

from mpido import Case
from mpido.case.checker import merged
from mpido.models.column.dynamics import ColumnDynamics

DAY = 86400.0
CALM = {
    "time": {"start": "2020-06-01"},
    "column": {
        "position": [-30, 45],
        "depth": 100,
        "temperature": {"initial": 20},
        "salinity": {"initial": 35},
    },
}


def case_of(column, folder=None, **tables):
    return Case.from_tables(merged(CALM, {"column": column, **tables}), folder=folder)


def dynamics_of(column, folder=None, **tables):
    return ColumnDynamics(case_of(column, folder, **tables).candidates["model"])


def carried(dynamics, *times, parameters=((),)):
    """Return the states (member, entry) at the last time, having stopped at the others."""
    parameters = np.array(parameters, float)
    states = dynamics.first_guess(parameters, 0.0).T[:, None]
    for start, end in zip((0.0, *times), times, strict=False):
        states = dynamics.carry(states, parameters, start, end)
    return states[:, 0].T


def profile(dynamics, states, variable):
    return states[0, dynamics.space.part(variable, dynamics.space.now)]
