"""Between the errors' fields at points, and the model's rows."""

import numpy as np
from scipy import sparse

from mpido.arrays import Array
from mpido.assimilation.maps.bands import WAVENUMBERS
from mpido.assimilation.maps.errors import ErrorSpace
from mpido.assimilation.maps.kriging import Kriging
from mpido.assimilation.maps.tiles import Tiling
from mpido.dynamics.interface import Batch, Dynamics
from mpido.models.domain import GridSettings

# The shortest waves that a grid carries faithfully, and those that it is given nothing of, in cells.
FAITHFUL, UNRESOLVED = 8.0, 3.0


class OnGrid:
    """`points` are all the places at which this rank holds one of the fields."""

    def __init__(self, dynamics: Dynamics, space: ErrorSpace, domain: GridSettings) -> None:
        self.dynamics, self.space, self.cell = dynamics, space, domain.width
        self.ranks = dynamics.space.communicator
        self.entries, places = zip(*map(dynamics.space.entries, space.fields), strict=True)
        joined, numbers = np.unique(
            np.concatenate([own["x"] + 1j * own["y"] for own in places]), return_inverse=True
        )
        self.points = np.c_[joined.real, joined.imag]
        self.numbers = np.split(numbers, np.cumsum([len(own) for own in self.entries])[:-1])
        self.tiling = Tiling(domain, space.waves.wet, self.points)
        self._probe = (b"", sparse.csr_array((0, 0)))

    def correction(self, kriging: Kriging, ties: Array, spacing: float) -> Array:
        """Return the change of a state, given its fields' covariances (band, field, flow) with the flow."""
        cells = 2 * np.pi * spacing / WAVENUMBERS / self.cell
        resolved = np.interp(np.log(cells), np.log([UNRESOLVED, FAITHFUL]), [0, 1])[:, None, None]
        values = kriging.at_points(ties * resolved, self.space.vectors, self.points)
        row = self.dynamics.zeros(1)
        for entries, numbers, own in zip(self.entries, self.numbers, values.T, strict=True):
            row[0, entries] = own[numbers]
        self.dynamics.constrain(Batch(row, np.zeros(0)), None)
        return row[0]

    def at(self, row: Array, positions: Array) -> Array:
        """Return a row's fields (position, field). Collective."""
        space, fields = self.dynamics.space, self.space.fields
        if (key := positions.tobytes()) != self._probe[0]:
            points = dict(zip("xy", positions.T, strict=True))
            self._probe = key, sparse.vstack([space.interpolation(name, points) for name in fields], "csr")
        values = self.ranks.sum(self._probe[1] @ row).reshape(len(fields), -1).T
        # The flow is read together with the processes that add to it.
        values[:, self.space.flow] = 2 * values[:, self.space.flow] - values @ self.space.shown.T
        return values
