"""What a user sees when a run ends."""

import math
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from mpido.parallel.launch import terminal_columns

LISTED_OUTLIERS = 10
LISTED_SHARE = 0.001  # of its family's probability, which earns a member a row
SURE = 0.95


def with_error(mean: float, deviation: float) -> str:
    """Return mean +- deviation, to the digits that mean something."""
    digits = min(max(1 - math.floor(math.log10(deviation)), 0), 12) if deviation > 0 else 3
    return f"{mean:.{digits}f} +- {deviation:.{digits}f}"


def final_table(summary: dict[str, Any]) -> Table:
    table = Table("candidate", "probability", "log evidence", *summary["parameters"], "adequate", box=None)
    members = (item for family in summary.get("families", {}).values() for item in family["members"].items())
    unlikely = {name for name, member in members if member["share"] < LISTED_SHARE}
    for name, model in sorted(summary["models"].items(), key=lambda item: -(item[1]["probability"][-1] or 0)):
        if name in unlikely:
            continue
        if failure := model["failed"]:
            table.add_row(
                Text(name), "failed", *[""] * (1 + len(summary["parameters"])), Text(failure["reason"])
            )
            continue
        if retired := model["retired"]:
            table.add_row(Text(name), "retired", f"at t = {retired['time']:g}")
            continue
        own = model["parameters"]
        table.add_row(
            Text(name),
            f"{model['probability'][-1]:.4g}",
            with_error(model["log_evidence"][-1], model["log_evidence_noise"][-1]),
            *(
                with_error(own[p]["mean"][-1], own[p]["std"][-1]) if p in own else ""
                for p in summary["parameters"]
            ),
            {True: "yes", None: "not tested"}.get(
                model["adequate"], f"no: {', '.join(model['failed_tests'])}"
            ),
        )
    if len(summary["models"]) > 1 and summary["parameters"]:
        averages = (
            with_error(p["mean"][-1], p["std"][-1]) if p["mean"][-1] is not None else ""
            for p in summary["parameters"].values()
        )
        table.add_row("(average)", "", "", *averages)
    return table


def forecast_table(forecast: dict[str, Any]) -> Table:
    titles = {
        "rmse": "error",
        "spread": "expected",
        "persistence": "persistence",
        "training_mean": "training mean",
    }
    table = Table(
        f"forecast of {' and '.join(forecast['variables'])}",
        *titles.values(),
        "in 90 % interval",
        box=None,
    )
    for k, (lead, hours) in enumerate(zip(forecast["lead"], forecast["lead_hours"], strict=True)):
        if forecast["count"][k]:
            errors = ("" if forecast[key][k] is None else f"{forecast[key][k]:.3g}" for key in titles)
            table.add_row(
                f"{hours:g} h" if hours else f"{lead:g}", *errors, f"{forecast['coverage'][k] or 0:.0%}"
            )
    return table


def contest_in_words(summary: dict[str, Any]) -> list[str]:
    """Say whether the physics beats a data-driven rival, if there was one."""
    if not (found := summary.get("data_driven")):
        return []
    if found["failed"]:
        return [f"The data-driven rival could not be scored: {found['failed']}."]
    lead, theirs = found["physics_log_evidence"][-1] - found["log_evidence"][-1], found["probability"][-1]
    verdict = "beats" if theirs <= 1 - SURE else "loses to" if theirs >= SURE else "cannot be told from"
    return [
        f"The physics {verdict} having none: on the last {found['readings']:,} readings, its log evidence is "
        f"{abs(lead):.1f} {'above' if lead >= 0 else 'below'} that of a linear model mixed with persistence."
    ]


def contest_table(found: dict[str, Any]) -> Table:
    table = Table("candidate", "lead over no physics", "", box=None)
    scored = {name: own for name, own in found["models"].items() if own["lead"] is not None}
    for name, own in sorted(scored.items(), key=lambda item: (-item[1]["until"], -item[1]["lead"])):
        early = own["until"] < found["times"][-1]
        table.add_row(Text(name), f"{own['lead']:+.1f}", f"up to t = {own['until']:g}" * early)
    return table


def print_conclusion(summary: dict[str, Any], readings: Any) -> None:
    """Print the answer, with any doubts about it first. `readings` is the table of those used."""
    console = Console(width=terminal_columns() or 200, highlight=False, markup=False, emoji=False)
    models, counts = summary["models"], summary["observations"]
    if all(model["adequate"] is False for model in models.values()):
        console.print(
            "No candidate is adequate: none explains the data, so the probabilities only rank misfits.\n"
        )
    console.print(final_table(summary))
    left_out = "".join(f", {count} left out as {reason}" for reason, count in counts["rejected"].items())
    console.print(f"\n{counts['used']} of {counts['read']} readings used{left_out}.")
    for variable, found in summary.get("withheld", {}).items():
        console.print(
            f"Withheld {variable}: error {found['rmse']:.3g}, expected {found['spread']:.3g}, "
            f"{found['coverage']:.0%} inside the 90 % interval."
        )
    if "forecast" in summary:
        console.print("", forecast_table(summary["forecast"]), "")
    for sentence in contest_in_words(summary):
        console.print(f"\n{sentence}")
        if len(summary["data_driven"].get("models", ())) > 1:
            console.print("", contest_table(summary["data_driven"]), "")
    name, best = max(models.items(), key=lambda item: item[1]["probability"][-1] or 0)
    if wild := best["outliers"]:
        console.print(f"{name} took {len(wild)} as outliers (results.nc marks them all):")
        for row in readings.iloc[wild[:LISTED_OUTLIERS]].itertuples():
            when = f"t = {row.time:g}" if isinstance(row.time, float) else row.time
            console.print(f"  {when}: {row.variable} = {row.value:g} at ({row.x:g}, {row.y:g})")
    if twin := summary.get("twin"):
        values = "".join(f", {parameter} = {value:g}" for parameter, value in twin["parameters"].items())
        errors = f"RMSE {twin['rmse'][-1] or 0:.2g}, spread {twin['spread'][-1] or 0:.2g}"
        console.print(f"The truth was {'a variant of ' * twin['changed']}{twin['model']}{values}. {errors}.")
