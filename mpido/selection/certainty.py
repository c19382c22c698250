"""What log evidences do not know: their numerical noise, the grid's error, and the misfit of the whole list.

Each is an error of a rival's gap to the leader. Bayes' rule, averaged over a Gaussian error of variance V, is
nearly Bayes' rule on the gap divided by sqrt(1 + pi V / 8) (MacKay 1992). docs/trust.md has the figures.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import erfcx

from mpido.arrays import Array
from mpido.assimilation.records import CycleRecord

CHANCE = 2.5  # standard deviations of a sum of squares, up to which a true model may show an excess
BLOCKS = 10  # of cycles, whose scatter shows how much another record would change a gap
COARSE = 6.5  # cells across a body, at which half of a misfit is put down to the grid
GRID_ERROR = 4.5  # of a gap, in units of the misfit that is put down to the grid
GRID_BIAS = 3.0  # of a parameter's variance, in the same units


class Misfit(NamedTuple):
    """How far a candidate falls short of a true model's log evidence. Each is an array, by record."""

    proven: Array  # beyond what chance explains
    persistent: Array  # that part of it which stays with the sensors, and so moves parameters
    likely: Array  # the expected size of that part, were some expected; never zero
    freedom: Array  # the number of ways in which that part was looked for

    @classmethod
    def of(cls, records: Sequence[CycleRecord]) -> "Misfit":
        tests = ("scatter", "bias", "pattern", "process_noise")
        found = [[record.chi_squares.get(test, (0, 0.0)) for test in tests] for record in records]
        scatter, bias, pattern, noise = np.reshape(found, (-1, len(tests), 2)).transpose(1, 2, 0)

        def proven(freedom: Array, squares: Array) -> Array:
            return np.maximum(squares - freedom - CHANCE * np.sqrt(2 * freedom) - CHANCE**2 / 2, 0) / 2

        freedom, squares = bias + pattern
        excess, spread = (squares - freedom + np.maximum(noise[1], 0)) / 2, np.sqrt(freedom / 2)
        with np.errstate(all="ignore"):  # the mean of a Gaussian that is cut off at zero
            likely = excess + spread * np.sqrt(2 / np.pi) / erfcx(-excess / spread / np.sqrt(2))
        persistent = proven(freedom, squares)
        overall = np.max([proven(*scatter), persistent, proven(*noise)], axis=0)
        # Two fits of many numbers differ by chance, and every reading of a map then counts that difference.
        overall = np.fmax(overall, scatter[0] * [record.is_fitted for record in records])
        return cls(overall, persistent, np.nan_to_num(likely), freedom)


def cells_of(grid_errors: Array, cycles: Array | int) -> Array:
    """Return the cells across a model's features, from the sum of their inverse squares over some cycles."""
    with np.errstate(divide="ignore"):
        return np.sqrt(cycles / grid_errors)


def widening(misfit: Misfit, cells_across: Array) -> Array:
    """Return the factors on the standard deviations of a candidate's parameters.

    A misfit that the sensors show along many directions is as large along a parameter's own direction, where
    it passes for another value of that parameter.
    """
    directions = 4 + misfit.freedom / 16  # neighbouring sensors share their misfit
    return np.sqrt(
        1 + 2 * misfit.persistent / directions + GRID_BIAS * coarseness(cells_across) * misfit.likely
    )


def coarseness(cells_across: Array) -> Array:
    """Return the share of a misfit that a grid is blamed for. Measured, it fell as the sixth power."""
    return 1 / (1 + (cells_across / COARSE) ** 6)


class GapErrors(NamedTuple):
    """The variances (model, cycle) of each candidate's gap to the leader's log evidence, by their source."""

    leader: Array  # (cycle,) its log evidence
    gaps: Array
    noise: Array
    grid: Array
    misfit: Array

    @property
    def log_evidence(self) -> Array:
        """The log evidences on which Bayes' rule gives probabilities that allow for these errors."""
        return self.leader - self.gaps / np.sqrt(1 + np.pi / 8 * (self.noise + self.grid + self.misfit))


def block_ends(cycles: Array) -> Array:
    """Return (end, cycle): the counts of cycles at which the blocks of each of these many cycles end."""
    return np.arange(BLOCKS + 1)[:, None] * cycles // BLOCKS


def gap_errors(
    evidence: Sequence[Array], ends: Array, noise: Array, cells_across: Array, leaders: Array, misfit: Misfit
) -> GapErrors:
    """Return the errors after some cycles, at each of which one of the `leaders` has that `misfit`.

    `evidence` is (end, model, cycle) at the `block_ends`. Its standard error, `noise`, and `cells_across`
    are (model, cycle).
    """
    columns = np.arange(len(leaders))
    gaps, lengths = evidence[-1][leaders, columns] - evidence[-1], np.diff(ends, axis=0)
    squares, before = np.zeros_like(gaps), evidence[0]
    for after, length in zip(evidence[1:], lengths, strict=True):
        gains, before = after - before, after
        squares += (gains[leaders, columns] - gains - gaps * length / np.maximum(ends[-1], 1)) ** 2
    # Two wrong models can be far apart and yet equally near the truth, and then chance decides between them.
    # Their gap's variance is 8 times the misfit at most, and less if it has grown steadily.
    blocks = np.count_nonzero(lengths, axis=0)
    scatter = np.where(blocks > 2, squares * blocks / np.maximum(blocks - 1, 1), np.inf)
    blamed = coarseness(np.minimum(cells_across, cells_across[leaders, columns])) * misfit.likely
    return GapErrors(
        evidence[-1][leaders, columns],
        gaps,
        noise**2 + noise[leaders, columns] ** 2,
        (GRID_ERROR * blamed) ** 2,
        np.minimum(8 * misfit.proven, scatter),
    )
