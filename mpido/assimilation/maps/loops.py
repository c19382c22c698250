"""The loops over pairs of points. Positions are in radial steps, and tables are those of `bands.py`."""

import math
from functools import partial
from pathlib import Path

from mpido.arrays import Array
from mpido.kernels.compiling import cache_for, kernel

compiled = partial(kernel, cache=cache_for([Path(__file__)]))


@compiled
def fill_covariance(table: Array, positions: Array, slopes: Array, out: Array) -> None:
    """Set the lower triangle (reading, reading) from a table (radius, flow, flow)."""
    count = slopes.shape[1]
    for i in range(len(slopes)):
        for j in range(i + 1):
            x, y = positions[i, 0] - positions[j, 0], positions[i, 1] - positions[j, 1]
            radius = math.sqrt(x * x + y * y)
            x, y = (x / radius, y / radius) if radius > 0 else (1.0, 0.0)
            below = int(radius)
            near, far, share = table[below], table[below + 1], radius - below
            along_i, across_i = x * slopes[i, 0] + y * slopes[i, 1], x * slopes[i, 1] - y * slopes[i, 0]
            along_j, across_j = x * slopes[j, 0] + y * slopes[j, 1], x * slopes[j, 1] - y * slopes[j, 0]
            total = 0.0
            for a in range(count):
                left = along_i if a == 0 else across_i if a == 1 else slopes[i, a]
                if left != 0:
                    for b in range(count):
                        right = along_j if b == 0 else across_j if b == 1 else slopes[j, b]
                        total += left * right * (near[a, b] + share * (far[a, b] - near[a, b]))
            out[i, j] = total


@compiled
def add_increments(
    table: Array, vectors: int, sites: Array, weights: Array, targets: Array, room: Array, out: Array
) -> None:
    """Add (target, field), from a table (radius, flow, field) and the sites' weights (site, flow)."""
    fields = out.shape[1]
    for i in range(len(targets)):
        for j in range(len(sites)):
            x, y = targets[i, 0] - sites[j, 0], targets[i, 1] - sites[j, 1]
            radius = math.sqrt(x * x + y * y)
            x, y = (x / radius, y / radius) if radius > 0 else (1.0, 0.0)
            below = int(radius)
            along, across = x * weights[j, 0] + y * weights[j, 1], x * weights[j, 1] - y * weights[j, 0]
            for a in range(fields):
                room[a] = 0.0
            for b in range(weights.shape[1]):
                weight = along if b == 0 else across if b == 1 else weights[j, b]
                if weight != 0:
                    far = weight * (radius - below)
                    for a in range(fields):
                        room[a] += (weight - far) * table[below, b, a] + far * table[below + 1, b, a]
            for a in range(vectors):
                out[i, a] += x * room[a] - y * room[vectors + a]
                out[i, vectors + a] += y * room[a] + x * room[vectors + a]
            for a in range(2 * vectors, fields):
                out[i, a] += room[a]
