"""What a user sees of blends and families when a run ends."""

from collections.abc import Iterator, Mapping
from typing import Any

from mpido.cli.conclusion import with_error


def effective(family: Mapping[str, Any]) -> str:
    """Return its effective members, rounded down so that too few never read as enough."""
    return f"{int(10 * family['effective_members']) / 10:.1f}"


def span(figures: Mapping[str, Any]) -> str:
    """Return a parameter's interval, to the digits that its spread allows."""
    return " to ".join(with_error(figures[end], figures["std"]).partition(" ")[0] for end in ("low", "high"))


def lines_between(summary: Mapping[str, Any]) -> Iterator[str]:
    for name, choices in summary.get("blend", {}).items():
        weights = [
            f"{own['mean'][-1]:.2f} of {choice} ({own['low'][-1]:.2f} to {own['high'][-1]:.2f})"
            for choice, own in choices.items()
            if own["mean"][-1] is not None
        ]
        if weights:
            yield f"The blend of {name}, with 95 % intervals: {', '.join(weights)}."
    for name, family in summary.get("families", {}).items():
        values = ", ".join(
            f"{parameter} = {with_error(own['mean'], own['std'])} (95 %: {span(own)})"
            if family["resolved"]
            else f"{parameter} near {own['mean']:.4g}"
            for parameter, own in family["parameters"].items()
        )
        yield (
            f"The family {name} has probability {family['probability']:.4g}{values and ', with '}{values}. "
            f"Its {len(family['members'])} members count as {effective(family)}."
        )
        if values and not family["resolved"]:
            yield f"That is too few to give a spread: run mpido propose with --rounds {family['rounds'] + 2}."
