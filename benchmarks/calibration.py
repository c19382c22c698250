"""Are the probabilities right as often as they say? Twins drawn from the prior, on a coarse grid.

    python3 run.py python benchmarks/calibration.py           # every set
    python3 run.py python benchmarks/calibration.py --quick   # ten twins, after a change

Each finished twin is kept in benchmarks/out/calibration, so a run that was stopped goes on where it was, and
several copies can share the work (--sets). Use --fresh after changing the code.
"""

import argparse
import json
import shutil
from functools import cache, partial
from pathlib import Path

import numpy as np
from calibration_report import report
from threadpoolctl import threadpool_limits
from twins import Bench

from mpido.storage.formats import write_json

OUT = Path(__file__).parent / "out" / "calibration"
SETS = {"main": 50, "ensemble": 50, "kl": 20}
TUNING_SEEDS = range(1000, 1008)  # not among those scored
INFLATIONS = (1.0, 1.05, 1.1, 1.2)
ENSEMBLE_END = 10  # the last time at which the two filters are compared


@cache
def bench(kind="spun_up"):
    return Bench({"prior.kind": kind})


def kept(name, compute):
    path = OUT / f"{name}.json"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_json(path, compute())
        print(name, flush=True)
    return json.loads(path.read_text())


def ensemble_twin(seed, members, inflation):
    return bench().run(bench().ensemble(members, inflation), seed, end=ENSEMBLE_END)


def equal_cost_members():
    """Return the ensemble's size at which it takes as much CPU time as mpido."""
    members = 50
    for seed in TUNING_SEEDS[:3]:
        ours = bench().run(bench().gmm_do, seed, end=ENSEMBLE_END)["seconds"]
        members = round(members * ours / ensemble_twin(seed, members, 1.0)["seconds"])
    return members


def tuned_ensemble():
    members, scores = kept("tuning/members", equal_cost_members), {}
    for inflation in INFLATIONS:
        twins = [
            kept(f"tuning/{inflation}-{s}", partial(ensemble_twin, s, members, inflation))
            for s in TUNING_SEEDS
        ]
        scores[inflation] = np.mean(
            [t[mark]["log_probability"][t["shape"]] for t in twins for mark in ("5", "10")]
        )
    return {"members": members, "inflation": max(scores, key=scores.get)}


def twin(name, seed):
    if name == "ensemble":
        return ensemble_twin(seed, **kept("tuning/best", tuned_ensemble))
    chosen = bench("kl" if name == "kl" else "spun_up")
    return chosen.run(chosen.gmm_do, seed)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--quick", action="store_true", help="ten twins of the main set")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--fresh", action="store_true", help="forget the twins that are kept")
    arguments = parser.parse_args()
    if arguments.fresh:
        shutil.rmtree(OUT, ignore_errors=True)
    sets = {"main": 10} if arguments.quick else {name: SETS[name] for name in arguments.sets}
    threadpool_limits(1)
    results = {
        name: [kept(f"{name}/{seed}", partial(twin, name, seed)) for seed in range(count)]
        for name, count in sets.items()
    }
    if "ensemble" in results:
        print("The ensemble filter:", kept("tuning/best", tuned_ensemble))
    report(results, OUT / "reliability.png")


if __name__ == "__main__":
    main()
