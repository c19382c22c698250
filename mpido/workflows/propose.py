"""Giving a finished run's families new members, near those that the readings favour."""

from functools import partial

import numpy as np

from mpido.arrays import Array
from mpido.case.settings import MAX_CANDIDATES
from mpido.errors import InputError, tell
from mpido.parallel.world import on_root
from mpido.selection.family import Family
from mpido.selection.importance_proposal import next_round
from mpido.storage.folder import Folder
from mpido.storage.manifest import Manifest
from mpido.storage.summary import RunPosterior
from mpido.workflows.add import Addition, carry_out_addition, same_readings
from mpido.workflows.finished_run import FinishedRun
from mpido.workflows.stored_case import stored_case


def propose_rounds(work: FinishedRun, rounds: int, count: int | None, names: list[str] | None) -> None:
    """Run rounds of `count` new members, until each of these families has had so many rounds."""
    with work.locked():
        on_root(work.world, work.check_outputs)
        while name := on_root(work.world, lambda: behind(work.folder, rounds, names)):
            work.bring_up_to_date()
            addition = on_root(work.world, partial(propose, work, name, count))
            work.say(f"Round {len(addition.case.families[name].rounds) - 1} of {rounds} for {name}")
            carry_out_addition(addition, work)
        on_root(work.world, lambda: work.conclude(work.posterior()))


def behind(folder: Folder, rounds: int, names: list[str] | None) -> str | None:
    """Return the family with the fewest rounds of proposals, if it has not had so many."""
    families = Manifest.read(folder).families
    if not families:
        raise InputError(f"{folder.path} has no family to propose from: see `family` in docs/candidates.md")
    for name in set(names or ()) - families.keys():
        raise InputError(f"--only: {folder.path} has no family {name!r}; it has {', '.join(families)}")
    name = min(names or families, key=lambda name: len(families[name].rounds))
    return name if len(families[name].rounds) <= rounds else None


def propose(work: FinishedRun, name: str, count: int | None) -> Addition:
    """Return a family's next members. The same stored run always gives the same ones."""
    folder, posterior = work.folder, work.posterior()
    old, family = posterior.manifest, posterior.manifest.families[name]
    case_of = partial(stored_case, folder, old, first := next(iter(family.members)))
    settings = case_of([first]).settings
    if len(old.weights) + (count := count or settings.proposals) > MAX_CANDIDATES:
        raise InputError(
            f"{folder.path}: {count:,} more would pass the limit of {MAX_CANDIDATES:,} candidates"
        )
    grown = family.drawn(next_round(family, _evidence_for_proposal(posterior, family), count), settings.seed)
    new, refused = [member for member in grown.members if member not in family.members], {}
    for member in new:  # one that is no valid model, or has land where there was a reading, cannot be true
        try:
            same_readings(case_of([member], grown), old, folder)
        except InputError as error:
            refused[member] = str(error).partition(", so the evidences")[0]
    if len(refused) == len(new):
        raise InputError(f"no new member of {name} can be run; narrow its prior ({refused[new[0]]})")
    for member, cause in refused.items():
        tell(f"{member} counts as ruled out ({cause})")
    case = case_of([member for member in new if member not in refused], grown.without(refused))
    return Addition(case, old.case_of(first))


def _evidence_for_proposal(posterior: RunPosterior, family: Family) -> Array:
    """Return the final log evidences that shape the importance proposal for a family's next members.

    A retired member is taken to have gone on falling behind at the same rate.
    """
    if not (alive := [name for name in family.members if name in posterior.alive]):
        return np.full(len(family.members), np.nan)
    evidence = dict(zip(posterior.records, posterior.gap_errors().log_evidence, strict=True))
    best, final = max((evidence[name] for name in alive), key=lambda own: own[-1]), {}
    for name, cycles in posterior.retired.items():
        final[name] = best[-1] - abs(best - evidence[name])[cycles - 1] * posterior.cycles / cycles
    return np.array([final.get(name, evidence[name][-1]) for name in family.members])
