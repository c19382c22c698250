"""A broadcast that leaves one copy of large arrays on each node. Importing this module starts MPI.

A mesh's depths, forcing series and readings are whole on every rank, which only looks at its own part.
"""

import io
import mmap
import os
import pickle
from contextlib import ExitStack, suppress
from itertools import accumulate
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, Any

import numpy as np

from mpido.parallel.mpi import MPI

LARGE = 2**20  # bytes
MESSAGE = 2**30
ALIGNMENT = 64


class Pickler(pickle.Pickler):
    """Sends an array that holds one value once, such as the readings' common error, as that value."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, np.ndarray) and value.size > 1 and not any(np.squeeze(value).strides):
            return np.broadcast_to, (value.flat[:1], value.shape)
        return NotImplemented


def broadcast(comm: MPI.Comm, value: Any) -> Any:
    """Return the root's value. A rank that changes an array changes only its own copy of those pages."""
    if comm.size == 1:
        return comm.bcast(value)
    large: list[memoryview] = []

    def is_small(buffer: pickle.PickleBuffer) -> bool:
        if not (small := buffer.raw().nbytes < LARGE):
            large.append(buffer.raw())
        return small

    Pickler(stream := io.BytesIO(), 5, buffer_callback=is_small).dump(value if comm.rank == 0 else None)
    text, sizes = comm.bcast((stream.getvalue(), [part.nbytes for part in large]))
    if not sizes:
        return pickle.loads(text)
    ends = list(accumulate((-(-size // ALIGNMENT) * ALIGNMENT for size in sizes), initial=0))
    if (pages := _shared(comm, large, sizes, ends)) is None:  # a node's temporary folder may be tiny
        from mpi4py.util import pkl5

        return pkl5.Intracomm(comm).bcast(value)
    return pickle.loads(text, buffers=[pages[at : at + size] for at, size in zip(ends, sizes, strict=False)])


def _shared(comm: MPI.Comm, large: list[memoryview], sizes: list[int], ends: list[int]) -> memoryview | None:
    """Each node's first rank writes the root's bytes to a file, which is deleted once all have mapped it."""
    node = comm.Split_type(MPI.COMM_TYPE_SHARED, comm.rank)
    heads, pages, file = comm.Split(int(node.rank > 0), comm.rank), None, None
    with ExitStack() as stack:
        with suppress(OSError):
            if node.rank == 0:
                file = stack.enter_context(NamedTemporaryFile(buffering=0, prefix="mpido-"))
        for k, size in enumerate(sizes if node.rank == 0 else ()):
            for start in range(0, size, MESSAGE):
                part = large[k][start : start + MESSAGE] if large else bytearray(min(MESSAGE, size - start))
                heads.Bcast([part, MPI.BYTE])
                file = file if file and _wrote(file, part, ends[k] + start) else None
        if name := node.bcast(file and file.name):
            with suppress(OSError), Path(name).open("rb") as given:
                pages = memoryview(mmap.mmap(given.fileno(), 0, access=mmap.ACCESS_COPY))
        everywhere = comm.allreduce(pages is not None, op=MPI.LAND)
    node.Free()
    heads.Free()
    return pages if everywhere else None


def _wrote(file: IO[bytes], part: memoryview | bytearray, at: int) -> bool:
    with suppress(OSError):
        return os.pwrite(file.fileno(), part, at) == len(part)
    return False
