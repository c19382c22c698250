"""The flow solver against exact solutions and published values."""

import numpy as np
import pytest
from engines import PERIODIC, assimilator_of, probe, run_member, unknowns
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from mpido.do.evolution import evolve
from mpido.dynamics.interface import Batch
from mpido.models.flow import navier_stokes

# u on x = 0.5 at Re = 100: Ghia, Ghia and Shin (1982), J. Comput. Phys. 48, 387, table I.
GHIA = {
    0.9766: 0.84123, 0.9688: 0.78871, 0.9609: 0.73722, 0.9531: 0.68717, 0.8516: 0.23151,
    0.7344: 0.00332, 0.6172: -0.13641, 0.5: -0.20581, 0.4531: -0.21090, 0.2813: -0.15662,
    0.1719: -0.10150, 0.1016: -0.06434, 0.0703: -0.04775, 0.0625: -0.04192, 0.0547: -0.03717,
}  # fmt: skip


def orders(errors):
    return np.log2(np.divide(errors[:-1], errors[1:]))


def taylor_green_error(cells, **more):
    """A uniform stream carries the vortex, so that advection is tested as well as diffusion."""
    initial = {"u": "1 + sin(x) * cos(y)", "v": "0.5 - cos(x) * sin(y)"}
    grid = {"size": [2 * np.pi] * 2, "spacing": 2 * np.pi / cells}
    dynamics, state = run_member(
        {"grid": grid, "flow": {"viscosity": 0.05, "initial": initial}, "boundaries": PERIODIC, **more}, 1.0
    )
    entries, (x, y) = unknowns(dynamics, "u")
    return np.abs(state[entries] - 1 - np.exp(-0.1) * np.sin(x - 1) * np.cos(y - 0.5)).max()


def test_taylor_green_vortex_is_second_order():
    """The longest steps' error takes some of the grid's away, by a share that differs from grid to grid."""
    in_space = [taylor_green_error(cells, max_step=0.02) for cells in (16, 32, 64)]
    assert_allclose(orders(in_space), 2, atol=0.1)
    assert all(np.less([taylor_green_error(cells) for cells in (16, 32, 64)], in_space))


def test_cavity_matches_ghia():
    walls = dict.fromkeys(("west", "east", "south"), "no_slip") | {"north": {"kind": "moving_wall", "u": 1}}
    tables = {"grid": {"size": [1, 1], "spacing": 1 / 48}, "flow": {"viscosity": 0.01}, "boundaries": walls}
    dynamics, state = run_member(tables, 20.0)
    y = np.array(list(GHIA))
    assert_allclose(probe(dynamics, "u", np.full_like(y, 0.5), y) @ state, list(GHIA.values()), atol=0.01)


def slanted_channel_error(cells):
    """Poiseuille flow between immersed walls at 45 degrees, which cut the grid's lines at odd places."""
    low, high = 0.137, 0.379  # y - x within the solid, and likewise every 1
    strip = [(-2, -2 + low), (3, 3 + low), (3, 3 + high), (-2, -2 + high)]
    link = [(x, y - 1) for x, y in strip]
    outline = [
        strip[0],
        strip[3],
        strip[2],
        (4, 3 + high),
        (4, link[1][1]),
        link[1],
        link[0],
        link[3],
        link[2],
        strip[1],
    ]
    tables = {
        "grid": {"size": [1, 1], "spacing": 1 / cells},
        "flow": {"viscosity": 1, "forcing": {"u": 1, "v": 1}},
        "boundaries": PERIODIC,
        "obstacle": {"outline": outline},
    }
    dynamics, state = run_member(tables, 0.5)
    entries, (x, y) = unknowns(dynamics, "u")
    across, width = (y - x - high) % 1, 1 + low - high
    return np.sqrt(np.mean((state[entries] - across * (width - across) / 4) ** 2))


@pytest.mark.parametrize("cells", [16, 32, 48])
def test_immersed_walls_are_second_order(cells):
    """The constant varies with where the walls cut the grid."""
    assert slanted_channel_error(cells) < 0.08 / cells**2


def test_circle_and_square_differ_on_a_grid_of_two_cells_across():
    def wake(outline):
        sides = {"west": {"kind": "inflow", "u": 1}, "east": "outflow"}
        obstacle = {"outline": outline, "centre": [3, 3]}
        tables = {"grid": {"size": [8, 6], "spacing": 0.5}, "flow": {"viscosity": 0.1}, "boundaries": sides}
        dynamics, state = run_member(tables | {"obstacle": obstacle}, 10.0)
        return (probe(dynamics, "u", np.array([5.0]), np.array([3.0])) @ state)[0]

    assert wake("square") < wake("circle") - 0.02


ENDS = st.sampled_from(
    [
        ("periodic",) * 2,
        ("no_slip", "outflow"),
        ("outflow", "free_slip"),
        ("free_slip",) * 2,
        ("outflow",) * 2,
    ]
)


@settings(max_examples=25)
@given(
    ENDS,
    ENDS,
    st.integers(8, 40),
    st.integers(8, 40),
    st.sampled_from(["circle", "triangle_up", None]),
    st.floats(0, 90),
)
def test_projection_is_orthogonal_and_removes_divergence(along_x, along_y, nx, ny, outline, angle):
    sides = dict(zip(("west", "east", "south", "north"), along_x + along_y, strict=True))
    tables = {"grid": {"size": [nx, ny], "spacing": 1}, "flow": {"viscosity": 1}, "boundaries": sides}
    if outline:
        tables["obstacle"] = {
            "outline": outline,
            "centre": [nx / 2 + 0.3, ny / 2],
            "size": 3.3,
            "angle": angle,
        }
    dynamics = assimilator_of(tables).dynamics
    grid, before = dynamics.grid, np.random.default_rng(nx).standard_normal((3, dynamics.space.size))
    before *= dynamics.space.weights > 0
    after = before.copy()
    dynamics.constrain(Batch(after, np.zeros((3, 0))), 0.0)
    u, v = after[:, : grid.size], after[:, grid.size :]
    divergence = grid.block(grid.shifted(u, 0, 1) - u + grid.shifted(v, 1, 1) - v)[:, :nx, :ny]
    assert np.abs(divergence).max() < 1e-9
    assert np.abs(dynamics.space.inner(before - after, after)).max() < 1e-9
    assert dynamics.space.inner(after, after).diagonal().min() > 0.2


@pytest.mark.parametrize("side", ["west", "east", "south", "north"])
def test_a_channel_reaches_poiseuille_flow_from_any_side(side):
    along, across = ("u", "y") if side in ("west", "east") else ("v", "x")
    sign = 1 if side in ("west", "south") else -1
    opposite = {"west": "east", "east": "west", "south": "north", "north": "south"}[side]
    sides = dict.fromkeys(PERIODIC, "no_slip") | {side: {"kind": "inflow", along: sign}, opposite: "outflow"}
    grid = {"size": [4, 1] if along == "u" else [1, 4], "spacing": 1 / 16}
    dynamics, state = run_member({"grid": grid, "flow": {"viscosity": 0.1}, "boundaries": sides}, 4.0)
    entries, positions = unknowns(dynamics, along)
    far = np.abs(positions["uv".index(along)] - (2 + sign)) < 0.5
    height = positions["xy".index(across), far]
    assert_allclose(state[entries[far]], sign * 6 * height * (1 - height), atol=0.01)


@pytest.mark.parametrize("outlets", [(), ("east",), ("west",), ("west", "east")], ids=str)
def test_two_products_move_an_expansion_as_all_three_do(outlets, monkeypatch):
    tables = {
        "grid": {"size": [3, 2], "spacing": 0.25},
        "flow": {"viscosity": 0.02, "initial": {"u": "sin(3 * y) * x", "v": "cos(2 * x + y)"}},
        "boundaries": dict.fromkeys(PERIODIC, "free_slip") | dict.fromkeys(outlets, "outflow"),
        "prior": {"kind": "kl", "spread": 0.3},
        "do": {"modes": 4, "samples": 200, "tolerance": 0},
    }

    def evolved():
        assimilator = assimilator_of(tables)
        evolve(
            assimilator.stepper, state := assimilator.prior(0.0).state, 0.0, 0.5, assimilator.forecast.rule
        )
        samples = state.coefficients.T @ state.fields
        return len(assimilator.dynamics.polynomial.program.squares), samples * (
            assimilator.dynamics.space.weights > 0
        )

    two, found = evolved()
    advection, upwards = navier_stokes.advection, {"north": navier_stokes.BoundarySettings(kind="outflow")}
    monkeypatch.setattr(navier_stokes, "advection", lambda grid, _: advection(grid, upwards))
    three, expected = evolved()
    assert (two, three) == (2, 3)
    assert_allclose(found, expected, atol=1e-10)
