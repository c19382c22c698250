"""Implicit steps of mixing, sinking and rotation. In flux form, they conserve what stays in the column.

Recurrences keep the last level in a row of its own: a loop that writes one level of an array and reads
another is not vectorised.
"""

from mpido.arrays import Array
from mpido.models.column.compiling import kernel
from mpido.models.column.levels import Levels


@kernel
def mix(
    fields: Array, diffusivity: Array, sinking: Array, leak: Array, levels: Levels, step: float, work: Array
) -> None:
    """Take a backward Euler step of some fields (field, level, member), by Thomas's algorithm.

    `diffusivity` and the speed of `sinking`, which is upwind, lie on the inner faces. `leak` (member,) is the
    speed at which the last cell empties through the bottom.
    """
    _, count, members = fields.shape
    ratio, scale, enters, last = work[0], work[1], work[2], work[3, 0]
    for m in range(members):
        last[m] = 0.0
    for k in range(count):
        above, below, thickness = step * (k > 0), step * (k < count - 1), levels.thickness[k]
        near, far = 1 / levels.gaps[k], 1 / levels.gaps[k + 1]
        for m in range(members):
            enters[k, m] = above * (diffusivity[k, m] * near + max(sinking[k, m], 0.0))
        for m in range(members):
            rises = above * (diffusivity[k, m] * near - min(sinking[k, m], 0.0))
            falls = below * (diffusivity[k + 1, m] * far + max(sinking[k + 1, m], 0.0))
            scale[k, m] = 1 / (thickness + rises + falls + (step - below) * leak[m] - enters[k, m] * last[m])
        for m in range(members):
            returns = below * (diffusivity[k + 1, m] * far - min(sinking[k + 1, m], 0.0))
            ratio[k, m] = last[m] = returns * scale[k, m]
    for field in fields:
        for k in range(count):
            thickness = levels.thickness[k]
            for m in range(members):
                field[k, m] = last[m] = (thickness * field[k, m] + enters[k, m] * last[m]) * scale[k, m]
        for k in range(count - 2, -1, -1):
            for m in range(members):
                field[k, m] = last[m] = field[k, m] + ratio[k, m] * last[m]


@kernel
def accelerate(
    current: Array, viscosity: Array, rates: Array, stress: Array, levels: Levels, step: float, work: Array
) -> None:
    """Step the current as u + iv: the Coriolis force by Crank and Nicolson's rule, and friction backwards.

    `rates` (4, member) are the Coriolis parameter, the damping, and the eastward and northward accelerations.
    `stress` (3, member) is the surface's, over the density, and then the bed's speed of drag.
    """
    u, v = current[0], current[1]
    count, members = u.shape
    real, imaginary, x, y, p, q = work[0], work[1], work[2, 0], work[2, 1], work[3, 0], work[3, 1]
    for m in range(members):
        x[m] = y[m] = p[m] = q[m] = 0.0
    for k in range(count):
        above, below = step * (k > 0) / levels.gaps[k], step * (k < count - 1) / levels.gaps[k + 1]
        first, last, thickness = step * (k == 0), step * (k == count - 1), levels.thickness[k]
        for m in range(members):
            pushed = u[k, m] + step * (rates[0, m] / 2 * v[k, m] + rates[2, m])
            x[m] = thickness * pushed + first * stress[0, m] + above * viscosity[k, m] * x[m]
        for m in range(members):
            pushed = v[k, m] - step * (rates[0, m] / 2 * u[k, m] - rates[3, m])
            y[m] = thickness * pushed + first * stress[1, m] + above * viscosity[k, m] * y[m]
        for m in range(members):  # p + iq is the inverse of the pivot
            enters = above * viscosity[k, m]
            a = thickness * (1 + step * rates[1, m]) + enters * (1 - enters * p[m])
            a += below * viscosity[k + 1, m] + last * stress[2, m]
            b = thickness * step * rates[0, m] / 2 - enters * enters * q[m]
            inverse = 1 / (a * a + b * b)
            p[m], q[m] = a * inverse, -b * inverse
        for m in range(members):
            x[m], y[m] = x[m] * p[m] - y[m] * q[m], x[m] * q[m] + y[m] * p[m]
        for m in range(members):
            u[k, m], v[k, m] = x[m], y[m]
        for m in range(members):
            returns = below * viscosity[k + 1, m]
            real[k, m], imaginary[k, m] = returns * p[m], returns * q[m]
    for k in range(count - 2, -1, -1):
        for m in range(members):
            a, b = real[k, m], imaginary[k, m]
            x[m], y[m] = u[k, m] + a * x[m] - b * y[m], v[k, m] + a * y[m] + b * x[m]
        for m in range(members):
            u[k, m], v[k, m] = x[m], y[m]


@kernel
def deposit(field: Array, flux: Array, passing: Array, thickness: Array, step: float) -> None:
    """Add what each cell keeps of a surface flux (member,), of which a share is `passing` each face."""
    for k in range(len(field)):
        factor = step / thickness[k]
        for m in range(field.shape[1]):
            field[k, m] += factor * flux[m] * (passing[k, m] - passing[k + 1, m])


@kernel
def react(fields: Array, rates: Array, step: float, longest: Array, out: Array) -> None:
    """Take an Euler step of tracers. A cell's rates all slow together where one would empty a tracer.

    So the tracers stay positive, and every sum of them that the rates conserve is conserved.
    """
    count, levels, members = fields.shape
    longest[:] = step
    for n in range(count):
        for k in range(levels):
            for m in range(members):
                empties = fields[n, k, m] > 0 and fields[n, k, m] + step * rates[n, k, m] < 0
                longest[k, m] = min(longest[k, m], -fields[n, k, m] / rates[n, k, m] if empties else step)
    for n in range(count):
        for k in range(levels):
            for m in range(members):
                value = fields[n, k, m] + longest[k, m] * rates[n, k, m]
                out[n, k, m] = (value + abs(value)) / 2  # unlike max, this keeps a NaN
