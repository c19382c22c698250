"""Reading and correcting some variables of a restart file, in place. No other value in it is touched."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import h5py
import numpy as np
from scipy.io import netcdf_file

from mpido.arrays import Array
from mpido.errors import InputError
from mpido.io.netcdf import FILLS, LIMITS, PACKING, UNMARKED_FILL, open_netcdf
from mpido.models.external.fields import TIME_DIMENSIONS

UNBOUNDED = (-math.inf, math.inf)
ATTRIBUTES = (*FILLS, *LIMITS, *PACKING)


class RowLayout(Protocol):
    """Where the values of a file's variables stand in a row of the filter."""

    def pack(self, arrays: Mapping[str, Array]) -> Array: ...

    def unpack(self, row: Array, arrays: Mapping[str, Array]) -> None: ...


class VectorLayout(NamedTuple):
    """Lists of numbers without positions, laid end to end as in a `System`."""

    records: dict[str, tuple]  # by variable, the index of its last record
    length: int

    @classmethod
    def of(cls, path: Path, labels: Sequence[str]) -> "VectorLayout":
        records, lengths = {}, {}
        with open_netcdf(path) as data:
            for label in labels:
                sizes = data[label].sizes
                times = [dim for dim in sizes if re.fullmatch(TIME_DIMENSIONS, str(dim).lower())]
                spatial = [size for dim, size in sizes.items() if dim not in times and size > 1]
                if len(spatial) > 1:
                    raise InputError(
                        f"{path}: {label} has several dimensions but no positions; give it coordinate "
                        "variables with units, or make it a plain list of numbers"
                    )
                records[label] = (*(-1 if dim in times else slice(None) for dim in sizes), ...)
                lengths[label] = math.prod(spatial)
        if len(set(lengths.values())) > 1:
            listed = ", ".join(f"{label} has {length}" for label, length in lengths.items())
            raise InputError(f"{path}: variables without positions must have as many values each ({listed})")
        return cls(records, lengths[labels[0]])

    def pack(self, arrays: Mapping[str, Array]) -> Array:
        return np.concatenate([arrays[label][at].reshape(self.length) for label, at in self.records.items()])

    def unpack(self, row: Array, arrays: Mapping[str, Array]) -> None:
        for (label, at), values in zip(self.records.items(), row.reshape(-1, self.length), strict=True):
            arrays[label][at].flat = values


class StoredVariable(NamedTuple):
    """A variable as the file has it: perhaps packed, and with fill values."""

    values: Any  # an array on disk
    attributes: dict[str, Array]

    @property
    def packing(self) -> tuple[float, float]:
        return self.attributes.get("scale_factor", [1.0])[0], self.attributes.get("add_offset", [0.0])[0]

    def read(self) -> Array:
        stored, (scale, offset) = np.array(self.values[...]), self.packing
        values = np.array(stored.astype(float) * scale + offset)
        fills = [fill for key in FILLS for fill in self.attributes.get(key, ())]
        values[np.isin(stored, fills) | ~(np.abs(values) < UNMARKED_FILL)] = np.nan
        return values

    def write(self, values: Array, where: Array) -> None:
        stored, (scale, offset) = np.array(self.values[...]), self.packing
        new = (values[where] - offset) / scale
        if stored.dtype.kind in "iu":  # its extreme values often mark gaps
            new = np.clip(new.round(), np.iinfo(stored.dtype).min + 2, np.iinfo(stored.dtype).max - 1)
        valid = {key: own for key, own in self.attributes.items() if own.dtype.kind == stored.dtype.kind}
        limits = valid.get("valid_range", UNBOUNDED)
        stored[where] = np.clip(new, valid.get("valid_min", limits)[0], valid.get("valid_max", limits)[-1])
        self.values[...] = stored


class RestartFormat(NamedTuple):
    """How one solver's files become rows, and back. `bounds` are by variable, in the file's units."""

    layout: RowLayout
    bounds: Mapping[str, tuple[float, float]]

    def read(self, path: Path) -> Array:
        """Return the file's row, with NaN where a value is missing. Raises one of `errors.DAMAGE`."""
        with opened(path, list(self.bounds), "r") as variables:
            return self.layout.pack({label: variable.read() for label, variable in variables.items()})

    def write(self, path: Path, row: Array) -> None:
        with opened(path, list(self.bounds), "r+") as variables:
            old = {label: variable.read() for label, variable in variables.items()}
            new = {label: values.copy() for label, values in old.items()}
            self.layout.unpack(row, new)
            for label, variable in variables.items():
                is_changed = np.isfinite(new[label]) & (new[label] != old[label])
                variable.write(np.clip(new[label], *self.bounds[label]), is_changed)


@contextmanager
def opened(path: Path, labels: Sequence[str], mode: Any) -> Iterator[dict[str, StoredVariable]]:
    """Yield some variables of a NetCDF-4 or NetCDF-3 file. `mode` is "r" or "r+"."""
    with path.open("rb") as stream:
        is_classic = stream.read(3) == b"CDF"
    if is_classic:
        content = np.memmap(path, mode=mode)
        with netcdf_file(path, mmap=True) as file:
            variables = {label: _classic(file.variables[label], content) for label in labels}
        yield variables
        content.flush()
    else:
        with h5py.File(path, mode, locking=False) as file:
            yield {label: StoredVariable(file[label], _numbers(file[label].attrs.get)) for label in labels}


def _classic(variable: Any, content: Array) -> StoredVariable:
    """SciPy would write the whole file anew, in another order. So only ask it where the values lie."""
    values = whole = variable.data
    while isinstance(whole.base, np.ndarray):
        whole = whole.base
    start = values.ctypes.data - whole.ctypes.data
    own = np.ndarray(values.shape, values.dtype, content, start, values.strides)
    return StoredVariable(own, _numbers(lambda key: getattr(variable, key, None)))


def _numbers(attribute: Any) -> dict[str, Array]:
    found = {key: np.ravel(attribute(key)) for key in ATTRIBUTES}
    return {key: values for key, values in found.items() if values.dtype.kind in "fiu" and len(values)}
