"""What a filter for dense maps needs of a sea: how small errors evolve in it, wavelength by wavelength."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mpido.arrays import Array


class ErrorProcess(NamedTuple):
    """A random field that is alike in all places and directions, and that pushes the flow or adds to it.

    Its correlation fades over a `memory`. With a `frequency` it oscillates. With an `onset` it follows
    another such field with that delay, and so is smooth in time. Either gives a component a second stage.
    """

    name: str
    fields: Sequence[Sequence[str]]  # by component, then by stage
    push: Array  # (flow, component): the rates that it adds to a plane wave
    shows: Array  # (flow, component): what it adds to readings and maps
    guesses: Mapping[str, float]  # its size, length, memory and any onset
    learned: frozenset[str]  # those that are only guesses
    frequency: float = 0.0
    turns: bool = False  # as the flow does by the Coriolis force

    @property
    def feels_parameters(self) -> bool:
        return self.turns or bool(self.push.any())

    def rates(self, values: Mapping[str, float]) -> Array:
        """Return the matrix (stage, stage) by which a component changes."""
        fading = 1 / values["memory"]
        if self.frequency:
            return np.array([[-fading, -self.frequency], [self.frequency, -fading]])
        if "onset" in values:
            return np.array([[-1 / values["onset"], 1 / values["onset"]], [0, -fading]])
        return np.array([[-fading]])

    @property
    def in_intervals(self) -> tuple[str, ...]:
        """The guesses that count times between maps, since only those can show that a process is smooth."""
        return ("memory", "onset") if "onset" in self.guesses else ()

    @property
    def driven(self) -> Array:
        """Mark the stages that white noise drives."""
        return np.array([0.0, 1.0]) if "onset" in self.guesses else np.ones(len(self.fields[0]))


@dataclass
class PlaneWaves:
    """A sea's equations, made linear and uniform.

    A wave's fields are the current along its wave vector, the current across it, and then any scalars, whose
    phases are a quarter of a wavelength ahead. That makes every rate real.
    """

    flow: tuple[str, ...]  # u, v and any scalars
    rates: Callable[
        [Array, Mapping[str, float]], Array
    ]  # (wavenumber or 1, flow, flow), given the parameters
    processes: Sequence[ErrorProcess]
    wet: Array  # of the whole grid's cells
    is_forced: bool  # so that it would not stay at rest without the processes
    is_pointwise: bool  # so that `rates` alone, the same for all waves, carry each point exactly
    # At some positions (position, 2), or its mean, given the parameters.
    coriolis: Callable[[Mapping[str, float], Array | None], Array]
    flow_turns: bool  # or else a pressure takes up that force
    # The filter sets these as it learns: the field that changes, the field that changes it, and the rate.
    couplings: Sequence[tuple[str, str, float]] = ()
