"""Reading the files of released formats as today's. Nothing is changed on disk.

Format 1 spread a run's description over several files, had a file for each candidate and cycle, and kept
only the readings that were used. Checkpoints and failures were as they are now.
"""

import json
import math
import re
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
from scipy.special import chdtri

from mpido.observations.readings import COLUMNS, Readings
from mpido.observations.write import unguarded
from mpido.storage.formats import read_json_if_sound

FORMAT_1_FILES = ("settings.json", "finished.json", "retirements.json", "data_driven.json")
FORMAT_1_READINGS = "readings.csv"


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
    fingerprint = beside("settings.json")
    # A twin stored its readings only once its truth had run.
    has_readings = not run["truth"] or finished or (pieces / FORMAT_1_READINGS).exists()
    return run | {
        "method": 1,
        "case": case(run["case"], run.pop("case_folder")),
        "added": {candidate: case(tables, folders[candidate]) for candidate, tables in run["added"].items()},
        "fingerprint": fingerprint,
        "traits": {name: _traits(own) for name, own in (fingerprint or {}).get("candidates", {}).items()},
        "readings": {"used": FORMAT_1_READINGS} if has_readings else {},
        "retired": (beside("retirements.json") or {}).get("retired", {}),
        "rival": beside("data_driven.json"),
        "finished": finished,
        "recomputing": False,
        "published": len(read_json_if_sound(pieces.parent / "summary.json").get("times", ())),
    }


def _traits(model: dict[str, Any]) -> dict[str, Any]:
    """Format 1 kept only a candidate's settings, in which a flow's length stands for its body's width."""
    found = (
        re.fullmatch(r"parameters\.(\w+)\.(uniform|normal|lognormal)", key) for key in model if model[key]
    )
    priors = {match[1]: (match[2], *model[match[0]]) for match in found if match}
    is_flow = "flow.length" in model
    size = np.prod(np.broadcast_to(model.get("obstacle.size", 1), 2)) ** 0.5
    width = model["flow.length"] * min(size, 1) if is_flow else 0
    return {"cells_across": width / model["grid.spacing"] if is_flow else None, "priors": priors, "turns": {}}


class _OneCycle:
    """A dataset of a piece of format 1, as a segment's of one cycle. It is read only where it is indexed."""

    def __init__(self, dataset: h5py.Dataset) -> None:
        self.dataset, self.shape = dataset, (1, *dataset.shape)

    def __getitem__(self, index: tuple[slice, ...]) -> Any:
        return self.dataset[index[1:]][None][index[0]]


def _chi_squares(p_values: dict[str, float], sensors: int, cycles: int) -> dict[str, tuple[int, float]]:
    """Find the tests' sums of squares from their p-values, as if every cycle had had these sensors."""
    freedoms = {"scatter": sensors * cycles, "bias": sensors, "pattern": sensors * min(cycles - 1, 2)}
    least = {test: max(p, 1e-300) for test, p in p_values.items()}
    sums = {test: (f, float(chdtri(f, least[test]))) for test, f in freedoms.items() if f and least[test] < 1}
    return sums | {"process_noise": (0, -2 * math.log(least["process_noise"]))}


def piece_as_segment(piece: h5py.File) -> dict[str, Any]:
    maps = {name: _OneCycle(dataset) for name, dataset in piece["maps"].items()}
    segment = {"x": piece["x"], "y": piece["y"], "maps": maps}
    if "record" in piece:
        record, cycles = json.loads(piece["record"][()]), int(Path(piece.filename).stem) + 1
        record["chi_squares"] = _chi_squares(record["p_values"], piece["scores"].shape[1], cycles)
        records = json.dumps([record]).encode()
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
