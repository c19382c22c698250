"""The time step does not depend on how the grid is split."""

from support import on_ranks

# The stream is fastest in the west, and the tracer decays fastest in the east.
SCRIPT = """
import numpy as np
from mpi4py import MPI
from mpido.case.case import Case
from mpido.dynamics.interface import Batch

model = Case.from_tables({
    "grid": {"size": [8, 2], "spacing": 0.25},
    "flow": {"viscosity": 0.001, "initial": {"v": "5 * exp(-(x - 2)^2)"}},
    "boundaries": dict.fromkeys(("west", "east", "south", "north"), "periodic"),
    "tracers": {"c": {"initial": "exp(-(x - 6)^2)", "reaction": "-8 * c^2"}},
}).truth
steps, nothing = [], np.zeros((1, 0))
for dynamics in (model.build(MPI.COMM_WORLD), model.build(MPI.COMM_SELF)):
    steps.append(dynamics.stable_step(Batch(dynamics.first_guess(nothing, 0.0), nothing), 0.0))
assert abs(steps[0] / steps[1] - 1) < 1e-12, steps
"""


def test_a_step_is_the_same_where_its_limits_lie_on_different_ranks():
    on_ranks(2, "-c", SCRIPT)
