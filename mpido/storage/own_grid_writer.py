"""Writing maps on a model's own grid into results.nc or smoothed.nc."""

import math
from collections.abc import Sequence

import h5netcdf
import numpy as np

from mpido.arrays import Array
from mpido.storage.geography import LATITUDE, LONGITUDE
from mpido.storage.history import History
from mpido.storage.maps import squared_errors
from mpido.storage.own_grid import SMALL_BLOCK, CommonGrid, MapAverage
from mpido.storage.variables import put

DEPTH = {"standard_name": "depth", "units": "m", "positive": "down"}


class OwnGridWriter:
    """Maps are chunked by time and level, so that the times whose maps were not kept take no room."""

    def __init__(self, file: h5netcdf.File, grid: CommonGrid) -> None:
        self.file, self.grid = file, grid
        cells = grid.cells
        self.level = "level" if cells.depth.ndim > 1 else "depth"
        self.coordinates = ["lon", "lat"] * cells.geographic
        is_kept = np.isin(np.arange(grid.probabilities.shape[1]), grid.cycles)
        put(file, {axis: ((axis,), getattr(grid.axes, axis), "the grid's own axis") for axis in "yx"})
        put(file, {"has_maps": (("time",), is_kept, "whether the maps of this time were kept")})
        file.attrs["grid"] = grid.owner
        if cells.geographic:
            file.create_variable("lon", ("y", "x"), data=cells.x).attrs.update(LONGITUDE)
            file.create_variable("lat", ("y", "x"), data=cells.y).attrs.update(LATITUDE)
        if len(cells.depth):
            file.dimensions[self.level] = len(cells.depth)
            dimensions = (self.level, "y", "x")[: cells.depth.ndim]
            file.create_variable("depth", dimensions, data=cells.depth).attrs.update(DEPTH)

    def _at_once(self, variable: str) -> int:
        """Return how many cycles are written together: one, unless the maps are as small as a column's."""
        cycles = self.grid.probabilities.shape[1]
        fitting = min(SMALL_BLOCK // math.prod(self.grid.shape(variable)), cycles)
        return max(fitting, 1) if len(self.grid.cycles) == cycles else 1

    def _create(self, name: str, variable: str, text: str, *outer: str) -> h5netcdf.Variable:
        levels = [self.level] * self.grid.has_depth(variable)
        dimensions = (*outer, "time", *levels, "y", "x")
        chunks = [*[1] * (len(dimensions) - 2), *self.grid.cells.x.shape]
        if (count := self._at_once(variable)) > 1:
            chunks[len(outer) : -2] = [count, *self.grid.shape(variable)[: len(levels)]]
        created = self.file.create_variable(
            name, dimensions, "f4", chunks=tuple(chunks), fillvalue=np.float32("nan")
        )
        created.attrs["long_name"] = text
        if coordinates := [*self.coordinates, *["depth"] * (levels == ["level"])]:
            created.attrs["coordinates"] = " ".join(coordinates)
        return created

    def write(self, variables: Sequence[str], truth: History | None, by_model: bool) -> Array:
        """Write the averages, and perhaps each candidate's maps and a twin's truth's.

        Returns the sums of `squared_errors` against the truth, as (sum, cycle, variable).
        """
        squares = np.zeros((3, self.grid.probabilities.shape[1], len(variables)))
        for number, variable in enumerate(variables):
            self._write(variable, truth, by_model, squares[:, :, number])
        return squares

    def _write(self, name: str, truth: History | None, by_model: bool, squares: Array) -> None:
        grid, levels = self.grid, slice(None) if self.grid.has_depth(name) else 0
        count = self._at_once(name)
        texts = {"mean": f"mean of {name}", "std": f"standard deviation of {name}"}
        averages = [
            self._create(f"{name}_{key}", name, f"{text} over the models") for key, text in texts.items()
        ]
        each = [self._create(f"model_{name}_{key}", name, texts[key], "model") for key in texts if by_model]
        true = self._create(f"{name}_truth", name, f"true {name}") if truth and by_model else None
        for cycles in (grid.cycles[at : at + count] for at in range(0, len(grid.cycles), count)):
            times, total = slice(cycles[0], cycles[-1] + 1), MapAverage((len(cycles), *grid.shape(name)))
            for model, history in enumerate(grid.histories.values()):
                moments = [grid.over(history, name, key, cycles) for key in texts]
                total.add(grid.probabilities[model, times, None, None, None], *moments)
                for variable, values in zip(each, moments, strict=False):
                    variable[model, times] = values[:, levels]
            mean, deviation = total.moments()
            averages[0][times], averages[1][times] = mean[:, levels], deviation[:, levels]
            if truth:
                true_values = grid.over(truth, name, "mean", cycles)
                flat = (part.reshape(len(cycles), 1, -1) for part in (mean, deviation, true_values))
                squares[:, times] = squared_errors(*flat)
                if true is not None:
                    true[times] = true_values[:, levels]
