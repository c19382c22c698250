"""HDF5 files that several ranks fill."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import h5py

from mpido.errors import InputError
from mpido.files import draft_of, publish

if TYPE_CHECKING:
    from mpi4py import MPI

FORMAT = 1


def check_format(version: object, path: Path) -> None:
    if version != FORMAT:
        raise InputError(
            f"{path}: it has format {version}, and this mpido reads format {FORMAT}; upgrade mpido"
        )


def write_together(
    comm: "MPI.Comm",
    path: Path,
    define: Callable[[Path], None],
    fill: Callable[[h5py.File], None],
    finish: Callable[[Path], None] = lambda draft: None,
    durable: bool = True,
) -> None:
    """Write a file that appears whole or not at all.

    The first rank lays it out, all fill in their own parts, and the first finishes and renames it.
    """
    draft = draft_of(path)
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
        publish(draft, path) if durable else draft.replace(path)
    comm.Barrier()
