"""The state space of a model that keeps its state in a NetCDF file."""

from collections.abc import Mapping
from functools import cached_property
from itertools import accumulate

import numpy as np
from scipy import sparse

from mpido.arrays import Array
from mpido.dynamics.state_space import Points, StateSpace
from mpido.mesh.map_projection import MapProjection
from mpido.models.external.geometry import Geometry
from mpido.parallel.communicator import SOLO, Communicator


class FileSpace(StateSpace):
    """The wet cells of each field in turn, in mpido's units. Every rank holds them all, and the first counts.

    `scales` are the fields' typical variations, and `projection` is the case's map. The entries of u and v
    are the file's own components, though they are read and shown as eastward and northward.
    """

    def __init__(
        self,
        geometry: Geometry,
        projection: MapProjection | None,
        scales: Mapping[str, float],
        ranks: Communicator = SOLO,
    ) -> None:
        self.geometry, self.projection, self.counts = geometry, projection, ranks.rank == 0
        self._wet = {name: np.flatnonzero(field.cells.wet) for name, field in geometry.fields.items()}
        sizes = [len(cells) for cells in self._wet.values()]
        ends = zip(self._wet, sizes, accumulate(sizes), strict=True)
        self.parts = {name: slice(end - size, end) for name, size, end in ends}
        weights = [self.counts / (scales[name] ** 2 * len(cells)) for name, cells in self._wet.items()]
        super().__init__(np.repeat(weights, sizes), ranks)
        self.coordinates = ("x", "y", "depth") if geometry.has_depth else ("x", "y")
        self.output_grid = geometry.output_grid(self.counts)

    def pack(self, arrays: Mapping[str, Array]) -> Array:
        """Return a row, from the variables as the file has them and by its names."""
        row = np.empty(self.size)
        for name, field in self.geometry.fields.items():
            values = field.layout.view(np.asarray(arrays[field.label]))
            row[self.parts[name]] = values[field.cells.wet.reshape(values.shape)]
            row[self.parts[name]] = row[self.parts[name]] * field.scale + field.offset
        return row

    def unpack(self, row: Array, arrays: Mapping[str, Array]) -> None:
        """Write a row into such variables. Land and earlier records stay as they are."""
        for name, field in self.geometry.fields.items():
            values = field.layout.view(arrays[field.label])
            values[field.cells.wet.reshape(values.shape)] = (
                row[self.parts[name]] - field.offset
            ) / field.scale

    @property
    def axes(self) -> tuple[str, ...]:
        return ("x", "y", "level")[: len(self.coordinates)]

    def locate(self, points: Points) -> Array:
        """Depth is counted in levels, since models put them where the water varies."""
        places = np.column_stack([points[name] for name in self.coordinates]).astype(float)
        if self.geometry.has_depth:
            places[:, 2] = np.interp(places[:, 2], self._levels, np.arange(len(self._levels)))
        return places

    @cached_property
    def _levels(self) -> Array:
        """The levels' depths. Where those follow the terrain, as many that divide all the depths evenly."""
        cells = self.geometry.centres
        depths = np.unique(cells.levels.at(np.arange(cells.nodes.size))[cells.wet])
        return np.quantile(depths, np.linspace(0, 1, min(len(cells.wet), len(depths))))

    def entries(self, variable: str) -> tuple[Array, Points]:
        cells, part = self.geometry.fields[variable].cells, self.parts[variable]
        x, y = cells.nodes.x.ravel(), cells.nodes.y.ravel()
        x, y = self.projection.to_xy(x, y) if self.projection and cells.nodes.geographic else (x, y)
        places = {"x": x, "y": y, "depth": cells.levels.at(np.arange(cells.nodes.size))}
        points = {
            name: np.broadcast_to(places[name], cells.wet.shape)[cells.wet] for name in self.coordinates
        }
        return np.arange(part.start, part.stop), points

    def interpolation(self, variable: str, points: Points) -> sparse.csr_array:
        matrix = sparse.csr_array((len(points["x"]), self.size))
        for name, found in self.geometry.weights_at(variable, points, self.projection).items():
            used = np.nonzero(found.weights * self.counts)
            cells = found.levels[used] * self.geometry.fields[name].cells.nodes.size + found.columns[used]
            entries = self.parts[name].start + np.searchsorted(self._wet[name], cells)
            matrix = matrix + sparse.csr_array((found.weights[used], (used[0], entries)), matrix.shape)
        return matrix

    def to_output(self, rows: Array, variable: str) -> Array:
        def level_of(name: str, level: int) -> Array:
            wet = self.geometry.fields[name].cells.wet[level]
            first = self.parts[name].start + np.searchsorted(self._wet[name], level * len(wet))
            values = np.zeros((len(rows), len(wet)))
            values[:, wet] = rows[:, first : first + np.count_nonzero(wet)]
            return values

        values = self.geometry.at_centres(variable, level_of).transpose(0, 3, 2, 1)
        values = values[:, *self.output_grid.window]
        return values if self.geometry.fields[variable].has_depth else values[..., 0]

    def owned_view(self, rows: Array) -> tuple[Array, tuple[int, ...], tuple[slice, ...]]:
        return rows, (self.size,), (slice(None),)
