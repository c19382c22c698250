"""Seawater's properties, from TEOS-10 through `gsw`.

A call of gsw for every member and step would take longer than all else. So the buoyancy at each face's
pressure is fitted once, by a polynomial in the temperature and the salinity.
"""

from typing import NamedTuple

import gsw
import numpy as np

from mpido.arrays import Array
from mpido.kernels.compiling import inlined
from mpido.models.column.compiling import kernel
from mpido.models.column.levels import Levels

GRAVITY = 9.81
POWERS = [
    (1, 0),
    (2, 0),
    (3, 0),
    (4, 0),
    (5, 0),
    (0, 1),
    (1, 1),
    (2, 1),
    (0, 2),
]  # of temperature and salinity
TEMPERATURES, SALINITY_MARGIN = np.linspace(-2, 34, 37), 3.0


class Seawater(NamedTuple):
    density: float  # at the surface, at the start
    heat_capacity: float  # of a cubic metre
    buoyancy: Array  # (face, power)

    @classmethod
    def of(
        cls, levels: Levels, position: tuple[float, float], temperature: Array, salinity: Array
    ) -> "Seawater":
        """Take the first profiles of potential temperature and practical salinity."""
        absolute = gsw.SR_from_SP(salinity[0])
        density = float(gsw.rho_t_exact(absolute, temperature[0], 0))
        salinities = np.linspace(
            max(salinity.min() - SALINITY_MARGIN, 0), salinity.max() + SALINITY_MARGIN, 7
        )
        t, s = (grid.ravel() for grid in np.meshgrid(TEMPERATURES, salinities))
        pressures = gsw.p_from_z(-levels.faces, position[1])
        salt = gsw.SR_from_SP(s)[:, None]
        densities = gsw.rho(salt, gsw.CT_from_pt(salt, t[:, None]), pressures)
        terms = np.column_stack([t**i * s**j for i, j in [(0, 0), *POWERS]])
        sizes = np.abs(terms).max(axis=0)
        fit = np.linalg.lstsq(terms / sizes, -GRAVITY * (densities / density - 1))[0].T / sizes
        heat_capacity = density * float(gsw.cp_t_exact(absolute, temperature[0], 0))
        return cls(density, heat_capacity, np.ascontiguousarray(fit[:, 1:]))


@inlined
def buoyancy_of(c: Array, t: float, s: float) -> float:
    """Return the buoyancy, up to a constant, from one face's coefficients of `POWERS`."""
    thermal = t * (c[0] + t * (c[1] + t * (c[2] + t * (c[3] + t * c[4]))))
    return thermal + s * (c[5] + t * (c[6] + t * c[7]) + s * c[8])


@kernel
def gradients(water: Array, current: Array, buoyancy: Array, gaps: Array, n2: Array, shear: Array) -> None:
    """Set the squared buoyancy frequency and the squared shear at the inner faces."""
    t, s, u, v = water[0], water[1], current[0], current[1]
    for k in range(1, len(t)):
        c, inverse = buoyancy[k], 1 / gaps[k]
        for m in range(t.shape[1]):
            n2[k, m] = (buoyancy_of(c, t[k - 1, m], s[k - 1, m]) - buoyancy_of(c, t[k, m], s[k, m])) * inverse
        for m in range(t.shape[1]):
            shear[k, m] = ((u[k - 1, m] - u[k, m]) ** 2 + (v[k - 1, m] - v[k, m]) ** 2) * inverse**2


@kernel
def buoyancy_gain(water: Array, c: Array, heat: Array, salt: Array, sunlight: Array, out: Array) -> None:
    """Set the fluxes of buoyancy (2, member): from heat and salt, and from sunlight."""
    for m in range(len(heat)):
        t, s = water[0, 0, m], water[1, 0, m]
        thermal = (buoyancy_of(c, t + 0.05, s) - buoyancy_of(c, t - 0.05, s)) * 10
        haline = (buoyancy_of(c, t, s + 0.05) - buoyancy_of(c, t, s - 0.05)) * 10
        out[0, m], out[1, m] = thermal * heat[m] + haline * salt[m], thermal * sunlight[m]
