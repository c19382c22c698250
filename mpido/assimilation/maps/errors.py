"""The statistics of a sea's errors: random processes, and the flow that they drive."""

from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import scipy  # which loads each part on first use, and so shortens the start-up

from mpido.arrays import Array
from mpido.assimilation.maps.bands import WAVENUMBERS, at_one_place, matern_shares
from mpido.do.parameters import Distribution
from mpido.dynamics.plane_waves import ErrorProcess, PlaneWaves

DOUBT = {"size": 2.0, "length": 1.5, "memory": 2.0, "onset": 2.0}  # in the logarithm of each first guess
SMOOTHNESS, SHARE = Distribution("lognormal", 1.0, 0.5), Distribution("uniform", 0.0, 1.0)
QUARTER_TURN = np.array([[0.0, -1.0], [1.0, 0.0]])
QUICKEST = 0.25  # of the time between maps: a shorter memory could not be told from none
TURN_STEP, MOST_TURNS = 0.005, 100  # radians to which a site's rotation is rounded, in so many steps at most
LEAST_DECAY = 1e-4  # from one map to the next, so that every error has a finite variance


class Sampling(NamedTuple):
    """What a fit takes as given."""

    spacing: float  # between sensors
    interval: float  # between maps


class ErrorSpace:
    """The fields that have errors, and the unknown numbers: the model's parameters, then the processes'."""

    def __init__(self, waves: PlaneWaves, parameters: Mapping[str, Distribution]) -> None:
        self.waves, self.parameters = waves, tuple(parameters)
        pairs, scalars = [waves.flow[:2]], list(waves.flow[2:])
        self.priors = dict(parameters)
        for process in waves.processes:
            own = {
                key: Distribution("lognormal", process.guesses[key], DOUBT[key]) for key in process.learned
            }
            own["smoothness"] = SMOOTHNESS
            if len(process.fields) == 2:
                pairs += zip(*process.fields, strict=True)
                own |= dict.fromkeys(
                    ["divergent", "clockwise"] if process.frequency else ["divergent"], SHARE
                )
            else:
                scalars += process.fields[0]
            self.priors |= {f"{process.name}.{key}": own[key] for key in sorted(own)}
        self.fields = (*(pair[0] for pair in pairs), *(pair[1] for pair in pairs), *scalars)
        self.vectors = len(pairs)
        self.flow = [self.fields.index(name) for name in waves.flow]
        self.shown = np.eye(len(self.fields))[self.flow]  # (flow, field): what readings see
        for process in waves.processes:
            self.shown[:, self.places(process)[:, 0]] = process.shows
        self.turning = np.zeros((len(self.fields),) * 2)  # the rates of a unit Coriolis parameter
        turned = [self.places(process)[:, 0] for process in waves.processes if process.turns]
        for pair in turned + [np.array(self.flow[:2])] * waves.flow_turns:
            self.turning[pair[:, None], pair] = -QUARTER_TURN
        self.read = np.eye(len(self.fields))  # the same for every field
        self.read[self.flow] = self.shown
        self.response = lru_cache(maxsize=8 * len(self.priors))(self._response)

    def places(self, process: ErrorProcess) -> Array:
        """Return the numbers (component, stage) of a process's fields."""
        return np.array([[self.fields.index(name) for name in stages] for stages in process.fields])

    def values(self, scores: Array) -> Array:
        """Return the unknown numbers (unknown, ...) from their normal scores under the priors."""
        shares = scipy.special.ndtr(np.clip(scores, -7, 7))
        pairs = zip(self.priors.values(), shares, strict=False)
        return np.reshape([prior.quantile(share) for prior, share in pairs], scores.shape)

    def units(self, sampling: Sampling) -> Array:
        """Return what multiplies each of the `values`."""
        relative = {f"{own.name}.{key}" for own in self.waves.processes for key in own.in_intervals}
        return np.array([sampling.interval if name in relative else 1.0 for name in self.priors])

    def _response(self, number: int, times: tuple, parameters: tuple, sampling: Sampling) -> "Response":
        process = self.waves.processes[number]
        known = dict(zip(self.parameters, parameters, strict=False))
        flow = (
            self.waves.rates(WAVENUMBERS / sampling.spacing, known)
            if process.push.any()
            else np.zeros((1, 0, 0))
        )
        coriolis = float(self.waves.coriolis(known, None)) if process.turns else 0.0
        return Response(self, process, process.rates(dict(times)), flow, coriolis, sampling.interval)


class Response:
    """A process of unit size, with the flow that it drives. `rates` has one band if all are alike."""

    def __init__(
        self,
        space: ErrorSpace,
        process: ErrorProcess,
        stages: Array,
        flow: Array,
        coriolis: float,
        interval: float,
    ) -> None:
        own, (components, count) = space.places(process), space.places(process).shape
        turning = -coriolis * QUARTER_TURN[:components, :components]
        first = flow.shape[1]
        self.stages, self.interval, size = stages, interval, first + own.size
        self.places = np.array([*space.flow[:first], *own.ravel()])
        self.shown = space.shown[:, self.places]
        rates = np.zeros((len(flow), size, size))
        rates[:, :first, :first], rates[:, :first, first::count] = flow, process.push[:first]
        rates[:, first:, first:] = np.kron(np.eye(components), stages) + np.kron(turning, np.eye(count))
        self.rates = rates - LEAST_DECAY / interval * np.eye(size)
        # The parts of its noise: each component's, and for an oscillation what makes it turn clockwise.
        parts = [np.diag(np.kron(unit, process.driven)) for unit in np.eye(components)]
        parts += [np.kron(QUARTER_TURN, QUARTER_TURN)] * (components == 2 and process.frequency > 0)
        noise = np.pad(parts, ((0, 0), (first, 0), (first, 0))).reshape(len(parts), -1)
        steps, one = self.rates * interval, np.eye(size)
        solved = np.linalg.solve(
            np.kron(steps, one[None]) + np.kron(one[None], steps), -noise.T
        )  # Lyapunov's
        covariances = np.moveaxis(solved, -1, 0).reshape(len(parts), -1, size, size)
        self.covariances = covariances / np.trace(covariances[0, 0, first::count, first::count])
        self._lagged = np.zeros((0, 0, 0))

    def lagged(self, count: int) -> Array:
        """Return (part, band, lag, flow, flow): the covariance of what is read with what was read."""
        if self._lagged.shape[2] != count:
            step = scipy.linalg.expm(self.rates * self.interval)
            ahead = np.broadcast_to(self.shown, (len(step), 1, *self.shown.shape))
            while ahead.shape[1] < count:
                ahead, step = np.concatenate([ahead, ahead @ step[:, None]], axis=1), step @ step
            self._lagged = ahead[:, :count] @ (self.covariances @ self.shown.T)[:, :, None]
        return self._lagged


class ErrorModel:
    """The errors' statistics, for one choice of the unknown numbers.

    Without `pushes`, the processes that push the flow are left out.
    """

    def __init__(self, space: ErrorSpace, scores: Array, sampling: Sampling, pushes: bool = True) -> None:
        self.space, self.sampling = space, sampling
        self.values = dict(
            zip(space.priors, (space.values(scores) * space.units(sampling)).tolist(), strict=True)
        )
        self.parameters = np.array([self.values[name] for name in space.parameters])
        self.responses, self.variances = [], []  # the latter (part, band)
        for number, process in enumerate(space.waves.processes):
            prefix = f"{process.name}."
            own = {
                key.removeprefix(prefix): value
                for key, value in self.values.items()
                if key.startswith(prefix)
            }
            own = {**process.guesses, **own}
            least = QUICKEST * sampling.interval
            times = tuple(
                (key, float(np.hypot(own[key], least))) for key in ("memory", "onset") if key in own
            )
            parameters = tuple(self.parameters.tolist()) if process.feels_parameters else ()
            self.responses.append(space.response(number, times, parameters, sampling))
            bands = matern_shares(own["length"] / sampling.spacing, own["smoothness"])
            bands *= pushes or not process.push.any()
            self.variances.append(own["size"] ** 2 * np.outer(_parts(own), bands))
        self.propagator = lru_cache(maxsize=32)(self._propagator)

    def lagged(self, count: int) -> Array:
        """Return (band, lag, flow, flow) for so many lags, each a time between maps."""
        pairs = zip(self.variances, self.responses, strict=True)
        parts = [own[..., None, None, None] * each.lagged(count) for own, each in pairs]
        return np.concatenate(parts).sum(axis=0)

    @cached_property
    def climate(self) -> Array:
        """(band, field, field): the covariance without any reading."""
        out = np.zeros((len(WAVENUMBERS), *[len(self.space.fields)] * 2))
        for own, each in zip(self.variances, self.responses, strict=True):
            out[:, each.places[:, None], each.places] += (own[..., None, None] * each.covariances).sum(axis=0)
        return out

    @cached_property
    def _rates(self) -> Array:
        space, rates = self.space, np.zeros_like(self.climate)
        flow = space.waves.rates(WAVENUMBERS / self.sampling.spacing, self.values)
        rates[:, np.array(space.flow)[:, None], space.flow] = flow
        for each in self.responses:
            rates[:, each.places[:, None], each.places] = each.rates
        return rates

    def _propagator(self, time: float) -> Array:
        """Return (band, field, field), which carries a wave on for so long."""
        return scipy.linalg.expm(self._rates * time)

    def at_sites(self, states: Array, positions: Array, time: float) -> Array:
        """Carry states (site, field) on, each with its own Coriolis parameter, as the shortest waves."""
        space, out = self.space, np.empty_like(states)
        excess = space.waves.coriolis(self.values, positions) - space.waves.coriolis(self.values, None)
        step = max(TURN_STEP / max(time, 1e-300), np.abs(excess).max(initial=0) / MOST_TURNS)
        steps, nearest = np.unique(np.round(excess / step), return_inverse=True)
        rates = self._rates[-1] + steps[:, None, None] * step * space.turning
        for number, carry in enumerate(at_one_place(scipy.linalg.expm(rates * time), (space.vectors,) * 2)):
            out[nearest == number] = states[nearest == number] @ carry.T
        return out

    @property
    def couplings(self) -> list[tuple[str, str, float]]:
        """How the processes' fields change each other, as `PlaneWaves` has it."""
        return [
            (names[i], names[j], float(each.stages[i, j]))
            for process, each in zip(self.space.waves.processes, self.responses, strict=True)
            for names in process.fields
            for i, j in np.argwhere(each.stages)
        ]


def _parts(own: Mapping[str, float]) -> list[float]:
    """Return the variance that each part of a response has, for a process of unit size."""
    if "divergent" not in own:
        return [1.0]
    along, across = 2 * own["divergent"], 2 * (1 - own["divergent"])
    return [
        along,
        across,
        *([(2 * own["clockwise"] - 1) * np.sqrt(along * across)] if "clockwise" in own else []),
    ]
