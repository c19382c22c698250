"""results.nc, assembled from the finished pieces. docs/results.md describes it."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import h5netcdf
import h5py
import numpy as np

from mpido.arrays import Array
from mpido.observations.readings import Readings
from mpido.storage.blends import Mixes
from mpido.storage.folder import Folder
from mpido.storage.geography import describe, read_frame
from mpido.storage.ledger import Ledger
from mpido.storage.maps import average_maps, finest_axes, read_map, squared_errors
from mpido.storage.pieces import open_piece
from mpido.storage.records import SCORES
from mpido.storage.shared import FORMAT, write_together
from mpido.storage.skill import Skill
from mpido.storage.variables import (
    BY_MODEL,
    Variables,
    blend_variables,
    family_variables,
    put,
    reading_variables,
    series_variables,
    skill_variables,
)

if TYPE_CHECKING:
    from mpi4py import MPI

MAX_STORED_SAMPLES = 10_000


class Assembly:
    """Ranks take whole cycles in turn, and hold a strip of each candidate's map at a time."""

    def __init__(self, comm: "MPI.Comm", folder: Folder, ledger: Ledger, readings: Readings) -> None:
        self.comm, self.folder, self.ledger, self.manifest = comm, folder, ledger, ledger.manifest
        self.readings, self.frame, plan = readings, read_frame(self.manifest.frame), self.manifest.forecast
        leads = plan["leads"] if plan else []
        self.skill = Skill(readings.table, self.manifest.starts, len(ledger.records), leads)
        self.probabilities, self.parameters = ledger.probabilities(), ledger.parameters
        self.mixes = Mixes(ledger)
        self.samples, self.axes = 0, finest_axes(folder, ledger)
        for name in (name for name, records in ledger.records.items() if records):
            with open_piece(folder.piece(name, 0)) as piece:
                self.samples = max(self.samples, min(piece["samples"].shape[1], MAX_STORED_SAMPLES))
        self.space = self.axes.dimensions(self.manifest.gridded)
        self.squares = np.zeros((3, ledger.cycles, len(self.manifest.variables)))  # errors, spreads, points

    def _maps(self) -> Variables:
        out: Variables = {
            axis: ((axis,), getattr(self.axes, axis), "centre of the cell") for axis in self.space
        }
        for name in self.manifest.variables:
            for suffix, text in (("mean", "mean"), ("std", "standard deviation")):
                out[f"{name}_{suffix}"] = (("time", *self.space), "f4", f"{text} of {name} over the models")
                out[f"model_{name}_{suffix}"] = ((*BY_MODEL, *self.space), "f4", f"{text} of {name}")
            if self.manifest.truth:
                out[f"{name}_truth"] = (("time", *self.space), "f4", f"true {name}")
        return out

    def define(self, draft: Path) -> None:
        variables = {
            **series_variables(self.ledger),
            **reading_variables(self.ledger, self.readings, self.frame),
            **family_variables(self.ledger),
            **self._maps(),
        }
        variables["field"] = (("field",), self.manifest.variables, "name of the field")
        variables["parameter_samples"] = ((*BY_MODEL, "parameter", "sample"), "f8", "posterior samples")
        sizes = {
            name: len(values) for name, (dimensions, values, _) in variables.items() if dimensions == (name,)
        }
        with h5netcdf.File(draft, "w") as file:
            file.dimensions = {**sizes, "sample": self.samples, "reading": len(variables["reading_x"][1])}
            put(file, variables)
            file.attrs.update(
                format=FORMAT, mpido_version=self.manifest.version, case_name=self.manifest.name
            )
            file.attrs["case"] = json.dumps(self.manifest.case, default=str)

    def fill(self, file: h5py.File) -> None:
        # Parallel HDF5 sets space aside when a dataset is first opened, which all ranks must do together.
        datasets = {name: file[name] for name in (*self._maps(), *SCORES, "parameter_samples")}
        for cycle in range(self.comm.rank, self.ledger.cycles, self.comm.size):
            with ExitStack() as stack:
                pieces = [
                    stack.enter_context(open_piece(self.folder.piece(name, cycle)))
                    if cycle < len(records)
                    else None
                    for name, records in self.ledger.records.items()
                ]
                truth = (
                    stack.enter_context(open_piece(self.folder.piece(None, cycle)))
                    if self.manifest.truth
                    else None
                )
                self._fill_details(datasets, cycle, pieces)
                for k in range(len(self.manifest.variables)):
                    for strip in self.axes.strips():
                        self._fill_strip(datasets, cycle, k, strip, pieces, truth)

    def _fill_details(
        self, datasets: dict[str, h5py.Dataset], cycle: int, pieces: list[h5py.File | None]
    ) -> None:
        first, end = self.manifest.starts[cycle : cycle + 2]
        scores = np.full((len(SCORES), len(pieces), end - first), np.nan)
        samples = np.full((len(pieces), len(self.parameters), self.samples), np.nan)
        for k, (piece, records) in enumerate(zip(pieces, self.ledger.records.values(), strict=True)):
            if piece:
                scores[:, k], own = piece["scores"][()], piece["samples"][()][:, : self.samples]
                samples[
                    k, [self.parameters.index(name) for name in records[0].parameters], : own.shape[1]
                ] = own
        for name, values in zip(SCORES, scores, strict=True) if end > first else ():
            datasets[name][:, first:end] = values
        probabilities = self.probabilities[:, cycle]
        self.skill.add_withheld(cycle, probabilities, scores.swapaxes(0, 1))
        self.skill.add_forecasts(
            probabilities, [piece["forecasts"][()] if piece else None for piece in pieces]
        )
        named = {name: piece for name, piece in zip(self.ledger.records, pieces, strict=True) if piece}
        self.mixes.add(cycle, lambda name: named[name]["samples"][()])
        if samples.size:
            datasets["parameter_samples"][:, cycle] = samples

    def _fill_strip(
        self,
        datasets: dict[str, h5py.Dataset],
        cycle: int,
        variable: int,
        strip: slice,
        pieces: list[h5py.File | None],
        truth: h5py.File | None,
    ) -> None:
        name, where = self.manifest.variables[variable], (cycle, strip) if self.manifest.gridded else (cycle,)
        shape = (-1, len(self.axes.x))[2 - len(self.space) :]
        each = [
            [read_map(p, f"{name}_{suffix}", self.axes, strip) for p in pieces] for suffix in ("mean", "std")
        ]
        mean, deviation = average_maps(self.probabilities[:, cycle], *each)
        for suffix, maps, overall in zip(("mean", "std"), each, (mean, deviation), strict=True):
            datasets[f"{name}_{suffix}"][where] = overall.reshape(shape)
            for k, values in enumerate(maps):
                datasets[f"model_{name}_{suffix}"][k, *where] = values.reshape(shape)
        if truth:
            datasets[f"{name}_truth"][where] = (
                true := read_map(truth, f"{name}_mean", self.axes, strip)
            ).reshape(shape)
            self.squares[:, cycle, variable] += squared_errors(mean, deviation, true)

    def twin(self) -> dict[str, Array]:
        observed = [name in self.manifest.observed for name in self.manifest.variables]
        errors, spreads, points = self.squares[:, :, observed].sum(axis=2)
        with np.errstate(invalid="ignore"):
            return {"rmse": np.sqrt(errors / points), "spread": np.sqrt(spreads / points)}

    def finish(self, draft: Path) -> None:
        self.squares = self.comm.allreduce(self.squares)
        for sums in (self.skill.forecasts, self.skill.baselines, self.skill.withheld, self.mixes.figures):
            sums[:] = self.comm.allreduce(sums)
        if self.comm.rank == 0:
            with h5netcdf.File(draft, "a") as file:
                if variables := skill_variables(self.skill):
                    file.dimensions.update(lead=len(self.skill.leads), variable=len(self.skill.variables))
                if self.mixes.choices:
                    file.dimensions["choice"] = len(self.mixes.choices)
                variables |= blend_variables(self.mixes)
                put(file, variables | (self._twin_variables() if self.manifest.truth else {}))
                describe(file, self.manifest.frame)

    def _twin_variables(self) -> Variables:
        out: Variables = {}
        with np.errstate(invalid="ignore"):
            each = np.sqrt(self.squares[:2] / self.squares[2])
        for (name, values), by_variable in zip(self.twin().items(), each, strict=True):
            out[name] = (("time",), values, f"{name} of the observed fields")
            out[f"field_{name}"] = (("time", "field"), by_variable, f"{name} of each field")
        return out


def assemble(
    comm: "MPI.Comm", folder: Folder, ledger: Ledger, readings: Readings, path: Path
) -> dict[str, Array] | None:
    """Write the results so far, give the ledger their skill, and return a twin's errors and spreads."""
    assembly = Assembly(comm, folder, ledger, readings)
    write_together(comm, path, assembly.define, assembly.fill, assembly.finish)
    in_seconds = bool(assembly.frame.origin or ledger.manifest.frame.get("units"))
    ledger.skill = assembly.skill.summary(list(ledger.records), in_seconds) | assembly.mixes.summary()
    return assembly.twin() if ledger.manifest.truth else None
