"""What limits an answer, in words: the evidences' errors, failures, small filters and priors' bounds."""

from collections.abc import Iterator

from mpido.report.findings import Findings
from mpido.report.wording import chance, counted, listed

SETTLED = 0.999
CLEARLY = 0.01  # of a forecast's error
WORTH_NAMING = 0.05  # the probability that earns a rival, or its parameter, a mention


def certainty(run: Findings) -> Iterator[str]:
    """Say what limits the leader's probability, and what would raise it."""
    if not (run.learned and (limit := run.posterior.limit())):
        return
    cells, nominal = run.posterior.traits(run.leader).cells_across, run.posterior.nominal_probabilities()
    plain = f"the log evidences alone would say {chance(nominal[run.rows[run.leader], -1])}"
    if limit == "failure":
        failed, kept = listed(list(run.kept)), chance(sum(run.kept.values()))
        yield f"Its certainty is limited by the failure of {failed}, which leaves {kept} untested: mend that."
    elif run.final[run.leader] > SETTLED:
        unknown = "; the error of its grid is not estimated" * (run.manifest.gridded and cells is None)
        yield f"Its lead is beyond what {'the grid, ' * bool(cells)}misfit or noise could undo{unknown}."
    elif limit == "grid":
        is_auto = "refinement" in run.manifest.case.tables
        remedy = "A larger refinement.budget" if is_auto else 'A smaller grid.spacing, or "auto",'
        yield f"Its certainty is limited by the grid ({plain}). {remedy} would raise it."
    elif limit == "misfit":
        yield f"Its certainty is limited by its own misfit ({plain}). A better candidate would raise it."
    elif limit == "noise":
        yield (
            f"Its certainty is limited by numerical noise ({plain}). More do.samples would raise it, or more "
            "do.max_modes for a local analysis."
        )
    else:
        yield "Its certainty is limited by the readings. More of them, or better placed ones, would raise it."


def failures(run: Findings) -> Iterator[str]:
    if failed := run.posterior.failures:
        each = [f"{name} by {run.when(f.time)} ({f.reason})" for name, f in failed.items()]
        yield (
            f"{counted(len(each), 'candidate')} failed: {listed(each)}. A failure is no evidence, so such a "
            f"candidate keeps the probability that it had: {listed(list(map(chance, run.kept.values())))}."
        )


def filters(run: Findings) -> Iterator[str]:
    """Name the candidates whose evidence says more of the filter than of their physics."""
    if lost := [name for name in run.standing if run.posterior.has_lost_track(name)]:
        yield (
            f"The filter has lost track of {listed(lost)}: errors grow in more directions than its "
            f"{counted(run.latest(lost[0]).modes, 'mode')} can hold, so its physics is not tested. "
            'Raise do.max_modes, or set filter.analysis = "local".'
        )
    for name in run.standing:
        if rough := [r.time for r in run.posterior.records[name][: run.cycles] if r.is_rough]:
            yield (
                f"The DO equations of {name} diverged in {counted(len(rough), 'cycle')}, first by "
                f"{run.when(rough[0])}. A forecast linearised about the mean stood in, which is rougher."
            )


def forecasts(run: Findings) -> Iterator[str]:
    """Say where another candidate than the likeliest forecasts best, and where stacking beat them all."""
    forecast = run.summary.get("forecast", {})
    if "weighed_by" not in forecast or run.leader not in forecast["models"]:
        return
    each = zip(forecast["lead"], forecast["lead_hours"], strict=True)
    leads = [f"{hours:g} h" if hours else f"{lead:g}" for lead, hours in each]
    better: dict[str, list[str]] = {}
    for k, lead in enumerate(leads):
        found = {
            name: forecast["models"].get(name, {"rmse": [None] * len(leads)})["rmse"][k] for name in run.final
        }
        errors = {name: error for name, error in found.items() if error is not None}
        if run.leader in errors and min(errors.values()) < (1 - CLEARLY) * errors[run.leader]:
            better.setdefault(min(errors, key=errors.__getitem__), []).append(lead)
    if better:
        where = listed([f"{name} at a lead of {listed(own)}" for name, own in better.items()])
        clause = f"{run.leader} is the likeliest, but forecasts worse than {where}"
        yield f"Evidence and forecast skill disagree: {clause}."
    if stacked := [
        lead for lead, way in zip(leads, forecast["weighed_by"], strict=True) if way == "stacking"
    ]:
        yield f"At a lead of {listed(stacked)}, forecasts are weighed by skill, which beats the winner."


def bounds(run: Findings) -> Iterator[str]:
    likely = [name for name in run.standing if run.final[name] >= WORTH_NAMING or name == run.leader]
    met = {pair: None for name in likely for pair in run.posterior.bounds_met(name).items()}
    for parameter, bound in met if run.learned else ():
        yield (
            f"{parameter} piles up against {bound:g}, a bound of its prior: the readings may want a value "
            "beyond it. Widen the prior, unless that bound is certain."
        )


def breaches(run: Findings) -> Iterator[str]:
    """Name each candidate whose estimate has left what its equations hold for, such as a dry cell."""
    for name in run.named:
        if found := [record for record in run.posterior.records[name][: run.cycles] if record.breach]:
            yield (
                f"In {name} at {run.when(found[0].time)}, {found[0].breach}. Its equations do not hold "
                f"there, and it is so in {len(found):,} of {run.cycles:,} cycles."
            )
