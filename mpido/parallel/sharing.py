"""A broadcast that leaves one copy of large arrays on each node. Importing this module starts MPI.

A mesh's depths, forcing series and readings are whole on every rank, which only looks at its own part.
"""

import mmap
import pickle
import tempfile
from pathlib import Path
from typing import Any

from mpi4py import MPI

LARGE = 2**20  # bytes
MESSAGE = 2**30


def broadcast(comm: MPI.Comm, value: Any) -> Any:
    """Return the root's value. A rank that changes an array changes only its own copy of those pages."""
    if comm.size == 1:
        return comm.bcast(value)
    large: list[memoryview] = []

    def is_small(buffer: pickle.PickleBuffer) -> bool:
        if not (small := buffer.raw().nbytes < LARGE):
            large.append(buffer.raw())
        return small

    text = pickle.dumps(value if comm.rank == 0 else None, protocol=5, buffer_callback=is_small)
    text, sizes = comm.bcast((text, [part.nbytes for part in large]))
    if not sizes:
        return pickle.loads(text)
    node = comm.Split_type(MPI.COMM_TYPE_SHARED, comm.rank)
    heads = comm.Split(int(node.rank > 0), comm.rank)
    buffers = [_mapped(node, heads, large[k] if large else None, size) for k, size in enumerate(sizes)]
    node.Free()
    heads.Free()
    return pickle.loads(text, buffers=buffers)


def _mapped(node: MPI.Comm, heads: MPI.Comm, data: memoryview | None, size: int) -> mmap.mmap:
    """Each node's first rank writes the root's bytes to a file, which is deleted once all have mapped it."""
    if node.rank:
        with Path(node.bcast(None)).open("rb") as given:
            pages = mmap.mmap(given.fileno(), size, access=mmap.ACCESS_COPY)
        node.Barrier()
        return pages
    with tempfile.NamedTemporaryFile(prefix="mpido-") as file:
        for start in range(0, size, MESSAGE):
            part = data[start : start + MESSAGE] if data else bytearray(min(MESSAGE, size - start))
            heads.Bcast([part, MPI.BYTE])
            file.write(part)
        file.flush()
        node.bcast(file.name)
        pages = mmap.mmap(file.fileno(), size, access=mmap.ACCESS_COPY)
        node.Barrier()
    return pages
