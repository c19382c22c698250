"""The loop that is written for a model's stencils, against the stencils themselves in NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mpi4py import MPI
from numpy.testing import assert_allclose

from mpido.discretisation.compiled import PolynomialTerms, RowLayout
from mpido.discretisation.grid import Grid, Stagger
from mpido.discretisation.stencil import Stencil
from mpido.discretisation.terms import Field, Linear, Product
from mpido.dynamics.interface import Batch
from mpido.formulas import Formula
from mpido.kernels.simd import aligned_zeros

NEAREST = [(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)]


def random_model(rng, cells):
    """Weights are equal, opposite or unlike; uniform, uniform but for a patch, or varying. Some is land."""
    grid, names = Grid(MPI.COMM_SELF, cells, 1.0), "abc"[: rng.integers(1, 4)]
    wet = grid.index[0] != rng.integers(cells[0])

    def weight():
        size, noise = rng.choice([1.0, -1.0, 0.5, rng.normal()]), rng.normal(size=grid.size)
        return [size, size, size + noise * (grid.index[0] == 1), noise][rng.integers(4)]

    def stencil(inputs, steps=NEAREST):
        taps = [(name, *step) for name in inputs for step in steps]
        return Stencil(grid, {taps[k]: weight() for k in rng.permutation(len(taps))[: rng.integers(1, 6)]})

    fields = [
        Field(name, Stagger.CENTRE, wet * rng.uniform(1, 2, grid.size), 1, Formula(0)) for name in names
    ]
    terms = [Linear(name, stencil(names, [*NEAREST, (2, 0), (-1, -2)])) for name in names[1:]]
    for _ in range(rng.integers(3)):
        terms.append(Product(stencil(names), stencil(names), {n: stencil(["flux"]) for n in names[:2]}))
    return RowLayout(grid, fields), terms


def applied(stencil, values):
    stride = stencil.grid.stride
    return sum(w * np.roll(values[f], -i * stride - j, axis=-1) for (f, i, j), w in stencil.weights.items())


@settings(max_examples=15)
@given(st.integers(0, 2**32), st.integers(4, 70), st.integers(4, 90), st.integers(1, 3), st.booleans())
def test_members_take_the_step_that_their_terms_say(seed, nx, ny, members, in_place):
    layout, terms = random_model(rng := np.random.default_rng(seed), (nx, ny))
    start, rows, out = aligned_zeros(3, members, layout.inverse_mass.size)
    start[:], rows[:] = rng.normal(size=(2, *start.shape))
    values, rates = {name: rows[:, layout.whole(name)] for name in layout.fields}, np.zeros(rows.shape)
    for term in terms:
        if isinstance(term, Linear):
            rates[:, layout.whole(term.into)] += applied(term.stencil, values)
            continue
        flux = {"flux": applied(term.left, values) * applied(term.right, values)}
        for name, divergence in term.into.items():
            rates[:, layout.whole(name)] += applied(divergence, flux)
    expected, out = start + 0.3 * layout.inverse_mass.ravel() * rates, start if in_place else out
    PolynomialTerms(layout, terms).euler_step(start, Batch(rows, np.zeros((members, 0))), 0.3, out)
    owned = np.tile(layout.grid.owned, len(layout.fields))
    assert_allclose(out[:, owned], expected[:, owned], atol=1e-10)


def test_rows_with_gaps_are_refused():
    layout, terms = random_model(np.random.default_rng(0), (5, 5))
    rows = aligned_zeros(4, layout.inverse_mass.size)
    with pytest.raises(TypeError, match="contiguous"):
        PolynomialTerms(layout, terms).euler_step(rows[:2], Batch(rows[::2], np.zeros((2, 0))), 1.0, rows[2:])
