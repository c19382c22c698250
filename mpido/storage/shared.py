"""HDF5 files that several ranks fill."""

import errno
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mpido.arrays import Array
from mpido.errors import InputError, MpidoError
from mpido.files import draft_of, publish

if TYPE_CHECKING:
    import h5py  # a parallel build starts MPI, so only what writes imports it
    from mpi4py import MPI

FORMAT = 1
NEARLY_FULL = 1_000_000  # bytes


def check_format(version: object, path: Path) -> None:
    if version != FORMAT:
        raise InputError(
            f"{path}: it has format {version}, and this mpido reads format {FORMAT}; upgrade mpido"
        )


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failure to write a file into one plain message."""
    try:
        yield
    except (OSError, RuntimeError) as error:  # h5py raises both, and under MPI gives no errno
        number = getattr(error, "errno", None)
        folder = next(parent for parent in path.absolute().parents if parent.exists())
        if number is None and shutil.disk_usage(folder).free < NEARLY_FULL:
            number = errno.ENOSPC
        with suppress(OSError):
            draft_of(path).unlink()
        cause = os.strerror(number) if number else error
        raise MpidoError(
            f"cannot write {path}: {cause}. What was stored before is intact, and --resume goes on from it"
        ) from None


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
    define: Callable[[Path], None],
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
            define(draft)
        if comm.size > 1 and h5py.get_config().mpi:
            comm.Barrier()
            file = h5py.File(draft, "r+", driver="mpio", comm=comm)
            fill(file)
            file.close()  # collective, so not on the way out of one rank's exception
        else:  # an h5py from a wheel has no MPI, and the ranks take turns
            for turn in range(comm.size):
                comm.Barrier()
                if turn == comm.rank:
                    with h5py.File(draft, "r+") as file:
                        fill(file)
        comm.Barrier()
        finish(draft)
        if comm.rank == 0:
            publish(draft, path)
    comm.Barrier()
