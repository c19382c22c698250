"""The suggested sensors in words, for the terminal and the page."""

import numpy as np
import pandas as pd
import xarray as xr

from mpido.report.wording import counted
from mpido.storage.suggestions import best_time, chosen_readings


def moment(time: object) -> str:
    if isinstance(time, np.datetime64):
        return f"{pd.Timestamp(time).round('s')} UTC"
    return f"t = {time:g}"


def advice_in_words(suggestions: xr.Dataset) -> str:
    best, totals = best_time(suggestions), suggestions["together"].values[:, -1]
    sensors, when = counted(suggestions.sizes["pick"], "sensor"), moment(suggestions["time"].values[best])
    about = suggestions.attrs["about"]
    subject = f"the {about}" if about in ("model", "state") else about
    text = f"To learn about {subject}, the best time for {sensors} is {when}. "
    text += f"The expected gain is {totals[best]:.2g} nats"
    if doubt := suggestions.attrs["doubt"]:
        text += f", of the {doubt:.2g} that would settle it"
    if len(totals) > 1:
        text += f". At the worst of the {len(totals)} times, that is {totals.min():.2g}"
    return f"{text}."


def advice_rows(suggestions: xr.Dataset) -> list[list[str]]:
    """Return a header, and the best time's sensors."""
    table = chosen_readings(suggestions, best_time(suggestions))
    places = [axis for axis in ("x", "y", "depth") if axis in table and table[axis].notna().any()]
    forms = dict.fromkeys(places, ".8g") | dict.fromkeys(("error", "information", "together"), ".3g")
    rows = [[row["variable"], *(f"{row[key]:{forms[key]}}" for key in forms)] for _, row in table.iterrows()]
    return [["Variable", *places, "Error", "Nats alone", "With those above"], *rows]
