"""Decorators that compile this package's kernels and keep them on disk."""

import zlib
from pathlib import Path
from typing import Any

import numba

HERE = Path(__file__).parent
# Kernels hold code from each other's files, and numba notices a change only to their own.
SOURCES = ("compiling", "small", "series", "kalman", "stationary", "posterior")
VERSION = zlib.crc32(b"".join((HERE / f"{name}.py").read_bytes() for name in SOURCES))


def compiled(function: Any, **options: Any) -> Any:
    function.__qualname__ += f"_{VERSION:08x}"  # which names the file in the cache
    return numba.njit(cache=True, error_model="numpy", fastmath={"contract"}, **options)(function)


def compiled_in_place(function: Any) -> Any:
    """Leave out reference counting, which costs as much as a small product. The function cannot allocate."""
    return compiled(function, _nrt=False)
