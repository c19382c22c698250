"""Reading the files of released formats as today's. Nothing is changed on disk.

Format 1 spread a run's description over several files, had a file for each candidate and cycle, and kept
only the readings that were used. Checkpoints and failures were as they are now.
"""

import json
import re
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from mpido.observations.readings import COLUMNS, Readings
from mpido.observations.write import unguarded
from mpido.storage.formats import read_json_if_sound

FORMAT_1_FILES = ("settings.json", "finished.json", "retirements.json", "data_driven.json")
FORMAT_1_READINGS = "readings.csv"
CHANGED_BY_METHOD_2 = r"^the checksum of|\.tides\.(SA|MM|MF|MSF|S1|2?Q1|RHO1|J1|OO1|EPS2|2N2|MU2|R2)\."
USUAL_RANKS = {"do.modes": 9, "do.max_modes": 14, "do.tolerance": 1e-3}  # format 1's defaults
USUAL_PRIOR = {"prior.kind": "spun_up", "prior.members": 10, "prior.spin_up": None, "prior.window": None}


def upgraded_run(content: dict[str, Any], pieces: Path) -> dict[str, Any]:
    """Return the content of a run.json of any format as `schemas.RunFile` has it."""
    version = content.pop("format")
    return _run_from_1(content, pieces) if version == 1 else content


def _run_from_1(run: dict[str, Any], pieces: Path) -> dict[str, Any]:
    def beside(name: str) -> dict[str, Any] | None:
        content = read_json_if_sound(pieces / name)
        return {key: value for key, value in content.items() if key != "format"} or None

    def case(tables: dict[str, Any], folder: str) -> dict[str, Any]:
        return {"name": name, "tables": tables, "folder": folder, "changes": None, "inputs": {}}

    name, folders, finished = run.pop("name"), run.pop("folders"), (pieces / "finished.json").exists()
    del run["sources"]
    # A twin stored its readings only once its truth had run.
    has_readings = not run["truth"] or finished or (pieces / FORMAT_1_READINGS).exists()
    return run | {
        "method": _method_of(fingerprint := beside("settings.json")),
        "case": case(run["case"], run.pop("case_folder")),
        "added": {candidate: case(tables, folders[candidate]) for candidate, tables in run["added"].items()},
        "fingerprint": fingerprint,
        "readings": {"used": FORMAT_1_READINGS} if has_readings else {},
        "retired": (beside("retirements.json") or {}).get("retired", {}),
        "rival": beside("data_driven.json"),
        "finished": finished,
        "recomputing": False,
        "published": len(read_json_if_sound(pieces.parent / "summary.json").get("times", ())),
    }


def _method_of(fingerprint: dict[str, Any] | None) -> int:
    """Method 2 differs only for forcing files, some tides, gravity waves and some models without a grid."""
    models = [fingerprint["truth"] or {}, *fingerprint["candidates"].values()] if fingerprint else []
    is_changed = any(re.search(CHANGED_BY_METHOD_2, key, re.IGNORECASE) for model in models for key in model)
    is_changed |= any(model.get("ocean.layer") in ("free_surface", "reduced_gravity") for model in models)
    return 1 if is_changed or any(map(_may_now_take_particles, models)) else 2


def _may_now_take_particles(model: dict[str, Any]) -> bool:
    if not any(key.startswith(("equations.", "system.")) for key in model):
        return False
    usual = USUAL_RANKS if model["prior.kind"] == "kl" else USUAL_PRIOR
    return all(model[key] == value for key, value in usual.items())


class _OneCycle:
    """A dataset of a piece of format 1, as a segment's of one cycle. It is read only where it is indexed."""

    def __init__(self, dataset: h5py.Dataset) -> None:
        self.dataset, self.shape = dataset, (1, *dataset.shape)

    def __getitem__(self, index: tuple[slice, ...]) -> Any:
        return self.dataset[index[1:]][None][index[0]]


def piece_as_segment(piece: h5py.File) -> dict[str, Any]:
    maps = {name: _OneCycle(dataset) for name, dataset in piece["maps"].items()}
    segment = {"x": piece["x"], "y": piece["y"], "maps": maps}
    if "record" in piece:
        records = json.dumps([json.loads(piece["record"][()])]).encode()
        segment |= {"records": np.frombuffer(records, "u1"), "samples": _OneCycle(piece["samples"])}
        for name in ("scores", "forecasts"):
            segment |= {name: piece[name], f"{name}_starts": np.array([0, piece[name].shape[1]])}
    return segment


def readings_from_1(path: Path, geographic: bool) -> Readings:
    if not path.read_bytes().endswith(b"\n"):
        raise ValueError("its last line is cut short")
    text = pd.read_csv(path, dtype=str, keep_default_na=False)
    text.columns = unguarded(pd.Series(text.columns))
    table = pd.DataFrame({"instrument": "", "lognormal": False}, text.index)
    for name, cells in text.items():
        if name in ("variable", "instrument"):
            table[name] = unguarded(cells)
        elif name == "time" and cells.str.endswith("Z").any():
            table[name] = cells.str.removesuffix("Z").to_numpy(str).astype("datetime64[ns]")
        else:
            numbers = cells.replace("", "nan").to_numpy(object).astype(float)
            table[name] = numbers > 0 if name == "lognormal" else numbers
    return Readings(table[COLUMNS + [name for name in text if name not in COLUMNS]], geographic=geographic)
