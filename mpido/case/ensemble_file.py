"""A prior from the user's own members or snapshots, in NetCDF."""

from mpido.arrays import Array
from mpido.case.model import Model
from mpido.dynamics.interface import Dynamics
from mpido.errors import InputError


def check_ensemble(model: Model) -> None:
    """Raise InputError unless the model's prior.file can serve."""
    raise InputError("priors cannot be read from files yet")


def read_ensemble(model: Model, dynamics: Dynamics, time: float) -> tuple[Array, Array]:
    """Return states (1, member, entry) that satisfy the constraints, and parameters (member, parameter)."""
    raise InputError("priors cannot be read from files yet")
