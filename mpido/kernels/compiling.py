"""How kernels are compiled, and where they are kept."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import binding

DOUBLE = np.dtype(float)
HERE = Path(__file__).parent
# The processor that numba compiles for: this one, unless NUMBA_CPU_NAME or NUMBA_CPU_FEATURES names another.
CPU_NAME = numba.config.CPU_NAME or binding.get_host_cpu_name()
CPU_FEATURES = numba.config.CPU_FEATURES
CPU_FEATURES = binding.get_host_cpu_features().flatten() if CPU_FEATURES is None else CPU_FEATURES
LANES = 8 if "+avx512f" in CPU_FEATURES.split(",") else 4  # doubles in a vector


def cache_for(sources: Iterable[Path]) -> Path:
    """Return a folder for this processor's kernels with code from these files. numba checks only one."""
    content = b"".join(path.read_bytes() for path in sorted(sources))
    digest = hashlib.sha256(content + f"{CPU_NAME} {CPU_FEATURES} {LANES}".encode()).hexdigest()[:16]
    return Path(numba.config.CACHE_DIR or HERE / "__pycache__") / f"mpido-{digest}"


CACHE = cache_for(HERE.glob("*.py"))
# Sums keep their order: a kernel's copies in those that call it must agree, whichever is loaded first.
FAST_MATH = {"contract", "nnan", "ninf", "nsz"}
# Kernels allocate nothing, so they can do without reference counting.
OPTIONS: dict[str, Any] = {"fastmath": FAST_MATH, "error_model": "numpy", "_nrt": False}


def kernel(function: Any, cache: Path = CACHE, **options: Any) -> Any:
    """Compile a function that Python calls, and keep it on disk."""
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(cache)
    try:
        return numba.njit(cache=True, **OPTIONS | options)(function)
    finally:
        numba.config.CACHE_DIR = usual


def check_contiguous(arrays: Iterable[np.ndarray]) -> None:
    """Guard a kernel that counts from an array's first element, and knows no strides."""
    for array in arrays:
        if array.dtype != DOUBLE or not array.flags.c_contiguous:
            raise TypeError("a kernel takes contiguous doubles, as Dynamics.zeros gives them")


class Frequent:
    """A kernel for one caller, whose named tuples always have the types of the first call's.

    On a small grid, numba's look at their types takes as long as a good part of the work. Arrays come from
    elsewhere, and are checked.
    """

    def __init__(self, compiled: Any) -> None:
        self._kernel, self._entry, self._arrays = compiled, None, list[int]()

    def __call__(self, *arguments: Any) -> None:
        if not (entry := self._entry):
            self._arrays = [k for k, argument in enumerate(arguments) if isinstance(argument, np.ndarray)]
        check_contiguous([arguments[k] for k in self._arrays])
        if not entry:
            entry = self._entry = self._kernel.compile(tuple(map(numba.typeof, arguments)))
        entry(*arguments)


def inlined(function: Any) -> Any:
    """Compile a function into the kernels that call it."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS)(function)
