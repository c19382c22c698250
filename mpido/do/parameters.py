"""Prior distributions of parameters."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import scipy  # which loads each part on first use, and so shortens the start-up

from mpido.arrays import Array
from mpido.randomness import generator


class Bound(NamedTuple):
    """A weighted sum of parameters lies within a range."""

    terms: Mapping[str, float]
    support: tuple[float, float]


class Distribution(NamedTuple):
    """uniform(low, high), normal(mean, standard deviation) or lognormal(median, that of the logarithm)."""

    kind: str
    first: float
    second: float

    @property
    def support(self) -> tuple[float, float]:
        if self.kind == "uniform":
            return self.first, self.second
        return (0.0 if self.kind == "lognormal" else -np.inf), np.inf

    @property
    def deviation(self) -> float:
        if self.kind == "lognormal":
            variance = min(self.second**2, 100.0)
            return float(self.first * np.sqrt(np.exp(variance) * np.expm1(variance)))
        return (self.second - self.first) / 12**0.5 if self.kind == "uniform" else self.second

    @property
    def mixes(self) -> bool:
        """Whether it sets the weights of a blend."""
        return False

    def bounds(self, name: str) -> list[Bound]:
        """Return what bounds the parameter, alone or with others."""
        return [Bound({name: 1.0}, self.support)] if np.isfinite(self.support).any() else []

    def quantile(self, share: Array) -> Array:
        if self.kind == "uniform":
            return self.first + (self.second - self.first) * share
        spread = self.second * scipy.special.ndtri(share)
        return self.first * np.exp(spread) if self.kind == "lognormal" else self.first + spread

    def draw(self, name: str, shares: Callable[[str], Array]) -> Array:
        """Return values of the parameter, given the uniform draws that go with any parameter's name."""
        return self.quantile(shares(name))


def stratified(priors: Mapping[str, Distribution], count: int, seed: int, purpose: str) -> Array:
    """Return a Latin hypercube (parameter, draw). Each parameter's draws depend on its name alone."""

    def shares(name: str) -> Array:
        return (generator(seed, f"{purpose} {name}").permutation(count) + 0.5) / count

    draws = [prior.draw(name, shares) for name, prior in priors.items()]
    return np.reshape(draws, (len(priors), count))
