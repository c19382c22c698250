"""Four stages of Runge-Kutta that keep no sums, and the longest steps in which they are stable.

Each stage goes a fraction of the step from its start, at the rate of the stage before. Without diffusion, the
fractions give the classical scheme's stability and, for linear terms, its accuracy. Where a known diffusion
damps the short waves, other fractions are stable in longer steps. Their waves run ahead by at most twice what
central differences lag, so the phase errs no more than the grid alone would make it.
"""

from functools import lru_cache

import numpy as np

STABLE_RADIUS = 2.6  # of the half disc inside the classical scheme's region of stability

# By the step times the diffusion's fastest rate: the first two fractions, and the greatest Courant number.
DIFFUSIONS = np.array([0.0, 0.5, 1.0, 2.0, 3.0, 4.0])
FIRST = (1 / 4, 0.254, 0.24, 0.188, 0.152, 0.12)
SECOND = (1 / 3, 0.3, 0.286, 0.268, 0.26, 0.254)
COURANTS = 0.96 * np.array([2.83, 3.02, 3.14, 3.15, 3.0, 2.89])  # the flow may quicken between reviews


@lru_cache
def fractions(diffusion: float) -> tuple[float, ...]:
    """Return the stages' fractions of a step, given the step times the diffusion's fastest rate."""
    first, second = (float(np.interp(diffusion, DIFFUSIONS, own)) for own in (FIRST, SECOND))
    return first, second, 1 / 2, 1.0


def diffusive_step(frequency: float, diffusion: float) -> float:
    """Return the longest step for advection at up to this frequency, with diffusion at up to this rate."""
    courant = np.interp(diffusion / frequency, DIFFUSIONS / COURANTS, COURANTS)
    return float(np.minimum(courant / frequency, DIFFUSIONS[-1] / diffusion))
