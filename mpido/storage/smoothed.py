"""What smoothing stores: each candidate's trail, and smoothed.nc. docs/smoothing.md describes that."""

import shutil
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import h5netcdf
import h5py
import numpy as np

from mpido.case.phases import near
from mpido.mixture.backward import Link
from mpido.mixture.mixture import Mixture
from mpido.storage.folder import Folder, read_json, write_json
from mpido.storage.geography import describe
from mpido.storage.ledger import Ledger, averaged
from mpido.storage.maps import average_maps, finest_axes, read_map, squared_errors
from mpido.storage.pieces import open_piece
from mpido.storage.shared import FORMAT, write_together, writing
from mpido.storage.variables import Variables, put

if TYPE_CHECKING:
    from mpi4py import MPI

Moments = Mapping[str, Sequence[float]]  # each parameter's mean and standard deviation


class Trail(NamedTuple):
    """One candidate's files for smoothing so many cycles. Beliefs and links stay only until it is done."""

    folder: Folder
    candidate: str
    cycles: int

    @property
    def path(self) -> Path:
        return self.folder.of(self.candidate) / f"smoothed-{self.cycles:06d}"

    def belief(self, cycle: int) -> Path:
        return self.path / "forward" / f"{cycle:06d}.h5"

    def piece(self, cycle: int) -> Path:
        return self.path / f"{cycle:06d}.h5"

    def write_links(self, cycle: int, links: Sequence[Link]) -> None:
        """They go before the cycle's belief, which marks them as whole."""
        with writing(path := self.belief(cycle).with_suffix(".links.h5")):
            path.parent.mkdir(parents=True, exist_ok=True)
            with h5py.File(path, "w") as file:
                file.attrs["format"] = FORMAT
                for number, link in enumerate(links):
                    for part, values in enumerate((*link.later, *link[1:])):
                        file.create_dataset(f"{number}/{part}", data=values, fletcher32=True)

    def links(self, cycle: int) -> list[Link]:
        with open_piece(self.belief(cycle).with_suffix(".links.h5")) as file:
            stored = [[part[()] for part in file[str(number)].values()] for number in range(len(file))]
        return [Link(Mixture(*parts[:3]), *parts[3:]) for parts in stored]

    def finish(self, parameters: Sequence[Moments]) -> None:
        write_json(self.path / "parameters.json", {"format": FORMAT, "parameters": parameters})
        for old in {*self.path.parent.glob("smoothed-*"), self.belief(0).parent} - {self.path}:
            shutil.rmtree(old)

    def parameters(self) -> list[Moments]:
        return (read_json(self.path / "parameters.json") or {}).get("parameters", [])

    def is_finished(self) -> bool:
        return bool(self.parameters()) and all(self.piece(cycle).exists() for cycle in range(self.cycles))


class Hindsight:
    """Ranks take whole cycles in turn, and hold a strip of each candidate's map at a time."""

    def __init__(self, comm: "MPI.Comm", ledger: Ledger, trails: Sequence[Trail], shares: Sequence[float]):
        self.comm, self.ledger, self.manifest, self.trails = comm, ledger, ledger.manifest, trails
        self.folder, self.cycles, self.shares = trails[0].folder, trails[0].cycles, np.array(shares)
        self.axes = finest_axes(self.folder, ledger)
        self.space = self.axes.dimensions(self.manifest.gridded)
        self.squares = np.zeros((3, self.cycles))  # errors, spreads and points, of the observed fields

    def _maps(self) -> Variables:
        return {
            f"{name}_{suffix}": (("time", *self.space), "f4", f"{text} of {name}, given all the readings")
            for name in self.manifest.variables
            for suffix, text in (("mean", "mean"), ("std", "standard deviation"))
        }

    def _parameters(self) -> Variables:
        each, names = [trail.parameters() for trail in self.trails], self.ledger.parameters
        figures = [[[cycle.get(name, (np.nan, np.nan)) for name in names] for cycle in own] for own in each]
        means, deviations = np.moveaxis(np.reshape(figures, (len(each), self.cycles, len(names), 2)), -1, 0)
        for name in {
            name for trail in self.trails for name in self.ledger.records[trail.candidate][0].circular
        }:
            angles = means[..., names.index(name)]
            angles[:] = near(angles, angles[np.isfinite(angles[:, -1]), -1][0])
        mean, deviation = averaged(self.shares[:, None, None], means, deviations)
        known = np.isfinite(means).any(axis=0)
        return {
            "parameter": (("parameter",), names, "name of the parameter"),
            "parameter_mean": (("time", "parameter"), np.where(known, mean, np.nan), "mean"),
            "parameter_std": (
                ("time", "parameter"),
                np.where(known, deviation, np.nan),
                "standard deviation",
            ),
        }

    def define(self, draft: Path) -> None:
        variables: Variables = {
            "time": (("time",), np.array(self.manifest.times[: self.cycles]), "time of the analysis"),
            "model": (("model",), [trail.candidate for trail in self.trails], "the candidates that matter"),
            "probability": (("model",), self.shares, "probability given all the readings"),
            **{axis: ((axis,), getattr(self.axes, axis), "centre of the cell") for axis in self.space},
            **self._parameters(),
            **self._maps(),
        }
        with h5netcdf.File(draft, "w") as file:
            file.dimensions = {name: len(own[1]) for name, own in variables.items() if own[0] == (name,)}
            put(file, variables)
            file.attrs.update(
                format=FORMAT, mpido_version=self.manifest.version, case_name=self.manifest.name
            )

    def fill(self, file: h5py.File) -> None:
        datasets = {name: file[name] for name in self._maps()}  # which all ranks must open together
        for cycle in range(self.comm.rank, self.cycles, self.comm.size):
            with ExitStack() as stack:
                pieces = [stack.enter_context(open_piece(trail.piece(cycle))) for trail in self.trails]
                true = self.manifest.truth and stack.enter_context(open_piece(self.folder.piece(None, cycle)))
                for name in self.manifest.variables:
                    for strip in self.axes.strips():
                        self._fill_strip(datasets, cycle, name, strip, pieces, true)

    def _fill_strip(
        self, datasets: Mapping[str, Any], cycle: int, name: str, strip: slice, pieces: list, truth: Any
    ) -> None:
        keys, where = (f"{name}_mean", f"{name}_std"), (cycle, strip) if "y" in self.space else (cycle,)
        maps = average_maps(
            self.shares, *([read_map(p, key, self.axes, strip) for p in pieces] for key in keys)
        )
        for key, values in zip(keys, maps, strict=True):
            datasets[key][where] = values.reshape((-1, len(self.axes.x))[2 - len(self.space) :])
        if truth and name in self.manifest.observed:
            self.squares[:, cycle] += squared_errors(*maps, read_map(truth, keys[0], self.axes, strip))

    def finish(self, draft: Path) -> None:
        errors, spreads, points = self.comm.allreduce(self.squares)
        if self.comm.rank == 0:
            with h5netcdf.File(draft, "a") as file:
                for name, squares in {"rmse": errors, "spread": spreads}.items() if points.all() else ():
                    put(
                        file, {name: (("time",), np.sqrt(squares / points), f"{name} of the observed fields")}
                    )
                describe(file, self.manifest.frame)

    def write(self) -> None:
        write_together(self.comm, self.folder.smoothed, self.define, self.fill, self.finish)
