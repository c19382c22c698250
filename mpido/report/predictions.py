"""Forecasts against the readings, each made before the candidate saw that reading."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from mpido.arrays import Array
from mpido.assimilation.records import SCORES
from mpido.randomness import generator
from mpido.report.charts import GREY, PALETTE, LineChart, short, style_of
from mpido.report.findings import Findings
from mpido.report.page import PageSection, PageTable, Panels, Plot
from mpido.report.wording import counted, percent

MOST_SCORED = 3  # candidates
MOST_DRAWN = 4  # variables
MOST_DOTS, LONGEST_SERIES = 800, 150
PIT_BINS = 10
HEADER = ["Variable", "Candidate", "Readings", "Misfit", "Expected", "Within 90 %", "CRPS"]
CAPTION = (
    "Misfit is the root mean square of reading less forecast. Expected is what the candidate predicts for "
    "it, the readings' error included. The continuous ranked probability score (CRPS) judges the whole "
    "forecast distribution, and lower is better."
)


def recent_rows(run: Findings) -> Array:
    return np.arange(run.starts[run.recent.start], run.starts[run.cycles])


def scored(run: Findings, name: str, readings: pd.DataFrame) -> pd.DataFrame:
    """Return the recent readings with a candidate's scores. Log-normal ones are scored as logarithms."""
    parts = run.histories[name].by_reading("scores", run.recent)
    table = readings.loc[recent_rows(run)].assign(**dict(zip(SCORES, np.hstack(parts), strict=True)))
    logged = table["lognormal"]
    table.loc[logged, "value"] = np.log(table.loc[logged, "value"])
    table.loc[logged, "variable"] = "log " + table.loc[logged, "variable"]
    outliers = table.index.isin(run.outliers(run.leader))  # the same for all, so that their scores compare
    return table.assign(forecast=table["value"] - table["innovation"], outliers=outliers)[~table["withheld"]]


def predictions_section(run: Findings, readings: pd.DataFrame) -> PageSection:
    tables = {name: scored(run, name, readings) for name in list(run.final)[:MOST_SCORED]}
    best = tables[run.leader]
    variables = best.loc[~best["outliers"], "variable"].value_counts(sort=False).nlargest(MOST_DRAWN).index
    plots = [plot for variable in variables for plot in _plots(run, variable, tables)]
    plots.append(_calibration(run, best))
    words = "Each forecast was made before the readings of its own time were used."
    if run.recent.start:
        words += f" This section covers the last {counted(len(run.recent), 'cycle')}."
    if best["outliers"].any():
        words += (
            " Outliers are left out of the scores, and drawn as crosses, at the edge if they lie beyond it."
        )
    return PageSection("Predictions", [words, _scores(run, tables), Panels(plots)])


def _scores(run: Findings, tables: dict[str, pd.DataFrame]) -> PageTable:
    rows = [
        [
            run.with_unit(str(variable)),
            name,
            f"{len(own):,}",
            *(f"{np.sqrt(np.mean(own[column] ** 2)):.3g}" for column in ("innovation", "predicted_std")),
            percent(own["pit"].between(0.05, 0.95).mean()),
            f"{own['crps'].mean():.3g}",
        ]
        for name, table in tables.items()
        for variable, own in table[~table["outliers"]].groupby("variable")
    ]
    return PageTable(HEADER, sorted(rows, key=lambda row: str(row[0])), CAPTION, words=2)


def _plots(run: Findings, variable: str, tables: dict[str, pd.DataFrame]) -> Iterator[Plot]:
    own = tables[run.leader][tables[run.leader]["variable"] == variable]
    sensors = own.groupby(list(own.filter(["x", "y", "depth", "instrument"])), dropna=False).ngroup()
    # The busiest sensor, and among those the one with most to predict.
    merit = own[~own["outliers"]].groupby(sensors).agg(count=("cycle", "nunique"), spread=("forecast", "std"))
    series = own[sensors == merit.sort_values(["count", "spread"]).index[-1]].drop_duplicates("cycle")
    if len(series) > 1:
        yield _series(run, variable, {n: t.loc[series.index[-LONGEST_SERIES:]] for n, t in tables.items()})
    yield _scatter(run, variable, own)


def _series(run: Findings, variable: str, tables: dict[str, pd.DataFrame]) -> Plot:
    chart, best = LineChart.over_time(run, short(run.with_unit(variable))), tables[run.leader]
    times, used = best["time"].to_numpy(), best[~best["outliers"]]
    for name, table in list(tables.items())[:2]:
        chart.line(times, table["forecast"].to_numpy(), **style_of(run, name) | {"linewidth": 1})
    chart.band(times, best["forecast"].to_numpy(), best["predicted_std"].to_numpy(), PALETTE[0])
    chart.dots(*used[["time", "value"]].to_numpy().T, color="black", label="readings")
    _cross_outliers(chart, best, "time")
    where = run.place(*best[["x", "y"]].iloc[0])
    where += f" {best['depth'].iloc[0]:g} m deep" if run.on_own_grid and "depth" in best else ""
    caption = (
        f"Forecasts of {variable}{where and ' at '}{where}. The band is two standard deviations under "
        f"{run.leader}, with the readings' error."
    )
    return chart.finish(f"forecasts-{variable}", caption)


def _scatter(run: Findings, variable: str, own: pd.DataFrame) -> Plot:
    chart, used = LineChart(f"forecast of {short(run.with_unit(variable))}", "reading"), own[~own["outliers"]]
    dots = used.sample(min(len(used), MOST_DOTS), random_state=generator(0, "dots"))
    chart.dots(*dots[["forecast", "value"]].to_numpy().T, color=PALETTE[0], alpha=0.6)
    chart.axes.axline((dots["forecast"].mean(),) * 2, slope=1, color="black", linewidth=0.8)
    _cross_outliers(chart, own, "forecast")
    which = "All the" if len(dots) == len(used) else f"{len(dots)} of the {len(used):,}"
    caption = f"{which} readings of {variable}, against the forecasts of {run.leader}."
    return chart.finish(f"readings-{variable}", caption)


def _cross_outliers(chart: LineChart, table: pd.DataFrame, across: str) -> None:
    if len(outliers := table[table["outliers"]].tail(MOST_DOTS)):
        values = outliers["value"].clip(*chart.axes.set_ylim(chart.axes.get_ylim())).to_numpy()
        chart.dots(outliers[across].to_numpy(), values, "x", color="#c1121f", clip_on=False, label="outliers")


def _calibration(run: Findings, table: pd.DataFrame) -> Plot:
    chart = LineChart("forecast probability of a lower reading", "readings")
    counts, edges = np.histogram(table["pit"].clip(0, 1), PIT_BINS, (0, 1))
    expected = len(table) / PIT_BINS
    scatter = 2 * np.sqrt(expected * (1 - 1 / PIT_BINS))
    chart.axes.axhspan(max(expected - scatter, 0), expected + scatter, color=GREY, alpha=0.5, linewidth=0)
    chart.axes.stairs(counts, edges, color=PALETTE[0], linewidth=1.8)
    chart.axes.set_ylim(bottom=0)
    caption = (
        f"Where the readings fall in the forecasts of {run.leader}. Honest forecasts give a flat line, "
        "mostly in the grey band if the readings are independent. A valley shows overconfidence, a hump "
        "too much caution, and a slope bias."
    )
    return chart.finish("calibration", caption)
