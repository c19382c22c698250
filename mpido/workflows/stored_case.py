"""A stored run's cases and schedule, from its folder alone."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mpido.assimilation.experiment import Changes
from mpido.assimilation.schedule import Schedule, schedule_of
from mpido.case.case import Case, with_changes
from mpido.case.checker import merged
from mpido.errors import InputError
from mpido.observations.readings import WITHHELD
from mpido.observations.superobservations import Scales
from mpido.selection.family import Family
from mpido.session.daily import given_so_far
from mpido.session.description import METHOD, record_of
from mpido.session.fingerprint import model_changes
from mpido.storage.folder import Folder
from mpido.storage.inputs import own_results, relocated
from mpido.storage.manifest import CaseRecord, Manifest
from mpido.storage.readings import stored_readings

# What all the candidates of a run share, whichever case brought them.
OF_THE_RUN = ("seed", "time", "observations", "forecast", "quantities", "instruments", "refinement")
IMPLIED = ("error_guesses", "mapped")
OF_ITS_FIRST_CASE = ("truth", "retire", "data_driven")


def on_the_runs_terms(tables: Changes, run: Manifest, first: bool = False) -> Changes:
    """Return a case's tables, with a run's seed, times and ways with readings, and no files of readings."""
    shared = OF_THE_RUN + OF_ITS_FIRST_CASE * first
    out = {key: value for key, value in tables.items() if key not in OF_THE_RUN + OF_ITS_FIRST_CASE}
    out |= {key: value for key, value in run.case.tables.items() if key in shared}
    out["observations"] = {key: value for key, value in out.get("observations", {}).items() if key != "files"}
    out["observations"]["error_formulas"] = _error_formulas(run.case.tables)
    out["time"] = out.get("time", {}) | ({"start": run.frame["origin"]} if run.frame["origin"] else {})
    return out


def _error_formulas(tables: Changes) -> list[str]:
    """Return the formulas that a case's files and simulated sensors have for errors."""
    observations = tables.get("observations", {})
    entries = [*observations.get("files", ()), *tables.get("truth", {}).get("sensors", ())]
    errors = [entry.get("error") for entry in entries if isinstance(entry, dict)]
    errors += [error for by_name in errors if isinstance(by_name, dict) for error in by_name.values()]
    return [*observations.get("error_formulas", ()), *(error for error in errors if isinstance(error, str))]


def _case(record: CaseRecord, run: Manifest, families: Sequence[Family], first: bool = False) -> Case:
    tables = on_the_runs_terms(record.tables, run, first)
    if families and not first:  # whose default, the whole family, may not be a valid model
        tables["truth"] = {"model": next(iter(families[0].members))}
    return Case.from_tables(tables, record.name, Path(record.folder), families)


def stored_case(
    folder: Folder, run: Manifest, like: str, names: Sequence[str], family: Family | None = None
) -> Case:
    """Return some candidates, as the case that brought `like` into a run states them.

    `family` replaces the stored one that holds `like`.
    """
    return _only(relocated(folder, run.case_of(like)), run, names, family or _family_of(run, like))


def _family_of(run: Manifest, member: str) -> Family | None:
    return next((family for family in run.families.values() if member in family.members), None)


def _only(record: CaseRecord, run: Manifest, names: Sequence[str], family: Family | None) -> Case:
    case = _case(record, run, [family.without(family.members.keys() - names)] if family else []).only(names)
    candidates = {name: case.candidates[name] for name in names}
    return replace(case, candidates=candidates, families={family.name: family} if family else {})


def _record(given: Case) -> CaseRecord:
    return CaseRecord(given.name, given.tables, str(given.folder))


def candidate_cases(
    folder: Folder, run: Manifest, names: Iterable[str], given: Case | None
) -> dict[str, Case]:
    """Return each candidate's case, with itself as the truth. `given` has those that are in Python."""
    out = {}
    for name in names:
        assert run.fingerprint
        if given and name in given.candidates:
            case = _only(_record(given), run, [name], _family_of(run, name))
        elif "system.initial" in run.fingerprint["candidates"][name]:
            raise InputError(
                f"{folder.path}: {name} is a Python System, so call mpido from Python, with its case"
            )
        else:
            case = stored_case(folder, run, name, [name])
        for change in model_changes(run.fingerprint, name, case.candidates[name], run.method == METHOD):
            raise InputError(f"{folder.path}: the model is no longer that of the run, since {change}")
        out[name] = replace(case, truth=case.candidates[name])
    return out


def whole_case(folder: Folder, run: Manifest, given: Case | None = None) -> Case:
    """Return the run's first case, with all the candidates that it now has."""
    cases = candidate_cases(folder, run, run.weights, given)
    models = {name: own.candidates[name] for name, own in cases.items()}
    first = relocated(folder, run.case)
    case = _case(_record(given) if given else first, replace(run, case=first), [], first=True)
    return replace(
        case, candidates=models, chosen=tuple(models), families=run.families, is_twin=bool(run.truth)
    )


def as_stored(case: Case, folder: Folder, run: Manifest) -> Case:
    """Return a case that is to be resumed, with what only the run knows.

    That is its date for t = 0, what its first readings implied, the candidates and members that it was given
    later, and any prior that it took from results which it then replaced.
    """
    record = record_of(case)._replace(tables=case.tables, inputs=own_results(folder, run.case))
    tables = relocated(folder, record).tables
    if run.frame["origin"] and "start" not in tables.get("time", {}):
        tables = with_changes(tables, [("time.start", run.frame["origin"])])
    before: Changes = {"mapped": []} if "mapped" in case.implied.get("observations", {}) else {}
    before |= {key: value for key, value in run.case.tables.get("observations", {}).items() if key in IMPLIED}
    tables = merged(implied := {"observations": before} if before else {}, tables)
    stated = {name: family.members.keys() for name, family in case.families.items()}
    grown = [
        own for name, own in run.families.items() if name in stated and stated[name] < own.members.keys()
    ]
    new = Case.from_tables(tables, case.name, case.folder, grown) if grown or tables != case.tables else case
    members = [member for family in grown for member in family.members]
    later = [name for name in dict.fromkeys([*members, *run.added]) if name not in case.chosen]
    lent = candidate_cases(folder, run, [name for name in later if name not in new.candidates], None)
    candidates = new.candidates | {name: own.candidates[name] for name, own in lent.items()}
    new = replace(new, tables=case.tables, implied=merged(new.implied, implied))
    new = replace(new, changes=case.changes, is_twin=case.is_twin)
    return replace(new, candidates=candidates, chosen=(*case.chosen, *later), lent=tuple(lent))


def stored_schedule(case: Case, folder: Folder, run: Manifest) -> Schedule:
    """Return the very readings and times of a run, for a case that is on its terms."""
    rejected = {("", why): count for why, count in run.observations["rejected"].items() if why != WITHHELD}
    used = replace(stored_readings(folder, run), left_out=Counter(rejected))
    unaveraged = stored_readings(folder, run, "unaveraged") if "unaveraged" in run.readings else None
    given = None if run.truth or not len(used) else given_so_far(folder, run)
    schedule = schedule_of(case, np.array(run.times), used, Scales(*run.error_scales), unaveraged, given)
    return schedule.trained_as(run.starts, run.forecast["training"]) if run.forecast else schedule
