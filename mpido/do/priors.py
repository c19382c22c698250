"""The distribution of the state before any reading."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import scipy  # which loads each part on first use, and so shortens the start-up

from mpido.arrays import Array
from mpido.do.expansion import Expansion, principal_axes
from mpido.do.parameters import Distribution, stratified
from mpido.do.rank import RankRule
from mpido.do.rebuild import expansion_in
from mpido.dynamics.interface import Batch, Dynamics
from mpido.dynamics.stepping import Stepper
from mpido.kernels.thin import multiply
from mpido.randomness import generator

SNAPSHOTS = 21  # of each member, across the window
BLUR = 0.05  # of each direction's spread: what lies between the members
CLOSED = 0.3  # of a track's radius: a member that returns so near to where it was has gone through a period
GOLDEN = (5**0.5 - 1) / 2
SPARE_DIRECTIONS = 20  # examined beyond those that will be kept


class SpinUp(NamedTuple):
    """How members reach the model's own variability. Times are in the model's units."""

    duration: float
    adjustment: float  # its last part, which a coarser grid may not do
    kick: float  # the size of the perturbations that start it, as a share of the fields' scales


class PriorRequest(NamedTuple):
    """What any prior is asked for."""

    parameters: Mapping[str, Distribution]
    samples: int
    rule: RankRule
    seed: int
    time: float
    clusters: Callable[[Array], Array]  # numbers the cluster of each member (member, direction)


def spin_up(stepper: Stepper, parameters: Array, plan: SpinUp, end: float, rng: np.random.Generator) -> Batch:
    """Return a member for each row of parameters, run from a perturbed first guess up to `end`."""
    start, handover = end - plan.duration, end - min(plan.adjustment, plan.duration)
    if kept := stepper.checkpointer.recall(stepper.dynamics, stepper.step_divisor):
        members, start = Batch(kept.blocks[0], parameters), kept.time
    elif handover > start and (coarser := stepper.dynamics.coarsened()):
        coarse, refine = coarser
        early = plan._replace(duration=handover - start)
        quicker = Stepper(coarse, stepper.step_divisor, checkpointer=stepper.checkpointer)
        rough = spin_up(quicker, parameters, early, handover, rng)
        members, start = Batch(refine(rough.fields), parameters), handover
    else:
        members = Batch(stepper.dynamics.first_guess(parameters, start), parameters)
        members.fields[:] += stepper.dynamics.perturb(plan.kick, len(parameters), rng)
    if start == end:
        stepper.dynamics.constrain(members, start)
    stepper.advance_and_keep(members, start, end)
    return members


def spun_up_prior(
    stepper: Stepper, request: PriorRequest, members: int, plan: SpinUp, window: float
) -> Expansion:
    """Return the distribution of a few spun-up members over a window of time, which covers their phases."""
    values = stratified(request.parameters, members, request.seed, "member").T.copy()
    times = request.time + np.linspace(-window, 0, SNAPSHOTS if window else 1)
    shots = stepper.dynamics.zeros(len(times) * members).reshape(len(times), members, -1)
    if kept := stepper.checkpointer.recall(stepper.dynamics, stepper.step_divisor, since=times[0]):
        batch, time, taken = Batch(kept.blocks[0], values), kept.time, len(kept.blocks) - 1
        np.stack(kept.blocks[1:], out=shots[:taken])
    else:
        batch = spin_up(stepper, values, plan, times[0], generator(request.seed, "spin-up"))
        time, taken = times[0], 0
    for shot in range(taken, len(times)):
        stepper.advance_and_keep(batch, time, times[shot], *shots[:shot])
        shots[shot], time = batch.fields, times[shot]
    stepper.checkpointer.forget()
    return ensemble_prior(stepper.dynamics, request, shots, values)


def kl_prior(dynamics: Dynamics, request: PriorRequest, spread: float) -> Expansion:
    """Return the first guess, with the leading Karhunen-Loeve modes of smooth perturbations around it."""
    values = stratified(request.parameters, 2 * len(request.parameters) + 1, request.seed, "member").T.copy()
    guesses = dynamics.first_guess(values, request.time)
    return ensemble_prior(
        dynamics, request, guesses[None], values, _leading_shapes(dynamics, request, spread)
    )


def _leading_shapes(dynamics: Dynamics, request: PriorRequest, spread: float) -> Array:
    shapes = dynamics.perturbations()
    gram = dynamics.space.inner(shapes, shapes)
    # The slight tilt separates equal eigenvalues, whose vectors rounding errors would otherwise choose.
    variances, axes = principal_axes(gram * (1 - 1e-4 * np.diag(np.linspace(0, 1, len(gram)))))
    count = request.rule.bounds(len(request.parameters), dynamics.space)[0]
    return multiply(spread * np.sqrt(variances.sum() / variances[:count].sum()) * axes[:, :count].T, shapes)


def ensemble_prior(
    dynamics: Dynamics, request: PriorRequest, shots: Array, values: Array, modes: Array | None = None
) -> Expansion:
    """Return the distribution of evenly timed snapshots (time, member, entry), plus Gaussian `modes`.

    Each sample takes its parameters from their prior, and its state from the member whose `values` (member,
    parameter) are nearest, at a random time, moved along the state's regression on the parameters. The
    snapshots are spoilt.
    """
    rng, rows = generator(request.seed, "prior"), shots.reshape(-1, shots.shape[2])
    origin = rows.mean(axis=0)
    rows -= origin
    variances, axes = principal_axes(dynamics.space.inner(rows, rows))
    count = min(request.rule.most + SPARE_DIRECTIONS, int(np.count_nonzero(variances > 1e-10 * variances[0])))
    axes = axes[:, :count]

    parameters = stratified(request.parameters, request.samples, request.seed, "sample")
    centre, scale = parameters.mean(axis=1), parameters.std(axis=1)
    wanted, tried = (parameters.T - centre) / scale, (values - centre) / scale
    tracks = axes.reshape(*shots.shape[:2], count)
    if len(tracks) > 1:
        coordinates = _between_members(tracks, np.sqrt(variances[:count]), tried, wanted, rng)
    else:
        coordinates = _among_members(tracks[0], tried, wanted, request.clusters, rng)
    # The parameters move the state through the members' directions, so their own have no field.
    blocks = [dynamics.zeros(len(centre)), multiply(axes.T, rows)]
    least = request.rule.bounds(len(centre), dynamics.space)[0]
    blocks.append(dynamics.zeros(least) if modes is None else modes)
    z = np.vstack([wanted.T, coordinates.T])
    z = np.vstack([z, _exact_normals(len(blocks[-1]), z, rng)])

    return expansion_in(
        dynamics, origin, np.vstack(blocks), np.vstack([centre, np.diag(scale)]), z, request.rule
    )


def _exact_normals(count: int, others: Array, rng: np.random.Generator) -> Array:
    """Return draws (coordinate, sample) that are exactly white, and uncorrelated with the `others`.

    Chance correlations among a few hundred modes would move a log evidence by several units.
    """
    samples = others.shape[1]
    draws = rng.standard_normal((count, samples))
    if 1 + len(others) + count > samples:
        return draws
    axes, triangle = np.linalg.qr(np.vstack([np.ones(samples), others, draws]).T)
    return (np.sqrt(samples) * axes * np.sign(triangle.diagonal())).T[1 + len(others) :]


def _between_members(
    tracks: Array, sizes: Array, tried: Array, wanted: Array, rng: np.random.Generator
) -> Array:
    """Return coordinates (sample, direction) for the wanted parameters, from tracks (time, member, ...).

    `sizes` are the lengths of the directions.
    """
    times, members, directions = tracks.shape
    tracks = scipy.interpolate.CubicSpline(np.arange(times), tracks)(np.linspace(0, times - 1, 25 * times))
    firsts = np.array([_start_of_whole_periods(track * sizes) for track in tracks.swapaxes(0, 1)])
    which, slopes = rng.integers(members, size=len(wanted)), np.zeros((tried.shape[1], directions))
    if tried.std(axis=0).any():
        which = scipy.spatial.KDTree(tried).query(wanted)[1]
        means = np.array([tracks[first:, member].mean(axis=0) for member, first in enumerate(firsts)])
        slopes = np.linalg.lstsq(tried - tried.mean(axis=0), means, rcond=None)[0]
    # Samples of one member and of like parameters are spread evenly over its track. So are the odd and the
    # even ones apart, whose difference gives the error of the evidence.
    half = np.arange(len(wanted)) % 2
    places = np.lexsort([*wanted.T[:1], which, half]).argsort()
    shares = (rng.uniform(size=2)[half] + GOLDEN * places) % 1
    when = firsts[which] + (shares * (len(tracks) - firsts[which])).astype(int)
    blur = BLUR * (tracks - tried @ slopes).std(axis=(0, 1)) + 1e-5 * tracks.std(axis=(0, 1))
    moved = tracks[when, which] + (wanted - tried[which]) @ slopes
    return moved + blur * rng.standard_normal((directions, len(wanted))).T


def _start_of_whole_periods(track: Array) -> int:
    """Return where a track (time, direction) last began a loop that it closes at its end, or 0 if none does.

    A part of a period more would cover some phases twice, and double the evidence of a truth among them.
    """
    gaps = np.linalg.norm(track[: len(track) * 3 // 5] - track[-1], axis=1)
    first = int(gaps.argmin())
    is_closed = gaps[first] < CLOSED * np.linalg.norm(track.std(axis=0)) and first < len(gaps) - 1
    return first if is_closed else 0


def _among_members(
    states: Array, tried: Array, wanted: Array, clustered: Callable[[Array], Array], rng: np.random.Generator
) -> Array:
    """As `_between_members`, with one state a member: the regression, plus a smoothed draw of the rest.

    The nearest member alone would make its chance departure from the regression look certain. Each is
    smoothed only within its cluster, or the gaps between clusters would be filled.
    """
    centre, middle = states.mean(axis=0), tried.mean(axis=0)
    slopes = np.linalg.pinv((tried - middle) * (np.ptp(tried, axis=0) > 0)) @ (states - centre)
    rest = states - centre - (tried - middle) @ slopes
    picks = rng.permutation(np.resize(rng.permutation(len(states)), len(wanted)))  # each about as often
    clusters = clustered(rest)
    drawn = 1e-5 * states.std(axis=0) * rng.standard_normal((len(wanted), len(centre)))
    for cluster in np.unique(clusters):
        own, chosen = rest[clusters == cluster], clusters[picks] == cluster
        mean, width = own.mean(axis=0), len(own) ** -0.2
        freedom = max(len(own) - 1 - tried.shape[1] * len(own) / len(states), 1)
        blur = rng.standard_normal((chosen.sum(), len(own))) @ (own - mean) / np.sqrt(freedom)
        drawn[chosen] += mean + np.sqrt(1 - width**2) * (rest[picks[chosen]] - mean) + width * blur
    return centre + (wanted - middle) @ slopes + drawn
