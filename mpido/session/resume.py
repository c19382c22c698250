"""Beginning a run in a folder: afresh, or from what is stored there if the case is still the same."""

import io
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from mpido.case.case import Case
from mpido.case.lineup import check_data_driven
from mpido.case.timetable import Timetable
from mpido.errors import InputError
from mpido.observations.read import read_observations
from mpido.observations.readings import Readings, join
from mpido.observations.source import Source
from mpido.observations.write import write_table
from mpido.session.fingerprint import case_changes, fingerprint, refuse
from mpido.session.manifest import describe_run
from mpido.session.rounds import Beginning
from mpido.session.sources import Sources, sources_of, with_rejects
from mpido.storage.folder import Folder, read_json, write_json
from mpido.storage.ledger import Ledger
from mpido.storage.pieces import Manifest, stored_failure, stored_records
from mpido.storage.records import Record
from mpido.storage.shared import FORMAT, writing


def stored_readings(folder: Folder, geographic: bool) -> Readings:
    return read_observations([Source.model_validate({"path": folder.readings, "geographic": geographic})])


def _sources(case: Case, timetable: Timetable) -> Sources:
    return {} if case.is_twin else sources_of(timetable.readings)


def _with_earlier(
    timetable: Timetable, sources: Sources, folder: Folder, old: Manifest
) -> tuple[Timetable, Sources]:
    """Put the stored readings in front of those given, if only the latest were given."""
    if not len(timetable.readings) or old.times[0] >= (first := timetable.times[0]):
        return timetable, sources
    stored = stored_readings(folder, timetable.readings.geographic)
    if stored.dated != timetable.readings.dated or not len(stored):
        return timetable, sources
    if timetable.unaveraged is not None:
        raise InputError(
            f"{folder.path}: cannot resume from the latest readings alone, since it stores cells' averages "
            "and forecasts are scored on the readings themselves. Give all the files so far"
        )
    seconds = timetable.frame.seconds(stored)
    absent = {file: counts for file, counts in old.sources.items() if file not in sources}
    earlier = with_rejects(stored.take(np.flatnonzero(seconds < first)), absent)
    times = np.r_[np.unique(seconds[seconds < first]), timetable.times]
    return replace(timetable, times=times, readings=join([earlier, timetable.readings])), absent | sources


def _as_text(table: Path | io.StringIO) -> pd.DataFrame:
    return pd.read_csv(table, dtype=str, keep_default_na=False)


def _reading_changes(stored: pd.DataFrame, timetable: Timetable, twin: bool) -> Iterator[str]:
    """The stored readings must still be the first, and the others must come after them."""
    write_table(timetable.readings, stream := io.StringIO())
    given, count = _as_text(io.StringIO(stream.getvalue())), len(stored)
    names = [name for name in stored if not (twin and name == "value")]
    old, new = stored[names][: len(given)], given.reindex(columns=names, fill_value="")[:count]
    for row in np.flatnonzero((old != new).any(axis=1))[:1]:
        name = next(name for name in names if old[name][row] != new[name][row])
        yield (
            f"the readings have changed: at {timetable.readings.origin(row)}, {name} is {new[name][row]} "
            f"where the run had {old[name][row]}"
        )
    if len(given) < count:
        yield f"time.end or the files leave out the run's readings at time {stored['time'][len(given)]}"
    if 0 < count < len(given) and given["time"][count] == stored["time"][count - 1]:
        yield f"{timetable.readings.origin(count)} is a new reading for a time that the run already has"


def readable(folder: Folder, name: str) -> Iterator[Record]:
    with suppress(InputError, OSError, KeyError, ValueError):  # from a damaged piece on, it runs again
        yield from stored_records(folder, name)


def _record(case: Case, timetable: Timetable, folder: Folder, manifest: Manifest) -> None:
    for note in (folder.finished, folder.stopped):
        note.unlink(missing_ok=True)
    manifest.write(folder)
    if not case.is_twin:
        with writing(folder.readings):
            write_table(timetable.readings, folder.readings)
    last = timetable.frame.seconds(timetable.readings) if len(timetable.readings) else timetable.times
    write_json(folder.settings, fingerprint(case, float(last[-1])))


def begin(case: Case, timetable: Timetable, folder: Folder, overwrite: bool) -> Beginning:
    check_data_driven(case, timetable)
    folder.claim(overwrite, timetable.readings.files)
    manifest = replace(describe_run(case, timetable), sources=_sources(case, timetable))
    _record(case, timetable, folder, manifest)
    return Beginning(Ledger(manifest), timetable)


def resume(case: Case, timetable: Timetable, folder: Folder) -> Beginning:
    """Go on from what is stored. Nothing there is touched if the case has changed."""
    if (settings := read_json(folder.settings)) is None:  # no work was stored
        killed_early = folder.manifest.exists() and not folder.summary.exists()
        return begin(case, timetable, folder, overwrite=killed_early)
    refuse(folder, case_changes(settings, case))
    old, sources, simulated = Manifest.read(folder), _sources(case, timetable), np.zeros(0)
    if folder.readings.exists():
        stored = _as_text(folder.readings)
        if case.is_twin:
            simulated = np.array([float(value) for value in stored["value"]])
        elif len(stored):
            timetable, sources = _with_earlier(timetable, sources, folder, old)
        refuse(folder, _reading_changes(stored, timetable, case.is_twin))
    if old.forecast:
        timetable = timetable.trained_as(old.starts, old.forecast["training"])
    check_data_driven(case, timetable)  # only now does it hold the earlier readings too
    if timetable.times[-1] < old.times[-1] and not len(timetable.readings):
        refuse(folder, iter([f"time.end was {old.times[-1]:g} and is now {timetable.times[-1]:g}"]))
    revised = {key: getattr(old, key) for key in ("weights", "added", "folders", "families")}
    ledger = _ledger(
        folder, old, replace(describe_run(case, timetable), sources=sources, **revised), timetable
    )
    retired = (read_json(folder.retirements) or {}).get("retired", {}) if case.settings.retire else {}
    ledger.retired = {name: when for name, when in retired.items() if len(ledger.records[name]) == when}
    write_json(folder.retirements, {"format": FORMAT, "retired": ledger.retired})
    _record(case, timetable, folder, ledger.manifest)
    return Beginning(ledger, timetable, simulated)


def _ledger(folder: Folder, old: Manifest, new: Manifest, timetable: Timetable) -> Ledger:
    """Read what still holds, and remove the rest: a forecast that new readings overtake, or damage."""
    pairs, ledger = zip(old.times, new.times, strict=False), Ledger(new)
    same = next((k for k, (was, now) in enumerate(pairs) if was != now), min(len(old.times), len(new.times)))
    fresh = [
        k for k in range(same) if old.starts[k + 1] != new.starts[k + 1]
    ]  # readings at a forecast's time
    same = min(same, *fresh) if fresh else same
    # A twin's truth may have passed times at which it must now be read.
    if same < len(old.times) or folder.piece(None, same).exists():
        shutil.rmtree(folder.checkpoints(None), ignore_errors=True)
    # A cycle stores its own forecasts, so those that forecast new readings run again.
    same = next((k for k in range(same) if max(timetable.targets(k).values(), default=0) >= same), same)
    for name in old.weights:
        records = ledger.records[name] = list(readable(folder, name))[:same]
        if folder.piece(name, len(records)).exists() or len(records) == same < len(old.times):
            folder.failure(name).unlink(missing_ok=True)
            folder.cut_back(name, len(records))
        elif failure := stored_failure(folder, name):
            ledger.failures[name] = failure
        folder.drop_checkpoints(name, after=len(records))
    return ledger
