"""One candidate's past, given all the readings: its filter again, leaving links, and then back along them.

A local filter revises its recent states as it goes instead.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from mpido.arrays import Array
from mpido.assimilation.analysis import EarlierState, FilterState, Update
from mpido.assimilation.filter import Assimilator
from mpido.assimilation.local.smoother import LaggedStates
from mpido.assimilation.observation_model import ObservationModel
from mpido.assimilation.particles.filter import ParticleFilter
from mpido.assimilation.particles.smoother import smoothed
from mpido.assimilation.records import moments_of
from mpido.do.expansion import Expansion
from mpido.dynamics.interface import Batch, Dynamics
from mpido.dynamics.output_maps import output_maps
from mpido.errors import Diverged, Stopped
from mpido.mixture.backward import Link
from mpido.mixture.mixture import square_root
from mpido.models.phases import as_given
from mpido.parallel.mpi import MPI
from mpido.randomness import generator
from mpido.session import checkpoint
from mpido.storage.history import History
from mpido.storage.history_writer import HistoryWriter
from mpido.storage.schemas import CheckpointHeader
from mpido.storage.smoothed import Moments, SmoothingFiles

Past = Iterator[tuple[int, Array, dict[str, Array]]]
KEPT_EVERY = 10  # cycles between the checkpoints of a smoother with a lag


def linked_cycle(
    assimilator: Assimilator, estimate: FilterState, observations: ObservationModel, cycle: int
) -> tuple[FilterState, list[Link]]:
    """Return the next filter state, and the links from this one's coefficients to its."""
    gather, links = assimilator.dynamics.space.communicator.gather, []
    earlier = gather(estimate.state.coefficients[1:])

    def witness(forecast: Expansion, update: Update) -> None:
        nonlocal earlier
        assert update.forecast, "this analysis gives nothing to smooth by"
        links.append(Link.between(earlier, gather(forecast.coefficients[1:]), update.forecast))
        if update.descent:
            links.append(Link.of(update.descent(), update.posterior.state.rank))
        earlier = gather(update.posterior.state.coefficients[1:])

    return assimilator.cycle(estimate, observations, cycle, witness)[0], links


def backwards(
    assimilator: Assimilator, cycles: int, recall: Callable[[int], tuple[FilterState, Sequence[Link]]]
) -> Past:
    """Yield each cycle, the last first, with its mean and modes and the samples of its parameters."""
    dynamics, priors = assimilator.dynamics, assimilator.model.distributions
    samples = None
    for cycle in reversed(range(cycles)):
        estimate, links = recall(cycle)
        state, rng = estimate.state, generator(assimilator.seed, "smoothing", cycle)
        dynamics.constrain(Batch(state.fields, state.parameters, is_expansion=True), estimate.time)
        if samples is None:
            samples = dynamics.space.communicator.gather(state.coefficients[1:])
        mixing = np.eye(1 + state.rank)
        mixing[0, 1:] = samples.mean(axis=1)
        mixing[1:, 1:] = square_root(np.atleast_2d(np.cov(samples, ddof=0))).T
        values = state.parameters[0, :, None] + state.parameters[1:].T @ samples
        bounded = {name: np.clip(v, *p.support) for (name, p), v in zip(priors.items(), values, strict=True)}
        yield cycle, mixing @ state.fields, as_given(bounded, assimilator.model.angles)
        for link in reversed(links):
            samples = link.draw(samples, rng)


def smooth_candidate(
    comm: MPI.Comm,
    assimilator: Assimilator,
    observations: ObservationModel,
    files: SmoothingFiles,
    watcher: Callable[[int], None],
) -> str:
    """Store a candidate's smoothed history, going on from its stored forward pass. Return why not, if not."""
    dynamics = assimilator.dynamics
    history = HistoryWriter(comm, files.path, dynamics.space.output_grid)
    try:
        if assimilator.model.is_local:
            moments = _over_a_lag(history, assimilator, observations, files, watcher)
        elif isinstance(particles := assimilator.analysis, ParticleFilter):
            past = _by_particles(assimilator, particles, observations, files.cycles, watcher)
            moments = _store(history, dynamics, past)
        else:
            moments = _store(history, dynamics, _by_links(comm, assimilator, observations, files, watcher))
    except (Stopped, Diverged) as error:
        history.flush()
        return "stopped" if isinstance(error, Stopped) else str(error)
    history.flush()
    if comm.rank == 0:
        files.finish(moments)
    return ""


def _store(history: HistoryWriter, dynamics: Dynamics, past: Past) -> list[Moments]:
    moments = {}
    history.go_back(0)
    for cycle, rows, parameters in past:
        history.add(cycle, output_maps(dynamics, rows))
        moments[cycle] = moments_of(parameters)
    return [moments[cycle] for cycle in sorted(moments)]


def _over_a_lag(
    history: HistoryWriter,
    assimilator: Assimilator,
    observations: ObservationModel,
    files: SmoothingFiles,
    watcher: Callable[[int], None],
) -> list[Moments]:
    """Store each cycle once the later readings are done with it. A stop costs the cycles since then."""
    comm, dynamics, model = history.comm, assimilator.dynamics, assimilator.model
    stored = comm.bcast(len(History(files.path).verified()) if comm.rank == 0 else 0)
    for first in reversed(range(KEPT_EVERY, min(stored + 1, files.cycles), KEPT_EVERY)):
        if header := checkpoint.verified(comm, path := files.estimate(first - 1)):
            estimate = checkpoint.load(path, header, dynamics)
            break
    else:
        first, estimate = 0, assimilator.prior(observations.schedule.settings.time.start)
    assert isinstance(estimate, FilterState)
    history.go_back(first)

    def keep(cycle: int, past: EarlierState) -> None:
        history.add(cycle, past.maps() if past.maps else output_maps(dynamics, past.fields))

    lag = LaggedStates(first, keep)
    for cycle in range(first, files.cycles):
        estimate, _, details = assimilator.cycle(estimate, observations, cycle, lag.revise)
        lag.add(assimilator.analysis.to_revise(estimate))
        if (cycle + 1) % KEPT_EVERY == 0:
            checkpoint.save(comm, files.estimate(cycle), dynamics, estimate)
        watcher(cycle + 1)
    lag.close()
    samples = dict(zip(dynamics.parameters, details.samples, strict=True))
    return [moments_of(as_given(samples, model.phases))] * files.cycles


def _by_particles(
    assimilator: Assimilator,
    particles: ParticleFilter,
    observations: ObservationModel,
    cycles: int,
    watcher: Callable[[int], None],
) -> Past:
    estimate = assimilator.prior(observations.schedule.settings.time.start)
    for cycle in range(cycles):
        estimate = assimilator.cycle(estimate, observations, cycle)[0]
        watcher(cycle + 1)
    return smoothed(particles, estimate, observations.record(cycles))


def _by_links(
    comm: MPI.Comm,
    assimilator: Assimilator,
    observations: ObservationModel,
    files: SmoothingFiles,
    watcher: Callable[[int], None],
) -> Past:
    dynamics = assimilator.dynamics

    def sound(cycle: int) -> CheckpointHeader | None:
        is_there = comm.bcast(comm.rank == 0 and files.has_links(cycle))
        return checkpoint.verified(comm, files.estimate(cycle)) if is_there else None

    def recall(cycle: int) -> tuple[FilterState, list[Link]]:
        estimate = checkpoint.load(files.estimate(cycle), headers[cycle], dynamics)
        assert isinstance(estimate, FilterState)
        return estimate, files.links(cycle)

    headers: list[CheckpointHeader] = []
    while len(headers) < files.cycles and (header := sound(len(headers))):
        headers.append(header)
    start = observations.schedule.settings.time.start
    estimate = recall(len(headers) - 1)[0] if headers else assimilator.prior(start)
    for cycle in range(len(headers), files.cycles):
        estimate, links = linked_cycle(assimilator, estimate, observations, cycle)
        if comm.rank == 0:
            files.write_links(cycle, links)
        headers.append(checkpoint.save(comm, files.estimate(cycle), dynamics, estimate))
        watcher(cycle + 1)
    return backwards(assimilator, files.cycles, recall)
