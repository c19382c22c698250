"""Records from NumPy, MATLAB and NetCDF files."""

from collections.abc import Hashable, Mapping
from pathlib import Path

import h5py
import numpy as np
import scipy.io
import xarray as xr

from mpido.arrays import Array
from mpido.errors import InputError
from mpido.identify.reading.clock import counts_evenly
from mpido.identify.reading.source import NO_TIME, TIME_NAMES, DataFile, Selection, spelled_out
from mpido.identify.settings import MANY_OUTPUTS, MAX_VALUES, MIN_SAMPLES
from mpido.io.axes import find_axes
from mpido.io.netcdf import UNMARKED_FILL, attribute, lazy_dataset
from mpido.io.settings import AsWritten

NOT_THE_STATE = frozenset({"model", "parameter"})  # dimensions of mpido's own results


def read_npy(path: Path, selection: Selection) -> DataFile:
    """Read one array. Its columns are named 1, 2 and so on, unless it is a field."""
    array = np.load(path, mmap_mode="r", allow_pickle=False)
    if array.dtype.names:
        return _from_arrays({name: array[name] for name in array.dtype.names}, selection)
    axis = 0 if selection.time_axis is None and array.shape[:1] >= (MIN_SAMPLES,) else selection.time_axis
    whole = _along_time("values", array, None, axis)
    picks = selection.outputs or selection.inputs or selection.time not in (None, NO_TIME)
    if whole.ndim > 2 or (whole[0].size > MANY_OUTPUTS and not picks):
        return _from_arrays({"values": whole.to_numpy()}, selection, axis=0)
    table = whole.to_numpy().reshape(len(whole), -1)
    columns = {str(number): column for number, column in enumerate(table.T, 1)}
    taken = spelled_out([*selection.outputs, *selection.inputs], list(columns))
    clock = "1" if len(columns) > 1 and "1" not in taken and counts_evenly(columns["1"]) else None
    return _from_arrays(columns, selection, clock=clock)


def read_npz(path: Path, selection: Selection) -> DataFile:
    with np.load(path, allow_pickle=False) as arrays:
        return _from_arrays(dict(arrays), selection)


def read_mat(path: Path, selection: Selection) -> DataFile:
    if h5py.is_hdf5(path):  # version 7.3, which stores each array transposed
        with path.open("rb") as stream, h5py.File(stream) as file:
            found = {name: item[()].T for name, item in file.items() if isinstance(item, h5py.Dataset)}
    else:
        found = {}
        for name, value in scipy.io.loadmat(path, simplify_cells=True).items():
            is_struct = isinstance(value, dict)
            found |= {f"{name}.{key}": part for key, part in value.items()} if is_struct else {name: value}
    return _from_arrays({name: one for name, one in found.items() if isinstance(one, np.ndarray)}, selection)


def read_netcdf(path: Path, selection: Selection) -> DataFile:
    with lazy_dataset(path) as data:
        variables = {str(name): data[name] for name in data.variables if data[name].dtype.kind in "fiu"}
        clock = _netcdf_clock(data, variables, selection, AsWritten(path))
        times = variables[clock] if clock else None
        dimension = _time_dimension(data, times, AsWritten(path))
        bounds = {attribute(variable, "bounds") for variable in variables.values()}
        series = {name: value for name, value in variables.items() if dimension in value.dims}
        series.pop(clock or "", None)
        inputs = [_named(series, name) for name in selection.inputs]
        not_outputs = {*inputs, *bounds, *data.coords}
        others = {name: value for name, value in series.items() if name not in not_outputs}
        outputs = [_named(series, name) for name in selection.outputs] or _default_variables(others)

        def load(name: str) -> xr.DataArray:
            _check_size(name, series[name].size)
            value = series[name].transpose(dimension, ...).astype(float).load()
            value = value.squeeze([dim for dim in value.dims[1:] if value.sizes[dim] == 1])
            not_spatial = [key for key in value.coords if dimension in value[key].dims or not value[key].ndim]
            value = value.drop_vars(not_spatial).rename({dimension: "time"} if dimension != "time" else {})
            return value.where(abs(value) < UNMARKED_FILL)

        if times is None:
            return DataFile([*map(load, outputs)], [*map(load, inputs)])
        units = str(times.attrs.get("units", ""))
        return DataFile([*map(load, outputs)], [*map(load, inputs)], times.to_numpy().astype(float), units)


def _netcdf_clock(
    data: xr.Dataset, variables: Mapping[str, xr.DataArray], selection: Selection, settings: AsWritten
) -> str | None:
    """Return the variable that the user names as the time, or else CF's, or else one with a usual name."""
    if selection.time:
        return _clock(variables, selection)
    taken = (*selection.outputs, *selection.inputs)
    vectors = [name for name, value in variables.items() if value.ndim == 1 and name not in taken]
    found = find_axes(data[vectors], None, settings).get("time")
    return str(found.name) if found is not None else _clock(dict.fromkeys(vectors), selection)


def _time_dimension(data: xr.Dataset, times: xr.DataArray | None, settings: AsWritten) -> Hashable:
    if times is None:
        times = find_axes(data, None, settings).get("time")
    return times.dims[0] if times is not None and times.ndim == 1 else _named(data.sizes, "time")


def _default_variables(variables: Mapping[str, xr.DataArray]) -> list[str]:
    """Choose the model-averaged mean fields of mpido's own results, or what leaves no doubt."""
    of_state = [name for name, value in variables.items() if NOT_THE_STATE.isdisjoint(value.dims)]
    means = [name for name in of_state if name.endswith("_mean")]
    if fields := [name for name in means if variables[name].ndim > 1] or means:
        return fields
    if len(variables) > 1 and any(value.ndim > 1 for value in variables.values()):
        raise InputError(f"choose the variables with --outputs, from {', '.join(variables)}")
    return list(variables)


def _from_arrays(
    arrays: Mapping[str, Array], selection: Selection, clock: str | None = None, axis: int | None = None
) -> DataFile:
    arrays = {name: array for name, array in arrays.items() if array.dtype.kind in "fiubc" and array.size > 1}
    clock = _clock(arrays, selection, clock)
    times = None if clock is None else _along_time(clock, arrays[clock], None, None).to_numpy()
    if times is not None and times.ndim > 1:
        raise InputError(f"the times {clock!r} must be a vector")
    outputs, inputs = (
        [_named(arrays, name) for name in spelled_out(names, list(arrays))]
        for names in (selection.outputs, selection.inputs)
    )
    others = [name for name in arrays if name not in (clock, *inputs)]
    outputs = outputs or [name for name in others if times is None or len(times) in arrays[name].shape]
    if not selection.outputs and len({arrays[name].squeeze().shape for name in outputs}) > 1:
        raise InputError(f"choose the variables with --outputs, from {', '.join(outputs)}")
    length, axis = None if times is None else len(times), selection.time_axis if axis is None else axis
    found = ([_along_time(name, arrays[name], length, axis) for name in names] for names in (outputs, inputs))
    return DataFile(next(found), next(found), times)


def _along_time(name: str, array: Array, length: int | None, axis: int | None) -> xr.DataArray:
    """Put time first: the axis given, or else the only one that is long enough or as long as the times."""
    _check_size(name, array.size)
    if array.dtype.kind not in "fiub" or not array.size or not array.ndim:
        found = f"{array.dtype} of shape {array.shape}"
        raise InputError(f"{name!r} must be an array of real numbers, not {found}")
    if array.size == max(array.shape):
        array, axis = array.ravel(), 0
    if axis is None:
        sizes = np.array(array.shape)
        fitting = np.flatnonzero(sizes == length if length else sizes >= MIN_SAMPLES).tolist()
        if not fitting and not length:
            raise InputError(f"too few samples: {name!r} has the shape {array.shape}")
        if len(fitting) != 1:
            raise InputError(f"{name!r} has the shape {array.shape}: say which axis is time with --time-axis")
        axis = fitting[0]
    if not -array.ndim <= axis < array.ndim:
        raise InputError(f"--time-axis: {name!r} has only {array.ndim} axes, counted from 0")
    dimensions = ["time"] + [f"{name}_axis_{k}" for k in range(1, array.ndim)]
    return xr.DataArray(np.moveaxis(np.array(array, float), axis, 0), dims=dimensions, name=name)


def _clock(names: Mapping[str, object], selection: Selection, default: str | None = None) -> str | None:
    if selection.time:
        return None if selection.time == NO_TIME else _named(names, selection.time)
    taken = (*selection.outputs, *selection.inputs)
    free = {name.rpartition(".")[2].lower(): name for name in names if name not in taken}
    return next((free[name] for name in TIME_NAMES if name in free), default)


def _named(available: Mapping, name: str) -> str:
    found = [name] if name in available else [key for key in available if key.lower() == name.lower()]
    if len(found) != 1:
        raise InputError(f"no series {name!r}; there are {', '.join(list(available)[:30]) or 'none'}")
    return found[0]


def _check_size(name: str, size: int) -> None:
    if size > MAX_VALUES:
        raise InputError(f"{name!r} has more than {MAX_VALUES:,} values; cut out a region or a period")
