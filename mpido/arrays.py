"""The type of arrays, and what is done to them in several layers."""

import ctypes
from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
T = TypeVar("T")
KEPT_BYTES = 64e6


class LastResult(Generic[T]):
    """Spares a job while the arrays that decide its result stay the same."""

    _last: tuple[list[bytes], T] | None = None

    def given(self, arrays: Iterable[Array], job: Callable[[], T]) -> T:
        key = [array.tobytes() for array in arrays]
        if not self._last or self._last[0] != key:
            self._last = key, job()
        return self._last[1]

    def forget(self) -> None:
        self._last = None


def near(angles: Any, centre: float | Array, turn: float = 360) -> Any:
    """Return the same angles, named within half a turn of a centre."""
    return angles - turn * np.round((angles - centre) / turn)


def reflected(values: Array, low: Array | float, high: Array | float) -> Array:
    """Mirror values at their bounds. Clipping would pile them there, where a formula may be singular."""
    with np.errstate(invalid="ignore"):  # an infinite bound is never crossed
        inside, period = np.where(values < low, 2 * low - values, values), 2 * (high - low)
        far = (inside > high) & np.isfinite(period)
        inside = np.where(far, low + np.mod(inside - low, period), inside)
        return np.where(inside > high, 2 * high - inside, inside)


def with_fixed_signs(vectors: Array) -> Array:
    """Return eigenvectors, one a row, with signs that rounding errors cannot flip."""
    return vectors * np.where(vectors @ np.sin(np.arange(1.0, vectors.shape[1] + 1) ** 2) < 0, -1, 1)[:, None]


def kept_if_small(scratch: Array) -> Array:
    """Return scratch rows for the next use, or none of them if their memory matters more than making them."""
    return scratch if scratch.nbytes <= KEPT_BYTES else np.zeros((0, *scratch.shape[1:]))


def release_heap() -> None:
    """Hand back the memory of freed arrays, which glibc keeps if they were under 32 MB each."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def release_heap_for(size: int) -> None:
    """Before taking so many bytes, do that if it is worth the time."""
    if size > KEPT_BYTES:
        release_heap()
