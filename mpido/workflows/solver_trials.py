"""Trying a case's own solvers, before a run depends on them."""

from mpido.assimilation.schedule import Schedule
from mpido.case.case import Case
from mpido.errors import InputError


def try_solvers(case: Case, schedule: Schedule) -> dict[str, float]:
    """Call each once, over the first cycle, and return its seconds by candidate. Raises InputError."""
    start, seconds = case.settings.time.start, {}
    end = float(next(iter(schedule.times[schedule.times > start]), start + case.settings.time.every))
    for name, model in case.solvers.items():
        if name in case.running or case.settings.truth.changes:  # or else the truth is one of them
            try:
                seconds[name] = model.try_command(start, end)
            except InputError as error:
                raise case.error(f"{name}: {error}") from None
    return seconds
