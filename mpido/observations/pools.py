"""Dense readings, whose errors are alike, enter an analysis as the means of pools.

Most of a reading's error is what the model cannot represent. Neighbours share it, and it lasts. Taken one by
one, thousands of readings would rank the candidates by how well each happens to mimic that small structure.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from mpido.arrays import Array

# More readings than this of one variable and time, from one instrument or from all the rest, are a map.
MAP_READINGS = 50
STRAY = 6.0  # errors or spreads from its pool's median, beyond which a reading stands alone
KIND = ["variable", "instrument", "lognormal"]


class Scales(NamedTuple):
    """The distances and the time within which errors are alike. Zero leaves readings independent."""

    cell: float = 0.0
    patch: float = 0.0  # takes the cell's place in a map
    time: float = 0.0


class Sites(NamedTuple):
    labels: Array  # (reading,) equal for the readings of one kind in one cell or patch
    repeats: Array  # (reading,) how many times the site reports, at its present pace, while an error lasts


def find_sites(table: pd.DataFrame, scales: Scales) -> Sites:
    """Take a table of readings in order of time, in the model's terms. No reading affects an earlier one."""
    keys = table.drop(columns=["time", "value", "error"])
    if scales.cell:
        own_map = _in_crowd(table, KIND)
        network = ~own_map & _in_crowd(table.assign(own_map=own_map), ["variable", "lognormal", "own_map"])
        keys["instrument"], in_map = (
            np.where(network, -1, pd.factorize(table["instrument"])[0]),
            own_map | network,
        )
        side = np.where(in_map, scales.patch, scales.cell)
        # Further columns, such as a radar's bearing, change smoothly over a map and tell other sensors apart.
        keys.loc[in_map, keys.columns.difference(KIND)] = np.nan
        keys = keys.assign(x=table["x"] // side, y=table["y"] // side, in_map=in_map)
    labels = keys.groupby(list(keys), dropna=False, observed=True, sort=False).ngroup().to_numpy()
    gaps = table["time"].groupby(labels).diff()
    gaps = gaps.groupby([labels, table["time"].to_numpy()]).transform("max").to_numpy()
    repeats = np.fmax(scales.time / np.where(gaps > 0, gaps, np.inf), 1).round(9)
    return Sites(labels if scales.cell else np.arange(len(table)), repeats)


def _in_crowd(table: pd.DataFrame, kind: list[str]) -> Array:
    return table.groupby(["time", *kind], observed=True)["time"].transform("size").to_numpy() > MAP_READINGS


def pool(
    sites: Sites, values: Array, errors: Array, together: float, lasting: float
) -> tuple[sparse.csr_array, Array]:
    """Return weights (pool, reading) for the readings of one time, and each mean's extra variance.

    That is beyond what independent errors would give it. `together` is the correlation of the errors within
    a pool, and `lasting` that between the repeats of a site.
    """
    median = pd.Series(values).groupby(sites.labels).transform("median").to_numpy()
    spread = 1.5 * pd.Series(np.abs(values - median)).groupby(sites.labels).transform("median").to_numpy()
    stray = np.abs(values - median) > STRAY * np.maximum(errors, spread)  # or it might spoil the whole pool
    pools = pd.factorize(np.where(stray, -1 - np.arange(len(values)), sites.labels))[0]
    first = np.unique(pools, return_index=True)[1]
    weights = (errors[first][pools] / errors) ** 2
    weights /= np.bincount(pools, weights)[pools]
    apart, alike = np.bincount(pools, (weights * errors) ** 2), np.bincount(pools, weights * errors) ** 2
    extra = together * np.maximum(alike - apart, 0) + lasting * (sites.repeats[first] - 1) * alike
    return sparse.csr_array((weights, (pools, np.arange(len(pools))))), extra
