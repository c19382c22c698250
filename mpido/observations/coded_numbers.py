"""A pandas column of floats that repeat, in a byte or two a row."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.extensions import ExtensionArray, ExtensionDtype, take
from pandas.api.indexers import check_array_indexer

from mpido.arrays import Array
from mpido.observations.compact import CodedColumn, coded

MANY_ROWS = 2**17  # from which codes are worth their time


class CodedFloat(ExtensionDtype):
    name, type, kind, na_value, _is_numeric = "coded_float", np.float64, "f", np.nan, True

    @classmethod
    def construct_array_type(cls) -> Any:
        return CodedNumbers

    def _get_common_dtype(self, dtypes: list) -> np.dtype | None:
        return np.dtype(float) if all(dtype.kind in "fiu" for dtype in dtypes) else None


class CodedNumbers(np.lib.mixins.NDArrayOperatorsMixin, ExtensionArray):
    """The floats `numbers[codes]`. Some of its rows are coded too, but any calculation gives plain floats.

    Narrower floats would be simpler, but would narrow what is calculated from them.
    """

    dtype = CodedFloat()

    def __init__(self, numbers: Array, codes: Array) -> None:
        self.numbers, self.codes = numbers, codes  # shared with other columns, and so never changed

    @classmethod
    def _from_sequence(cls, scalars: Any, *, dtype: Any = None, copy: bool = False) -> Self:
        numbers = np.array(scalars, float)
        return cls(numbers, np.arange(len(numbers)))

    @classmethod
    def _from_factorized(cls, values: Array, original: Any) -> Self:
        return cls._from_sequence(values)

    @classmethod
    def _concat_same_type(cls, to_concat: Sequence[Self]) -> Self:
        return cls._from_sequence(np.concatenate([np.asarray(part) for part in to_concat]))

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def nbytes(self) -> int:
        return self.numbers.nbytes + self.codes.nbytes

    def __getitem__(self, rows: Any) -> Any:
        codes = self.codes[check_array_indexer(self, rows)]
        return type(self)(self.numbers, codes) if codes.ndim else self.numbers[codes]

    def __setitem__(self, rows: Any, value: Any) -> None:
        numbers: Array = np.asarray(self)
        numbers[check_array_indexer(self, rows)] = value
        self.numbers, self.codes = numbers, np.arange(len(numbers))

    def take(self, indices: Any, *, allow_fill: bool = False, fill_value: Any = None) -> Self:
        if allow_fill and (np.asarray(indices) < 0).any():
            fill_value = np.nan if fill_value is None else fill_value
            return self._from_sequence(
                take(np.asarray(self), indices, allow_fill=True, fill_value=fill_value)
            )
        return type(self)(self.numbers, take(self.codes, indices))

    def copy(self) -> Self:
        return type(self)(self.numbers, self.codes)

    def isna(self) -> Array:
        return np.isnan(self.numbers)[self.codes]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return self.numbers[self.codes].astype(dtype or float, copy=False)

    def __arrow_array__(self, type: Any = None) -> pa.Array:
        return pa.array(np.asarray(self), type, from_pandas=True)

    def __array_ufunc__(self, ufunc: np.ufunc, method: Any, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(one, pd.Series | pd.Index | pd.DataFrame) for one in inputs):
            return NotImplemented
        plain: list[Any] = [np.asarray(one) if isinstance(one, CodedNumbers) else one for one in inputs]
        return getattr(ufunc, method)(*plain, **options)

    def _values_for_factorize(self) -> tuple[Array, float]:
        return np.asarray(self), np.nan

    def _reduce(self, name: str, *, skipna: bool = True, keepdims: bool = False, **options: Any) -> Any:
        result = getattr(pd.Series(np.asarray(self), copy=False), name)(skipna=skipna, **options)
        return np.array([result]) if keepdims else result

    def _groupby_op(self, **operation: Any) -> Any:
        """Without this, pandas finds a group's mean slowly, and its standard deviation not at all."""
        found = pd.array(np.asarray(self), "Float64")._groupby_op(**operation)
        return found.to_numpy(float, na_value=np.nan) if found.dtype == "Float64" else found


def table_column(column: CodedColumn, length: int) -> Array | CodedNumbers:
    """Return a column for a table. Many floats stay coded, where that saves a quarter or more."""
    if column.is_constant:
        return np.broadcast_to(column.values, length)
    numbers, codes = column
    if codes is not None and numbers.dtype == float and length >= MANY_ROWS:
        distinct = coded(numbers)
        if distinct.is_constant:
            return np.broadcast_to(distinct.values, length)
        if distinct.codes is not None and distinct.codes.itemsize < codes.itemsize:
            numbers, codes = distinct.values, distinct.codes[codes]
        if numbers.nbytes + codes.nbytes <= 6 * length:
            return CodedNumbers(numbers, codes)
    return column.at(slice(None))


def column_of(series: pd.Series) -> CodedColumn:
    """Return a table's column with the codes that it has, or else with new ones."""
    array = series.array
    if isinstance(array, CodedNumbers):
        return CodedColumn(array.numbers, array.codes)
    if isinstance(array, pd.Categorical):
        return CodedColumn(array.categories.to_numpy(object), array.codes)
    return coded(series)


@dataclass(frozen=True)
class Decoded:
    """A coded column whose rows are plain arrays, for what works on a few rows at a time."""

    column: CodedColumn

    def __getitem__(self, rows: Array | slice) -> Array:
        return self.column.at(rows)


def floats_of(series: pd.Series) -> Array | Decoded:
    return Decoded(column_of(series)) if isinstance(series.array, CodedNumbers) else series.to_numpy(float)


def without_codes(table: pd.DataFrame) -> pd.DataFrame:
    """Return the table with plain floats, which pandas groups and averages much faster."""
    return table.assign(
        **{str(n): own.to_numpy() for n, own in table.items() if isinstance(own.dtype, CodedFloat)}
    )
