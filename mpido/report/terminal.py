"""What a user sees when a run ends."""

import math
from collections.abc import Collection
from itertools import chain, islice
from typing import Any

from rich.table import Table

from mpido.report import limits, verdict
from mpido.report.console import plain_console, plain_table
from mpido.report.findings import Findings
from mpido.report.wording import baselines, error_of, learned_rows, with_error

LISTED_OUTLIERS, LISTED_FILTERS = 10, 3
LISTED_SHARE = 0.001  # of its family's probability, which earns a member a row


def final_table(summary: dict[str, Any]) -> Table:
    parameters, models = summary["parameters"], summary["models"]
    members = (item for family in summary.get("families", {}).values() for item in family["members"].items())
    unlikely = {name for name, member in members if member["share"] < LISTED_SHARE}
    ranking = sorted(models, key=lambda name: -(models[name]["probability"][-1] or 0))
    rows = [[name, *_standing(models[name], parameters)] for name in ranking if name not in unlikely]
    if len(models) > 1 and parameters:
        rows.append(["(average)", "", "", *map(_latest, parameters.values())])
    return plain_table(["candidate", "probability", "log evidence", *parameters, "adequate"], rows)


def _standing(model: dict[str, Any], parameters: Collection[str]) -> list[str]:
    if model["failed"]:
        return [f"{model['probability'][-1]:.4g}", *[""] * (1 + len(parameters)), "failed"]
    if retired := model["retired"]:
        return ["retired", f"at t = {retired['time']:g}"]
    return [
        f"{model['probability'][-1]:.4g}",
        with_error(model["log_evidence"][-1], round(model["log_evidence_noise"][-1], 4)),
        *(_latest(model["parameters"].get(name)) for name in parameters),
        {True: "yes", None: "not tested"}.get(model["adequate"], f"no: {', '.join(model['failed_tests'])}"),
    ]


def _latest(moments: dict[str, Any] | None) -> str:
    return (
        with_error(moments["mean"][-1], moments["std"][-1])
        if moments and moments["mean"][-1] is not None
        else ""
    )


def learned_table(learned: dict[str, dict[str, tuple[float, float]]]) -> Table:
    return plain_table(["learned by the filter", *learned], learned_rows(learned, with_error))


def forecast_table(forecast: dict[str, Any]) -> Table:
    subject = f"forecast of {' and '.join(forecast['variables'])}"
    keys = ["spread", *baselines(forecast)]
    names = (key.removesuffix("_persistence").replace("_", " ") for key in keys[1:])
    table = Table(subject, "error", "expected", *names, "in 90 % interval", box=None)
    for k, (lead, hours) in enumerate(zip(forecast["lead"], forecast["lead_hours"], strict=True)):
        if forecast["count"][k]:
            cells = ("" if forecast[key][k] is None else f"{forecast[key][k]:.3g}" for key in keys)
            lead, inside = f"{hours:g} h" if hours else f"{lead:g}", f"{forecast['coverage'][k] or 0:.0%}"
            table.add_row(lead, error_of(forecast, k), *cells, inside)
    return table


def contest_table(found: dict[str, Any]) -> Table:
    table = Table("candidate", "lead over no physics", "", box=None)
    scored = {name: own for name, own in found["models"].items() if own["lead"] is not None}
    for name, own in sorted(scored.items(), key=lambda item: (-item[1]["until"], -item[1]["lead"])):
        early = own["until"] < found["times"][-1]
        table.add_row(name, f"{own['lead']:+.1f}", f"up to t = {own['until']:g}" * early)
    return table


def print_conclusion(run: Findings) -> None:
    """Print the verdict and the tables behind it."""
    console = plain_console()
    summary, counts = run.summary, run.manifest.observations
    console.print(f"{verdict.in_words(run)[0]}\n", soft_wrap=True)
    console.print(final_table(summary))
    for sentence in chain(
        limits.certainty(run), limits.failures(run), limits.filters(run), limits.bounds(run)
    ):
        console.print(f"\n{sentence}", soft_wrap=True)
    if learned := dict(islice(run.learned_settings.items(), LISTED_FILTERS)):
        console.print("", learned_table(learned))
    left_out = "".join(f", {count} left out as {reason}" for reason, count in counts["rejected"].items())
    console.print(f"\n{counts['used']} of {counts['read']} readings used{left_out}.")
    for variable, found in summary.get("withheld", {}).items():
        console.print(
            f"Withheld {variable}: error {found['rmse']:.3g}, expected {found['spread']:.3g}, "
            f"{found['coverage']:.0%} inside the 90 % interval."
        )
    if "forecast" in summary:
        console.print("", forecast_table(summary["forecast"]), "")
    for sentence in limits.forecasts(run):
        console.print(sentence, soft_wrap=True)
    for sentence in verdict.contest_in_words(summary):
        console.print(f"\n{sentence}")
        if len(summary["data_driven"].get("models", ())) > 1:
            console.print("", contest_table(summary["data_driven"]), "")
    if outliers := run.outliers(run.leader):
        console.print(f"{run.leader} took {len(outliers)} as outliers (results.nc marks them all):")
        for row in run.used.iloc[outliers[:LISTED_OUTLIERS]].itertuples():
            when = f"t = {row.time:g}" if isinstance(row.time, float) else row.time
            place = ", ".join(f"{part:g}" for part in (row.x, row.y) if not math.isnan(part))
            place = f" at ({place})" if place else ""
            place += "" if math.isnan(depth := getattr(row, "depth", math.nan)) else f", {depth:g} m deep"
            console.print(f"  {when}: {row.variable} = {row.value:g}{place}")
    for sentence in verdict.truth_in_words(run):
        twin = summary["twin"]
        console.print(f"{sentence} RMSE {twin['rmse'][-1] or 0:.2g}, spread {twin['spread'][-1] or 0:.2g}.")
    for sentence in (
        *verdict.blend_in_words(run),
        *verdict.families_in_words(run),
        *verdict.family_cautions(run),
        *limits.breaches(run),
    ):
        console.print(sentence, soft_wrap=True)
