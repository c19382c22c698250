"""Errors that nearby readings share, as a few shapes, so that the update stays linear in the readings."""

import numpy as np

from mpido.arrays import Array
from mpido.parallel.communicator import SOLO, Communicator
from mpido.parallel.portion import Portion

MAX_SHAPES = 150
LEFT_OVER = 0.02  # of any reading's shared variance, at which no more shapes are sought


def shared_shapes(positions: Array, length: float, ranks: Communicator = SOLO) -> tuple[Array, Array]:
    """Factor the correlation exp(-distance^2 / (2 length^2)) of positions (2, reading).

    Returns loadings (reading, shape), and a variance for each reading that stands for what they leave out.
    The `ranks` divide many readings, and each gets the whole.
    """
    points, portion = (positions[0] + 1j * positions[1]) / length, Portion.of(ranks, positions.shape[1])
    ranks, numbers = portion.ranks, np.arange(len(points))[portion.items]
    left, shapes = np.ones(len(numbers)), np.empty((min(MAX_SHAPES, len(points)), len(numbers)))
    for count in range(len(shapes)):  # Cholesky's method, taking the worst-served reading each time
        if (most := ranks.max((rounded := left.round(9)).max(initial=0))) < LEFT_OVER:
            return portion.whole(shapes[:count].T), portion.whole(np.maximum(left, 0))
        worst = int(-ranks.max(-numbers[rounded == most].min(initial=len(points))))
        own = np.flatnonzero(numbers == worst)
        pivot = ranks.sum(np.r_[left[own].sum(), shapes[:count, own].sum(axis=1)])
        column = (
            np.exp(-(np.abs(points[portion.items] - points[worst]) ** 2) / 2) - pivot[1:] @ shapes[:count]
        )
        shapes[count] = column / np.sqrt(pivot[0])
        left -= shapes[count] ** 2
    # Too many to follow: neighbours that share the rest then count as one reading between them.
    patches = np.floor(positions / (length * np.sqrt(2 * np.pi)))
    _, patch, neighbours = np.unique(patches[0] + 1j * patches[1], return_inverse=True, return_counts=True)
    return portion.whole(shapes.T), portion.whole(np.maximum(left, 0)) * neighbours[patch]
