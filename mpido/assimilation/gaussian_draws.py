"""Knowing samples again that were drawn from one Gaussian, so that no mixture need be sought among them.

A forecast without third moments leaves the coefficients as they were drawn, and a linear one only turns them.
Any other change to white samples shows in the mean of their radius to the fourth.
"""

from collections.abc import Mapping

import numpy as np

from mpido.arrays import Array
from mpido.parallel.communicator import Communicator

MARK = "mark of Gaussian draws"  # among what a filter state has learned


def mark_of(samples: Array, ranks: Communicator) -> Array:
    """Return the mark of white samples (coordinate, sample)."""
    squares = np.einsum("ij,ij->j", samples, samples)
    return ranks.sum(np.array([squares @ squares]))


def are_as_drawn(samples: Array, learned: Mapping[str, Array], ranks: Communicator) -> bool:
    return MARK in learned and np.allclose(mark_of(samples, ranks), learned[MARK], rtol=1e-11, atol=0)
