"""The figures of docs/candidates.md: python benchmarks/candidates.py PART... [--set KEY=VALUE]...

Costs are CPU seconds of the whole command on one rank, without the report.
"""

import argparse
import json
import resource
import subprocess
import sys

import numpy as np
from runs import OUT, summary

import mpido

SHAPES = {"grid.spacing": 0.2, "do.samples": 2000, "time.end": 30}
PLANKTON = {"grid.spacing": 0.1, "do.samples": 2000}
SMALL = PLANKTON | {"grid.spacing": 0.2}
NINE = [f"g{growth}d{decay}" for growth in "+0-" for decay in "+0-"]


def cost(*words, changes=()):
    def spent():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    settings, before = [f"--set={key}={value}" for key, value in dict(changes).items()], spent()
    words = [sys.executable, "-m", "mpido", *map(str, words), *settings, "-n", "1", "--no-report"]
    subprocess.run(words, check=True, stdout=subprocess.DEVNULL)
    return spent() - before


def run(name, case, changes, *words):
    seconds = cost("run", case, "--out", OUT / name, "--overwrite", *words, changes=changes)
    return summary(name), seconds


def winner(found):
    return max(found["models"], key=lambda name: found["models"][name]["probability"][-1] or 0)


def retired(found):
    return {name: model["retired"]["time"] for name, model in found["models"].items() if model["retired"]}


def add(changes, seeds):
    changes = SHAPES | changes
    whole, five = run("five", "obstacle", changes)
    run("four", "obstacle", changes, "--only=circle,square,triangle_up,triangle_down")
    added = cost("add", OUT / "four", "obstacle", changes=changes)
    observations = f"--observations={OUT / 'five' / 'observations.csv'}"
    _, alone = run("one", "obstacle", changes, "--only=diamond", observations)
    first, second = ([m["probability"] for m in s["models"].values()] for s in (whole, summary("four")))
    print(f"five: {five:.1f} s; add: {added:.1f} s; the fifth alone, on the same readings: {alone:.1f} s")
    print(f"probabilities differ by {np.abs(np.subtract(first, second)).max():.1e} at most")


def retire(changes, seeds):
    for margin in (10, 0):
        found, seconds = run(f"retire-{margin}", "plankton", PLANKTON | changes | {"retire": margin})
        print(f"retire = {margin}: {seconds:.0f} s, {winner(found)} wins, retired {retired(found)}")
        print(found["seconds"])


def twins(changes, seeds):
    for seed in seeds or range(20):
        true = NINE[seed % len(NINE)]
        found, _ = run(
            "twin", "plankton", SMALL | changes | {"retire": 10, "seed": seed, "truth.model": true}
        )
        gone = retired(found)
        print(
            f"seed {seed}: {true} true, {winner(found)} wins, {len(gone)} retired, true one: {true in gone}"
        )


def switch(changes, seeds):
    """Growth is constant until t = 30, and then cycles as in g+."""
    growth = {"truth.changes.definitions.growth": json.dumps("(1 + cycle * (t > 30)) * G"), "retire": 10}
    for seed in seeds or [0]:
        before, _ = run("switch", "plankton", SMALL | changes | growth | {"seed": seed, "time.end": 30})
        after, _ = run("switch", "plankton", SMALL | changes | growth | {"seed": seed})
        print(
            f"seed {seed}: by t = 30, {winner(before)} leads; g+d0 retired at {retired(before).get('g+d0')}"
        )
        print(f"  at the end {winner(after)} leads, and the retired are {retired(after)}")


def blend(changes, seeds):
    for seed in seeds or range(8):
        found, seconds = run(
            "blend", "plankton-between", PLANKTON | changes | {"blend": "true", "seed": seed}
        )
        weights = found["blend"]["growth"]["g+"], found["blend"]["decay"]["d-"]
        each = (f"{w['mean'][-1]:.3f} ({w['low'][-1]:.3f} to {w['high'][-1]:.3f})" for w in weights)
        print(f"seed {seed}: {seconds:.0f} s, adequate: {found['models']['blend']['adequate']},", *each)


def coverage(changes, seeds):
    """Truths drawn from the prior of the blended grazing laws at a known rate."""
    changes = SMALL | {"blend": True, "truth.model": "blend", "time.end": 15} | changes
    changes, errors, inside = {"parameters.g": 1.1} | changes, [], []
    for seed in seeds or range(200, 240):
        options = {"out": OUT / "grazing", "overwrite": True, "quiet": True, "report": False}
        with mpido.run("npz", changes | {"seed": seed}, **options) as results:
            samples = results.parameter_samples[0, -1].load()
        true = [summary("grazing")["twin"]["parameters"][name] for name in samples.parameter.values]
        low, high = samples.quantile([0.025, 0.975], "sample").values
        errors.append(((samples.mean("sample") - true) / samples.std("sample")).values)
        inside.append((low <= true) & (true <= high))
        print(f"seed {seed}: errors of {errors[-1].round(1)} spreads", flush=True)
    print(f"root mean square {np.sqrt(np.mean(np.square(errors))):.2f}, largest {np.abs(errors).max():.1f}")
    print(f"{np.mean(inside):.1%} of the 95 % intervals hold the truth")


def nine(changes, seeds):
    print(f"The nine candidates: {run('nine', 'plankton-between', PLANKTON | changes)[1]:.0f} s")


def propose(changes, seeds):
    for seed in seeds or range(5):
        first, seconds = run("ellipse", "ellipse", changes | {"seed": seed})
        nearest = min(
            (member["parameters"]["ratio"] for member in first["families"]["ellipse"]["members"].values()),
            key=lambda ratio: abs(ratio - 1.5),
        )
        print(f"seed {seed}: the first list's nearest is {nearest:.3f}")
        for rounds in (1, 2, 3, 4):
            seconds += cost("propose", OUT / "ellipse", "--rounds", rounds, "--count=6")
            family = summary("ellipse")["families"]["ellipse"]
            print(f"  {seconds:.0f} s: {family['effective_members']:.1f} members, {family['parameters']}")


PARTS = {part.__name__: part for part in (add, retire, twins, switch, blend, coverage, nine, propose)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=PARTS)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--seeds", type=int, nargs="+")
    arguments = parser.parse_args()
    for part in arguments.parts:
        PARTS[part](dict(change.split("=", 1) for change in arguments.set), arguments.seeds)
