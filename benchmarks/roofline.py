"""What each main kernel achieves, against what this machine can do."""

import numba
import numpy as np
from speed_steps import aligned_copy, best_of

from mpido.kernels.pairs import monomial_sums, pair_count
from mpido.kernels.simd import TILE, aligned_zeros, load, store
from mpido.mixture.fit import FEW_COMPONENTS, search, whiten

ROUNDS = 2_000_000


@numba.njit(fastmath=True)
def _multiply_add(values):
    x, a, b, c, d, e = (
        load(values, 0),
        load(values, 1),
        load(values, 2),
        load(values, 3),
        load(values, 4),
        load(values, 5),
    )
    for _ in range(ROUNDS):
        a, b, c, d, e = a + a * x, b + b * x, c + c * x, d + d * x, e + e * x
    store(values, 0, a + b + c + d + e)


def peaks(size):
    """Return flops a second in registers, and bytes a second copying arrays of a state's size."""
    source, target = aligned_zeros(size) + 1, aligned_zeros(size)
    flops = 10 * TILE * ROUNDS / best_of(8, lambda: _multiply_add(np.zeros(2 * TILE)))
    return flops, 16 * size / best_of(20, lambda: np.copyto(target, source))


def measure(assimilator, prior):
    """Return the peaks, and each kernel's time, useful flops and least traffic with memory."""
    dynamics, state = assimilator.dynamics, aligned_copy(assimilator, prior)
    batch, start, out = (
        state.batch(dynamics.space.communicator),
        aligned_copy(assimilator, prior).fields,
        dynamics.zeros(len(state.fields)),
    )
    (rows, size), (nx, ny), samples = out.shape, dynamics.grid.cells, state.samples
    cells, modes, state_bytes = nx * ny, rows - 1, 8 * out.size
    pairs, monomials = pair_count(modes), pair_count(rows)
    cloud = whiten(state.coefficients[1:], lambda x: x)[0]
    mixture = search(cloud, np.eye(rows - 1), FEW_COMPONENTS).mixture  # so that it skips none
    jobs = {
        "tendency of mean and modes": (
            lambda: dynamics.euler_step(start, batch, 0.0, 0.01, out),
            cells * (2 * 2 * modes * pairs + 6 * pairs + 66 * rows),
            3 * state_bytes,
        ),
        "tests of the pairs": (
            lambda: dynamics.galerkin_projection(batch, state.fields[2:], 0.0),
            cells * (2 * 2 * (modes - 1) * pairs + 6 * pairs + 32 * modes),
            2 * state_bytes,
        ),
        "pressure projection": (
            lambda: dynamics.projection.project(out),
            cells * rows * (ny // 2 + 39),
            3 * state_bytes,
        ),
        "third moments": (
            lambda: monomial_sums(state.coefficients, state.coefficients),
            samples * monomials * (2 * rows + 1),
            8 * rows * samples,
        ),
        "sweep of EM": (
            lambda: cloud.sweep(mixture),
            samples * (monomials + len(mixture.weights) * (4 * monomials + 25)),
            8 * rows * samples,
        ),
    }
    kernels = {
        name: {"seconds": best_of(20, job), "flops": int(f), "bytes": int(b)}
        for name, (job, f, b) in jobs.items()
    }
    return {"peaks": peaks(rows * size), "kernels": kernels}
