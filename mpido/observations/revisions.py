"""Putting the readings that a run was given earlier together with those that it is given now."""

import hashlib
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from mpido.arrays import Array
from mpido.observations.packed import join
from mpido.observations.readings import Readings
from mpido.observations.sensors import Needs

LABEL = re.compile(r".* \[[0-9a-f]{8}\]")
GIVING_WAY = ["duplicate", "corrected", "withdrawn"]


def _label(file: str, readings: Readings) -> str:
    """Each day's file may have the same name, and an old one may have moved, so its content names it."""
    if Path(file).is_file():
        with Path(file).open("rb") as stream:
            return f"{Path(file).name} [{hashlib.file_digest(stream, 'sha256').hexdigest()[:8]}]"
    if LABEL.fullmatch(file):
        return file
    first = str(readings.table["time"].min()).encode()  # a pipe can be read only once
    return f"{Path(file).name} [{hashlib.sha256(first).hexdigest()[:8]}]"


def labelled(readings: Readings) -> Readings:
    """Return the readings to store, with a label in place of each file's path."""
    labels = {file: _label(file, readings) for file in readings.files}
    left_out: Counter[tuple[str, str]] = Counter()
    for (file, reason), count in readings.left_out.items():
        left_out[labels.get(file, file), reason] += count
    return replace(readings, files=tuple(labels[file] for file in readings.files), left_out=left_out)


def revised(earlier: Readings, given: Readings, needs: Needs, unused: Array) -> Readings:
    """Return the given readings, and those earlier ones that still stand.

    An earlier reading gives way to a given one of the same sensor and time. It is withdrawn if a new version
    of its file lacks it. `unused` marks those that have not been assimilated. A file of which nothing is
    left counts for nothing, so its rejects count once however often it grows.
    """
    assert earlier.origins is not None and given.origins is not None
    files = earlier.origins[:, 0]
    near = np.flatnonzero(earlier.table["time"].to_numpy() >= given.table["time"].to_numpy()[0])
    both = needs.masked(pd.concat([earlier.table.iloc[near], given.table], ignore_index=True))
    replaced, repeated = np.full((2, len(earlier)), -1)
    replaced[near], repeated[near] = (
        _matches(table, len(near)) for table in (both.drop(columns=["value", "error"]), both)
    )
    withdrawn = np.zeros(len(earlier), bool)
    for file in np.unique(files[repeated >= 0]):
        own = np.flatnonzero(files == file)
        withdrawn[own] = _withdrawn(earlier, own, repeated[own], unused[own], given)

    reasons = np.select([repeated >= 0, replaced >= 0, withdrawn], GIVING_WAY, "")
    for reason in GIVING_WAY:
        earlier, reasons = earlier.without(reasons == reason, reason), reasons[reasons != reason]
    return join([_without_spent_files(earlier, given), given])


def _withdrawn(earlier: Readings, own: Array, repeated: Array, unused: Array, given: Readings) -> Array:
    """Mark those of an earlier file's rows that a new version of it should have, and so takes back if not.

    `repeated` has each one's place among the given readings, or -1. A new version may also be a window that
    has rolled on, or a download that was cut short, so its ends count only if it has as many rows.
    """
    assert earlier.origins is not None and given.origins is not None
    times, again = earlier.table["time"].to_numpy()[own], repeated >= 0
    versions = np.unique(given.origins[repeated[again], 0])
    rows = np.isin(given.origins[:, 0], versions)
    first, last, end = times[again][0], times[again][-1], given.table["time"].to_numpy()[rows][-1]
    span = (times >= first) & (times <= end)
    if 2 * again.sum() <= span.sum() or (first == last and not span.all()):
        return np.zeros(len(own), bool)
    if 2 * again.sum() <= len(own):
        return span
    names, name = {given.files[k] for k in versions}, earlier.files[earlier.origins[own[0], 0]]
    now = rows.sum() + sum(count for (file, _), count in given.left_out.items() if file in names)
    before = len(own) + sum(count for (file, _), count in earlier.left_out.items() if file == name)
    return span | ((times > end) & (unused | (now >= before))) | (now == before and end == times[-1])


def _matches(table: pd.DataFrame, count: int) -> Array:
    """Return for each of the first `count` rows the place among the others of an equal one, or -1."""
    groups = table.groupby(list(table), dropna=False, observed=True, sort=False).ngroup().to_numpy()
    places = np.full(len(table), -1)
    places[groups[count:]] = np.arange(len(table) - count)
    return places[groups[:count]]


def _without_spent_files(earlier: Readings, given: Readings) -> Readings:
    """Forget the rejects of the files whose readings have all gone, and of any that is given again."""
    assert earlier.origins is not None
    again = {label[-10:] for label in labelled(given).files}
    left = np.isin(np.arange(len(earlier.files)), earlier.origins[:, 0])
    spent = {file for file, reason in earlier.left_out if reason in GIVING_WAY}
    stays = left | [file not in spent and file[-10:] not in again for file in earlier.files]
    files = tuple(file for file, stay in zip(earlier.files, stays, strict=True) if stay)
    counted = {file for file in files if file[-10:] not in again}
    return replace(
        earlier,
        files=files,
        left_out=Counter({key: count for key, count in earlier.left_out.items() if key[0] in counted}),
        origins=np.column_stack([(np.cumsum(stays) - 1)[earlier.origins[:, 0]], earlier.origins[:, 1]]),
    )
