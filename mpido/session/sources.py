"""What a run has read from each file, so that it can count on when it is given only the latest ones."""

import hashlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mpido.observations.readings import Readings

Sources = dict[str, dict[str, Any]]  # by a file's content: the counts `read` and `rejected`


def _content(file: str, readings: Readings) -> str:
    """Each day's file may have the same name, and an old one may have moved."""
    if not Path(file).is_file():  # a pipe can be read only once
        return f"{file} from {readings.table['time'].min()}"
    with Path(file).open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:16]


def sources_of(readings: Readings) -> Sources:
    if readings.origins is None:
        return {}
    used, out = np.bincount(readings.origins[:, 0], minlength=len(readings.files)), {}
    rejected: dict[str, dict[str, int]] = {file: {} for file in readings.files}
    for (file, reason), count in readings.left_out.items():
        rejected[file][reason] = count
    for (file, own), count in zip(rejected.items(), used.tolist(), strict=True):
        out[_content(file, readings)] = {"read": count + sum(own.values()), "rejected": own}
    return out


def with_rejects(earlier: Readings, sources: Mapping[str, Mapping[str, Any]]) -> Readings:
    """Give what is still used of some files the counts of the rest. Later files have repeated any others."""
    left_out = Counter(
        {(file, reason): count for file, own in sources.items() for reason, count in own["rejected"].items()}
    )
    left_out["", "duplicate"] = sum(own["read"] for own in sources.values()) - left_out.total() - len(earlier)
    return replace(earlier, left_out=+left_out)
