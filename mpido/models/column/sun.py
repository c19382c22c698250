"""The sunlight at the top of the atmosphere, in W/m², with Spencer's (1971) series for the Earth's orbit."""

from datetime import datetime

import numpy as np

from mpido.arrays import Array

SOLAR_CONSTANT, DAY, YEAR = 1361.0, 86400.0, 365.2425


def sunlight(origin: datetime, times: Array, position: tuple[float, float]) -> dict[str, Array]:
    """Return it on a level surface as `sun`, and its mean over the day as `daily_sun`."""
    days = ((origin - datetime(2001, 1, 1)).total_seconds() + times) / DAY
    orbit, latitude = 2 * np.pi * days / YEAR, np.radians(position[1])
    waves = np.array(
        [np.ones_like(orbit), np.cos(orbit), np.sin(orbit), np.cos(2 * orbit), np.sin(2 * orbit)]
    )
    declination = [0.006918, -0.399912, 0.070257, -0.006758, 0.000907] @ waves
    beam = SOLAR_CONSTANT * ([1.00011, 0.034221, 0.00128, 0.000719, 0.000077] @ waves)
    hour = 2 * np.pi * (days - 0.5) + np.radians(position[0])
    hour += [0.000075, 0.001868, -0.032077, -0.014615, -0.040849] @ waves
    steady, swing = np.sin(latitude) * np.sin(declination), np.cos(latitude) * np.cos(declination)
    sunset = np.arccos(np.clip(-steady / swing, -1, 1))
    return {
        "sun": beam * np.maximum(steady + swing * np.cos(hour), 0),
        "daily_sun": beam * (steady * sunset + swing * np.sin(sunset)) / np.pi,
    }
