"""Where the local analysis keeps its compiled loops."""

from functools import partial
from pathlib import Path

from mpido.kernels.compiling import HERE, cache_for, kernel

OWN = [Path(__file__).with_name(f"{name}.py") for name in ("search", "matrices", "regions")]
compiled = partial(kernel, cache=cache_for([*OWN, HERE / "simd.py", HERE / "thin.py"]))
