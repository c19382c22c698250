"""Beginning a run in a folder: afresh, from what is stored there, or over again from its stored readings."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from mpido.assimilation.schedule import Schedule, plan_schedule
from mpido.case.case import Case
from mpido.errors import tell
from mpido.observations.readings import Readings
from mpido.observations.revisions import labelled
from mpido.session.daily import daily_schedule, given_so_far, sound_readings, unchanged_cycles
from mpido.session.description import check_plan, check_unchanged, refuse
from mpido.session.rounds import Beginning
from mpido.storage.folder import Folder, Mark, stored_marks
from mpido.storage.formats import Damaged, writing
from mpido.storage.history import History
from mpido.storage.history_writer import cut_back
from mpido.storage.holdings import cycles_due, stored_failure
from mpido.storage.inputs import own_results, with_copies
from mpido.storage.manifest import Manifest
from mpido.storage.ownership import keep_copy
from mpido.storage.readings import store_readings, store_table
from mpido.storage.summary import RunPosterior, stored_seconds


def with_tables(folder: Folder, manifest: Manifest, schedule: Schedule) -> Manifest:
    """Store a schedule's readings, and return the manifest that names them."""
    names = {"used": store_table(folder, schedule.readings)}
    if schedule.given is not None:
        names["given"] = store_readings(folder, labelled(schedule.given))
    if schedule.unaveraged is not None:
        names["unaveraged"] = store_table(folder, schedule.unaveraged)
    return replace(manifest, readings=names)


def begin(case: Case, schedule: Schedule, folder: Folder) -> Beginning:
    """Start a run in a folder that holds none."""
    manifest = check_plan(case, schedule)
    with writing(folder.pieces):
        folder.pieces.mkdir(parents=True, exist_ok=True)
    manifest = replace(manifest, case=with_copies(folder, manifest.case))
    if not case.is_twin:  # whose readings are stored once its truth has run
        manifest = with_tables(folder, manifest, schedule)
    manifest.write(folder)
    return Beginning(RunPosterior(manifest), schedule)


def resume(
    case: Case, folder: Folder, schedule: Schedule | None = None, as_recorded: bool = False
) -> Beginning:
    """Go on from what is stored, and repair what is lost. Nothing is touched if the case has changed.

    A `schedule` replaces the one that the case would plan. With `as_recorded`, the case was made from the
    run's own records, which then stay.
    """
    old = Manifest.read(folder, spare=True)
    check_unchanged(case, folder, old)
    histories = {name: History(folder.of(name)).verified() for name in old.weights}
    done = max(old.published, *map(len, histories.values()))
    if schedule is None:
        from_files = case.settings.observations.files
        schedule = daily_schedule(case, folder, old, done) if from_files else plan_schedule(case)
    if old.forecast:
        schedule = schedule.trained_as(old.starts, old.forecast["training"])
    used = _used_before(case, folder, old)
    same = unchanged_cycles(old, used, schedule)
    refuse(folder, _shortenings(case, old, schedule, same, done))
    new = check_plan(case, schedule)
    new = replace(new, weights=old.weights, families=old.families, published=old.published)
    if used is not None and old.truth:
        new = replace(new, readings={"used": store_readings(folder, used)})

    posterior = RunPosterior(new)
    reason = _why_recompute(old, new, averages_differ=as_recorded and not old.truth and same < old.informed)
    if reason:
        _start_over(folder, old, reason)
    else:
        replace(old, finished=False).write(folder)
        if same < min(done, old.informed):
            tell(f"the readings differ from {schedule.frame.label(_first_change(old, schedule, same))} on")
        for name, history in histories.items():
            what_holds(folder, old, posterior, name, _cycles_that_hold(old, used, schedule, same), history)
        if case.settings.retire:
            records = posterior.records
            posterior.retired = {name: at for name, at in old.retired.items() if len(records[name]) == at}
    if old.truth:
        _cut_truth_back(folder, old, same)

    new = replace(new, retired=dict(posterior.retired), recomputing=old.recomputing or bool(reason))
    if as_recorded:
        new = replace(new, case=old.case, added=old.added)
    else:
        record = with_copies(folder, new.case._replace(inputs=own_results(folder, old.case)))
        new = replace(new, case=record, added={name: old.added[name] for name in case.lent})
    posterior.manifest = new if case.is_twin else with_tables(folder, new, schedule)
    posterior.manifest.write(folder)
    folder.stopped.unlink(missing_ok=True)
    simulated = used.table["value"].to_numpy()[: schedule.starts[same]] if used and old.truth else np.zeros(0)
    return Beginning(posterior, schedule, simulated, stored_seconds(folder))


def _used_before(case: Case, folder: Folder, old: Manifest) -> Readings | None:
    if (used := sound_readings(folder, old, "used")) is None and "used" in old.readings:
        tell(f"{folder.pieces / old.readings['used']} is missing or damaged: making it again")
        if not old.truth and (given := given_so_far(folder, old)):
            return plan_schedule(case, given).readings
    return used


def _shortenings(case: Case, old: Manifest, schedule: Schedule, same: int, done: int) -> Iterator[str]:
    """Yield the ways in which a new plan would undo what a run has finished."""
    last = min(done, old.informed if old.starts[-1] else done) - 1
    if last < 0:
        return
    end = case.settings.time.end
    if schedule.times[-1] < old.times[last] and (old.truth or (end is not None and end < old.times[last])):
        yield f"time.end leaves out {schedule.frame.label(old.times[last])}, which the run has reached"
    elif old.truth and same <= last:
        yield f"the twin's readings have changed at {schedule.frame.label(old.times[same])}"


def _first_change(old: Manifest, schedule: Schedule, same: int) -> float:
    """Return the earliest time with readings, old or new, after the cycles that are the same."""
    before = old.times[same : old.informed][:1]
    return min([*before, *schedule.times[same : schedule.informed][:1]], default=np.inf)


def _cycles_that_hold(old: Manifest, used: Readings | None, schedule: Schedule, same: int) -> int:
    """A cycle stores its own forecasts, so one that may forecast changed readings runs again."""
    if not schedule.reach:
        return same
    before = schedule.horizons_for(old.times[-1] - old.times[old.informed - 1])
    if not np.allclose(max(before, default=0), max(schedule.horizons, default=0)):
        return 0  # its hindcasts were of another length
    change = _first_change(old, schedule, same)
    if used and set(used.table["variable"]) != set(schedule.readings.table["variable"]):
        change = min([change, *schedule.times[schedule.training :][:1]])  # forecasts number the variables
    return min(same, schedule.cycles_blind_to(change))


def what_holds(
    folder: Folder,
    old: Manifest,
    posterior: RunPosterior,
    name: str,
    same: int,
    history: History | None = None,
) -> None:
    """Enter a candidate's sound records of the first `same` cycles, and remove all that it has after them."""
    history, failure = History(folder.of(name)).verified() if history is None else history, None
    with suppress(Damaged):
        failure = stored_failure(folder, name)
    due, cycles = cycles_due(folder, old, name, failure), min(len(history), same)
    if len(history) < due:
        _tell_of_loss(history, name)
    elif old.finished and not failure and Mark(due, 0) not in stored_marks(folder.checkpoints(name)):
        tell(f"{folder.checkpoints(name)}: the last checkpoint of {name} is missing: making it again")
    posterior.records[name] = history.records(range(cycles))
    if failure and cycles == due < same:
        posterior.failures[name] = failure
        return
    with writing(folder.of(name)):
        folder.failure(name).unlink(missing_ok=True)
        folder.drop_checkpoints(name, after=Mark(cycles, sys.maxsize if cycles < same else 0))
        for smoothed in folder.of(name).glob("smoothed-*") if same < old.informed else ():
            shutil.rmtree(smoothed)
    cut_back(folder.of(name), cycles)


def _tell_of_loss(history: History, owner: str) -> None:
    tell(f"{history.directory}: cycle {len(history) + 1} of {owner} is missing or damaged: running it again")


def _cut_truth_back(folder: Folder, old: Manifest, same: int) -> None:
    """A twin's truth may have passed times at which it must now be read."""
    history = History(folder.of(None)).verified()
    if old.finished and len(history) < len(old.times):
        _tell_of_loss(history, "the truth")
    if same < len(old.times) or len(history) > same:
        shutil.rmtree(folder.checkpoints(None), ignore_errors=True)
    cut_back(history.directory, min(len(history), same))


def _why_recompute(old: Manifest, new: Manifest, averages_differ: bool) -> str:
    """Say why a run's evidences could not be combined with new ones, if they could not."""
    if old.method != new.method:
        return f"it was made by version {old.method} of the method, and this mpido has version {new.method}"
    if old.error_scales != new.error_scales or averages_differ:
        return "its candidates together pool or average the readings on other scales than before"
    return ""


def _start_over(folder: Folder, old: Manifest, reason: str) -> None:
    """Keep a copy of the run, and remove the candidates' work. Its results stand until there are new."""
    kept = "" if old.recomputing else f" The old results are kept in {keep_copy(folder)}"
    tell(f"{folder.path}: {reason}, so every candidate is recomputed from the stored readings.{kept}")
    replace(old, finished=False, recomputing=True).write(folder)
    with writing(folder.pieces):
        for directory in folder.pieces.glob("model-*"):
            shutil.rmtree(directory)
