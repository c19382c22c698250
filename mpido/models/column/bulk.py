"""Surface fluxes from the weather, by COARE 3.6 through `pycoare`.

They depend on each member's own surface temperature. So they are worked out once, for several differences
between the sea and the air, and the members interpolate.
"""

from collections.abc import Mapping

import numpy as np

from mpido.arrays import Array
from mpido.models.column.inputs import Input

WINDS = ("wind_u", "wind_v")
HUMIDITIES = ("relative_humidity", "specific_humidity", "dew_point")
LONGWAVES = ("longwave", "net_longwave")
WEATHER = (*WINDS, "air_temperature", "air_pressure", *HUMIDITIES, *LONGWAVES, "rain")
CONTRASTS = np.r_[-20, -15, -12, -10:-1, -1:1:0.5, 1:5, 6, 9, 13, 20, 40]  # the sea less the air, in K
EMISSION = 0.97 * 5.670374e-8
KELVIN, USUAL_PRESSURE = 273.15, 101_325.0


def lacking(inputs: Mapping[str, Input]) -> list[str]:
    """Return what more the heat flux needs."""
    needs = [*((name,) for name in (*WINDS, "air_temperature")), HUMIDITIES, LONGWAVES]
    return [" or ".join(names) for names in needs if inputs.keys().isdisjoint(names)]


class BulkFluxes:
    """The fluxes of some steps. Without the air's temperature, its stress is that of neutral air."""

    def __init__(self, inputs: Mapping[str, Input], latitude: float, height: float) -> None:
        from pycoare import coare_36, util

        self.inputs = {name: own for name, own in inputs.items() if name in WEATHER}
        times = inputs["wind_u"].times
        weather = self._weather(times)
        air, pressure = (
            weather.get("air_temperature", 15.0),
            weather.get("air_pressure", USUAL_PRESSURE) / 100,
        )
        if "specific_humidity" in weather:
            humidity = util.rhcalc(air, pressure, weather["specific_humidity"])
        elif "dew_point" in weather:
            humidity = 100 * util.qsat(weather["dew_point"], pressure) / util.qsat(air, pressure)
        else:
            humidity = weather.get("relative_humidity", 100.0)
        speed = np.maximum(np.hypot(weather["wind_u"], weather["wind_v"]), 0.1)
        contrasts = CONTRASTS * ("air_temperature" in weather)
        columns = np.broadcast_arrays(speed, air, humidity, pressure, air + contrasts[:, None])
        u, t, rh, p, ts = (column.flatten() for column in columns)
        with np.errstate(all="ignore"):
            found = coare_36(
                u, t=t, rh=rh, p=p, ts=ts, zt=[height], zq=[height], lat=[latitude], jcool=0
            ).fluxes
        fluxes = np.array([found.tau / u, -found.hsb - found.hlb, -found.evap / 3.6e6])
        # The iteration fails in calm and very stable air, through which next to nothing passes.
        table = np.nan_to_num(fluxes).reshape(-1, len(times)).T
        self.table = Input("", times, np.ascontiguousarray(table))

    def _weather(self, times: Array) -> dict[str, Array]:
        return {name: own.at(times)[:, 0] for name, own in self.inputs.items()}

    def at(self, time: float, sea: Array) -> dict[str, Array]:
        """Return the fluxes, by their names among the settings, for the members' surface temperatures."""
        weather = self._weather(times := np.array([time]))
        contrasts = sea - weather.get("air_temperature", sea)
        drag, heat, water = (
            np.interp(contrasts, CONTRASTS, row) for row in self.table.at(times).reshape(3, -1)
        )
        if "longwave" in weather:
            heat += 0.97 * weather["longwave"] - EMISSION * (sea + KELVIN) ** 4
        else:
            heat += weather.get("net_longwave", 0.0)
        return {
            "stress_u": drag * weather["wind_u"],
            "stress_v": drag * weather["wind_v"],
            "heat_flux": heat,
            "freshwater": water + weather["rain"]
            if "rain" in weather
            else 0 * water,  # half a budget is worse
        }
