"""A run's own tables of readings, stored exactly, and apart from the readers of users' files."""

import json
from collections import Counter
from itertools import chain
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as parquet

from mpido.arrays import Array
from mpido.io.files import draft_of, publish
from mpido.observations.readings import Readings
from mpido.storage.checksums import checksum
from mpido.storage.folder import Folder
from mpido.storage.formats import FORMAT, check_format, damaged, reading, writing
from mpido.storage.manifest import Manifest
from mpido.storage.migrations import FORMAT_1_READINGS, readings_from_1
from mpido.storage.schemas import ReadingsNote

# Those that the cycles used; those of the files, before any were averaged or left out; and those that
# forecasts are scored on, if the cycles used cells' averages.
Role = Literal["used", "given", "unaveraged"]
TYPES = {"variable": pa.string(), "instrument": pa.string(), "lognormal": pa.bool_()}  # the rest are doubles
ORIGINS = ("FILE", "LINE")  # the readings' own columns have names in lower case


def store_readings(folder: Folder, readings: Readings) -> str:
    """Write a table, and return its file's name, which holds its checksum."""
    left_out = [(file, reason, count) for (file, reason), count in readings.left_out.items()]
    note = ReadingsNote(geographic=readings.geographic, files=list(readings.files), left_out=left_out)
    metadata = {"mpido": json.dumps({"format": FORMAT, **note.model_dump()})}
    tables = (pa.table(_columns(part), metadata=metadata) for part in readings.blocks())
    with writing(path := folder.pieces / "readings.parquet"):
        with parquet.ParquetWriter(draft := draft_of(path), (first := next(tables)).schema) as file:
            for table in chain([first], tables):
                file.write_table(table)
        publish(draft, path := path.with_stem(f"readings-{checksum(draft)}"))
    return path.name


def _columns(readings: Readings) -> dict[str, pa.Array | Array]:
    types = TYPES | ({"time": pa.timestamp("ns")} if readings.dated else {})
    columns = {
        str(name): pa.array(own).cast(types.get(str(name), pa.float64()))
        for name, own in readings.table.items()
    }
    if readings.origins is not None:
        columns |= dict(zip(ORIGINS, readings.origins.T.astype(np.int64), strict=True))
    return columns


def store_table(folder: Folder, readings: Readings) -> str:
    """As `store_readings`, without the files that they came from or the count of those left out."""
    return store_readings(folder, Readings(readings.table, geographic=readings.geographic))


def stored_readings(folder: Folder, manifest: Manifest, role: Role = "used") -> Readings:
    """Return one of the tables that the manifest names. Raises Damaged."""
    with reading(path := folder.pieces / manifest.readings.get(role, "readings")):
        if path.name == FORMAT_1_READINGS:
            readings = readings_from_1(path, manifest.frame["geographic"])
            if len(readings) < manifest.starts[-1] and (manifest.finished or not manifest.truth):
                raise damaged(path)
            return readings
        if path.stem != f"readings-{checksum(path)}":
            raise damaged(path)
        with parquet.ParquetFile(path) as file:
            stored = file.read(use_threads=False)
        content = json.loads(stored.schema.metadata[b"mpido"])
        check_format(content.pop("format"), path)
        note, table = ReadingsNote(**content), stored.to_pandas(use_threads=False)
    origins = np.column_stack([table.pop(name) for name in ORIGINS]) if ORIGINS[0] in table else None
    left_out = Counter({(file, reason): count for file, reason, count in note.left_out})
    return Readings(table, origins, left_out=left_out, geographic=note.geographic, files=tuple(note.files))
