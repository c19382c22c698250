"""results.nc, assembled from the candidates' histories. docs/results.md describes it."""

import json
from typing import TYPE_CHECKING, Any

import h5netcdf
import h5py
import numpy as np

from mpido.arrays import Array
from mpido.assimilation.records import SCORES
from mpido.errors import InputError
from mpido.observations.readings import Readings
from mpido.selection.blend_weights import FIGURES, BlendWeights
from mpido.selection.skill import Skill
from mpido.selection.stacking import Stacking, weighing_summary, with_skill_ahead
from mpido.storage import variables
from mpido.storage.assembly import MOMENTS, Assembly
from mpido.storage.folder import Folder
from mpido.storage.geography import read_frame
from mpido.storage.history import History
from mpido.storage.manifest import Manifest
from mpido.storage.maps import (
    average_maps,
    blocks_of,
    read_maps,
    root_mean_squares,
    squared_errors,
    strips_of,
)
from mpido.storage.own_grid import CommonGrid
from mpido.storage.own_grid_writer import OwnGridWriter
from mpido.storage.summary import RunPosterior
from mpido.storage.variables import BY_MODEL, Variables, put

if TYPE_CHECKING:
    from mpi4py import MPI

MAX_STORED_SAMPLES = 10_000


def map_variables(name: str, space: tuple[str, ...], twin: bool) -> Variables:
    out: Variables = {}
    for suffix, text in MOMENTS.items():
        out[f"{name}_{suffix}"] = (("time", *space), "f4", f"{text} of {name} over the models")
        out[f"model_{name}_{suffix}"] = ((*BY_MODEL, *space), "f4", f"{text} of {name}")
    return out | ({f"{name}_truth": (("time", *space), "f4", f"true {name}")} if twin else {})


def check_names(manifest: Manifest) -> None:
    """Refuse a variable whose results would take the name of others."""
    taken = dict.fromkeys(("parameter_mean", "model_parameter_mean"), "the parameters")
    taken["predicted_std"] = "the readings"
    taken |= {"forecast_training_mean": "the forecasts"} if manifest.forecast else {}
    taken |= {f"weight_{key}": "the blend" for key in FIGURES if manifest.blends}
    taken |= {f"family_{p}": f"the family {f.name}" for f in manifest.families.values() for p in f.priors}
    for name in manifest.variables:
        for key in map_variables(name, (), twin=True):
            if key in taken:
                raise InputError(
                    f"{manifest.case.name}: {key} in the results would stand both for the variable {name} "
                    f"and for {taken[key]}: give {name} another name"
                )
            taken[key] = f"the variable {name}"


class ResultsAssembly(Assembly):
    """Each candidate's maps, scores and samples, with their averages by the probabilities at each cycle."""

    def __init__(self, comm: "MPI.Comm", folder: Folder, posterior: RunPosterior, readings: Readings) -> None:
        self.histories = {name: History(folder.of(name)) for name in posterior.records}
        for name, history in self.histories.items():
            if len(history) < len(posterior.records[name]):
                raise history.lost(len(posterior.records[name]))
        super().__init__(comm, folder, posterior)
        self.readings, self.frame = readings, read_frame(self.manifest.frame)
        leads = self.manifest.forecast["leads"] if self.manifest.forecast else []
        self.skill = Skill(readings.table, self.manifest.starts, len(posterior.records), leads)
        self.probabilities, self.parameters = posterior.shares(), posterior.parameters
        self.blend_weights = BlendWeights(posterior, self.manifest.blends)
        drawn = max(history.samples(range(1)).shape[2] for history in self.histories.values() if len(history))
        self.samples = min(drawn, MAX_STORED_SAMPLES)
        self.squares = np.zeros((3, posterior.cycles, len(self.manifest.variables)))  # see squared_errors
        most_readings = int(np.diff(self.manifest.starts).max()) * (1 + len(leads))
        cells = 1 if self.on_own_grid else len(self.axes.x) * len(self.axes.y)
        sizes = cells, len(self.parameters) * drawn, len(SCORES) * most_readings
        self.blocks = blocks_of(posterior.cycles, max(sizes))
        self.lead_weights, self.weighing = self._weigh_forecasts(leads)
        times, forecast = np.array(self.manifest.times), {"lead": leads, **self.weighing}
        self.probabilities = with_skill_ahead(self.probabilities, times, self.manifest.informed, forecast)

    def _weigh_forecasts(self, leads: list[float]) -> tuple[Array, dict[str, Any]]:
        """Return the weights (lead, model, cycle) of the forecasts, and what the summary says of them."""
        if not leads or len(self.posterior.alive) < 2:
            return np.tile(self.probabilities, (len(leads), 1, 1)), {}
        stacking = Stacking(self.readings.table, self.manifest.times, leads, self.probabilities)
        for cycles in self.blocks[self.comm.rank :: self.comm.size]:
            stacking.add(cycles, self._by_reading("forecasts", cycles))
        stacking.grams = self.comm.allreduce(stacking.grams)
        ways, weights = stacking.choose()
        return weights, weighing_summary(ways, weights, list(self.histories))

    def _maps(self) -> Variables:
        out = self.axis_variables()
        for name in self.shared_variables:
            out |= map_variables(name, self.space, bool(self.manifest.truth))
        return out

    def define(self, file: h5netcdf.File) -> None:
        content = {
            **variables.of_series(self.posterior),
            **variables.of_learned(self.posterior),
            **variables.of_readings(self.posterior, self.readings, self.frame),
            **variables.of_families(self.posterior),
            **self._maps(),
            "field": (("field",), self.manifest.variables, "name of the field"),
            "parameter_samples": ((*BY_MODEL, "parameter", "sample"), "f8", "posterior samples"),
        }
        put(file, content, sample=self.samples, reading=len(content["reading_x"][1]))

    def fill(self, file: h5py.File) -> None:
        # Parallel HDF5 sets space aside when a dataset is first opened, which all ranks must do together.
        datasets = {name: file[name] for name in (*self._maps(), *SCORES, "parameter_samples")}
        for cycles in self.blocks[self.comm.rank :: self.comm.size]:
            self._fill_scores(datasets, cycles)
            self._fill_samples(datasets["parameter_samples"], cycles)
            for k in range(len(self.shared_variables)):
                for strip in strips_of(self.axes):
                    self._fill_strip(datasets, cycles, k, strip)

    def write_own_grid(self, file: h5netcdf.File) -> None:
        writer = OwnGridWriter(file, CommonGrid(self.histories, self.probabilities, self.frame))
        truth = self.truth if self.manifest.truth else None
        self.squares += writer.write(self.manifest.variables, truth, by_model=True)

    def _held(self, name: str, cycles: range) -> range:
        """Return those of the cycles that a candidate got through."""
        return range(cycles.start, min(cycles.stop, len(self.posterior.records[name])))

    def _by_reading(self, key: str, cycles: range) -> list[list[Array]]:
        held = ((history, self._held(name, cycles)) for name, history in self.histories.items())
        return [history.by_reading(key, own) if own else [] for history, own in held]

    def _fill_scores(self, datasets: dict[str, h5py.Dataset], cycles: range) -> None:
        first, end = self.manifest.starts[cycles.start], self.manifest.starts[cycles.stop]
        scores = np.full((len(self.histories), len(SCORES), end - first), np.nan)
        for row, parts in zip(scores, self._by_reading("scores", cycles), strict=True):
            if parts:
                own = np.hstack(parts)
                row[:, : own.shape[1]] = own
        for k, name in enumerate(SCORES) if end > first else ():
            datasets[name][:, first:end] = scores[:, k]
        probabilities = self.probabilities[:, cycles]
        self.skill.add_withheld(cycles, probabilities, scores)
        forecasts = self._by_reading("forecasts", cycles) if self.skill.leads else []
        for lead, weights in enumerate(self.lead_weights):
            at_lead = [[made[:, made[0] == lead] for made in each] for each in forecasts]
            self.skill.add_forecasts(cycles, weights[:, cycles], at_lead)

    def _fill_samples(self, dataset: h5py.Dataset, cycles: range) -> None:
        samples = np.full((len(self.histories), len(cycles), len(self.parameters), self.samples), np.nan)
        own: dict[str, Array] = {}
        for row, (name, history) in zip(samples, self.histories.items(), strict=True):
            if held := self._held(name, cycles):
                own[name] = self.posterior.widened(name, held, history.samples(held))
                places = [self.parameters.index(p) for p in self.posterior.records[name][0].parameters]
                row[: len(held), places, : own[name].shape[2]] = own[name][:, :, : self.samples]
        for k, cycle in enumerate(cycles):
            self.blend_weights.add(cycle, {name: block[k] for name, block in own.items() if k < len(block)})
        if samples.size:
            dataset[:, cycles.start : cycles.stop] = samples

    def _fill_strip(self, datasets: dict[str, h5py.Dataset], cycles: range, field: int, strip: slice) -> None:
        name, histories = self.manifest.variables[field], self.histories.values()
        keys = [f"{name}_{suffix}" for suffix in MOMENTS]
        each = [[read_maps(own, key, cycles, self.axes, strip) for own in histories] for key in keys]
        averages = average_maps(self.probabilities[:, cycles.start : cycles.stop], *each)
        for key, by_model, average in zip(keys, each, averages, strict=True):
            self.store(datasets[key], average, cycles, strip)
            for model, maps in enumerate(by_model):
                self.store(datasets[f"model_{key}"], maps, cycles, strip, model)
        if self.manifest.truth:
            true = read_maps(self.truth, f"{name}_mean", cycles, self.axes, strip)
            self.store(datasets[f"{name}_truth"], true, cycles, strip)
            self.squares[:, cycles, field] += squared_errors(*averages, true)

    def twin(self) -> dict[str, Array]:
        """Return by cycle the error of the models' average against a twin's truth, and its spread."""
        observed = [name in self.manifest.observed for name in self.manifest.variables]
        return root_mean_squares(self.squares[:, :, observed].sum(axis=2))

    def totals(self) -> Variables:
        for sums in (self.squares, *self.skill.sums, self.blend_weights.figures):
            sums[:] = self.comm.allreduce(sums)
        twin = self._twin_variables() if self.manifest.truth else {}
        return variables.of_skill(self.skill) | variables.of_blends(self.blend_weights) | twin

    def _twin_variables(self) -> Variables:
        out: Variables = {}
        by_field = root_mean_squares(self.squares)
        for name, values in self.twin().items():
            out[name] = (("time",), values, f"{name} of the observed fields")
            out[f"field_{name}"] = (("time", "field"), by_field[name], f"{name} of each field")
        return out


def assemble(
    comm: "MPI.Comm", folder: Folder, posterior: RunPosterior, readings: Readings
) -> dict[str, Array] | None:
    """Write results.nc, note its skill in the posterior, and return a twin's errors and spreads.

    It holds the cycles that every living candidate has finished. Collective.
    """
    assembly = ResultsAssembly(comm, folder, posterior, readings)
    assembly.write(folder.results, case=json.dumps(posterior.manifest.case.tables, default=str))
    in_seconds = bool(assembly.frame.origin or posterior.manifest.frame.get("units"))
    posterior.skill = assembly.skill.summary(list(posterior.records), in_seconds)
    posterior.skill.get("forecast", {}).update(assembly.weighing)
    posterior.skill |= assembly.blend_weights.summary()
    return assembly.twin() if posterior.manifest.truth else None
