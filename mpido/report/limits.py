"""What limits an answer, in words: the evidences' errors, failures, small filters and priors' bounds."""

from collections.abc import Iterator

from mpido.report.findings import Findings
from mpido.report.wording import chance, counted, listed

SETTLED = 0.999
CLEARLY = 0.01  # of a forecast's error
WORTH_NAMING = 0.05  # the probability that earns a rival, or its parameter, a mention


def certainty(run: Findings) -> Iterator[str]:
    """Say what limits the probability of the leader, or of its family, and what would raise it."""
    if not (run.learned and (limit := run.posterior.limit())):
        return
    has_grid_error = run.posterior.grid_error(run.leader, run.latest(run.leader)) > 0
    kin = [name for name in run.posterior.kin(run.leader) if name in run.final]
    nominal = run.posterior.nominal_probabilities()[[run.rows[name] for name in kin], -1].sum()
    its, has_rivals = "Its" if len(kin) == 1 else "The family's", len(kin) < len(run.final)
    plain = f" (the log evidences alone would say {chance(nominal)})" * has_rivals
    if limit == "failure":
        failed, kept = listed(list(run.kept)), chance(sum(run.kept.values()))
        cause = f"the failure of {failed}, which leaves {kept} untested"
        yield f"{its} certainty is limited by {cause}: mend that."
    elif has_rivals and sum(run.final[name] for name in kin) > SETTLED:
        unknown = "; the error of its grid is not estimated" * (run.manifest.gridded and not has_grid_error)
        yield f"{its} lead is beyond what {'the grid, ' * has_grid_error}misfit or noise could undo{unknown}."
    elif limit == "grid":
        is_auto = "refinement" in run.manifest.case.tables
        remedy = "A larger refinement.budget" if is_auto else 'A smaller grid.spacing, or "auto",'
        yield f"{its} certainty is limited by the grid{plain}. {remedy} would raise it."
    elif limit == "misfit":
        yield f"{its} certainty is limited by its own misfit{plain}. A better candidate would raise it."
    elif limit == "noise":
        yield (
            f"{its} certainty is limited by numerical noise{plain}. More do.samples would raise it, or more "
            "do.max_modes for a local analysis."
        )
    else:
        remedy = "More of them, or better placed ones,"
        yield f"{its} certainty is limited by the readings. {remedy} would raise it."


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
