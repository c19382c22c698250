import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mpido.discretisation.splitting import LEAST_CELLS, choose_cuts
from mpido.parallel.load_balance import ROUND_SECONDS, group_sizes, itineraries, rounds_at_once, share_cycles

costs = st.lists(st.floats(0.01, 100), min_size=1, max_size=12)


@given(costs, st.integers(1, 60))
def test_every_rank_is_used_and_no_move_of_one_would_finish_sooner(costs, ranks):
    sizes = group_sizes(ranks, costs)
    assert sum(sizes) == ranks and min(sizes) >= 1
    if ranks >= len(costs):
        slowest = max(cost / size for cost, size in zip(costs, sizes, strict=True))
        assert all(cost / (size - 1) >= slowest for cost, size in zip(costs, sizes, strict=True) if size > 1)


@given(costs, st.integers(1, 8), st.integers(0, 50), st.integers(1, 30), st.randoms())
def test_a_round_runs_each_cycle_once_in_order_and_cannot_deadlock(costs, groups, first, length, random):
    named, cycles = {f"m{k}": cost for k, cost in enumerate(costs)}, range(first, first + length)
    plan = share_cycles(named, cycles, groups)
    waiting, done = [list(turns) for turns in plan], dict.fromkeys(named, first)
    ready, clocks = dict.fromkeys(named, 0.0), [0.0] * groups
    while free := [g for g, turns in enumerate(waiting) if turns and turns[0].cycles[0] == done[turns[0][0]]]:
        name, turn = waiting[free[0]].pop(0)
        ready[name] = clocks[free[0]] = max(clocks[free[0]], ready[name]) + len(turn) * named[name]
        done[name] = turn.stop
    assert not any(waiting) and set(done.values()) == {cycles.stop}
    best = length * max(sum(costs) / groups, max(costs))
    assert max(clocks) <= best + groups * max(costs)  # whole cycles cannot share out exactly

    homes = {name: random.randrange(groups) for name in named}
    for name, route in itineraries(plan, homes).items():
        assert route[0].group == homes[name] and route[-1].cycles == cycles.stop


@given(st.lists(st.integers(50, 100), min_size=40, max_size=200), st.integers(1, 6))
def test_cuts_share_out_the_load_to_within_a_line(load, parts):
    cuts = choose_cuts(np.array(load), parts)
    assert np.diff([*cuts, len(load)]).min() >= LEAST_CELLS
    assert np.abs(np.add.reduceat(load, cuts) - sum(load) / parts).max() <= max(load)


def test_quick_rounds_double_until_they_are_long_enough_and_slow_ones_stay_single():
    def meetings(seconds):
        done = [0]
        for _ in range(6):
            done.append(done[-1] + rounds_at_once(seconds, done[-1]))
        return done[1:]

    assert meetings(ROUND_SECONDS / 5) == [1, 2, 4, 8, 13, 18]
    assert meetings(2 * ROUND_SECONDS) == [1, 2, 3, 4, 5, 6]
