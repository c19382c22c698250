"""Reading stored runs at some places and a time, with bounded memory."""

from collections import OrderedDict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import xarray as xr

from mpido.arrays import Array
from mpido.dynamics.state_space import Points
from mpido.errors import Diverged
from mpido.io.netcdf import lazy_dataset, reading_netcdf
from mpido.mesh.map_projection import MapProjection
from mpido.models.external.cells import Cells, CellWeights
from mpido.models.external.fields import FileField
from mpido.models.external.run_files import Records, StoredRuns

KEPT_BYTES = 2**25  # of blocks, for the readings that follow before the next record
MAPPED_BYTES = 2**26  # after reading so much, files are closed, which frees what they map or cache
MOST_OPEN = 200


class RunReader:
    """Values are linear in time between records. Only the blocks of a file that hold them are read."""

    def __init__(self, runs: StoredRuns, projection: MapProjection | None) -> None:
        self.runs, self.geometry, self.projection = runs, runs.geometry, projection
        self._files: dict[Path, xr.Dataset] = {}
        self._blocks: OrderedDict[tuple, Array] = OrderedDict()
        self._shapes: dict[tuple[Path, str], tuple[int, int, int]] = {}
        self._kept = self._mapped = 0

    def close(self) -> None:
        while self._files:
            self._files.popitem()[1].close()
        self._mapped = 0

    def _file(self, path: Path) -> xr.Dataset:
        if self._mapped > MAPPED_BYTES or (len(self._files) >= MOST_OPEN and path not in self._files):
            self.close()
        if path not in self._files:
            self._files[path] = lazy_dataset(path)
        return self._files[path]

    def at(self, name: str, points: Points, time: float, members: Sequence[int]) -> Array:
        """Return a variable as (member, point). It is zero where the grid has no water."""
        moves = any(self._surface_of(own) for own, _ in self.geometry.components(name))
        usual = self.geometry.weights_at(name, points, self.projection)
        out = np.zeros((len(members), len(points["x"])))
        for row, member in zip(out, members, strict=True):
            found = self._under_surface(name, points, time, member, usual) if moves else usual
            for own, weights in found.items():
                row += self._weighted(self.runs.members[member][own], weights, time)
        return out

    def _surface_of(self, name: str) -> str | None:
        """Return the field whose height moves another's levels."""
        fields = self.geometry.fields
        return next((key for key, field in fields.items() if field.label == fields[name].surface), None)

    def _under_surface(
        self, name: str, points: Points, time: float, member: int, usual: dict[str, CellWeights]
    ) -> dict[str, CellWeights]:
        """Return the weights for terrain-following levels as they lie at this time."""

        def cells_of(own: str) -> Cells:
            cells, surface = self.geometry.fields[own].cells, self._surface_of(own) or ""
            records = self.runs.members[member].get(surface)
            if not (records and any(_in_time(records, time))):
                return cells
            columns, heights = np.unique(usual[own].columns), np.zeros(cells.nodes.size)
            x, y = (
                part[np.unravel_index(columns, cells.nodes.shape)] for part in (cells.nodes.x, cells.nodes.y)
            )
            heights[columns] = self._weighted(records, records.field.cells.weights_at(x, y, 0 * x), time)
            return cells.with_surface_at(heights)

        # A reading at the very floor may fall out of the water as the surface moves.
        moved = self.geometry.weights_at(name, points, self.projection, cells_of)
        for own, found in moved.items():
            for new, old in zip(found[:3], usual[own], strict=False):
                new[found.faults > 0] = old[found.faults > 0]
        return moved

    def _weighted(self, records: Records, found: CellWeights, time: float) -> Array:
        places, terms = np.nonzero(found.weights)
        levels, columns = found.levels[places, terms], found.columns[places, terms]
        values = np.zeros(len(places))
        for record, share in _in_time(records, time):
            values += share * self._cells(records, record, levels, columns)
            if not np.isfinite(values).all():
                path, number = records.places[record]
                raise Diverged(
                    f"{path}: record {number + 1} of {records.field.label} has missing values at a reading, "
                    "in what is otherwise water"
                )
        return np.bincount(places, values * found.weights[places, terms], len(found.weights))

    def _cells(self, records: Records, record: int, levels: Array, columns: Array) -> Array:
        field, (path, number) = records.field, records.places[record]
        levels = field.shape[0] - 1 - levels if field.layout.is_bottom_first else levels
        index, out = np.array([levels, *np.divmod(columns, field.shape[2])]), np.empty(len(levels))
        with reading_netcdf(path):
            shape = self._block_shape(field, path)
            blocks, within = np.divmod(index, np.array(shape)[:, None])
            order = np.argsort(keys := np.array(np.ravel_multi_index(blocks, field.shape)))
            for rows in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(order) else ():
                key = path, field.label, number, records.member, keys[rows[0]]
                if key not in self._blocks:
                    window = tuple(
                        slice(n * k, n * (k + 1)) for n, k in zip(shape, blocks[:, rows[0]], strict=True)
                    )
                    self._keep(key, field.read(self._file(path), number, records.member, window))
                self._blocks.move_to_end(key)
                out[rows] = self._blocks[key][*within[:, rows]]
        return out

    def _block_shape(self, field: FileField, path: Path) -> tuple[int, int, int]:
        if (path, field.label) not in self._shapes:
            with reading_netcdf(path):
                self._shapes[path, field.label] = field.block_shape(self._file(path))
        return self._shapes[path, field.label]

    def _keep(self, key: tuple, block: Array) -> None:
        while self._blocks and self._kept + block.nbytes > KEPT_BYTES:
            self._kept -= self._blocks.popitem(last=False)[1].nbytes
        self._blocks[key] = block
        self._kept, self._mapped = self._kept + block.nbytes, self._mapped + block.nbytes

    def map_of(self, name: str, time: float, member: int) -> Array:
        """Return a variable as results hold it: (level, y, x), with NaN where or when the run has none."""
        levels = {
            own: self._levels(self.runs.members[member][own], time)
            for own, _ in self.geometry.components(name)
        }
        return self.geometry.at_centres(name, lambda own, level: next(levels[own])[None])[0]

    def _levels(self, records: Records, time: float) -> Iterator[Array]:
        """Yield a field's levels (column,) from the top."""
        field, parts = records.field, list(_in_time(records, time))
        each = [self._record_levels(records, record) for record, _ in parts]
        for _ in range(field.shape[0]):
            values = np.full(field.cells.nodes.size, 0.0 if parts else np.nan)
            for (_, share), levels in zip(parts, each, strict=True):
                values += share * next(levels)
            yield values

    def _record_levels(self, records: Records, record: int) -> Iterator[Array]:
        field, (path, number) = records.field, records.places[record]

        def read(levels: slice) -> Array:
            with reading_netcdf(path):
                block = field.read(self._file(path), number, records.member, (levels,))
            self._mapped += block.nbytes
            return block

        return field.each_level(read, self._block_shape(field, path)[0])

    def spot_checks(self, until: float, count: int = 8) -> Array:
        """Return a few values of each field, from records all through the runs up to a time."""
        found = []
        for member in self.runs.members:
            for records in member.values():
                wet = records.field.cells.wet
                level = len(wet) // 3 if wet[len(wet) // 3].any() else int(wet.any(axis=1).argmax())
                water = np.flatnonzero(wet[level])
                columns = water[len(water) // 2 :][:16]
                last = max(int(np.count_nonzero(~(records.times > until))) - 1, 0)
                for record in np.unique(np.linspace(0, last, count).astype(int)):
                    found += [
                        records.times[[record]],
                        self._cells(records, record, 0 * columns + level, columns),
                    ]
        self.close()
        return np.concatenate(found).astype("f4")


def _in_time(records: Records, time: float) -> Iterator[tuple[int, float]]:
    """Yield the one or two records that give a time, with their shares. Outside the run there are none."""
    (before,), (share,) = records.around(np.array([time]))
    yield from ((record, own) for record, own in ((before, 1 - share), (before + 1, share)) if own > 0)
