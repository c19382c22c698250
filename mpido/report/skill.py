"""Scores on what the candidates had not seen: later readings, and withheld ones. A finished run has them."""

from typing import Any

import numpy as np

from mpido.report.charts import PALETTE, LineChart, style_of
from mpido.report.findings import Findings
from mpido.report.page import Block, PageSection, PageTable, Panels, Plot
from mpido.report.wording import BASELINES, baselines, error_of, listed, percent

CAPTION = (
    "Root-mean-square errors of the forecast averaged over the candidates; for u and v, of the vector. "
    "Persistence repeats each sensor's last reading, and the training mean is its mean over the early ones. "
    "Damped persistence is the best mix of those two. The ± is a standard error."
)


def _leads(forecast: dict[str, Any]) -> tuple[list[float], str]:
    return (forecast["lead"], "") if None in forecast["lead_hours"] else (forecast["lead_hours"], " h")


def skill_in_words(run: Findings) -> list[str]:
    """Compare the forecasts with each baseline, whichever way that comes out."""
    if not (forecast := run.summary.get("forecast")):
        return []
    (leads, unit), clauses = _leads(forecast), []
    for key in baselines(forecast):
        each = zip(leads, forecast["rmse"], forecast[key], strict=True)
        if wins := {lead: ours < theirs for lead, ours, theirs in each if None not in (ours, theirs)}:
            some = listed([f"{lead:g}{unit}" for lead, won in wins.items() if won])
            extent = "every lead" if all(wins.values()) else f"{some} only" if some else "no lead"
            clauses.append(f"{BASELINES[key]} at {extent}")
    return (
        [f"Forecasts beat {', '.join(clauses[:-1])}{', and ' * (len(clauses) > 1)}{clauses[-1]}."]
        if clauses
        else []
    )


def skill_sections(run: Findings) -> list[PageSection]:
    blocks: list[Block] = []
    if forecast := run.summary.get("forecast"):
        blocks += [_forecasts(forecast), Panels([_errors(run, forecast), _coverage(forecast)])]
    if withheld := run.summary.get("withheld"):
        blocks.append(_withheld(run, withheld))
    return [PageSection("Skill", blocks)] if blocks else []


def _forecasts(forecast: dict[str, Any]) -> PageTable:
    (leads, unit), keys = _leads(forecast), ("spread", *baselines(forecast))
    rows = []
    for k, (lead, count) in enumerate(zip(leads, forecast["count"], strict=True)):
        errors = (forecast[key][k] for key in keys)
        rows.append(
            [
                f"{lead:g}{unit}",
                error_of(forecast, k),
                *errors,
                percent(forecast["coverage"][k]),
                f"{count:,}",
            ]
        )
    names = (key.replace("_", " ").capitalize() for key in baselines(forecast))
    header = ["Lead", "Error", "Expected", *names, "Within 90 %", "Readings"]
    return PageTable(header, rows, CAPTION)


class LeadChart(LineChart):
    """Scores against the forecasts' lead."""

    def __init__(self, forecast: dict[str, Any], label: str) -> None:
        self.leads, unit = _leads(forecast)
        super().__init__("lead (h)" if unit else "lead", label)

    def scores(self, values: list[float | None], **style: Any) -> None:
        order = np.argsort(self.leads)
        if any(value is not None for value in values):
            self.axes.plot(np.array(self.leads)[order], np.array(values, float)[order], marker=".", **style)


def _errors(run: Findings, forecast: dict[str, Any]) -> Plot:
    names = forecast["variables"]
    chart = LeadChart(forecast, f"error of {', '.join([*names[:-1], run.with_unit(names[-1])])}")
    chart.scores(forecast["rmse"], color="black", linewidth=2, label="forecast", zorder=3)
    for name in run.named if len(run.names) > 1 else ():
        chart.scores(forecast["models"][name]["rmse"], **style_of(run, name))
    for key, dashes in zip(baselines(forecast), ("--", "-.", ":"), strict=False):
        chart.scores(forecast[key], color="dimgrey", ls=dashes, label=key.replace("_", " "))
    chart.from_zero()
    return chart.finish(
        "skill", "The error of forecasts against their lead, beside those that need no model."
    )


def _coverage(forecast: dict[str, Any]) -> Plot:
    chart = LeadChart(forecast, "share within 90 %")
    chart.scores(forecast["coverage"], color=PALETTE[0], label="found")
    chart.axes.axhline(0.9, color="black", linestyle="--", linewidth=1, label="promised")
    chart.axes.set_ylim(0, 1.03)
    return chart.finish("coverage", "How often the readings fell inside the forecasts' 90 % intervals.")


def _withheld(run: Findings, withheld: dict[str, dict[str, float]]) -> PageTable:
    rows = [
        [run.with_unit(name), own["rmse"], own["spread"], percent(own["coverage"]), f"{own['count']:,.0f}"]
        for name, own in withheld.items()
    ]
    caption = "Readings that were never assimilated, against the estimate made from the others of their time."
    return PageTable(["Withheld", "Error", "Expected", "Within 90 %", "Readings"], rows, caption)
