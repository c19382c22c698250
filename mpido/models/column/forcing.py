"""The values of a column's formulas, over a run of steps and for each member."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from mpido.arrays import Array
from mpido.formulas import Formula
from mpido.models.column.sun import sunlight

if TYPE_CHECKING:
    from mpido.models.column.model import ColumnModel

SURFACE, FACES, CENTRES, BOTTOM = slice(0, 1), slice(0, None, 2), slice(1, None, 2), slice(-1, None)
SUN = ("sun", "daily_sun")


class Forcing:
    """Values are (step, level, member), but of length one along whatever they do not depend on."""

    def __init__(
        self,
        model: "ColumnModel",
        times: Array,
        parameters: Mapping[str, Array],
        processes: Array | None = None,
    ) -> None:
        """The random `processes` are (step, process, member), and by default zero."""
        self.model, self.times, self.parameters = model, times, parameters
        processes = np.zeros((1, len(model.column.random), 1)) if processes is None else processes
        self.known = {"t": times[:, None, None], "depth": model.levels.nodes[None, :, None]}
        self.known |= {name: values[None, None] for name, values in parameters.items()}
        self.known |= {name: processes[:, k, None] for k, name in enumerate(model.column.random)}

    def value(self, name: str, where: slice) -> Array:
        """Return a name's values at some of the nodes."""
        if name in SUN and name not in self.known:
            assert self.model.frame.origin
            found = sunlight(self.model.frame.origin, self.times, self.model.column.position)
            self.known |= {own: values[:, None, None] for own, values in found.items()}
        elif name not in self.known:
            self.known[name] = self.model.inputs[name].at(self.times)[:, :, None]
        return values[:, where] if (values := self.known[name]).shape[1] > 1 else values

    def __call__(self, formula: Formula | float, where: slice = SURFACE) -> Array:
        if not isinstance(formula, Formula):
            return np.full((1, 1, 1), float(formula))
        if formula.constant is not None:
            return self(formula.constant)
        return formula.evaluate({name: self.value(name, where) for name in formula.names})


def each_step(values: Array, *shape: int) -> Callable[[int], Array]:
    """Return what gives one step's values in full, as the loops take them. Do not write to them."""
    out = np.empty(shape)
    out[...] = values[0].reshape(values.shape[-len(shape) :])

    def at(step: int) -> Array:
        if len(values) > 1:
            out[...] = values[step]
        return out

    return at
