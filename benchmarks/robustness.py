"""What should and should not change the answer: python3 run.py python benchmarks/robustness.py"""

from functools import partial

import numpy as np
import pandas as pd
from runs import OUT, run, verdict

COARSE = {"grid.spacing": 0.2}
NOISE_SEEDS = range(8)


def coarse(name, *words, **changes):
    return run(f"robustness/{name}", "obstacle", *words, changes=COARSE | changes, ranks=1)


def on_table(name, table, *words, **changes):
    table.to_csv(path := OUT / "robustness" / f"{name}.csv", index=False)
    return coarse(name, "--observations", path, *words, **changes)


def numerical_noise(table):
    """Compare the stated noise of the evidence with its scatter over seeds, on the same readings."""
    words = ("--only", "circle,diamond")
    runs = [on_table("noise", table, *words, seed=seed, **{"time.end": 10})["models"] for seed in NOISE_SEEDS]
    for name in runs[0]:
        scatter = np.std([found[name]["log_evidence"][-1] for found in runs], ddof=1)
        stated = np.mean([found[name]["log_evidence_noise"][-1] for found in runs])
        print(f"{name} at t = 10: stated noise {stated:.3f}, scatter over {len(runs)} seeds {scatter:.3f}")


def main():
    say = partial(print, flush=True)
    say("As it is:", verdict(coarse("plain")))
    table = pd.read_csv(OUT / "robustness" / "plain" / "observations.csv")

    outliers, rows = table.copy(), np.random.default_rng(0).choice(len(table), 5, replace=False)
    outliers.loc[rows, "value"] *= 100
    found = on_table("wild", outliers)
    say(f"Rows {sorted(rows.tolist())} times 100:", verdict(found), found["models"]["circle"]["outliers"])

    swapped = table.assign(variable=table["variable"].map({"u": "v", "v": "u"}))
    say("u and v swapped:", verdict(on_table("swapped", swapped)))
    say("A truth twice as wide:", verdict(coarse("wide", **{"truth.changes.obstacle.size": 2})))

    found = coarse("two-modes", **{"do.modes": 2})
    say("From 2 modes:", verdict(found), "ranks", found["models"]["circle"]["modes"])
    say(
        "Twice the modes and samples:",
        verdict(coarse("doubled", **{"do.modes": 18, "do.max_modes": 28, "do.samples": 20_000})),
    )
    numerical_noise(table)


if __name__ == "__main__":
    main()
