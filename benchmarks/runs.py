"""Running the real command from a benchmark."""

import json
import subprocess
import sys
from pathlib import Path

OUT = Path(__file__).parent / "out"
SHARED = Path(__file__).resolve().parents[2] / "shared"


def command(name, case, *words, changes=(), ranks=2):
    settings = [word for key, value in dict(changes).items() for word in ("--set", f"{key}={value}")]
    folder = ["--out", OUT / name, "--overwrite"]
    return [
        str(word)
        for word in (sys.executable, "-m", "mpido", "run", case, "-n", ranks, *folder, *settings, *words)
    ]


def summary(name):
    return json.loads((OUT / name / "summary.json").read_text())


def run(name, case, *words, **options):
    """Run a case into benchmarks/out/NAME, and return its summary."""
    subprocess.run(command(name, case, *words, **options), check=True, stdout=sys.stderr)
    return summary(name)


def verdict(found):
    """Return a line with the winner, Re, and the adequate candidates."""
    name, best = max(found["models"].items(), key=lambda item: item[1]["probability"][-1] or 0)
    reynolds, adequate = (
        found["parameters"]["Re"],
        [n for n, model in found["models"].items() if model["adequate"]],
    )
    return (
        f"P({name}) = {best['probability'][-1]:.4f}, "
        f"Re = {reynolds['mean'][-1]:.2f} +- {reynolds['std'][-1]:.2f}, "
        f"adequate: {', '.join(adequate) or 'none'}"
    )
