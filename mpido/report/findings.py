"""What a run has found so far. Its files are only read, and it may be going on."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mpido.arrays import Array
from mpido.assimilation.records import CycleRecord
from mpido.selection.posterior import model_probabilities
from mpido.selection.stacking import with_skill_ahead
from mpido.storage.folder import Folder
from mpido.storage.formats import damaged, read_json
from mpido.storage.geography import read_frame
from mpido.storage.history import History
from mpido.storage.own_grid import has_own_grid
from mpido.storage.readings import stored_readings
from mpido.storage.summary import RunPosterior

MOST_NAMED = 9  # candidates that have a colour of their own
RECENT_CYCLES, RECENT_READINGS = 500, 200_000
HOUR = 3600


def evenly(count: int, most: int) -> Array:
    """Return at most so many of range(count), evenly spread, and always the last."""
    return np.linspace(count - 1, 0, min(count, most)).round().astype(int)[::-1]


class Findings:
    """What the terminal and the page are written from. Arrays are (candidate, cycle), with `rows` by name."""

    def __init__(self, folder: Folder, posterior: RunPosterior) -> None:
        self.folder, self.posterior, self.manifest = folder, posterior, posterior.manifest
        self.names, self.cycles = list(posterior.records), posterior.cycles
        self.rows = {name: row for row, name in enumerate(self.names)}
        self.times, self.starts = np.array(self.manifest.times[: self.cycles]), np.array(self.manifest.starts)
        self.weights = np.array(list(self.manifest.weights.values()))
        self.log_evidence, self.noise = posterior.log_evidence(), posterior.evidence_noise()
        self.errors = posterior.gap_errors()
        self.stated = posterior.probabilities()
        self.truth, self.frame = self.manifest.truth, read_frame(stored := self.manifest.frame)
        self.units: dict[str, str] = stored.get("units", {})
        self.geographic = bool(self.frame.map_projection and stored.get("geographic", True))
        self.informed = self.manifest.informed
        # None stands for a twin's truth.
        self.histories = {name: History(folder.of(name)) for name in (*self.names, None)}

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The content of summary.json, which is out of step with the histories while the run goes on."""
        if (summary := read_json(self.folder.summary)) is None and self.manifest.finished:
            raise damaged(self.folder.summary)
        return summary or {}

    @cached_property
    def on_own_grid(self) -> bool:
        """Whether a candidate brings a grid of its own."""
        return has_own_grid({name: self.histories[name] for name in self.names})

    @cached_property
    def probabilities(self) -> Array:
        """The weights of averages: as `stated`, but among those running, and by skill past the readings."""
        shares, forecast = self.posterior.shares(), self.summary.get("forecast", {})
        return with_skill_ahead(shares, self.times, self.informed, forecast)

    @property
    def learned(self) -> bool:
        """Whether any reading has been assimilated. In a free run none is."""
        return bool(np.nan_to_num(self.log_evidence).any())

    @cached_property
    def standing(self) -> dict[str, float]:
        """Each living candidate's log probability now, up to a constant, the likeliest first."""
        logs = np.log(self.weights) + (self.errors.log_evidence[:, -1] if self.cycles else 0)
        ranked = sorted(self.posterior.alive, key=lambda name: -logs[self.rows[name]])
        return {name: logs[self.rows[name]] for name in ranked}

    def chances(self, names: Sequence[str]) -> dict[str, float]:
        """Return the probabilities now of some living candidates, given that one of them is true."""
        logs = np.array([self.standing[name] for name in names])
        return dict(zip(names, model_probabilities(logs, np.ones(len(logs))).tolist(), strict=True))

    @cached_property
    def final(self) -> dict[str, float]:
        """Each living candidate's probability now, the likeliest first."""
        left = 1 - sum(self.kept.values())
        return {name: left * share for name, share in self.chances(list(self.standing)).items()}

    @cached_property
    def kept(self) -> dict[str, float]:
        """The probability that each failed candidate keeps."""
        now = self.stated[:, -1] if self.cycles else self.weights / self.weights.sum()
        return {name: float(now[self.rows[name]]) for name in self.posterior.failures}

    @cached_property
    def retired(self) -> dict[str, float]:
        """The candidates that were stopped for being far behind, with the times of their last cycles."""
        return {name: self.manifest.times[done - 1] for name, done in self.posterior.retired.items()}

    @property
    def ranking(self) -> list[str]:
        return [*self.standing, *self.retired, *self.posterior.failures]

    @property
    def leader(self) -> str:
        return next(iter(self.standing))

    @cached_property
    def named(self) -> list[str]:
        """The candidates that figures tell apart: the likeliest, and a twin's true one."""
        ranking = self.ranking
        true = [name for name in ranking[MOST_NAMED:] if self.truth and name == self.truth["model"]]
        return ranking[: MOST_NAMED - len(true)] + true

    def latest(self, name: str) -> CycleRecord:
        return self.posterior.records[name][self.cycles - 1]

    @property
    def learned_settings(self) -> dict[str, dict[str, tuple[float, float]]]:
        """What the named candidates' filters have learned of themselves by now, by candidate and setting."""
        alive = (name for name in self.named if name in self.standing and self.cycles)
        return {
            name: {self.setting_with_unit(setting): moments for setting, moments in own.items()}
            for name in alive
            if (own := self.latest(name).learned)
        }

    def setting_with_unit(self, setting: str) -> str:
        """Take a name such as radius.x or size.temperature."""
        kind, _, subject = setting.partition(".")
        across = "m" if self.frame.map_projection else ""
        units = {
            "radius": {"depth": "m", "level": ""}.get(subject, across),
            "length": across,
            "thickness": "m",
            "memory": "s" if self.frame.origin else "",
            **dict.fromkeys(("bias", "misfit", "size", "fine"), self.units.get(subject, "")),
        }
        return f"{setting} ({units[kind]})" if units.get(kind, "") not in ("", "1") else setting

    @cached_property
    def moments(self) -> dict[str, dict[str, tuple[float, float]]]:
        """Each living candidate's parameters now, with standard deviations that allow for its misfit."""
        now, found = range(self.cycles - 1, self.cycles), {}
        for name in self.standing:
            factors, own = self.posterior.widenings(name, now), self.latest(name).parameters
            found[name] = {key: (mean, float(std * factors[key][0])) for key, (mean, std) in own.items()}
        return found

    def outliers(self, name: str) -> list[int]:
        records = self.posterior.records[name][: self.cycles]
        return [reading for record in records for reading in record.outliers]

    @property
    def recent(self) -> range:
        """The last cycles with readings, which are all of them unless the run is long or rich in readings."""
        end = min(self.cycles, self.informed)
        affordable = int(np.searchsorted(self.starts, self.starts[end] - RECENT_READINGS))
        return range(max(end - RECENT_CYCLES, min(affordable, end - 1), 0), end)

    def when(self, time: float) -> str:
        """Return a time as people read it: a date, hours for an ocean without dates, or a plain number."""
        if self.frame.origin:
            return f"{self.frame.label(float(time))} UTC"
        return f"t = {time / HOUR:.6g} h" if self.units else f"t = {time:.10g}"

    def with_unit(self, variable: str) -> str:
        return variable if (unit := self.units.get(variable, "1")) == "1" else f"{variable} ({unit})"

    def place(self, x: float, y: float) -> str:
        """Without a grid a reading has an index in x at most."""
        if self.geographic:
            return f"{abs(y):.6g}°{'NS'[int(y < 0)]} {abs(x):.7g}°{'EW'[int(x < 0)]}"
        known = [f"{value:.6g}" for value in (x, y) if np.isfinite(value)]
        return f"({', '.join(known)})" if known else ""

    @cached_property
    def used(self) -> pd.DataFrame:
        """The table of all the run's readings."""
        return stored_readings(self.folder, self.manifest).table

    def readings(self, rows: Array) -> pd.DataFrame:
        """Return the readings at these places among all the run's, with their cycles and times."""
        rows = np.unique(rows).astype(int)
        table = self.used.iloc[rows]
        cycles = np.searchsorted(self.starts, rows, side="right") - 1
        withheld = table["withheld"].astype(bool) if "withheld" in table else False
        return table.assign(withheld=withheld, cycle=cycles, time=self.times[cycles])
