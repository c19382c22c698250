"""suggestions.nc: what each reading on offer would tell. docs/suggesting.md describes it."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from mpido.io.files import atomically
from mpido.storage.folder import Folder
from mpido.storage.formats import RESULTS_FORMAT, writing
from mpido.version import VERSION

if TYPE_CHECKING:
    from mpido.assimilation.schedule import Schedule
    from mpido.mixture.information import SensorChoice


def suggestions_of(
    schedules: Sequence["Schedule"], choices: Sequence["SensorChoice"], notes: Mapping[str, object]
) -> xr.Dataset:
    """Return the choices at each time, in the user's terms, with notes on the question and the run."""
    table = schedules[0].readings.table[: len(choices[0].alone)]
    nats = {"units": "nat"}
    return xr.Dataset(
        {
            "information": (("time", "sensor"), [c.alone for c in choices], nats),
            "chosen": (("time", "pick"), [c.chosen for c in choices]),
            "together": (("time", "pick"), [c.together for c in choices], nats),
            "error": ("sensor", table["error"].to_numpy(float)),
        },
        {
            "time": np.concatenate([own.readings.table["time"].to_numpy()[:1] for own in schedules]),
            **{
                axis: ("sensor", table[axis].to_numpy(float)) for axis in ("x", "y", "depth") if axis in table
            },
            "variable": ("sensor", table["variable"].to_numpy(object)),
        },
        {"format": RESULTS_FORMAT, "mpido_version": VERSION, **notes},
    )


def write_suggestions(dataset: xr.Dataset, folder: Folder) -> None:
    with writing(folder.suggestions), atomically(folder.suggestions) as draft:
        draft.write_bytes(dataset.to_netcdf(engine="h5netcdf"))


def best_time(suggestions: xr.Dataset) -> int:
    return int(suggestions["together"].values[:, -1].argmax())


def chosen_readings(suggestions: xr.Dataset, time: int) -> pd.DataFrame:
    """Return the set for one of the times, in order, with the information of each and of those so far."""
    own = suggestions.isel(time=time)
    table = own[["information", "error"]].isel(sensor=own["chosen"].values).to_dataframe()
    return table.assign(together=own["together"].values).reset_index(drop=True)
