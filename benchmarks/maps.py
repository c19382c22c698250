"""The filter for maps on real records: python benchmarks/maps.py [NAME...]

Each name is one `mpido run` on one rank. Washington's variants follow `washington`, whose error they use.
"""

import json
import resource
import subprocess
import sys
from pathlib import Path

import tomli_w

ROOT = Path(__file__).resolve().parents[1]
DATA, OUT = ROOT.parent / "shared" / "data" / "observations", ROOT / "benchmarks" / "out" / "maps"
MEDITERRANEAN = {
    "forecast": {"leads": ["5 d", "10 d"], "training": 60},
    "mesh": {"box": [-6, 37, 30, 46]},
    "grid": {"spacing": 12_000},  # the maps' own eighth of a degree
    "ocean": {"layer": "reduced_gravity", "thickness": 200, "reduced_gravity": 0.02, "advection": False},
}
FILES = {
    "monterey": "Monterey_Small_2km_Hourly_2017_01.nc",
    "washington": "wa_RTOFS_global.nc",
    "mediterranean": "dt_med_allsat_phy_l4_2005T2.nc",
}
VARIANTS = ("half-spacing", "twice-spacing", "half-error", "twice-error", "seed-1", "seed-2")


def summary_of(name: str) -> dict:
    return json.loads((OUT / name / "summary.json").read_text())


def words_of(name: str) -> list[str]:
    if name == "mediterranean":
        (case := OUT / "mediterranean.toml").write_text(tomli_w.dumps(MEDITERRANEAN))
        return [str(case), f"--observations={DATA / FILES[name]}"]
    if name in FILES:
        return [name, f"--observations={DATA / FILES[name]}"]
    how, what = name.split("-")
    factor = 0.5 if how == "half" else 2
    if what == "error":
        error = factor * summary_of("washington")["parameters"]["u_error"]["mean"][-1]
        change = f"observations.errors={{u={error},v={error}}}"
    else:
        change = f"grid.spacing={7000 * factor}" if what == "spacing" else f"seed={what}"
    return [*words_of("washington"), f"--set={change}", "--set=forecast.leads=[]"]


def main(names: list[str]) -> None:
    OUT.mkdir(parents=True, exist_ok=True)
    for name in names or [*FILES, *VARIANTS]:
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        options = ["-n", "1", "--out", str(OUT / name), "--overwrite", "--no-report"]
        subprocess.run([sys.executable, "-m", "mpido", "run", *words_of(name), *options], check=True)
        usage, summary = resource.getrusage(resource.RUSAGE_CHILDREN), summary_of(name)
        models = summary["models"]
        seconds, memory = (sum(usage[:2]) - before) / len(models), usage.ru_maxrss / 1e6
        print(f"{name}: {seconds:.0f} s of CPU a candidate; at most {memory:.1f} GB")
        for candidate, own in models.items():
            print(
                f"  {candidate}: log evidence {own['log_evidence'][-1]:.1f}, P {own['probability'][-1]:.4f}"
            )
        for key in ("rmse", "rmse_error", "persistence", "damped_persistence", "coverage"):
            if "forecast" in summary:
                print(f"  {key}:", *(f"{value:.4f}" for value in summary["forecast"][key]), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
