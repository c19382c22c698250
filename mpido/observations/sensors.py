"""What tells one sensor from another: its place, its kind, and the further columns that its formula uses."""

import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field

import pandas as pd

from mpido.arrays import Array
from mpido.observations.coded_numbers import without_codes
from mpido.observations.readings import COLUMNS, ERROR_FORMULA


def folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


@dataclass(frozen=True)
class Needs:
    """The names that formulas use: by variable, by instrument's folded name, and for every reading."""

    variables: Mapping[str, set[str]] = field(default_factory=dict)
    instruments: Mapping[str, set[str]] = field(default_factory=dict)
    always: frozenset[str] = frozenset()

    def masked(self, table: pd.DataFrame) -> pd.DataFrame:
        """Blank the further columns, such as a battery's voltage, where no formula uses them."""
        table, blanked = without_codes(table), {}
        for column in set(table).difference(COLUMNS, self.always, [ERROR_FORMULA]):
            variables = [name for name, used in self.variables.items() if column in used]
            present = table["instrument"].unique()
            instruments = [name for name in present if column in self.instruments.get(folded(name), ())]
            needed = table["variable"].isin(variables) | table["instrument"].isin(instruments)
            blanked[column] = table[column].where(needed)
        return table.assign(**blanked)


def sensor_numbers(table: pd.DataFrame) -> Array:
    """Number the rows that are equal but for their time, value and error."""
    keys = table.drop(columns=["time", "value", "error"])
    return keys.groupby(list(keys), dropna=False, observed=True, sort=False).ngroup().to_numpy()
