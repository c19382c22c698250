"""How kernels are compiled, and where they are kept."""

import hashlib
from pathlib import Path
from typing import Any

import numba

HERE = Path(__file__).parent
# numba checks only the file that a kernel stands in, but kernels inline code from this whole package.
DIGEST = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(HERE.glob("*.py")))).hexdigest()[:16]
CACHE = Path(numba.config.CACHE_DIR or HERE / "__pycache__") / f"mpido-{DIGEST}"

# Kernels allocate nothing, so they can do without reference counting.
OPTIONS: dict[str, Any] = {"fastmath": True, "error_model": "numpy", "_nrt": False}


def kernel(function: Any) -> Any:
    """Compile a function that Python calls, and keep it on disk."""
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(CACHE)
    try:
        return numba.njit(cache=True, **OPTIONS)(function)
    finally:
        numba.config.CACHE_DIR = usual


def inlined(function: Any) -> Any:
    """Compile a function into the kernels that call it."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS)(function)
