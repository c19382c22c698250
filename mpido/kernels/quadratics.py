"""Quadratics in a few inputs, fitted and applied point by point. `local_quadratics.py` explains them.

Arrays are contiguous, with points as their last axis and a whole number of tiles of those.
"""

import math

from mpido.arrays import Array
from mpido.kernels.compiling import kernel
from mpido.kernels.pairs import products_tile
from mpido.kernels.simd import TILE, load, splat, store
from mpido.kernels.thin import multiply_tile


@kernel
def place_nodes(values: Array, nodes: Array, floors: Array, per_step: Array, out: Array) -> None:
    """out[input, node] = mean + nodes[input, node] * spread, and per_step[input] = 1 / spread, or 0."""
    inputs, rows, points = values.shape
    for a in range(inputs):
        mean, spread = values[a, 0], per_step[a]
        spread[:] = 0.0
        for row in range(1, rows):
            for p in range(points):
                spread[p] += values[a, row, p] ** 2
        for p in range(points):
            spread[p] = math.sqrt(spread[p])
        for node in range(nodes.shape[1]):
            for p in range(points):
                out[a, node, p] = max(mean[p] + nodes[a, node] * spread[p], floors[a])
        for p in range(points):
            spread[p] = 1 / spread[p] if spread[p] > 1e-100 else 0.0


@kernel
def fit_quadratics(
    at: Array, reach: float, per_step: Array, curved: Array, slopes: Array, bends: Array
) -> None:
    """Fit values at[formula, node]: the mean, then opposite nodes `reach` spreads along each line.

    The lines are the inputs' axes, then the diagonal of each mixed pair in `curved`.
    """
    inputs, points = per_step.shape
    for f in range(len(at)):
        g, line = at[f], inputs
        for a in range(inputs):
            for p in range(points):
                slopes[a, f, p] = (g[2 * a + 1, p] - g[2 * a + 2, p]) * per_step[a, p] / (2 * reach)
        for pair in range(len(curved)):
            a, b, bend = curved[pair, 0], curved[pair, 1], bends[pair, f]
            for p in range(points):
                bend[p] = g[2 * a + 1, p] + g[2 * a + 2, p] - 2 * g[0, p]
            if a != b:
                for p in range(points):
                    bend[p] += g[2 * b + 1, p] + g[2 * b + 2, p]
                    bend[p] = g[2 * line + 1, p] + g[2 * line + 2, p] - bend[p]
                line += 1
            for p in range(points):
                bend[p] *= per_step[a, p] * per_step[b, p] / (2 * reach**2)


@kernel
def apply_quadratics(
    quadratic: tuple, curved: Array, values: Array, moments: Array, pairs: Array, product: Array, out: Array
) -> None:
    """out[formula, row] = E[a_row * quadratic], for inputs whose rows are `values`, with a mean of zero."""
    centre, slopes, bends = quadratic
    formulas, rows, points = out.shape
    for f in range(formulas):
        for p in range(points):
            out[f, 0, p] = centre[f, 0, p]
        for row in range(1, rows):
            for p in range(0, points, TILE):
                total = splat(0.0)
                for a in range(len(values)):
                    total += load(slopes, (a * formulas + f) * points + p) * load(
                        values, (a * rows + row) * points + p
                    )
                store(out, (f * rows + row) * points + p, total)
    for pair in range(len(curved)):
        a, b = curved[pair, 0], curved[pair, 1]
        for p in range(0, points, TILE):
            if moments.size:
                products_tile(values[a], values[b], p, pairs, 0, a == b)
                multiply_tile(moments, pairs, 0, product, 0)
            else:  # only the mean gains, by the inputs' covariance
                total = splat(0.0)
                for at in range(p, rows * points, points):
                    total += load(values[a], at) * load(values[b], at)
                store(product, 0, total)
            for f in range(formulas):
                bend = load(bends, (pair * formulas + f) * points + p)
                for row in range(rows if moments.size else 1):
                    at = (f * rows + row) * points + p
                    store(out, at, load(out, at) + bend * load(product, row * TILE))


@kernel
def add_rates(rates: Array, step: float, inverse_mass: Array, firsts: Array, out: Array) -> None:
    """Add step * inverse mass * rates[formula] to the rows of `out`, from each formula's first entry on."""
    formulas, rows, points = rates.shape
    for f in range(formulas):
        for row in range(rows):
            for p in range(0, points, TILE):
                change = (
                    splat(step)
                    * load(inverse_mass, firsts[f] + p)
                    * load(rates, (f * rows + row) * points + p)
                )
                at = row * out.shape[1] + firsts[f] + p
                store(out, at, load(out, at) + change)


@kernel
def copy_point(values: Array, source: int, targets: Array) -> None:
    for a in range(values.shape[0]):
        for row in range(values.shape[1]):
            for target in targets:
                values[a, row, target] = values[a, row, source]
