"""Small model files whose fields are known functions of place and time."""

import numpy as np
import xarray as xr

DAY = 86400.0
TIME = {"units": "seconds since 2020-01-01", "standard_name": "time"}
EAST, NORTH = {"units": "degrees_east"}, {"units": "degrees_north"}
DEPTHS = np.array([2.0, 10, 25, 50, 100, 200])


def temperature(lon, lat, depth, day=0.0):
    """Linear in each coordinate, so that interpolation is exact."""
    return 12 + 0.5 * (lon - 5) - 0.8 * (lat - 60) - 0.02 * depth + 0.3 * day


def eastward(lon, lat, depth):
    return 0.3 + 0.05 * (lat - 60) - 0.001 * depth + 0 * lon


def northward(lon, lat, depth):
    return -0.2 + 0.04 * (lon - 5) + 0 * (lat + depth)


def z_levels(shape=(9, 12), days=(0, 1, 2), field=temperature, island=True):
    """A grid of longitudes and latitudes over 4 to 7 E and 59 to 61 N, with an island and a shallow bank."""
    lon, lat, days = np.linspace(4, 7, shape[1]), np.linspace(59, 61, shape[0]), np.array(days, float)
    values = field(lon, lat[:, None], DEPTHS[:, None, None], days[:, None, None, None])
    values = np.array(np.broadcast_to(values, (len(days), len(DEPTHS), *shape)))
    if island:
        values[:, :, 4, 5] = np.nan
        values[:, 3:, :2, :2] = np.nan
    coordinates = {
        "time": ("time", days * DAY, TIME),
        "depth": ("depth", DEPTHS, {"units": "m", "positive": "down"}),
        "lat": ("lat", lat, NORTH),
        "lon": ("lon", lon, EAST),
    }
    return xr.Dataset({"thetao": (tuple(coordinates), values, {"units": "degC"})}, coordinates)


def s_levels(shape=(10, 12), days=(0, 1, 2), turn=35.0, levels=8):
    """As ROMS writes it: staggered, turned, the bottom level first, and land marked only by a mask."""
    angle, days = np.radians(turn), np.array(days, float)

    def places(j, i):
        along, across = 4.0 * (i - shape[1] / 2), 4.0 * (j[:, None] - shape[0] / 2)  # km
        east = along * np.cos(angle) - across * np.sin(angle)
        north = along * np.sin(angle) + across * np.cos(angle)
        return 5 + east / 55.6, 60 + north / 111.2

    j, i = np.arange(shape[0] * 1.0), np.arange(shape[1] * 1.0)
    grids = {"rho": places(j, i), "u": places(j, i[:-1] + 0.5), "v": places(j[:-1] + 0.5, i)}
    s = (np.arange(levels) + 0.5) / levels - 1
    stretching = -(s**2)

    def floor(lon, lat):
        return 150 + 60 * (lon - 5) + 0 * lat

    def depths(lon, lat):  # (time, level, y, x), below a surface that rises by a metre a day
        h, zeta = floor(lon, lat), days[:, None, None, None]
        return -(zeta + h) * (20 * s[:, None, None] + h * stretching[:, None, None]) / (20 + h)

    def dims(point):
        return ("ocean_time", "s_rho", f"eta_{point}", f"xi_{point}")

    def named(point, units):
        return {"coordinates": f"lon_{point} lat_{point} s_rho ocean_time", "units": units}

    mask = np.ones(shape)
    mask[:3, :3] = 0
    rho, u, v = ((*grid, depths(*grid)) for grid in grids.values())
    along = eastward(*u) * np.cos(angle) + northward(*u) * np.sin(angle)
    across = northward(*v) * np.cos(angle) - eastward(*v) * np.sin(angle)
    terms = "s: s_rho C: Cs_r eta: zeta depth: h depth_c: hc"
    variables = {
        "temp": (dims("rho"), mask * temperature(*rho, days[:, None, None, None]), named("rho", "Celsius")),
        "u": (dims("u"), along, named("u", "meter second-1")),
        "v": (dims("v"), across, named("v", "meter second-1")),
        "zeta": (("ocean_time", *dims("rho")[2:]), mask * days[:, None, None], named("rho", "meter")),
        "h": (dims("rho")[2:], floor(*grids["rho"]), {"units": "meter"}),
        "mask_rho": (dims("rho")[2:], mask),
        "angle": (dims("rho")[2:], np.full(shape, angle), {"units": "radians"}),
        "Cs_r": ("s_rho", stretching),
        "hc": ((), 20.0, {"units": "meter"}),
        "s_rho": ("s_rho", s, {"standard_name": "ocean_s_coordinate_g2", "formula_terms": terms}),
        "ocean_time": ("ocean_time", days * DAY, TIME),
    }
    for point, (lon, lat) in grids.items():
        variables |= {
            f"lon_{point}": (dims(point)[2:], lon, EAST),
            f"lat_{point}": (dims(point)[2:], lat, NORTH),
        }
    return xr.Dataset(variables)


def written(data, path):
    data.to_netcdf(path, engine="h5netcdf")
    return path
