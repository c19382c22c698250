"""What smoothing stores: each candidate's two passes, and smoothed.nc. docs/smoothing.md describes that."""

import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import h5netcdf
import h5py
import numpy as np

from mpido.arrays import near
from mpido.mixture.backward import Link
from mpido.mixture.mixture import Mixture
from mpido.selection.posterior import averaged
from mpido.storage import formats
from mpido.storage.assembly import MOMENTS, Assembly
from mpido.storage.folder import Folder
from mpido.storage.formats import FORMAT, Damaged, reading, writing
from mpido.storage.geography import read_frame
from mpido.storage.hdf5 import DraftFile
from mpido.storage.history import History
from mpido.storage.maps import (
    average_maps,
    blocks_of,
    read_maps,
    root_mean_squares,
    squared_errors,
    strips_of,
)
from mpido.storage.own_grid import CommonGrid, has_own_grid
from mpido.storage.own_grid_writer import OwnGridWriter
from mpido.storage.schemas import SmoothedFile
from mpido.storage.summary import RunPosterior
from mpido.storage.variables import Variables, put

if TYPE_CHECKING:
    from mpi4py import MPI

Moments = Mapping[str, Sequence[float]]  # each parameter's mean and standard deviation


class SmoothingFiles(NamedTuple):
    """One candidate's files for smoothing so many cycles. The forward pass's stay only until it is done."""

    folder: Folder
    candidate: str
    cycles: int

    @property
    def path(self) -> Path:
        return self.folder.of(self.candidate) / f"smoothed-{self.cycles:06d}"

    def estimate(self, cycle: int) -> Path:
        return self.path / "forward" / f"{cycle:06d}.h5"

    def write_links(self, cycle: int, links: Sequence[Link]) -> None:
        """They go before the cycle's filter state, which marks them as whole."""
        with writing(path := self.estimate(cycle).with_suffix(".links.h5")):
            path.parent.mkdir(parents=True, exist_ok=True)
            with DraftFile(path, "w+") as stream, h5py.File(stream, "w") as file:
                file.attrs["format"] = FORMAT
                for number, link in enumerate(links):
                    later = link.later.weights, link.later.means, link.later.covariances
                    for part, values in enumerate((*later, link.offsets, link.gains, link.factors)):
                        file.create_dataset(f"{number}/{part}", data=values, fletcher32=True)

    def links(self, cycle: int) -> list[Link]:
        path = self.estimate(cycle).with_suffix(".links.h5")
        with reading(path), h5py.File(path, locking=False) as file:
            formats.check_format(file.attrs.get("format"), path)
            stored = [[part[()] for part in file[str(number)].values()] for number in range(len(file))]
        return [Link(Mixture(*parts[:3]), *parts[3:]) for parts in stored]

    def has_links(self, cycle: int) -> bool:
        with suppress(Damaged):
            return bool(self.links(cycle))
        return False

    def finish(self, parameters: Sequence[Moments]) -> None:
        content = SmoothedFile.plain({"parameters": parameters})
        formats.write_json(self.path / "parameters.json", {"format": FORMAT, **content})
        for old in {*self.path.parent.glob("smoothed-*"), self.estimate(0).parent} - {self.path}:
            shutil.rmtree(old, ignore_errors=True)  # particles leave no forward pass

    def parameters(self) -> list[Moments]:
        return formats.read_json_if_sound(self.path / "parameters.json").get("parameters", [])

    def is_finished(self) -> bool:
        return bool(self.parameters()) and len(History(self.path).verified()) == self.cycles


class SmoothedAssembly(Assembly):
    """Some candidates' smoothed maps and parameters, averaged by their `shares` of the final probability."""

    def __init__(
        self, comm: "MPI.Comm", folder: Folder, posterior: RunPosterior, shares: Mapping[str, float]
    ) -> None:
        super().__init__(comm, folder, posterior)
        self.candidates, self.shares = list(shares), np.array(list(shares.values()))
        self.cycles = self.manifest.informed
        self.smoothings = [SmoothingFiles(folder, name, self.cycles) for name in shares]
        self.histories = [History(files.path) for files in self.smoothings]
        self.squares = np.zeros((3, self.cycles))  # errors, spreads and points, of the observed fields

    def _maps(self) -> Variables:
        return {
            f"{name}_{suffix}": (("time", *self.space), "f4", f"{text} of {name}, given all the readings")
            for name in self.shared_variables
            for suffix, text in MOMENTS.items()
        }

    def _parameters(self) -> Variables:
        each, names = [files.parameters() for files in self.smoothings], self.posterior.parameters
        figures = [[[cycle.get(name, (np.nan, np.nan)) for name in names] for cycle in own] for own in each]
        means, deviations = np.moveaxis(np.reshape(figures, (len(each), self.cycles, len(names), 2)), -1, 0)
        for name in {angle for own in self.candidates for angle in self.posterior.records[own][0].circular}:
            angles = means[..., names.index(name)]
            angles[:] = near(
                angles, angles[np.isfinite(angles[:, -1]), -1][0], self.posterior.turn(name) or 360
            )
        for row, candidate in zip(deviations, self.candidates, strict=True):
            for name, factor in self.posterior.widenings(
                candidate, range(self.cycles - 1, self.cycles)
            ).items():
                row[:, names.index(name)] *= factor
        known = np.isfinite(means).any(axis=0)
        mean, deviation = np.where(known, averaged(self.shares[:, None, None], means, deviations), np.nan)
        return {
            "parameter": (("parameter",), names, "name of the parameter"),
            "parameter_mean": (("time", "parameter"), mean, "mean"),
            "parameter_std": (("time", "parameter"), deviation, "standard deviation"),
        }

    def define(self, file: h5netcdf.File) -> None:
        labels: Variables = {
            "time": (("time",), np.array(self.manifest.times[: self.cycles]), "time of the analysis"),
            "model": (("model",), self.candidates, "the candidates that matter"),
            "probability": (("model",), self.shares, "probability given all the readings"),
        }
        put(file, labels | self.axis_variables() | self._parameters() | self._maps())

    def fill(self, file: h5py.File) -> None:
        datasets = {name: file[name] for name in self._maps()}  # which all ranks must open together
        blocks = blocks_of(self.cycles, len(self.axes.x) * len(self.axes.y))
        for cycles in blocks[self.comm.rank :: self.comm.size]:
            for name in self.shared_variables:
                for strip in strips_of(self.axes):
                    self._fill_strip(datasets, cycles, name, strip)

    def write_own_grid(self, file: h5netcdf.File) -> None:
        manifest, histories = self.manifest, dict(zip(self.candidates, self.histories, strict=True))
        if has_own_grid(histories):
            shares = np.repeat(self.shares[:, None], self.cycles, axis=1)
            writer = OwnGridWriter(file, CommonGrid(histories, shares, read_frame(manifest.frame)))
            squares = writer.write(manifest.variables, self.truth if manifest.truth else None, by_model=False)
            self.squares += squares[:, :, np.isin(manifest.variables, manifest.observed)].sum(axis=2)

    def _fill_strip(self, datasets: Mapping[str, Any], cycles: range, name: str, strip: slice) -> None:
        keys = [f"{name}_{suffix}" for suffix in MOMENTS]
        each = ([read_maps(own, key, cycles, self.axes, strip) for own in self.histories] for key in keys)
        averages = average_maps(self.shares[:, None], *each)
        for key, average in zip(keys, averages, strict=True):
            self.store(datasets[key], average, cycles, strip)
        if self.manifest.truth and name in self.manifest.observed:
            true = read_maps(self.truth, f"{name}_mean", cycles, self.axes, strip)
            self.squares[:, cycles] += squared_errors(*averages, true)

    def totals(self) -> Variables:
        sums = self.comm.allreduce(self.squares)
        errors = root_mean_squares(sums) if sums[2].any() else {}  # only a twin has a truth to compare with
        return {name: (("time",), own, f"{name} of the observed fields") for name, own in errors.items()}
