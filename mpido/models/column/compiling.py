"""How the column's loops are compiled. Their arrays are (level, member), and they vectorise over members."""

from functools import partial
from pathlib import Path

from mpido.formulas import elementary
from mpido.kernels import compiling

SOURCES = [Path(__file__).with_name(f"{name}.py") for name in ("kpp", "mixing", "transport", "seawater")]
kernel = partial(compiling.kernel, cache=compiling.cache_for([*SOURCES, Path(elementary.__file__)]))
