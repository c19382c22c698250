"""Named tidal constituents, from the tables of UTide (Codiga 2011)."""

import math
from datetime import datetime


def constituent_names() -> list[str]:
    import utide  # slow to import

    return [name for name, cycles in utide.cycles_per_hour.items() if cycles > 0]


def astronomy(name: str, origin: datetime | None, latitude: float) -> tuple[float, float, float]:
    """Return the frequency in radians a second, the argument at t = 0, and the nodal factor.

    With a date for t = 0, phases are Greenwich lags. Without one they are lags behind t = 0.
    """
    import utide
    from utide.harmonics import FUV

    frequency = 2 * math.pi * float(utide.cycles_per_hour[name]) / 3600
    if origin is None:
        return frequency, 0.0, 1.0
    day = 1 + (origin - datetime(1, 1, 1)).total_seconds() / 86400
    factor, shift, argument = FUV(day, day, [utide.constit_index_dict[name]], latitude or 5.0, [0, 0, 0, 0])
    return frequency, 2 * math.pi * (shift + argument).item(), factor.item()
