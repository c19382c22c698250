"""What results.nc and smoothed.nc have in common: a NetCDF file of maps, which all the ranks fill."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING

import h5netcdf
import h5py

from mpido.arrays import Array
from mpido.storage.folder import Folder
from mpido.storage.formats import RESULTS_FORMAT
from mpido.storage.geography import describe
from mpido.storage.hdf5 import DraftFile, write_together
from mpido.storage.history import History
from mpido.storage.maps import finest_axes
from mpido.storage.own_grid import has_own_grid
from mpido.storage.summary import RunPosterior
from mpido.storage.variables import Variables, put

if TYPE_CHECKING:
    from mpi4py import MPI

MOMENTS = {"mean": "mean", "std": "standard deviation"}  # the suffixes of a field's maps, in words


class Assembly(ABC):
    """A file made from the candidates' histories, on the finest of their grids.

    The root defines its variables. The ranks then take blocks of cycles in turn, and hold a strip of each
    candidate's maps at a time. Last, the root adds what depends on sums over all the cycles.

    On a candidate's own grid the maps are few, and the root writes them all.
    """

    def __init__(self, comm: "MPI.Comm", folder: Folder, posterior: RunPosterior) -> None:
        self.comm, self.posterior, self.manifest = comm, posterior, posterior.manifest
        self.truth = History(folder.of(None))
        histories = {name: History(folder.of(name)) for name in posterior.records}
        self.axes, self.on_own_grid = finest_axes(histories.values()), has_own_grid(histories)
        self.shared_variables = [] if self.on_own_grid else self.manifest.variables  # that all ranks write
        self.space = ("y", "x") if self.manifest.gridded else ("x",) if len(self.axes.x) > 1 else ()

    @abstractmethod
    def define(self, file: h5netcdf.File) -> None:
        """Create the variables. On the root alone."""

    @abstractmethod
    def fill(self, file: h5py.File) -> None:
        """Write this rank's blocks. Collective."""

    @abstractmethod
    def totals(self) -> Variables:
        """Return the variables that are summed over every rank's blocks. Collective."""

    @abstractmethod
    def write_own_grid(self, file: h5netcdf.File) -> None:
        """Write the maps, if a candidate brings a grid of its own. On the root alone."""

    def axis_variables(self) -> Variables:
        if self.on_own_grid:
            return {}
        return {axis: ((axis,), getattr(self.axes, axis), "centre of the cell") for axis in self.space}

    def store(self, dataset: h5py.Dataset, maps: Array, cycles: range, strip: slice, *model: int) -> None:
        """Write a strip (cycle, y, x), without the axes that a model with no grid lacks."""
        lines = (strip,) if self.manifest.gridded else ()
        shape = (-1, len(self.axes.x))[2 - len(self.space) :]
        dataset[*model, cycles.start : cycles.stop, *lines] = maps.reshape(len(cycles), *shape)

    def write(self, path: Path, **attributes: str) -> None:
        """Write the file, whole or not at all, with these global attributes. Collective."""
        origin = {"mpido_version": self.manifest.version, "case_name": self.manifest.case.name}

        def define(draft: DraftFile) -> None:
            with h5netcdf.File(draft, "w") as file:
                self.define(file)
                file.attrs.update(format=RESULTS_FORMAT, **origin, **attributes)

        def finish(draft: Path) -> None:
            if self.comm.rank == 0 and self.on_own_grid:
                with DraftFile(draft, "r+") as stream, h5netcdf.File(stream, "r+") as file:
                    self.write_own_grid(file)
            totals = self.totals()
            if self.comm.rank == 0:
                with DraftFile(draft, "r+") as stream, h5netcdf.File(stream, "r+") as file:
                    put(file, totals)
                    describe(file, self.manifest.frame, self.on_own_grid)

        write_together(self.comm, path, define, self.fill, finish)
