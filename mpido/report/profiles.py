"""Readings at depth, against what the leading candidates gave for them."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from mpido.report.charts import PALETTE, LineChart, colour_of, short, style_of
from mpido.report.findings import Findings
from mpido.report.page import PageSection, Panels, Plot
from mpido.report.predictions import MOST_DRAWN, MOST_SCORED, scored

MOST_PROFILES = 3  # of each variable
LEAST_LEVELS = 3  # that make a profile
LAYERS = 12


def profile_sections(run: Findings, readings: pd.DataFrame) -> Iterator[PageSection]:
    if "depth" not in readings or readings["depth"].nunique() < LEAST_LEVELS:
        return
    tables = {name: scored(run, name, readings) for name in list(run.final)[:MOST_SCORED]}
    levels = tables[run.leader].groupby("variable")["depth"].nunique()
    plots = []
    for variable in levels.index[levels >= LEAST_LEVELS][:MOST_DRAWN]:
        own = {name: table[table["variable"] == variable] for name, table in tables.items()}
        plots += [_misfit_by_depth(run, variable, own), *_profiles(run, variable, own)]
    if plots:
        yield PageSection("Profiles", [Panels(plots)])


def _chart(label: str) -> LineChart:
    chart = LineChart(label, "depth (m)")
    chart.axes.invert_yaxis()
    return chart


def _misfit_by_depth(run: Findings, variable: str, tables: dict[str, pd.DataFrame]) -> Plot:
    chart, best = _chart(f"misfit of {short(run.with_unit(variable))}"), tables[run.leader]
    layers = np.ceil(LAYERS * best["depth"].rank(method="max", pct=True))
    for name, table in tables.items():
        kept = table[~table["outliers"]].assign(square=table["innovation"] ** 2)
        means = kept.groupby(layers)[["depth", "innovation", "square"]].mean()
        chart.axes.plot(np.sqrt(means["square"]), means["depth"], **style_of(run, name))
        chart.axes.plot(-means["innovation"], means["depth"], ":", color=colour_of(run, name))
    chart.axes.axvline(0, color="black", linewidth=0.6)
    caption = f"The misfit of {variable} by depth: its root mean square, and (dotted) the candidate's bias."
    return chart.finish(f"misfit-{variable}", caption)


def _profiles(run: Findings, variable: str, tables: dict[str, pd.DataFrame]) -> Iterator[Plot]:
    """Yield the last few profiles. Without any, as with a glider, the misfit by depth must do."""
    casts = tables[run.leader].groupby(["time", "x", "y"], dropna=False)
    numbers = casts.ngroup()[casts["depth"].transform("nunique") >= LEAST_LEVELS]
    for count, number in enumerate(np.unique(numbers)[-MOST_PROFILES:], 1):
        best = tables[run.leader].loc[numbers.index[numbers == number]].sort_values("depth")
        chart, forecast, reach = (
            _chart(short(run.with_unit(variable))),
            best["forecast"],
            2 * best["predicted_std"],
        )
        for name, table in tables.items():
            chart.axes.plot(table.loc[best.index, "forecast"], best["depth"], **style_of(run, name))
        chart.axes.fill_betweenx(
            best["depth"], forecast - reach, forecast + reach, color=PALETTE[0], alpha=0.2, lw=0
        )
        chart.dots(best["value"].to_numpy(), best["depth"].to_numpy(), color="black", label="readings")
        time, x, y = best[["time", "x", "y"]].iloc[0]
        where = ", ".join(filter(None, [run.place(x, y), run.when(time)]))
        caption = f"A profile of {variable}: {where}. The band is two standard deviations under {run.leader}."
        yield chart.finish(f"profile-{variable}-{count}", caption)
