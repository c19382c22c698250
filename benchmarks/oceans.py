"""The built-in tidal twin at full size: python benchmarks/oceans.py [NAME...] [OPTIONS OF mpido run]"""

import resource
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
DATA = ROOT.parent / "shared" / "data"
RUNS = {
    "salish": ["salish"],
    "oresund": [str(DATA.parent / "cases" / "oresund" / "case.toml")],
}


def main(words: list[str]) -> None:
    options = [word for word in words if word not in RUNS]
    for name in [word for word in words if word in RUNS] or RUNS:
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        out = ["-n", "1", "--out", str(ROOT / "benchmarks" / "out" / name), "--overwrite"]
        subprocess.run([sys.executable, "-m", "mpido", "run", *RUNS[name], *out, *options], check=True)
        spent = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        print(f"{name}: {spent:.0f} s of CPU time\n", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
