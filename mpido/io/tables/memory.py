"""Handing back the memory that a table's cells took, which allocators would keep for later."""

import mmap
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa

from mpido.arrays import Array, release_heap

MANY = 2**17  # rows or cells, from which it pays


@contextmanager
def one_allocator() -> Iterator[None]:
    """Let Arrow use malloc for a while, so that numbers can take the place of the cells they came from."""
    usual = pa.default_memory_pool()
    pa.set_memory_pool(pa.system_memory_pool())
    try:
        yield
    finally:
        pa.set_memory_pool(usual)


def release_memory(count: int) -> None:
    """Return freed memory to the system, after work on so many rows or cells."""
    if count > MANY:
        release_heap()


def sparse_zeros(count: int, dtype: type) -> Array:
    """Return zeros of which only those that are written take memory. NumPy's may be old pages, cleared."""
    if count <= MANY:
        return np.zeros(count, dtype)
    return np.frombuffer(mmap.mmap(-1, count * np.dtype(dtype).itemsize, access=mmap.ACCESS_COPY), dtype)
