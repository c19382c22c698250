"""With `grid.spacing = "auto"`: choosing who runs again on a finer grid, and making room for that."""

import shutil
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mpido.assimilation.schedule import plan_schedule
from mpido.case.case import Case
from mpido.case.checker import merged
from mpido.errors import tell
from mpido.models.domain import REFINEMENT
from mpido.selection.posterior import model_probabilities
from mpido.session.description import as_json
from mpido.session.fingerprint import fingerprint
from mpido.storage.folder import Folder
from mpido.storage.formats import writing
from mpido.storage.manifest import Manifest
from mpido.storage.summary import RunPosterior

OUT = 0.002  # the probability below which a candidate is not worth a finer grid
SETTLED = 0.005  # the probability that the grid's error may still move
COST = REFINEMENT**3  # of one refinement: the cells along two axes, and the time steps


def next_refinements(case: Case, posterior: RunPosterior) -> dict[str, int]:
    """Return how often each candidate's grid is to have been refined, or nothing if the run is done.

    Those that are not clearly out always share one grid. It is refined at least once, unless one adequate
    candidate is all that is left: a misfit may be the grid's doing.
    """
    done = {name: model.refinements for name, model in case.running.items() if model.refinements is not None}
    if not (done and posterior.alive and np.nan_to_num(posterior.log_evidence()).any()):
        return {}
    errors, weights = posterior.gap_errors(), np.array(list(posterior.weights.values()))
    shares, exact = (
        np.nan_to_num(model_probabilities(own.log_evidence[:, -1], weights))
        for own in (errors, errors._replace(grid=0 * errors.grid))
    )
    # A coarse grid may be why a candidate failed, so it contends with the probability that it keeps.
    chances, least = np.fmax(shares, posterior.probabilities()[:, -1]), min(OUT, shares.max())
    contenders = [name for name, chance in zip(posterior.records, chances, strict=True) if chance >= least]
    if not (levels := [done[name] for name in contenders if name in done]):
        return {}
    level = max(levels)
    if min(levels) == level:
        is_clear = len(contenders) == 1 and posterior.adequate(contenders[0])
        if is_clear or (level and np.abs(shares - exact).sum() / 2 < SETTLED):
            return {}
        level += 1
    wanted = done | {name: level for name in contenders if name in done}
    cost = np.mean([sum(COST**k for k in range(count + 1)) for count in wanted.values()])
    if cost > (budget := case.settings.refinement.budget):
        tell(
            f"the ranking has not settled, but a finer grid would take the cost past refinement.budget = "
            f"{budget:g}. To go on, add --resume --set refinement.budget={np.ceil(cost):g}"
        )
        return {}
    return wanted


def with_refinements(case: Case, done: Mapping[str, int]) -> Case:
    """Return the case with its candidates' grids refined so many times."""
    if not done:
        return case
    models = {
        name: model if model.refinements is None else model.refined(done.get(name, max(done.values())))
        for name, model in case.candidates.items()
    }
    return replace(case, candidates=models, tables=merged(case.tables, {"refinement": {"done": dict(done)}}))


def stored_refinements(run: Manifest) -> dict[str, int]:
    return run.case.tables.get("refinement", {}).get("done", {})


def make_room(old: Case, new: Case, folder: Folder) -> None:
    """Remove the work of the candidates whose grids change, so that a resumed run does it again.

    The results stand until there are new ones.
    """
    run = replace(Manifest.read(folder), finished=False)
    assert run.fingerprint
    described = fingerprint(new, run.fingerprint["until"])
    run.write(folder)
    finer = [n for n in new.chosen if new.candidates[n].refinements != old.candidates[n].refinements]
    for name in finer:
        with writing(folder.of(name)):
            shutil.rmtree(folder.of(name))
    if len(finer) == len(new.chosen):  # no evidence is left that rests on how the readings were pooled
        run = replace(run, error_scales=list(plan_schedule(new).scales))
    tables = merged(run.case.tables, {"refinement": as_json(new.tables["refinement"])})
    replace(run, case=run.case._replace(tables=tables), fingerprint=described).write(folder)
