"""Taking a finished run's candidates up again, to ask more of them. Nothing that it stored is changed."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import TypeVar

import numpy as np
from mpi4py import MPI

from mpido.afterwards.revising import finished_run, stored_case
from mpido.case.case import Case
from mpido.errors import InputError
from mpido.parallel.groups import Groups
from mpido.parallel.stopping import Alarm
from mpido.parallel.world import on_root, together, wait_for_all
from mpido.session.cost import candidate_costs
from mpido.session.fingerprint import model_changes
from mpido.session.warm_up import compile_once
from mpido.storage.folder import Folder, read_json
from mpido.storage.ledger import Ledger

T = TypeVar("T")
STOPPED = "stopped early. To go on, give the same command again"
NEGLECTED = 1e-4  # the probability that the candidates left out may hold together


def finished_ledger(folder: Folder) -> Ledger:
    manifest = finished_run(folder)
    if not (ledger := Ledger.read(folder)).alive:
        raise InputError(f"{folder.path}: every candidate of this run failed")
    if not manifest.starts[-1]:
        raise InputError(f"{folder.path}: this run has no readings")
    return ledger


@contextmanager
def taken_up(folder: Folder, world: MPI.Comm, alarm: Alarm) -> Iterator[Ledger]:
    """Lock a finished run, and listen for signals, while all ranks work on it."""
    with together(world), ExitStack() as lock, alarm.listening():
        on_root(world, lambda: finished_run(folder))  # before a lock makes the folder
        on_root(world, lambda: lock.enter_context(folder.locked()))
        yield on_root(world, lambda: finished_ledger(folder))


def final_probabilities(ledger: Ledger) -> dict[str, float]:
    """Return the living candidates' probabilities, the likeliest first."""
    shares = dict(zip(ledger.records, ledger.probabilities()[:, -1].tolist(), strict=True))
    return {name: shares[name] for name in sorted(ledger.alive, key=lambda name: -shares[name])}


def probable(probabilities: Mapping[str, float], neglected: float = NEGLECTED) -> dict[str, float]:
    """Return the candidates that matter, from those in order of probability, as shares of one."""
    shares = np.array(list(probabilities.values()))
    kept = shares[shares[::-1].cumsum()[::-1] > neglected * shares.sum()]
    return dict(zip(probabilities, (kept / kept.sum()).tolist(), strict=False))


def stored_cases(
    world: MPI.Comm, folder: Folder, ledger: Ledger, names: Iterable[str], given: Case | None
) -> dict[str, Case]:
    """Return each candidate's case, on the run's readings, with that candidate as its truth.

    `given` has those that only Python can state. Every rank holds it, since those need not pickle.
    """
    if given:
        return _cases(folder, ledger, names, given)
    return on_root(world, lambda: _cases(folder, ledger, names, None))


def _cases(folder: Folder, ledger: Ledger, names: Iterable[str], given: Case | None) -> dict[str, Case]:
    old, settings, out = ledger.manifest, read_json(folder.settings) or {}, {}
    for name in names:
        source = old
        if given and name in given.candidates:
            source = replace(old, added={name: given.tables}, folders={name: str(given.folder)})
        elif "system.initial" in settings["candidates"][name]:
            raise InputError(
                f"{folder.path}: {name} is a Python System, so call mpido from Python, with its case"
            )
        case = stored_case(folder, source, name, [name])
        for change in model_changes(settings, name, case.candidates[name]):
            raise InputError(f"{folder.path}: the model is no longer that of the run, since {change}")
        out[name] = replace(case, truth=case.candidates[name])
    return out


def share_out(world: MPI.Comm, cases: Mapping[str, Case], job: Callable[[Case, MPI.Comm], T]) -> dict[str, T]:
    """Have a group of ranks do a job for each candidate. The root gets what their leaders return."""
    compile_once(world)
    groups = Groups(world, [candidate_costs(case)[name] for name, case in cases.items()])
    done = {name: job(cases[name], groups.comm) for name in list(cases)[groups.mine :: len(groups)]}
    wait_for_all(world)
    parts = world.gather(done if groups.comm.rank == 0 else {}) or []
    return {name: part[name] for name in cases for part in parts if name in part}
