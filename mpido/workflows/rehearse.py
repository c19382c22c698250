"""Twin experiments on the user's own array of sensors, with each candidate in turn as the truth."""

import json
import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from rich.table import Table

from mpido.assimilation.schedule import Schedule, plan_schedule
from mpido.case.case import Case
from mpido.errors import InputError, Stopped
from mpido.parallel.stopping import StopSignal
from mpido.report.console import plain_console
from mpido.report.verdict import SURE
from mpido.storage.folder import Folder, claimed
from mpido.storage.formats import write_json
from mpido.storage.ownership import foreign, starts_with

if TYPE_CHECKING:
    from mpi4py import MPI

FORMAT, OUTCOME = 1, "rehearsal.json"


def twin_of(case: Case, truth: str, seed: int) -> Case:
    """Return the case with this candidate, just as it stands, for its truth."""
    own = case.candidates[truth].uncertain
    values = {name: value for name, value in case.settings.truth.parameters.items() if name in own}
    grid = (model := case.candidates[truth]).domain
    changes = {"grid": {"spacing": grid.spacing}} if grid and model.refinements is not None else {}
    table = {**case.tables.get("truth", {}), "model": truth, "parameters": values, "changes": changes}
    tables = {**case.tables, "truth": table, "seed": seed}
    twin = Case.from_tables(tables, case.name, case.folder)
    return replace(twin, chosen=case.chosen, is_twin=True, changes=case.changes)


def plan_rehearsal(case: Case) -> Schedule:
    """Return the readings to simulate, if the case can be rehearsed."""
    case.check_commands()
    if not case.settings.observations.assimilate:
        raise InputError(f"{case.name}: a free run learns nothing, so it cannot be rehearsed")
    schedule = plan_schedule(case)
    if not len(schedule.readings):
        raise InputError(f"{case.name}: there are no readings to rehearse: give --observations")
    return schedule


def _check_folder(folder: Folder, resume: bool) -> None:
    if (path := folder.path / OUTCOME).exists() and not starts_with(path, f'{{"format": {FORMAT}, "twins": '):
        raise foreign(path)
    if not resume and any((folder.path / name).exists() for name in (OUTCOME, "twin-1")):
        raise InputError(f"{folder.path} already holds a rehearsal: choose another --out, or add --resume")


def rehearse(
    case: Case, world: "MPI.Comm", stop_signal: StopSignal, out: Path | None, repeats: int, resume: bool
) -> None:
    """Run the twins one after another on all ranks, keep rehearsal.json up to date, and print the outcome."""
    from mpido.parallel.world import on_root, together
    from mpido.workflows.run import Options, run_case

    with together(world), ExitStack() as lock:
        folder = on_root(world, lambda: lock.enter_context(claimed(out, f"{Path(case.name).stem}-rehearsal")))
        on_root(world, lambda: _check_folder(folder, resume))
        schedule = on_root(world, lambda: plan_rehearsal(case))
        root, options = folder.path, Options(stop_signal, quiet=True, report=False)
        twins: list[dict[str, Any]] = []
        for number, truth in enumerate(case.chosen * repeats, 1):
            if world.rank == 0:
                print(f"Twin {number}/{repeats * len(case.chosen)}: the truth is {truth}", file=sys.stderr)
            # With a seed each, no two twins share their readings' errors.
            twin = twin_of(case, truth, (case.settings.seed + number - 1) % 2**63)
            path = root / f"twin-{number}"
            try:
                run_case(twin, world, path, options, resume=resume, schedule=schedule)
            except Stopped:
                raise Stopped(f"stopped in twin {number}. To go on, add --resume --out {root}") from None
            if world.rank == 0:
                twins.append(_outcome(Folder(path), truth))
                write_json(root / OUTCOME, {"format": FORMAT, "twins": twins})
    if world.rank == 0:
        _print_outcome(case.chosen, twins)
        print(f"Results are in {root}", flush=True)


def _outcome(folder: Folder, truth: str) -> dict[str, Any]:
    summary = json.loads(folder.summary.read_text("utf-8"))
    own = summary["models"][truth]
    unsure = [k for k, share in enumerate(own["probability"]) if (share or 0) < SURE]
    later_times = summary["times"][max(unsure, default=-1) + 1 :]
    return {
        "truth": truth,
        "folder": folder.path.name,
        "probabilities": {name: model["probability"][-1] for name, model in summary["models"].items()},
        "sure_from": later_times[0] if later_times else None,
        "parameters": {
            name: {"true": summary["twin"]["parameters"][name], "mean": p["mean"][-1], "std": p["std"][-1]}
            for name, p in own["parameters"].items()
        },
    }


def _print_outcome(names: tuple[str, ...], twins: list[dict[str, Any]]) -> None:
    console = plain_console()
    table = Table("truth", *names, "found", "sure from", "parameters' spread", box=None)
    doubts = []
    for truth in names:
        own = [twin for twin in twins if twin["truth"] == truth]
        shares = np.array([[twin["probabilities"][name] or 0 for name in names] for twin in own])
        times = [twin["sure_from"] for twin in own if twin["sure_from"] is not None]
        spreads = {p: max(twin["parameters"][p]["std"] or 0 for twin in own) for p in own[0]["parameters"]}
        table.add_row(
            truth,
            *(f"{share:.3f}" for share in shares.mean(axis=0)),
            f"{len(times)} of {len(own)}",
            f"t = {max(times):g}" if times else "",
            ", ".join(f"{name} +- {spread:.2g}" for name, spread in spreads.items()),
        )
        # Wherever the truth falls short, some rival holds at least this much.
        least = (1 - SURE) / max(len(names) - 1, 1)
        rivals = [n for n, top in zip(names, shares.max(axis=0), strict=True) if n != truth and top >= least]
        if failures := sum(twin["probabilities"][truth] is None for twin in own):
            doubts.append(f"{truth} diverged in {failures} of its own twins.")
        elif len(times) < len(own):
            doubts.append(f"If {truth} is true, these readings may not tell it from {', '.join(rivals)}.")
    console.print("Each candidate's final probability, averaged over the twins of each truth:\n")
    console.print(table)
    console.print("", *doubts or [f"Every twin found its truth, with {SURE:.0%} or more."], sep="\n")
