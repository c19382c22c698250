"""The tests of adequacy, the outliers, and how the filter fared."""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np
import pandas as pd

from mpido.assimilation.records import CycleRecord
from mpido.report.charts import MOST_POINTS, PALETTE, LineChart
from mpido.report.fields import Accuracy
from mpido.report.findings import Findings, evenly
from mpido.report.page import Block, PageSection, PageTable, Panels, Plot
from mpido.report.wording import FAULTS, estimate, learned_rows, spoken

LISTED_OUTLIERS, OPEN_OUTLIERS = 200, 10
PLOTTED_SETTINGS = 6


def listed_outliers(run: Findings) -> list[int]:
    return run.outliers(run.leader)[:LISTED_OUTLIERS] if run.standing else []


def diagnostics_section(run: Findings, accuracy: Accuracy | None, readings: pd.DataFrame) -> PageSection:
    blocks: list[Block] = [_tests(run)] if run.learned and run.standing else []
    if learned := run.learned_settings:
        caption = "What each candidate's filter has learned of its own settings, with standard deviations."
        blocks.append(PageTable(["Setting", *learned], learned_rows(learned, estimate), caption))
    if listed_outliers(run):
        blocks.append(_outliers(run, readings))
    plots = [_accuracy(run, accuracy)] if accuracy else []
    return PageSection("Diagnostics", [*blocks, Panels([*plots, *_filter_plots(run)])])


def _tests(run: Findings) -> PageTable:
    tests, rows = list(run.latest(run.leader).p_values), []
    for name in (name for name in run.named if name in run.standing):
        record = run.latest(name)
        cells = [_p_value(record.p_values[test], test in record.failed_tests) for test in tests]
        rows.append([name, *cells, f"{len(run.outliers(name)):,}"])
    meanings = "; ".join(f"{spoken(test)} if {FAULTS[test]}" for test in tests if test in FAULTS)
    caption = (
        f"Tests of adequacy: how often a true model would do as badly. A candidate fails (✗) {meanings}."
    )
    header = ["Candidate", *(spoken(test).capitalize() for test in tests), "Outliers found"]
    return PageTable(header, rows, caption)


def _p_value(value: float, failed: bool) -> str:
    return "✗ " * failed + (f"{value:.2g}" if value >= 1e-4 else "< 0.0001")


def _outliers(run: Findings, readings: pd.DataFrame) -> PageTable:
    rows = [
        [run.when(row.time), row.variable, " ".join([row.instrument, run.place(row.x, row.y)]), row.value]
        for row in readings.loc[listed_outliers(run)].itertuples()
    ]
    total = len(run.outliers(run.leader))
    title = f"The {f'first {len(rows)} of {total:,} ' * (total > len(rows))}outliers under {run.leader}"
    header = ["Time", "Variable", "Sensor", "Reading"]
    if len(rows) > OPEN_OUTLIERS:
        return PageTable(header, rows, words=3, folded=title)
    return PageTable(header, rows, f"{title}.", words=3)


def _accuracy(run: Findings, accuracy: Accuracy) -> Plot:
    chart = LineChart.over_time(run, "root mean square")
    times, error, spread = np.array(accuracy)[:, evenly(len(accuracy.times), MOST_POINTS)]
    chart.line(times, error, color="black", linewidth=1.2, label="error")
    chart.line(times, spread, color=PALETTE[0], linewidth=1.2, label="spread")
    chart.for_sizes()
    caption = "The error of the observed fields, and their spread. An honest filter keeps the two alike."
    return chart.finish("accuracy", caption)


def _filter_plots(run: Findings) -> Iterator[Plot]:
    def recorded(label: str, value: Callable[[CycleRecord], float]) -> LineChart:
        chart = LineChart.over_time(run, label)
        chart.candidates(run, run.times, run.posterior.series(value))
        return chart

    if run.learned:
        chart = recorded(
            "process noise", lambda record: record.noise_level if record.noise_level > 0 else np.nan
        )
        if chart.axes.lines:
            chart.for_sizes()
            yield chart.finish(
                "process-noise",
                "The model error that each candidate needs: the variance added in one time scale, as a "
                "share of the fields' squared scales.",
            )
    for number, (setting, (values, _)) in enumerate(
        islice(run.posterior.learned().items(), PLOTTED_SETTINGS)
    ):
        chart = LineChart.over_time(run, run.setting_with_unit(setting))
        chart.candidates(run, run.times, values)
        yield chart.finish(f"learned-{number + 1}", f"The filter's {setting}, given the readings so far.")
    if not any(record.modes for records in run.posterior.records.values() for record in records):
        return  # stored runs have no expansion
    chart = recorded("modes", lambda record: record.modes)
    chart.whole_numbers()
    yield chart.finish("modes", "The rank of the expansion.")
    if run.learned:
        chart = recorded("variance cut off (%)", lambda record: np.round(100 * record.truncation, 6))
        chart.from_zero()
        yield chart.finish(
            "truncation", "The share of the variance lost when an analysis cuts the rank back."
        )
    chart = recorded("components", lambda record: record.components)
    chart.whole_numbers()
    yield chart.finish("components", "The size of the Gaussian mixture. One means a Gaussian forecast.")
