"""HDF5 files that several ranks fill, and opening them."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mpido.arrays import Array
from mpido.io.files import draft_of, has_locks, publish
from mpido.storage.formats import RESULTS_FORMAT, check_format, reading, writing

if TYPE_CHECKING:
    import h5py  # a parallel build starts MPI, so only what writes imports it
    import xarray as xr
    from mpi4py import MPI


class DraftFile(io.FileIO):
    """A file for HDF5 to write through, which raises a failure only when it is closed.

    HDF5 crashes the process if a write fails while it closes a dataset, as on a full disk.
    """

    failure: OSError | None = None

    def write(self, content: Any) -> int:
        rest = memoryview(content).cast("B")
        length = len(rest)
        try:
            while rest and not self.failure:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.failure = error
        return length

    def __exit__(self, *exception: Any) -> None:
        self.close()
        if self.failure:
            raise self.failure


def write_window(dataset: "h5py.Dataset", corner: tuple[int, ...], values: Array) -> None:
    """Write this rank's block, which may be empty, in one collective call that MPI can merge."""
    import h5py

    values, transfer = np.ascontiguousarray(values, dataset.dtype), h5py.h5p.create(h5py.h5p.DATASET_XFER)
    if dataset.file.driver == "mpio":
        transfer.set_dxpl_mpio(h5py.h5fd.MPIO_COLLECTIVE)
    source, target = h5py.h5s.create_simple((max(values.size, 1),)), dataset.id.get_space()
    if values.size:
        target.select_hyperslab(corner, (1,) * (dataset.ndim - values.ndim) + values.shape)
    else:  # h5py's own indexing would skip the call, and leave the other ranks waiting
        source.select_none()
        target.select_none()
    dataset.id.write(source, target, values, dxpl=transfer)


def write_together(
    comm: "MPI.Comm",
    path: Path,
    define: Callable[[DraftFile], None],
    fill: "Callable[[h5py.File], None]",
    finish: Callable[[Path], None] = lambda draft: None,
) -> None:
    """Write a file that appears whole or not at all.

    The first rank lays it out, all fill in their own parts, and the first finishes and renames it.
    """
    import h5py

    draft = draft_of(path)
    with writing(path):
        if comm.rank == 0:
            path.parent.mkdir(parents=True, exist_ok=True)
            with DraftFile(draft, "w+") as stream:
                define(stream)
        if comm.size > 1 and h5py.get_config().mpi and comm.bcast(comm.rank == 0 and has_locks(draft)):
            file = h5py.File(draft, "r+", driver="mpio", comm=comm)
            fill(file)
            file.close()  # collective, so not on the way out of one rank's exception
        else:  # an h5py from a wheel has no MPI, and MPI-IO needs locks: the ranks take turns
            for turn in range(comm.size):
                comm.Barrier()
                if turn == comm.rank:
                    with DraftFile(draft, "r+") as stream, h5py.File(stream, "r+") as file:
                        fill(file)
        comm.Barrier()
        finish(draft)
        if comm.rank == 0:
            publish(draft, path)
    comm.Barrier()


def open_netcdf(path: Path, decode_times: bool = True) -> "xr.Dataset":
    """Open one of a run's results, whose maps are read when they are first used."""
    import xarray as xr

    # By its path, xarray would share the handle of an earlier file that this has replaced.
    with reading(path):
        dataset = xr.open_dataset(path.open("rb"), engine="h5netcdf", decode_times=decode_times)
    check_format(dataset.attrs.get("format"), path, RESULTS_FORMAT)
    dataset.encoding["source"] = str(path)
    return dataset
