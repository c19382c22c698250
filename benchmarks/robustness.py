"""What should and should not change the answer: python3 run.py python benchmarks/robustness.py"""

from functools import partial

import numpy as np
import pandas as pd
from runs import OUT, run, verdict

COARSE = {"grid.spacing": 0.2}


def coarse(name, *words, **changes):
    return run(f"robustness/{name}", "obstacle", *words, changes=COARSE | changes, ranks=1)


def on_table(name, table, *words, **changes):
    table.to_csv(path := OUT / "robustness" / f"{name}.csv", index=False)
    return coarse(name, "--observations", path, *words, **changes)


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


if __name__ == "__main__":
    main()
