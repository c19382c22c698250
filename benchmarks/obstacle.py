"""The obstacle experiments: python3 run.py python benchmarks/obstacle.py [paper] [record] [kl]"""

import sys

import numpy as np
import xarray as xr
from runs import OUT, SHARED, run, verdict


def table(found):
    for name, model in found["models"].items():
        reynolds = model["parameters"]["Re"]
        print(
            f"| {name} | {model['log_evidence'][-1]:.1f} +- {model['log_evidence_noise'][-1]:.1f} | "
            f"{reynolds['mean'][-1]:.2f} +- {reynolds['std'][-1]:.2f} | "
            f"{model['modes'][-1]} | {model['adequate']} |"
        )


def paper():
    found = run("obstacle", "obstacle")
    last = xr.open_dataset(OUT / "obstacle" / "results.nc").isel(time=-1)
    within = (np.abs(last["parameter_samples"].sel(parameter="Re") - 80) < 2.5).mean("sample")
    print(verdict(found), f"P(77.5 < Re < 82.5) = {float(within @ last['probability']):.4f}", sep=", ")
    print(f"RMSE {found['twin']['rmse'][-1]:.4f}, spread {found['twin']['spread'][-1]:.4f}", found["seconds"])
    table(found)


def record():
    found = run("record", "obstacle", "--observations", SHARED / "data" / "wake" / "circle_re72.csv")
    print("Another solver's record at Re = 72:", verdict(found))
    table(found)


def kl():
    for seed in range(3):
        changes = {"prior.kind": "kl", "grid.spacing": 0.1, "seed": seed}
        print(f"KL prior, seed {seed}:", verdict(run(f"kl-{seed}", "obstacle", changes=changes)), flush=True)


if __name__ == "__main__":
    experiments = {"paper": paper, "record": record, "kl": kl}
    for name in sys.argv[1:] or experiments:
        experiments[name]()
