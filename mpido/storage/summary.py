"""A run's posterior, and summary.json, which holds it."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from mpido.arrays import Array
from mpido.selection.family_posterior import family_posteriors
from mpido.selection.posterior import ModelPosterior, averaged, plain
from mpido.selection.rival.contest import contest
from mpido.selection.traits import Traits
from mpido.storage.folder import Folder
from mpido.storage.formats import RESULTS_FORMAT, read_json_if_sound, write_json
from mpido.storage.manifest import Manifest


@dataclass
class RunPosterior(ModelPosterior):
    """The posterior of a run, whose manifest gives the weights."""

    manifest: Manifest
    skill: dict[str, Any] = field(default_factory=dict)  # what assembling the results finds out

    def __post_init__(self) -> None:
        self.records = {name: self.records.get(name, []) for name in self.weights}

    @property
    def weights(self) -> dict[str, float]:
        return self.manifest.weights

    def traits(self, name: str) -> Traits:
        return self.manifest.traits.get(name, Traits())

    def kin(self, name: str) -> list[str]:
        families = self.manifest.families.values()
        return next((list(family.members) for family in families if name in family.members), [name])

    @property
    def informed(self) -> int:
        return self.manifest.informed

    def families(self) -> dict[str, dict[str, Any]]:
        """Return each family's posterior now."""
        return family_posteriors(self.manifest.families, self)

    def summary(self, seconds: dict[str, float], twin: dict[str, Array] | None = None) -> dict[str, Any]:
        """Return the content of summary.json."""
        manifest, probabilities = self.manifest, self.probabilities()
        parameters = {name: self.parameter(name) for name in self.parameters}
        nominal = {name: self.nominal_deviations(name) for name in parameters}
        series = {
            "probability": probabilities,
            "nominal_probability": self.nominal_probabilities(),
            "log_evidence": self.log_evidence(),
            "log_evidence_noise": self.evidence_noise(),
            "truncation": self.series(lambda record: record.truncation),
        }
        modes = self.series(lambda record: record.modes)
        models: dict[str, dict[str, Any]] = {}
        for k, (name, records) in enumerate(self.records.items()):
            latest, own = self.latest(name), records[0].parameters if records else ()
            bounds = self.bounds_met(name)
            models[name] = {
                **{key: plain(values[k]) for key, values in series.items()},
                "modes": plain(modes[k], int),
                "parameters": {
                    p: {
                        "mean": plain(parameters[p][0][k]),
                        "std": plain(parameters[p][1][k]),
                        "nominal_std": plain(nominal[p][k]),
                        "at_bound": bounds.get(p),
                    }
                    for p in own
                },
                "adequate": self.adequate(name),
                "spacing": self.traits(name).spacing,
                "lost_track": self.has_lost_track(name),
                "failed_tests": latest.failed_tests if latest else [],
                "outliers": [reading for record in records[: self.cycles] for reading in record.outliers],
                "failed": asdict(self.failures[name]) if name in self.failures else None,
                "retired": {"time": manifest.times[self.retired[name] - 1]} if name in self.retired else None,
            }
            if breaches := [record for record in records[: self.cycles] if record.breach]:
                models[name]["breaches"] = {
                    "times": [own.time for own in breaches],
                    "first": breaches[0].breach,
                }
            if latest and latest.solver_failures:
                models[name]["solver_failures"] = latest.solver_failures
        for setting, moments in self.learned().items():
            for model, means, deviations in zip(models.values(), *moments, strict=True):
                if np.isfinite(means).any():
                    model.setdefault("learned", {})[setting] = {
                        "mean": plain(means),
                        "std": plain(deviations),
                    }
        content = {
            "format": RESULTS_FORMAT,
            "version": manifest.version,
            "times": manifest.times[: self.cycles],
            "models": models,
            "parameters": {
                name: dict(zip(("mean", "std"), map(plain, averaged(probabilities, *moments)), strict=True))
                for name, moments in parameters.items()
            },
            "observations": manifest.observations,
            "seconds": seconds,
            **self.skill,
        }
        unknown = dict.fromkeys(("rmse", "spread"), np.full(self.cycles, np.nan))
        errors = {key: plain(values) for key, values in (twin or unknown).items()}
        origin = manifest.frame.get("origin")
        optional = {
            "limited_by": self.limit(),
            "families": self.families(),
            "data_driven": contest(manifest.rival, self, manifest.times),
            "origin": origin and f"{origin}Z",
            "twin": manifest.truth and errors | manifest.truth,
        }
        return content | {key: entry for key, entry in optional.items() if entry}


def stored_seconds(folder: Folder) -> dict[str, float]:
    """Return the time that a run has taken so far, by phase."""
    return read_json_if_sound(folder.summary).get("seconds", {})


def cycles_to_beat(folder: Folder, posterior: RunPosterior) -> int:
    """Return the cycles that an unfinished run needs for its summary to replace the one that is there."""
    published = posterior.manifest.published
    return max(published + bool(published), len(read_json_if_sound(folder.summary).get("times", ())))


def sign_off(
    folder: Folder, posterior: RunPosterior, seconds: dict[str, float], twin: dict[str, Array] | None
) -> None:
    """Write the summary of results that have been assembled, and mark the run as finished."""
    write_json(folder.summary, posterior.summary(seconds, twin))
    manifest = replace(posterior.manifest, retired=posterior.retired, published=posterior.cycles)
    posterior.manifest = replace(manifest, finished=True, recomputing=False)
    posterior.manifest.write(folder)
