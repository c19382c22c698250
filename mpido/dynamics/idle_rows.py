"""Rows that are needed only now and then."""

import numpy as np

from mpido.arrays import KEPT_BYTES, Array
from mpido.kernels.simd import aligned_zeros

MOST_FILLED = 2 / 3  # of the entries, in rows that are worth packing


class IdleRows:
    """Large rows can wait without the entries that are zero in them all, as land's are."""

    def __init__(self, rows: Array) -> None:
        self._values, self._filled = rows, np.ones(0, bool)  # no marks, while the rows are whole

    def pack(self) -> None:
        if len(self._filled) or self._values.nbytes <= KEPT_BYTES:
            return
        if (filled := self._values.any(axis=0)).mean() < MOST_FILLED:
            self._values, self._filled = self._values.compress(filled, axis=1), filled

    def whole(self) -> Array:
        if len(self._filled):
            rows = aligned_zeros(len(self._values), len(self._filled))
            for row, values in zip(rows, self._values, strict=True):
                row[self._filled] = values
            self._values, self._filled = rows, np.ones(0, bool)
        return self._values
