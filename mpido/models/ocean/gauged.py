"""What is unknown of any real sea that gauges drive, whatever its case says.

These errors last for hours or days. Taken for white noise, they would be blamed on the parameters.
"""

from typing import TYPE_CHECKING

from mpido.models.ocean.settings import OceanSettings, RandomProcess, Wind
from mpido.models.ocean.waters import error_length

if TYPE_CHECKING:
    from mpido.models.ocean.model import OceanModel

NAMES = {"sea_level": "level_error", "stress": "wind_error", "roughness": "roughness_error"}
WEATHER, SEASON = "12 h", "10 d"
# Of the speed. Across a coastal cell the current varies by 0.14, and over a logarithmic layer's depth by
# sqrt(drag coefficient) / 0.4, which is about as much.
POINT_ERROR = 0.2


def with_usual_errors(model: "OceanModel") -> OceanSettings:
    ocean = model.ocean
    share = POINT_ERROR if ocean.point_error is None else ocean.point_error
    return ocean.model_copy(update={"random": ocean.random | _usual_processes(model), "point_error": share})


def _usual_processes(model: "OceanModel") -> dict[str, RandomProcess]:
    """Return a process of each kind that the case has none of."""
    ocean, span = model.ocean, max(model.domain.size)
    # A gauge in a harbour stands for a side to a few centimetres.
    found = [{"kind": "sea_level", "size": 0.03, "memory": WEATHER, "length": span / 2, "shapes": 3}]
    if ocean.wind == Wind():  # the stress of 8 m/s
        found.append({"kind": "stress", "size": 0.1, "memory": WEATHER, "length": span, "shapes": 1})
    if ocean.drag.quadratic.constant != 0 or ocean.drag.manning.constant != 0:
        patches = {"length": error_length(model), "shapes": 30}
        found.append({"kind": "roughness", "size": 0.5, "memory": SEASON} | patches)
    stated, taken = {process.kind for process in ocean.random.values()}, {*model.variables, *model.uncertain}
    usual = {NAMES[process.kind]: process for process in map(RandomProcess.model_validate, found)}
    return {
        name: process
        for name, process in usual.items()
        if process.kind not in stated and taken.isdisjoint([name, *process.variables(name)])
    }
