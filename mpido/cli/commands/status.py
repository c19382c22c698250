"""Show how far a run has got."""

import argparse
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mpido.errors import InputError

if TYPE_CHECKING:
    from mpido.storage.folder import Folder


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="the folder of a run")


def execute(arguments: argparse.Namespace) -> None:
    from rich.console import Console
    from rich.table import Table

    from mpido.storage.folder import Folder, read_json
    from mpido.storage.pieces import Manifest

    folder = Folder(arguments.folder)
    if not (folder.manifest.exists() or folder.job.exists()):
        raise InputError(f"{folder.path} holds no run of mpido")
    summary = read_json(folder.summary) or {"times": [], "models": {}}
    print(f"{folder.path}: {_state(folder, summary)}")
    if not folder.manifest.exists():
        return
    manifest = Manifest.read(folder)
    print(_progress(summary, len(manifest.times)))
    table = Table("candidate", "probability", "checkpoint", box=None)
    for name in manifest.weights:
        table.add_row(name, _probability(summary["models"].get(name)), _checkpoint(folder, name))
    Console(width=200, markup=False, emoji=False, highlight=False).print(table)


def _state(folder: "Folder", summary: dict[str, Any]) -> str:
    from mpido.cluster.queue import queue_state
    from mpido.storage.folder import read_json

    if (job := read_json(folder.job)) and (state := queue_state(job["job"])):
        return f"job {job['job']} is {state}"
    if folder.is_in_use():
        return "running"
    if folder.finished.exists():
        return (
            "every candidate failed" if all(m["failed"] for m in summary["models"].values()) else "finished"
        )
    if stop := read_json(folder.stopped):
        return f"stopped {stop['why']}; --resume goes on"
    log = f" (see slurm-{job['job']}.out)" if job else ""
    return f"not running, and not finished{log}; --resume goes on"


def _progress(summary: dict[str, Any], total: int) -> str:
    done, line = len(summary["times"]), f"cycle {len(summary['times'])} of {total}"
    if not done:
        return line
    seconds = summary["seconds"]
    left = (seconds["total"] - seconds["prior"] - seconds["truth"]) / done * (total - done)
    line += f", after {timedelta(seconds=round(seconds['total']))}"
    return line + f", about {timedelta(seconds=round(left))} left" * (done < total)


def _probability(model: dict[str, Any] | None) -> str:
    if model and model["failed"]:
        return "failed"
    if model and model["retired"]:
        return "retired"
    latest = model["probability"][-1] if model and model["probability"] else None
    return "" if latest is None else f"{latest:.3f}"


def _checkpoint(folder: "Folder", name: str) -> str:
    from mpido.storage.folder import stored_marks

    if not (marks := stored_marks(folder.checkpoints(name))):
        return "none yet"
    cycles, stretches = marks[-1]
    return (
        f"within cycle {cycles + 1}"
        if cycles and stretches
        else f"after cycle {cycles}"
        if cycles
        else "before cycle 1"
    )
