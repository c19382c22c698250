"""Superobservations: means that stand in for dense readings. The model is averaged over the same points."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from mpido.arrays import Array
from mpido.assimilation.linearisation import Linearisation
from mpido.mixture.update import Observed
from mpido.parallel.communicator import Communicator
from mpido.parallel.portion import Portion


class Superobservations(NamedTuple):
    weights: sparse.csr_array  # (superobservation, reading)
    extra: Array  # the variance of each one's error, beyond what independent errors give it

    def joined(self, readings: Array, ranks: Communicator) -> "Superobservations":
        """Return all the ranks' means in order, where these are of the `readings` with those numbers."""
        if ranks.size == 1:
            return self
        own = self.weights.data, readings[self.weights.indices], np.diff(self.weights.indptr), self.extra
        weights, members, sizes, extra = map(ranks.gather, own)
        starts = np.r_[0, sizes.cumsum()]
        order = np.argsort(members[starts[:-1]])
        return Superobservations(sparse.csr_array((weights, members, starts))[order], extra[order])

    def seen(self, linear: Linearisation) -> Linearisation:
        """Return the linearisation of the means, from that of the readings."""
        errors = np.sqrt(self.weights.power(2) @ linear.errors**2 + self.extra)
        means = sparse.diags_array(1 / errors) @ self.weights @ sparse.diags_array(linear.errors)
        if (ranks := linear.portion.ranks).size > 1:
            means = means[:, linear.portion.items]
        portion = Portion.of(ranks, len(errors))
        observed = Observed(*(ranks.sum(means @ part)[portion.items] for part in linear.observed))
        return Linearisation(observed, linear.samples, errors, portion)

    @property
    def heads(self) -> Array:
        """The first reading of each superobservation."""
        return self.weights.indices[self.weights.indptr[:-1]]

    def members(self, chosen: Array) -> Array:
        """Return the readings of the superobservations that are marked."""
        return np.sort(self.weights[np.flatnonzero(chosen)].indices)
