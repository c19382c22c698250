"""The state space of a column."""

from itertools import accumulate, pairwise, starmap
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from mpido.arrays import Array
from mpido.dynamics.state_space import OutputGrid, OwnCells, Points, StateSpace
from mpido.parallel.communicator import Communicator

if TYPE_CHECKING:
    from mpido.models.column.model import ColumnModel

TURBULENT_SPEED = 0.3  # so large a scale that no mode is spent on the turbulence alone
PROCESS_SIZES = 3.0  # in the scale of a random process
BUDGET_SCALE = 0.2  # so small that a day's doubt of the flux is never cut off: a year of such cuts is a bias


class ColumnSpace(StateSpace):
    """Every rank holds a whole state, and the first counts it. A row has these parts, if the model has:

    `now`, each profile in turn; `seen`, their means over the readings' bin so far; `speed`, the root of the
    turbulent energy on the faces; the `random` processes; and the `budget`, the mean temperature that the
    column's own fluxes account for. Readings and results take the means.
    """

    coordinates = ("depth",)

    def __init__(self, model: "ColumnModel", ranks: Communicator) -> None:
        column, self.centres, self.profiles = model.column, model.levels.centres, model.profiles
        count, self.counts, self.processes = column.levels, ranks.rank == 0, list(column.random)
        scales = np.repeat([model.scales[name] for name in self.profiles], count)
        has_energy = column.physics and column.mixing.scheme == "tke"
        parts = [
            scales * np.sqrt(count),
            scales * np.sqrt(count) if model.bin else [],
            [TURBULENT_SPEED * np.sqrt(count)] * (count + 1) * has_energy,
            [PROCESS_SIZES * process.size for process in column.random.values()],
            [BUDGET_SCALE] * model.learns_heat_bias,
        ]
        ends = pairwise(accumulate(map(len, parts), initial=0))
        self.now, means, self.speed, self.random, self.budget = starmap(slice, ends)
        self.seen = means if model.bin else self.now
        super().__init__(self.counts / np.concatenate(parts) ** 2, ranks)
        cells = OwnCells(
            np.full((1, 1), column.position[0]), np.full((1, 1), column.position[1]), True, self.centres
        )
        window, wet = (slice(0, int(self.counts)), slice(0, 1)), np.ones((int(self.counts), 1), bool)
        self.output_grid = OutputGrid(np.zeros(1), np.zeros(1), window, wet, cells)

    def part(self, variable: str, block: slice) -> slice:
        if variable in self.processes:
            return slice(start := self.random.start + self.processes.index(variable), start + 1)
        start = block.start + self.profiles.index(variable) * len(self.centres)
        return slice(start, start + len(self.centres))

    def entries(self, variable: str) -> tuple[Array, Points]:
        entries = np.unique(np.r_[self.part(variable, self.now), self.part(variable, self.seen)])
        return entries, {"depth": np.resize(self.centres, len(entries))}

    def interpolation(self, variable: str, points: Points) -> sparse.csr_array:
        part = self.part(variable, self.seen)
        count = part.stop - part.start
        places = np.interp(points["depth"], self.centres[:count], np.arange(count))
        above = places.astype(int)
        entries = part.start + np.column_stack([above, np.minimum(above + 1, count - 1)])
        weights = self.counts * np.column_stack([1 - (places - above), places - above])
        starts = np.arange(0, entries.size + 1, 2)
        return sparse.csr_array((weights.ravel(), entries.ravel(), starts), shape=(len(places), self.size))

    def to_output(self, rows: Array, variable: str) -> Array:
        values = rows[:, None, None, self.part(variable, self.seen)][:, : int(self.counts)]
        return values[..., 0] if variable in self.processes else values

    def owned_view(self, rows: Array) -> tuple[Array, tuple[int, ...], tuple[slice, ...]]:
        return rows, (self.size,), (slice(None),)
