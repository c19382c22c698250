"""The readings of a run that goes on: all that it has been given so far, and where they first differ."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from mpido.assimilation.gathering import file_readings
from mpido.assimilation.measures import needs_of
from mpido.assimilation.schedule import Schedule, plan_schedule
from mpido.case.case import Case
from mpido.errors import InputError, tell
from mpido.observations.readings import WITHHELD, Readings
from mpido.observations.revisions import revised
from mpido.storage.folder import Folder
from mpido.storage.formats import Damaged
from mpido.storage.manifest import Manifest
from mpido.storage.readings import Role, stored_readings

AS_USED = "the readings as they were used [00000000]"  # stands for files whose own rows the run lacks
ASTRAY = 10  # times the whole record's length


def sound_readings(folder: Folder, manifest: Manifest, role: Role) -> Readings | None:
    with suppress(Damaged):
        return stored_readings(folder, manifest, role)
    return None


def given_so_far(folder: Folder, manifest: Manifest) -> Readings | None:
    """Return the rows of the files so far or, if the run lacks them, the readings that it used."""
    if (given := sound_readings(folder, manifest, "given")) is not None:
        return given
    if (used := sound_readings(folder, manifest, "used")) is None:
        return None
    rejected = manifest.observations["rejected"]
    counts = Counter({(AS_USED, why): count for why, count in rejected.items() if why != WITHHELD})
    table, origins = used.table, np.zeros((len(used), 2), int)
    return Readings(table, origins, left_out=counts, geographic=used.geographic, files=(AS_USED,))


def daily_schedule(case: Case, folder: Folder, old: Manifest, done: int) -> Schedule:
    """Plan the case's files together with those that the run had. It has finished `done` of its cycles."""
    candidates, frame = list(case.candidates.values()), case.truth.frame
    given = file_readings(case.settings, candidates, case.folder)
    if "given" in old.readings and sound_readings(folder, old, "given") is None:
        tell(f"{folder.pieces / old.readings['given']} is missing or damaged: going by the readings as used")
    if (earlier := given_so_far(folder, old)) is None or not len(earlier):
        schedule = plan_schedule(case, given)
        if not np.isin(old.times[: min(done, old.informed)], schedule.times).all():
            raise _all_files_needed(folder, "it has lost its tables of readings")
        return schedule
    if earlier.dated != given.dated:
        raise InputError(
            f"{given.files[0]}: of this and {folder.path}, one has dates and the other plain times"
        )
    observations = case.settings.observations
    has_means = observations.bin or observations.average_to_cells or old.error_scales[0]
    if AS_USED in earlier.files and has_means:
        earlier = _without_overlap(case, earlier, given, folder)
    reached = old.times[min(done, old.informed) - 1] if min(done, old.informed) else -np.inf
    seconds, end = frame.seconds(earlier), frame.seconds(given)[-1]
    # Times that lie so far ahead of the files that follow them were mistyped.
    is_ahead = seconds > reached
    is_astray = is_ahead & (seconds - end > ASTRAY * (end - case.settings.time.start)) & (end >= reached)
    kept = earlier.without(is_astray, "withdrawn")
    readings = revised(kept, given, needs_of(case.settings, candidates), is_ahead[~is_astray])
    if is_astray.any():
        tell(
            f"{is_astray.sum():,} earlier reading(s), from {frame.label(seconds[is_astray][0])} on, lie far "
            "beyond these, and are forgotten"
        )
    return plan_schedule(case, readings)


def _all_files_needed(folder: Folder, cause: str) -> InputError:
    return InputError(
        f"{folder.path}: cannot resume from these readings alone, since {cause}. Give all the files so far, "
        "this once"
    )


def _without_overlap(case: Case, earlier: Readings, given: Readings, folder: Folder) -> Readings:
    """Readings as they were used may be means, which no row of a file can correct, complete or score.

    Files that span them all take their place. Any others must give the same means wherever they overlap.
    """
    assert earlier.origins is not None
    alone, as_used = plan_schedule(case, given), earlier.origins[:, 0] == earlier.files.index(AS_USED)
    seconds, again = alone.frame.seconds(earlier), alone.readings.table
    overlap = as_used & (seconds >= alone.times[0]) & (seconds <= alone.times[alone.informed - 1])
    has_all_sensors = _sensors(earlier.table[as_used]) <= _sensors(again)
    if (overlap == as_used).all() and has_all_sensors and np.isin(seconds[as_used], alone.times).mean() > 0.5:
        counts = Counter({key: count for key, count in earlier.left_out.items() if key[0] != AS_USED})
        return replace(earlier.take(np.flatnonzero(~overlap)), left_out=counts)
    if alone.unaveraged is not None or _first_difference(earlier.table[overlap], again) < overlap.sum():
        raise _all_files_needed(folder, "it holds means of those before them, and not the files' own rows")
    return earlier.without(overlap, "duplicate")


def _sensors(table: pd.DataFrame) -> set[tuple]:
    return set(table[["variable", "instrument"]].itertuples(False))


def _first_difference(old: pd.DataFrame, new: pd.DataFrame) -> int:
    count, columns = min(len(old), len(new)), old.columns.union(new.columns)
    was, now = (table[:count].reset_index(drop=True).reindex(columns=columns) for table in (old, new))
    differs = np.zeros(count, bool)
    for name in columns:
        before, after = was[name].to_numpy(), now[name].to_numpy()
        differs |= (before != after) & ~(pd.isna(before) & pd.isna(after))
    return int(differs.argmax()) if differs.any() else count


def unchanged_cycles(old: Manifest, used: Readings | None, schedule: Schedule) -> int:
    """Return how many of the first cycles have the same times and readings, a twin's values aside."""
    count = min(len(old.times), len(schedule.times))
    alike = np.equal(old.times[:count], schedule.times[:count])
    alike &= np.equal(old.starts[1 : count + 1], schedule.starts[1 : count + 1])
    if used is not None:
        ignored = ["value"] if old.truth else []
        before, now = (own.table.drop(columns=ignored) for own in (used, schedule.readings))
        if (row := _first_difference(before, now)) < min(len(before), len(now)):
            alike &= schedule.starts[1 : count + 1] <= row
    return count if alike.all() else int(alike.argmin())
