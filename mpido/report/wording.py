"""Numbers and lists, as a reader wants them."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

BASELINES = {
    "persistence": "persistence",
    "damped_persistence": "damped persistence",
    "training_mean": "the training mean",
}
FAULTS = {
    "scatter": "its forecasts miss by more than it expects",
    "bias": "some sensors stay on one side of its forecasts",
    "pattern": "its errors rise and fall with its forecasts",
    "process_noise": "it follows the readings only with model error added",
    "outliers": "it takes too many readings as outliers",
}


def estimate(mean: float, deviation: float) -> str:
    return with_error(mean, deviation).replace(" +- ", "\N{NO-BREAK SPACE}±\N{NO-BREAK SPACE}")


def chance(probability: float) -> str:
    """No run is sure enough for a probability of 0 or 1."""
    if 0.001 <= probability <= 0.999:
        return f"{probability:.3f}"
    return "<\N{NO-BREAK SPACE}0.001" if probability < 0.5 else ">\N{NO-BREAK SPACE}0.999"


def percent(share: float | None) -> str | None:
    return None if share is None else f"{100 * share:.0f} %"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Sequence[str], most: int = 4) -> str:
    items = [*items[: most - 1], f"{len(items) - most + 1:,} more"] if len(items) > most else items
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def spoken(key: str) -> str:
    return key.replace("_", " ")


def faults(tests: Sequence[str]) -> str:
    return listed([FAULTS.get(test, f"it fails the test of {spoken(test)}") for test in tests])


def learned_rows(
    learned: Mapping[str, Mapping[str, tuple[float, float]]], show: Callable[[float, float], str]
) -> list[list[str]]:
    """Return a row for each setting that any candidate has learned, with a column for each candidate."""
    settings = dict.fromkeys(setting for own in learned.values() for setting in own)

    def cell(value: float, deviation: float) -> str:
        return show(value, deviation) if deviation else f"{value:.3g}"

    return [[key, *(cell(*own[key]) if key in own else "" for own in learned.values())] for key in settings]


def with_error(mean: float, deviation: float) -> str:
    """Return mean +- deviation, to the digits that mean something."""
    digits = min(max(1 - math.floor(math.log10(deviation)), 0), 12) if deviation > 0 else 3
    return f"{mean:.{digits}f} +- {deviation:.{digits}f}"


def baselines(forecast: dict[str, Any]) -> list[str]:
    return [key for key in BASELINES if key in forecast]


def error_of(forecast: dict[str, Any], lead: int) -> str:
    error, doubt = (forecast[key][lead] if key in forecast else None for key in ("rmse", "rmse_error"))
    return "" if error is None else with_error(error, doubt) if doubt else f"{error:.3g}"
