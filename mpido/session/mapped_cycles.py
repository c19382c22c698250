"""The cycles whose maps are kept. A model with depth may have too many cells to keep them at every one."""

import math

from mpido.assimilation.schedule import Schedule
from mpido.models.model import Model

MOST_VALUES = 20_000_000  # in all of one candidate's maps of the means


def map_stride(model: Model, cycles: int, asked: int | None) -> int:
    """Return a power of two, so that candidates of different sizes have cycles in common."""
    if not model.is_gridded or model.domain:
        return 1
    most = asked or min(model.most_maps, MOST_VALUES / model.map_values)
    return 2 ** max(math.ceil(math.log2(cycles / most)), 0)


def is_mapped(model: Model, schedule: Schedule, cycle: int, asked: int | None) -> bool:
    """The last cycle always is, and so is the last with readings."""
    cycles = len(schedule.times)
    return cycle + 1 in (cycles, schedule.informed) or (cycle + 1) % map_stride(model, cycles, asked) == 0
