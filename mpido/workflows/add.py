"""Giving a finished run more candidates, with the result of running them all together."""

import math
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from mpido.assimilation.experiment import Changes
from mpido.assimilation.schedule import Schedule, plan_schedule
from mpido.assimilation.screening import averaged_to_cells, error_scales, screened
from mpido.case.case import Case, nested, read_tables, with_changes
from mpido.case.checker import merged
from mpido.errors import InputError
from mpido.observations.sensors import folded
from mpido.observations.superobservations import Scales
from mpido.parallel.world import on_root
from mpido.selection.family import Family
from mpido.session.description import METHOD, as_json, describe_run
from mpido.session.fingerprint import fingerprint, model_changes
from mpido.session.resume import what_holds
from mpido.session.rounds import Beginning, Session
from mpido.storage.folder import Folder
from mpido.storage.formats import FORMAT, read_json_if_sound, write_json, writing
from mpido.storage.inputs import with_copies
from mpido.storage.manifest import CaseRecord, Manifest
from mpido.storage.readings import stored_readings
from mpido.storage.results import check_names
from mpido.storage.summary import RunPosterior, stored_seconds
from mpido.workflows.finished_run import AGAIN, FinishedRun
from mpido.workflows.run import petsc_options
from mpido.workflows.stored_case import (
    OF_ITS_FIRST_CASE,
    OF_THE_RUN,
    on_the_runs_terms,
    stored_schedule,
    whole_case,
)

Change = tuple[str, Any]


class Addition(NamedTuple):
    case: Case  # of the new candidates alone, on the run's terms
    record: CaseRecord
    replanned: Schedule | None = None  # if they change how the run's readings are averaged


def add_candidates(
    work: FinishedRun, source: str, changes: Sequence[Change], only: Sequence[str] | None
) -> None:
    """Run those candidates of a case file that a run lacks, and merge them in."""
    with work.locked() as run:
        on_root(work.world, work.check_outputs)
        addition = on_root(work.world, lambda: plan_addition(work.folder, run, source, changes, only))
        addition.case.check_commands()
        work.bring_up_to_date(replanned=addition.replanned)
        session = carry_out_addition(addition, work)
        on_root(work.world, lambda: work.conclude(session.posterior))


def carry_out_addition(addition: Addition, work: FinishedRun) -> Session:
    work.check_launch(addition.case)
    with petsc_options(addition.case.settings.petsc):
        beginning = on_root(work.world, lambda: _begin(addition, work.folder, work.posterior()))
        return work.carry_out(addition.case, beginning, AGAIN)


def plan_addition(
    folder: Folder, run: Manifest, source: str, changes: Sequence[Change], only: Sequence[str] | None
) -> Addition:
    """Return the candidates that the run lacks, under the run's own --set and then under `changes`."""
    _check_changes(changes, run, folder)
    written, home = read_tables(source)
    inherited = [(key, value) for key, value in run.case.changes or () if _carries_over(key, written)]

    def load(own: Sequence[Change]) -> Case:
        tables = on_the_runs_terms(with_changes(written, [*inherited, *own]), run)
        keys = ", ".join(key for key, _ in inherited)
        name = f"{source}, with the run's --set {keys}" if inherited else source
        return replace(Case.from_tables(tables, name, home), name=source)

    given = load(changes)
    given = given.only(only) if only else given
    _check_shared(given, lambda: load([]), run, folder)
    lacking = [name for name in given.candidates if name in given.chosen and name not in run.weights]
    if not lacking:
        raise InputError(f"{folder.path} already has {', '.join(given.chosen)}, so there is nothing to add")
    families = {name: f for name, f in given.families.items() if not f.members.keys().isdisjoint(lacking)}
    for name in (families.keys() & {*run.weights, *run.families}) | (run.families.keys() & lacking):
        raise InputError(f"{folder.path} already has another {name}: give this one a new name")
    candidates = {name: given.candidates[name] for name in lacking}
    case = replace(given.only(lacking), candidates=candidates, families=families)
    tables = with_changes(written, [*inherited, *changes])
    _check_measures(tables, schedule := same_readings(case, run, folder), run, folder)
    record = CaseRecord(source, as_json(tables), str(home), as_json([*inherited, *changes]))
    _joined(run, describe_run(case, schedule), record, folder)
    return Addition(case, record, _replanned(given, case, schedule, run, folder))


def _carries_over(key: str, tables: Changes) -> bool:
    """Whether one of a run's --set says how these tables' candidates run, and not which there are."""
    top, *rest = (part.strip("\"'") for part in key.strip().split("."))
    if top not in ("candidates", "alternatives"):
        return top not in (*OF_THE_RUN, *OF_ITS_FIRST_CASE, "blend")
    place: Any = tables.get(top, {})
    for part in (names := rest[: 1 + (top == "alternatives")]):
        place = place.get(part) if isinstance(place, dict) else None
    return bool(names) and place is not None


def _check_changes(changes: Sequence[Change], run: Manifest, folder: Folder) -> None:
    settings, tables = (run.fingerprint or {}).get("settings", {}), run.case.tables
    for key, value in changes:
        change = as_json(nested(key, value))
        same = merged(tables, change) == tables or settings.get(key.strip(), math.nan) == value
        if change.keys() & {*OF_THE_RUN, *OF_ITS_FIRST_CASE} and not same:
            raise InputError(f"{key}: added candidates take this from {folder.path}, like its readings")


def _check_measures(tables: Changes, schedule: Schedule, run: Manifest, folder: Folder) -> None:
    """What a reading measures is the same for all the candidates of a run."""
    named = {folded(name) for kind in schedule.kinds[1] for name in kind[:2]}
    for key in ("quantities", "instruments"):
        for name, own in as_json(tables.get(key, {})).items():
            if folded(name) in named and own != run.case.tables.get(key, {}).get(name):
                raise InputError(
                    f"{key}.{name}: added candidates take this from {folder.path}, like its readings"
                )


def _check_shared(given: Case, as_written: Callable[[], Case], run: Manifest, folder: Folder) -> None:
    """Refuse a case that would give other evidences for a candidate that the run has.

    Its own --set is the user's wish. A run that did not record its --set may be let down by any candidate.
    """
    assert run.fingerprint
    stored, is_known = run.fingerprint, run.case.changes is not None

    def differences(case: Case, name: str) -> list[str]:
        found = model_changes(stored, name, case.candidates[name], run.method == METHOD)
        return [change for change in found if not change.startswith("weight ")]

    plain = None
    for name in given.chosen if is_known else given.candidates:
        if name in run.weights and name not in run.added and (found := differences(given, name)):
            plain = plain or as_written()
            if name not in plain.candidates or differences(plain, name):
                advice = "name the new candidates with --only" if is_known else "give the run's --set again"
                raise InputError(
                    f"{given.name} is not the case of {folder.path}, since {found[0]}: undo that, or {advice}"
                )


def same_readings(case: Case, run: Manifest, folder: Folder) -> Schedule:
    """Return the run's schedule for some new candidates, if they can see all its readings."""
    used = stored_readings(folder, run)
    endless = case.settings.model_copy(update={"time": case.settings.time.model_copy(update={"end": None})})
    seen = screened(replace(case, settings=endless), list(case.candidates.values()), used, case.truth.frame)
    if seen.rejected:
        lost = ", ".join(f"{count} {reason}" for reason, count in seen.rejected.items())
        raise InputError(
            f"{', '.join(case.chosen)} cannot see all the readings of {folder.path} ({lost}), so the "
            "evidences could not be compared: run all the candidates together"
        )
    return stored_schedule(case, folder, run)


def _widest(first: Scales, second: Scales) -> Scales:
    if not (first.cell and second.cell):
        return max(first, second)
    cell, patch, time = map(max, first[:3], second[:3])
    return Scales(cell, patch, time, min(first.stray, second.stray))


def _replanned(given: Case, case: Case, schedule: Schedule, run: Manifest, folder: Folder) -> Schedule | None:
    """Return the schedule of all the candidates together, if it is not the run's."""
    if schedule.given is None:
        return None

    @cache
    def whole() -> Case:
        stored = whole_case(folder, run)
        return replace(stored, candidates=stored.candidates | case.candidates)

    scales = _widest(schedule.scales, error_scales(given))
    if case.settings.observations.mapped and not any(error_scales(whole())):  # any one may rule out means
        scales = Scales()
    used, models = schedule.readings, list(case.candidates.values())
    averages = case.settings.observations.average_to_cells
    if scales == schedule.scales and not (
        averages and len(averaged_to_cells(case, models, used, schedule.frame)) < len(used)
    ):
        return None
    together = plan_schedule(whole(), schedule.given, scales)
    return None if scales == schedule.scales and together.readings.equals(used) else together


def with_members(weights: Mapping[str, float], families: Mapping[str, Family]) -> dict[str, float]:
    """New members, or a new weight for their family, change the weights of them all."""
    return {**weights, **{name: w for family in families.values() for name, w in family.weights().items()}}


def _joined(
    run: Manifest, new: Manifest, record: CaseRecord, folder: Folder, grown: Iterable[Family] = ()
) -> Manifest:
    """Return the description of a run with some new candidates, if they fit into its results."""
    if (new.frame["chart"] or [None])[0] != (run.frame["chart"] or [None])[0]:
        raise InputError(
            f"{record.name}: mesh: it must lie on the map of {folder.path}, so give it the same box"
        )
    families = run.families | {
        family.name: replace(family, weight=run.families.get(family.name, family).weight)
        for family in grown
        if family.members.keys() <= {*run.weights, *new.weights}
    }
    manifest = replace(
        run,
        weights=with_members(run.weights | new.weights, families),
        families=families,
        blends=run.blends | new.blends,
        traits=run.traits | new.traits,
        variables=list(dict.fromkeys(run.variables + new.variables)),
        gridded=run.gridded or new.gridded,
        frame=run.frame | {"units": new.frame["units"] | run.frame["units"]},
        added=run.added | dict.fromkeys(new.weights, record),
    )
    check_names(manifest)
    return manifest


def _begin(addition: Addition, folder: Folder, posterior: RunPosterior) -> Beginning:
    """Make room for new candidates, keeping any work that an interrupted addition of the same ones left."""
    case, record, run = addition.case, addition.record, posterior.manifest
    assert run.fingerprint
    schedule = stored_schedule(case, folder, run)
    if record not in (run.case, *run.added.values()):
        record = with_copies(folder, record)
    manifest = _joined(run, describe_run(case, schedule), record, folder, case.families.values())
    models = fingerprint(case, run.fingerprint["until"])["candidates"]
    known = run.fingerprint | {"candidates": run.fingerprint["candidates"] | models}
    posterior = replace(posterior, manifest=replace(manifest, fingerprint=known))
    for name in case.chosen:
        note = {"format": FORMAT, "basis": run.basis, "times": run.times, "model": models[name]}
        if read_json_if_sound(path := folder.of(name) / "addition.json") != as_json(note):
            with writing(path):
                shutil.rmtree(folder.of(name), ignore_errors=True)
                folder.of(name).mkdir()
            write_json(path, note)
        what_holds(folder, replace(run, finished=False), posterior, name, len(run.times))
    return Beginning(posterior, schedule, seconds=stored_seconds(folder), addition=True)
