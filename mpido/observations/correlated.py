"""Errors that nearby readings share, as a few shapes, so that the update stays linear in the readings."""

import numpy as np

from mpido.arrays import Array

MAX_SHAPES = 150
LEFT_OVER = 0.02  # of any reading's shared variance, at which no more shapes are sought


def shared_shapes(positions: Array, length: float) -> tuple[Array, Array]:
    """Factor the correlation exp(-distance^2 / (2 length^2)) of positions (2, reading).

    Returns loadings (reading, shape), and a variance for each reading that stands for what they leave out.
    """
    points = (positions[0] + 1j * positions[1]) / length
    left, shapes = np.ones(len(points)), np.empty((min(MAX_SHAPES, len(points)), len(points)))
    for count in range(len(shapes)):  # Cholesky's method, taking the worst-served reading each time
        worst = int(np.argmax(left.round(9)))
        if left[worst] < LEFT_OVER:
            return shapes[:count].T, np.maximum(left, 0)
        column = np.exp(-(np.abs(points - points[worst]) ** 2) / 2) - shapes[:count, worst] @ shapes[:count]
        shapes[count] = column / np.sqrt(left[worst])
        left -= shapes[count] ** 2
    # Too many to follow: neighbours that share the rest then count as one reading between them.
    patches = np.floor(positions / (length * np.sqrt(2 * np.pi)))
    _, patch, neighbours = np.unique(patches[0] + 1j * patches[1], return_inverse=True, return_counts=True)
    return shapes.T, np.maximum(left, 0) * neighbours[patch]
