"""Sorting and joining readings in little memory."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mpido.observations import compact
from mpido.observations.packed import join
from mpido.observations.readings import COLUMNS, Readings


def random_part(random, name):
    length = random.integers(0, 30)

    def column(choices):
        return np.broadcast_to(random.choice(choices, length if random.random() < 0.7 else None), length)

    numbers = ["x", "y", "value", "error", *random.choice(list("abcdefghijklmnop"), 14, replace=False)]
    columns = {str(name): column([np.nan, *range(40)] if name != "x" else [np.nan, 1]) for name in numbers}
    columns |= {"time": column([1.0, 2.0]), "lognormal": column([False, True])}
    columns |= {"variable": column(["u", "v", "é"]), "instrument": column(["", "#1"])}
    origins = np.column_stack([np.zeros(length, int), np.arange(length) + 2])
    return Readings(pd.DataFrame(columns, copy=False), files=(name,), origins=origins)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 2**32))
def test_joining_equals_a_plain_sort(seed):
    random = np.random.default_rng(seed)
    parts = [random_part(random, name) for name in "abc"]
    filled = [part for part in parts if len(part)] or parts[:1]
    plain = pd.concat([part.table for part in filled], ignore_index=True)
    plain = plain[COLUMNS + sorted(set(plain) - set(COLUMNS))]
    plain = plain.sort_values(list(plain), kind="stable")
    origins = [part.origin(row) for part in filled for row in range(len(part))]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compact, "CHUNK", 16)
        joined = join(parts)
    pd.testing.assert_frame_equal(
        joined.table.astype({"variable": str, "instrument": str}), plain.reset_index(drop=True)
    )
    assert [joined.origin(row) for row in range(len(joined))] == [origins[row] for row in plain.index]


def test_coding_keeps_every_bit():
    values = np.resize([0.0, -0.0, np.nan, 5e-324, 0.1], 100)
    column = compact.coded(values)
    assert column.codes.itemsize == 1 and column.at(slice(None)).tobytes() == values.tobytes()
