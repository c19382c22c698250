"""Dense readings, whose errors are alike, enter an analysis as superobservations: the means of sites.

Most of a reading's error is what the model cannot represent. Neighbours share it, and it lasts. Taken one by
one, thousands of readings would rank the candidates by how well each happens to mimic that small structure.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from mpido.arrays import Array
from mpido.observations.sensors import sensor_numbers

# More sensors than this of one variable, from one instrument or from all the rest, make a map.
MAP_READINGS = 50
MOMENT = 0.1  # of the time that an error lasts, within which a map's readings count as simultaneous
STRAY = 6.0  # errors or spreads from its site's median, beyond which a reading may be an outlier
FEW, FEW_SHARE = 2, 0.02  # of a site. More readings than that far from its median are a jet or a front.
KIND, NETWORK = ["variable", "instrument", "lognormal"], ["variable", "lognormal"]


class Scales(NamedTuple):
    """The distances and the time within which errors are alike. Zero leaves readings independent."""

    cell: float = 0.0
    patch: float = 0.0  # takes the cell's place in a map
    time: float = 0.0
    stray: float = 0.0  # errors from its site's median at which a reading may leave it. Zero: none does.


class Sites(NamedTuple):
    labels: Array  # (reading,) equal for the readings of one kind in one cell or patch
    repeats: Array  # (reading,) how many times the site reports, at its present pace, while an error lasts


def find_sites(table: pd.DataFrame, scales: Scales) -> Sites:
    """Take a table of readings in order of time, in the model's terms. No reading affects an earlier one."""
    keys = table.drop(columns=["time", "value", "error"])
    if scales.cell:
        own_map, network = _maps(table, lambda part, kind: _in_crowd(part, kind, scales.time))
        keys["instrument"] = np.where(network, -1, pd.factorize(table["instrument"])[0])
        in_map = own_map | network
        side = np.where(in_map, scales.patch, scales.cell)
        # Further columns, such as a radar's bearing, change smoothly over a map and tell other sensors apart.
        keys.loc[in_map, keys.columns.difference(KIND)] = np.nan
        keys = keys.assign(x=table["x"] // side, y=table["y"] // side, in_map=in_map)
    labels = keys.groupby(list(keys), dropna=False, observed=True, sort=False).ngroup().to_numpy()
    gaps = table["time"].groupby(labels).diff()
    gaps = gaps.groupby([labels, table["time"].to_numpy()]).transform("max").to_numpy()
    repeats = np.fmax(scales.time / np.where(gaps > 0, gaps, np.inf), 1).round(9)
    return Sites(labels if scales.cell else np.arange(len(table)), repeats)


def _maps(table: pd.DataFrame, crowded: Callable[[pd.DataFrame, list[str]], Array]) -> tuple[Array, Array]:
    """Return the readings in one instrument's maps, and those in maps that the rest make together."""
    own, network = crowded(table, KIND), np.zeros(len(table), bool)
    network[~own] = crowded(table[~own], NETWORK)
    return own, network


def _in_crowd(table: pd.DataFrame, kind: list[str], window: float) -> Array:
    """Return the readings at whose time many sensors of their kind have reported within the window."""
    times, crowded = table["time"].to_numpy(), np.zeros(len(table), bool)
    again = table["time"].groupby(sensor_numbers(table)).shift(-1).to_numpy()
    until = np.fmin(
        again, np.nextafter(times, np.inf) + window * (1 - 1e-9)
    )  # a reading stands for its sensor
    for rows in table.groupby(kind, observed=True).indices.values():
        begun, ended = (np.searchsorted(np.sort(at[rows]), times[rows], "right") for at in (times, until))
        crowded[rows] = begun - ended > MAP_READINGS
    return crowded


def last_of_map(table: pd.DataFrame, lasting: float) -> Array:
    """Return the row whose time each reading takes: its own, or the last of a map that is swept in a moment.

    Only readings of one time can be averaged, and one row of a patch is no stand-in for its mean.
    """
    table = table.assign(time=table["time"] // (MOMENT * lasting)).reset_index(drop=True)
    once = table[~table.assign(sensor=sensor_numbers(table)).duplicated(["time", "sensor"], keep=False)]

    def crowded(part: pd.DataFrame, kind: list[str]) -> Array:
        counts = part.groupby(["time", *kind], observed=True)["time"].transform("size")
        return counts.to_numpy() > MAP_READINGS

    last = np.arange(len(table))
    for chosen, kind in zip(_maps(once, crowded), (KIND, NETWORK), strict=True):
        part = once[chosen].assign(row=once.index[chosen])
        last[part.index] = part.groupby(["time", *kind], observed=True)["row"].transform("max")
    return last


def averaging_weights(
    sites: Sites, values: Array, errors: Array, together: float, lasting: float, stray: float = 0.0
) -> tuple[sparse.csr_array, Array]:
    """Return weights (mean, reading) for the readings of one time, and each mean's extra variance.

    That is beyond what independent errors would give it. `together` is the correlation of the errors within
    a site, and `lasting` that between the repeats of a site.
    """
    sides = _strays(sites.labels, values, errors, stray) if stray and len(values) else 0
    groups = pd.factorize(3 * sites.labels + sides)[0]
    first = np.unique(groups, return_index=True)[1]
    weights = (errors[first][groups] / errors) ** 2
    weights /= np.bincount(groups, weights)[groups]
    apart, alike = np.bincount(groups, (weights * errors) ** 2), np.bincount(groups, weights * errors) ** 2
    extra = together * np.maximum(alike - apart, 0) + lasting * (sites.repeats[first] - 1) * alike
    return sparse.csr_array((weights, (groups, np.arange(len(groups)))), (len(first), len(groups))), extra


def _strays(labels: Array, values: Array, errors: Array, limit: float) -> Array:
    """Return 1 or -1 for isolated readings far above or below the others, which might spoil a mean."""

    def over_site(numbers: Array, how: str) -> Array:
        return pd.Series(numbers).groupby(labels).transform(how).to_numpy()

    offsets = values - over_site(values, "median")
    distances = np.abs(offsets) / np.maximum(errors, 1.5 * over_site(np.abs(offsets), "median"))
    # Company is counted from half as far, or noise would pick strays out of a jet that is near the limit.
    isolated = over_site(distances > limit / 2, "sum") <= np.maximum(
        FEW, FEW_SHARE * over_site(values, "size")
    )
    return np.where(isolated & (distances > limit), np.sign(offsets), 0).astype(int)
