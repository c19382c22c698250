"""The K-profile parameterisation of Large, McWilliams and Doney (1994), with the shape s (1 - s)².

`forcing` (3, member) holds the friction velocity, and the buoyancy that the surface gains from all but the
sunlight, and from that. A share of the sunlight is `passing` each face.
"""

import math

from mpido.arrays import Array
from mpido.formulas import elementary
from mpido.kernels.compiling import inlined
from mpido.models.column.compiling import kernel
from mpido.models.column.levels import Levels
from mpido.models.column.mixing import CONVECTION, KARMAN, richardson_at

SURFACE_LAYER = 0.1  # of the boundary layer
UNRESOLVED = 1.7 * math.sqrt(0.2 / (98.96 * SURFACE_LAYER)) / KARMAN**2  # of the turbulent shear, their (23)
COUNTER_GRADIENT = 10 * KARMAN * (98.96 * KARMAN * SURFACE_LAYER) ** (1 / 3)
SHEAR_VISCOSITY, SHEAR_RICHARDSON = 5e-3, 0.7


@inlined
def _cube_root(x: float) -> float:
    return elementary.exp(elementary.log(max(x, 1e-30)) / 3)


@inlined
def _scalar_velocity(friction: float, stability: float) -> float:
    """Their (B1). `stability` is the Karman constant times a depth times the gain of buoyancy."""
    cubed = friction**3
    zeta = stability / cubed
    windy = 1 / (1 + 5 * max(zeta, 0.0)) if zeta >= 0 else math.sqrt(1 - 16 * min(zeta, 0.0))
    convective = _cube_root(-28.86 * cubed - 98.96 * stability)
    return KARMAN * (friction * windy if zeta > -1 else convective)


@inlined
def _momentum_velocity(friction: float, stability: float) -> float:
    cubed = friction**3
    zeta = stability / cubed
    windy = 1 / (1 + 5 * max(zeta, 0.0)) if zeta >= 0 else math.sqrt(math.sqrt(1 - 16 * min(zeta, 0.0)))
    convective = _cube_root(1.26 * cubed - 8.38 * stability)
    return KARMAN * (friction * windy if zeta > -0.2 else convective)


@kernel
def boundary_layer(
    current: Array,
    n2: Array,
    forcing: Array,
    passing: Array,
    richardson: Array,
    strength: Array,
    levels: Levels,
    work: Array,
    layer: Array,
) -> None:
    """Set `layer` (2, member): where the bulk Richardson number is critical, and the buoyancy gain above."""
    u, v = current[0], current[1]
    count, members = u.shape
    heavier, bottom = work[0], levels.faces[count]
    mean_b, mean_u, mean_v, before = work[1, 0], work[1, 1], work[1, 2], work[1, 3]
    gain, excess, sunk = work[2, 0], work[2, 1], work[2, 2]
    for m in range(members):
        heavier[0, m] = sunk[m] = 0.0
        before[m], layer[0, m], layer[1, m] = -1.0, bottom, forcing[1, m] + forcing[2, m]
    for k in range(1, count):
        depth, gap = levels.centres[k], levels.gaps[k]
        for m in range(members):
            heavier[k, m] = sunk[m] = sunk[m] + n2[k, m] * gap
        for m in range(members):
            mean_b[m] = mean_u[m] = mean_v[m] = 0.0
        for j in range(k + 1):
            share = min(SURFACE_LAYER * depth - levels.faces[j], levels.thickness[j]) / (
                SURFACE_LAYER * depth
            )
            if share <= 0:
                break
            for m in range(members):
                mean_b[m] += share * heavier[j, m]
                mean_u[m] += share * u[j, m]
                mean_v[m] += share * v[j, m]
        for m in range(members):
            gain[m] = forcing[1, m] + forcing[2, m] * (1 - (passing[k, m] + passing[k + 1, m]) / 2)
        for m in range(members):
            excess[m] = strength[m] * _scalar_velocity(
                forcing[0, m], KARMAN * SURFACE_LAYER * depth * gain[m]
            )
        for m in range(members):
            frequency = math.sqrt(max(n2[k, m] + n2[min(k + 1, count - 1), m], 0.0) / 2)
            squares = richardson[m] * ((u[k, m] - mean_u[m]) ** 2 + (v[k, m] - mean_v[m]) ** 2)
            squares += UNRESOLVED * depth * frequency * excess[m] + 1e-12
            excess[m] = (heavier[k, m] - mean_b[m]) * depth / squares - 1
        open_ended = 0
        for m in range(members):
            if layer[0, m] == bottom:
                if excess[m] > 0:
                    layer[0, m] = depth - gap * excess[m] / (excess[m] - before[m])
                    layer[1, m] = gain[m]
                else:
                    before[m] = excess[m]
                    open_ended += 1
        if not open_ended:
            break


@kernel
def k_profile(
    n2: Array,
    shear: Array,
    friction: Array,
    layer: Array,
    strength: Array,
    levels: Levels,
    work: Array,
    viscosity: Array,
    diffusivity: Array,
    carried: Array,
) -> None:
    """Add the layer's mixing, or the interior's if that is more. Set the share of a flux in plumes."""
    members, deepest = n2.shape[1], 0.0
    for m in range(members):
        deepest = max(deepest, layer[0, m])
    shape, stability, eddy, scalar = work[0, 0], work[0, 1], work[1, 0], work[1, 1]
    for k in range(1, len(n2) - 1):
        depth = levels.faces[k]
        for m in range(members):
            shape[m] = eddy[m] = scalar[m] = 0.0
        if depth < deepest:
            for m in range(members):
                share = min(depth / layer[0, m], 1.0)
                shape[m] = share * (1 - share) ** 2
                reach = share if layer[1, m] > 0 else min(share, SURFACE_LAYER)
                stability[m] = KARMAN * reach * layer[0, m] * layer[1, m]
            for m in range(members):
                eddy[m] = _momentum_velocity(friction[m], stability[m])
            for m in range(members):
                scalar[m] = _scalar_velocity(friction[m], stability[m])
        for m in range(members):
            carried[k, m] = COUNTER_GRADIENT * shape[m] * (layer[1, m] < 0)
        for m in range(members):
            number = min(richardson_at(n2, shear, k, m) / SHEAR_RICHARDSON, 1.0)
            overturning = CONVECTION * (n2[k, m] < 0 and shape[m] == 0)
            stability[m] = SHEAR_VISCOSITY * (1 - number**2) ** 3 + overturning
        for m in range(members):
            viscosity[k, m] += max(strength[m] * layer[0, m] * shape[m] * eddy[m], stability[m])
        for m in range(members):
            diffusivity[k, m] += max(strength[m] * layer[0, m] * shape[m] * scalar[m], stability[m])
