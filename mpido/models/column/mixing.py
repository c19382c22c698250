"""Two closures that mix by the local shear and stratification. Each adds to the viscosity and diffusivity.

`richardson` and `strength` are the members' coefficients, and all else lies on the faces.
"""

import math

from mpido.arrays import Array
from mpido.kernels.compiling import inlined
from mpido.models.column.compiling import kernel
from mpido.models.column.levels import Levels

KARMAN = 0.4
CONVECTION = 0.1  # the diffusivity of an unstable column, in m²/s
NEUTRAL_VISCOSITY = 0.01
LEAST_SHEAR = 1e-10  # squared
# Gaspar, Grégoris and Lefevre (1990): K = EDDY l q and dissipation = DECAY q³ / l, for the energy q².
EDDY, DECAY = 0.1, 0.7
WALL_ENERGY = 1 / math.sqrt(EDDY * DECAY)  # over the squared friction velocity
WALL_SLOPE = KARMAN / (EDDY * math.sqrt(WALL_ENERGY))  # of the length, so that the law of the wall holds
ROUGHNESS = 0.1  # of the surface and the bed, in metres
LEAST_ENERGY = 1e-8


@inlined
def richardson_at(n2: Array, shear: Array, k: int, m: int) -> float:
    """Return the gradient Richardson number, smoothed over three faces: else mixing builds staircases."""
    up, down = max(k - 1, 1), min(k + 1, len(n2) - 2)
    stable = n2[up, m] + 2 * n2[k, m] + n2[down, m]
    return max(stable, 0.0) / (shear[up, m] + 2 * shear[k, m] + shear[down, m] + LEAST_SHEAR)


@kernel
def pacanowski_philander(
    n2: Array, shear: Array, richardson: Array, strength: Array, viscosity: Array, diffusivity: Array
) -> None:
    """Pacanowski and Philander (1981), with convection."""
    for k in range(1, len(n2) - 1):
        for m in range(n2.shape[1]):
            damping = 1 / (1 + richardson_at(n2, shear, k, m) / richardson[m])
            eddy, overturning = NEUTRAL_VISCOSITY * strength[m] * damping**2, CONVECTION * (n2[k, m] < 0)
            viscosity[k, m] += eddy + overturning
            diffusivity[k, m] += eddy * damping + overturning


@kernel
def eddy_viscosity(
    speed: Array, n2: Array, richardson: Array, levels: Levels, seabed: bool, length: Array, eddy: Array
) -> None:
    """Set the mixing length and the viscosity of turbulence whose energy is `speed` squared.

    The length is how far an eddy can rise against the stratification, with the factor that makes turbulence
    just steady at the number `richardson`. No eddy reaches through a more stable layer, or a wall.
    """
    count, members = n2.shape[0] - 1, n2.shape[1]
    last, factor = length[0], length[count]
    for m in range(members):
        last[m], factor[m] = 1e4, DECAY / EDDY * richardson[m] / (1 - richardson[m])
    for k in range(1, count):
        thickness = levels.thickness[k - 1]
        for m in range(members):
            rise = speed[k, m] * math.sqrt(factor[m] / max(n2[k, m], 1e-14))
            length[k, m] = last[m] = min(rise, last[m] + thickness)
    for k in range(count - 1, 0, -1):
        room = min(levels.faces[k], levels.faces[count] - levels.faces[k]) if seabed else levels.faces[k]
        wall, thickness = WALL_SLOPE * (room + ROUGHNESS), levels.thickness[k]
        for m in range(members):
            last[m] = min(length[k, m], last[m] + thickness)
            length[k, m] = min(last[m], wall)
        for m in range(members):
            eddy[k, m] = EDDY * length[k, m] * speed[k, m]


@kernel
def turbulent_energy(
    speed: Array,
    n2: Array,
    shear: Array,
    length: Array,
    eddy: Array,
    ends: Array,
    levels: Levels,
    step: float,
    work: Array,
) -> None:
    """Step the energy, `speed` squared, between its values at the two `ends`. Its sinks are implicit."""
    count, members = n2.shape[0] - 1, n2.shape[1]
    ratio, partial, scale, last, energy = work[0], work[1], work[2, 0], work[2, 1], work[3, 0]
    for m in range(members):
        last[m], energy[m] = 0.0, ends[0, m]
    for k in range(1, count):
        near = step / (2 * levels.gaps[k] * levels.thickness[k - 1])
        far = step / (2 * levels.gaps[k] * levels.thickness[k])
        for m in range(members):
            room = length[k, m] * speed[k, m]
            sinks = DECAY * speed[k, m] ** 2 + EDDY * length[k, m] ** 2 * max(n2[k, m], 0.0)
            above, below = near * (eddy[k - 1, m] + eddy[k, m]), far * (eddy[k, m] + eddy[k + 1, m])
            scale[m] = room / (room * (1 + above * (1 - last[m]) + below) + step * sinks)
        for m in range(members):
            ratio[k, m] = last[m] = far * (eddy[k, m] + eddy[k + 1, m]) * scale[m]
        for m in range(members):
            gained = speed[k, m] ** 2 + step * eddy[k, m] * (shear[k, m] + max(-n2[k, m], 0.0))
            energy[m] = (gained + near * (eddy[k - 1, m] + eddy[k, m]) * energy[m]) * scale[m]
        for m in range(members):
            partial[k, m] = energy[m]
    for m in range(members):
        energy[m] = ends[1, m]
    for k in range(count - 1, 0, -1):
        for m in range(members):
            energy[m] = partial[k, m] + ratio[k, m] * energy[m]
            speed[k, m] = math.sqrt(max(energy[m], LEAST_ENERGY))
