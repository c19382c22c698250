"""The quantities that mpido knows by name, and the choice of a file's variables."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from mpido.arrays import Array
from mpido.errors import InputError
from mpido.io.settings import setting_for
from mpido.io.tables import plain_name
from mpido.observations.channel import Offer
from mpido.observations.source import Source


class Quantity(NamedTuple):
    name: str
    units: str
    possible: tuple[float, float]  # beyond these, a number is a fault or an undeclared fill value
    aliases: str  # CF standard names and usual short names, the preferred first
    in_water: bool = True  # the depth rule applies


# An alias that starts with "turned" is that of a component along a grid, once it points east or north.
# fmt: off
QUANTITIES = {quantity.name: quantity for quantity in [
    Quantity("u", "m/s", (-15, 15),
             "eastward_sea_water_velocity surface_eastward_sea_water_velocity water_u uo ucur ewct ve "
             "u_current current_u eastward_velocity eastward_current "
             "surface_geostrophic_eastward_sea_water_velocity ugos u_eastward "
             "turned_u turned_surface_u turned_mean_u"),
    Quantity("v", "m/s", (-15, 15),
             "northward_sea_water_velocity surface_northward_sea_water_velocity water_v vo vcur nsct vn "
             "v_current current_v northward_velocity northward_current "
             "surface_geostrophic_northward_sea_water_velocity vgos v_northward "
             "turned_v turned_surface_v turned_mean_v"),
    Quantity("speed", "m/s", (0, 15), "sea_water_speed current_speed cspd hcsp"),
    Quantity("direction", "degree", (-180, 360),
             "sea_water_velocity_to_direction direction_of_sea_water_velocity sea_water_to_direction "
             "current_direction cdir hcdt dir"),
    Quantity("from_direction", "degree", (-180, 360),
             "sea_water_velocity_from_direction sea_water_from_direction"),
    Quantity("radial", "m/s", (-15, 15), ""),
    Quantity("eta", "m", (-30, 90),
             "sea_surface_height_above_geoid sea_surface_height sea_surface_elevation "
             "water_surface_height_above_reference_datum sea_surface_height_above_reference_level "
             "sea_surface_height_above_mean_sea_level sea_surface_height_above_sea_level adt ssh zos zeta "
             "slev sea_level water_level verified preliminary tide sla sossheig etan", in_water=False),
    Quantity("temperature", "degC", (-5, 60),
             "sea_water_temperature sea_surface_temperature sea_surface_foundation_temperature "
             "sea_surface_subskin_temperature sea_surface_skin_temperature sea_water_potential_temperature "
             "sea_water_conservative_temperature temp water_temperature water_temp wtmp otmp sst "
             "analysed_sst thetao votemper"),
    Quantity("salinity", "psu", (0.01, 90),
             "sea_water_practical_salinity sea_water_salinity sea_surface_salinity psal sal salt sss "
             "vosaline"),
    Quantity("chlorophyll", "mg/m^3", (-1, 990),
             "mass_concentration_of_chlorophyll_a_in_sea_water "
             "mass_concentration_of_chlorophyll_in_sea_water chlor_a chlorophyll_a chla chl_a chl cphl "
             "clcon"),
    Quantity("conductivity", "S/m", (0.001, 15), "sea_water_electrical_conductivity cndc cond"),
    Quantity("wind_u", "m/s", (-95, 95), "eastward_wind u10 uwnd wspu uas 10u turned_wind_u",
             in_water=False),
    Quantity("wind_v", "m/s", (-95, 95), "northward_wind v10 vwnd wspv vas 10v turned_wind_v",
             in_water=False),
    Quantity("stress_u", "Pa", (-50, 50), "surface_downward_eastward_stress taux iews metss turned_stress_u",
             in_water=False),
    Quantity("stress_v", "Pa", (-50, 50), "surface_downward_northward_stress tauy inss mntss turned_stress_v",
             in_water=False),
    Quantity("wind_speed", "m/s", (0, 95), "wspd", in_water=False),
    Quantity("wind_direction", "degree", (-180, 360), "wind_from_direction wdir wd", in_water=False),
    Quantity("wind_to_direction", "degree", (-180, 360), "", in_water=False),
    Quantity("wind_gust", "m/s", (0, 120), "wind_speed_of_gust gst", in_water=False),
    Quantity("air_temperature", "degC", (-90, 60), "atmp", in_water=False),
    Quantity("dew_point", "degC", (-90, 60), "dew_point_temperature dewp", in_water=False),
    Quantity("air_pressure", "Pa", (50000, 110000),
             "air_pressure_at_mean_sea_level air_pressure_at_sea_level bar baro", in_water=False),
    Quantity("relative_humidity", "percent", (2, 110), "", in_water=False),
    Quantity("specific_humidity", "kg/kg", (0, 0.05), "", in_water=False),
    Quantity("heat_flux", "W/m^2", (-3000, 1500), "", in_water=False),
    Quantity("shortwave", "W/m^2", (-20, 1500), "surface_net_downward_shortwave_flux", in_water=False),
    Quantity("longwave", "W/m^2", (50, 700), "surface_downwelling_longwave_flux_in_air", in_water=False),
    Quantity("net_longwave", "W/m^2", (-400, 100), "surface_net_downward_longwave_flux", in_water=False),
    Quantity("freshwater", "m/s", (-1e-5, 1e-4), "", in_water=False),
    Quantity("rain", "m/s", (-1e-6, 1e-4), "lwe_precipitation_rate rainfall_rate", in_water=False),
    Quantity("wave_height", "m", (0, 40), "sea_surface_wave_significant_height wvht", in_water=False),
    Quantity("wave_period", "s", (0, 60), "sea_surface_wave_mean_period apd", in_water=False),
    Quantity("wave_peak_period", "s", (0, 60),
             "sea_surface_wave_period_at_variance_spectral_density_maximum dpd", in_water=False),
    Quantity("wave_direction", "degree", (0, 360), "sea_surface_wave_from_direction mwd", in_water=False),
]}
# fmt: on
ALIASES = {
    alias: (rank, quantity)
    for quantity in QUANTITIES.values()
    for rank, alias in enumerate([quantity.name, *quantity.aliases.split()])
}
# A direction stays what its standard name says, under the general name that a user gives it.
REVERSED = {"wind_direction": "wind_to_direction", "direction": "from_direction"}


class Choice(NamedTuple):
    name: str  # the model's
    offer: Offer
    quantity: Quantity | None


def recognise(offer: Offer) -> tuple[int, Quantity | None]:
    """Return a variable's rank among rivals, and its quantity. A standard name overrules the short one."""
    return ALIASES.get(plain_name(offer.standard_name or offer.label), (0, None))


def quantity_of(label: str, standard_name: str, source: Source) -> Quantity | None:
    """Return what a file's variable measures, by the user's name for it or else by the file's."""
    renamed = plain_name(setting_for(source.rename, label) or "")
    return QUANTITIES.get(renamed) or ALIASES.get(plain_name(standard_name or label), (0, None))[1]


def is_under_water(pascals: Array) -> bool:
    """Say whether pressures are too high to be a barometer's."""
    return bool((pascals > QUANTITIES["air_pressure"].possible[1]).mean() > 0.25)


def choose(
    offers: Sequence[Offer], source: Source, wanted: Collection[str] | None, every: bool
) -> list[Choice]:
    """Pick one of the file's variables for each name.

    With no names wanted, take the known quantities, or with `every` all that the file has.
    """
    asked = wanted if source.variables is None else source.variables
    spelling = {plain_name(name): name for name in [*(asked or ()), *(wanted or ())]}
    rename = {plain_name(old): new for old, new in source.rename.items()}
    keys = set(map(plain_name, asked or ()))
    rivals: dict[str, list[tuple[int, Choice]]] = {}
    for offer in offers:
        rank, quantity = recognise(offer)
        own = plain_name(offer.label)
        if own in rename:
            rank, name = -1, rename[own]
            if quantity and quantity.name == REVERSED.get(name):
                name = quantity.name
        elif own in spelling and (own not in QUANTITIES or not offer.standard_name):
            rank, name = 0, own
        elif quantity:
            name = rename.get(quantity.name, quantity.name)
        elif every:
            name = own
        else:
            continue
        key = plain_name(name)
        if (asked is None or key in keys) and source.takes(spelling.get(key, name)):
            choice = Choice(spelling.get(key, name), offer, QUANTITIES.get(key, quantity))
            rivals.setdefault(key, []).append((rank, choice))
    return [_best(found, source) for found in rivals.values()]


def _best(rivals: list[tuple[int, Choice]], source: Source) -> Choice:
    first, *others = sorted(rivals, key=lambda rival: rival[0])
    if others and others[0][0] == first[0]:
        name, one, other = first[1].name, first[1].offer.label, others[0][1].offer.label
        raise InputError(
            f"{source.path}: both {one} and {other} could be {name}; "
            f'choose with rename, as in {{ {one} = "{name}" }}'
        )
    return first[1]
