"""Stored runs in the place of a model's equations. Their state is just a member's number and a time."""

from collections.abc import Sequence
from typing import NoReturn

import numpy as np
from scipy import sparse

from mpido.arrays import Array
from mpido.dynamics.interface import Batch, Dynamics
from mpido.dynamics.state_space import Points, StateSpace
from mpido.errors import Diverged, InputError, MpidoError
from mpido.models.external.run_reader import RunReader
from mpido.parallel.communicator import Communicator

MEMBER, TIME = 0, 1  # the entries of a state


class PlaybackSpace(StateSpace):
    def __init__(self, reader: RunReader, ranks: Communicator) -> None:
        self.reader, self.geometry, self.counts = reader, reader.geometry, ranks.rank == 0
        super().__init__(np.full(2, float(self.counts)), ranks)
        self.coordinates = ("x", "y", "depth") if self.geometry.has_depth else ("x", "y")
        self.output_grid = self.geometry.output_grid(self.counts)

    def entries(self, variable: str) -> tuple[Array, Points]:
        return np.zeros(0, int), dict.fromkeys(self.coordinates, np.zeros(0))

    def interpolation(self, variable: str, points: Points) -> sparse.csr_array:
        """Mark the points that are in water. Their values come from `look_up`."""
        found, *_ = self.geometry.weights_at(variable, points, self.reader.projection).values()
        return sparse.csr_array(np.outer(found.faults == 0, [self.counts, 0.0]))

    def look_up(self, rows: Array, variables: Sequence[str], points: Points) -> Array:
        """The rows are of one time. The ranks read some members each, and fail together."""
        members = rows[self.communicator.share(len(rows)), MEMBER].astype(int).tolist()
        own: Array | MpidoError
        try:
            parts = [self.reader.at(name, points, rows[0, TIME], members) for name in variables]
            own = np.hstack([np.zeros((len(members), 0)), *parts])
        except MpidoError as error:
            own = Diverged(str(error))
        shares = self.communicator.each(own)
        for share in shares:
            if isinstance(share, MpidoError):
                raise share
        return np.vstack(shares)  # type: ignore[arg-type]

    def to_output(self, rows: Array, variable: str) -> Array:
        maps = np.array([self.reader.map_of(variable, row[TIME], int(row[MEMBER])).T for row in rows])
        maps = maps[:, *self.output_grid.window]
        return maps if self.geometry.fields[variable].has_depth else maps[..., 0]

    def owned_view(self, rows: Array) -> tuple[Array, tuple[int, ...], tuple[slice, ...]]:
        return rows, (self.size,), (slice(None),)


class Playback(Dynamics):
    """A twin's truth is the first member."""

    space: PlaybackSpace
    carries_members = True

    def __init__(self, space: PlaybackSpace, parameters: tuple[str, ...], time_scale: float) -> None:
        self.space, self.parameters, self.time_scale = space, parameters, time_scale
        self.variables = tuple(space.geometry.fields)

    def members_at(self, time: float) -> Array:
        count = len(self.space.reader.runs.members)
        return np.column_stack([np.arange(count), np.full(count, time)])

    def first_guess(self, parameters: Array, time: float) -> Array:
        return np.tile([0.0, time], (len(parameters), 1))

    def carry(self, states: Array, parameters: Array, start: float, end: float) -> Array:
        return np.array([states[MEMBER], np.full_like(states[TIME], end)])

    def stable_step(self, batch: Batch, time: float) -> float:
        return np.inf

    def perturb(self, size: float, count: int, rng: np.random.Generator) -> Array:
        return self.zeros(count)

    def _refuse(self, *_: object) -> NoReturn:
        raise InputError("a stored run has no equations to step")

    euler_step = galerkin_projection = perturbations = noise_basis = _refuse  # type: ignore[assignment]
