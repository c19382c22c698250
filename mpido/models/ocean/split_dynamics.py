"""An ocean whose gravity waves are stepped implicitly, and so do not bound its step."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg import expm

from mpido.arrays import Array
from mpido.discretisation.compiled import PolynomialTerms
from mpido.discretisation.grid_dynamics import TURN_PER_STEP, GridDynamics
from mpido.discretisation.terms import Equations, Linear, Term
from mpido.dynamics.interface import Batch
from mpido.dynamics.runge_kutta import STABLE_RADIUS
from mpido.dynamics.stepping import STEPS_PER_REVIEW
from mpido.models.ocean.basin import Basin, reciprocal
from mpido.models.ocean.dynamics import OceanDynamics
from mpido.models.ocean.gravity_waves import GravityWaves
from mpido.models.ocean.model import OceanModel
from mpido.models.ocean.rhythms import Rhythm, probes
from mpido.models.ocean.settings import Wind
from mpido.models.ocean.side_levels import SideLevel

RUNGS = 8  # lengths of step between one and its double. Each takes a solver of its own.
SEICHE_TURN = 0.5  # radians a step
SHALLOW = 200  # times as long as deep, from which a wind tilts a basin by millimetres
MOST_SWELL = 0.6  # the sea level over the depth, up to which its part in the waves may be explicit
UNEVEN = np.linspace(0, 1, 256) ** 0.8  # so that no period is missed


def _rates_among(names: list[str], terms: Sequence[Term]) -> Array:
    """Return the matrix by which aloof fields feed each other."""
    rates = np.zeros((len(names), len(names)))
    for term in terms:
        if isinstance(term, Linear) and term.into in names:
            for (name, *_), weight in term.stencil.weights.items():
                rates[names.index(term.into), names.index(name)] += weight
    return rates


class SplitOceanDynamics(OceanDynamics):
    """Its steps follow the flow and the forcing, and the waves that a user is sure to want.

    Those are the waves of the initial state, for as long as they last, and the slowest seiche under a wind.
    """

    split = True

    def __init__(
        self,
        model: OceanModel,
        basin: Basin,
        equations: Equations,
        waves: GravityWaves,
        side_levels: Sequence[SideLevel],
    ) -> None:
        fields = sorted(equations.fields, key=lambda field: field.aloof)
        super().__init__(model, basin, replace(equations, fields=fields), None, side_levels)
        aloof = [field.name for field in fields if field.aloof]
        fast = [term for term in equations.terms if isinstance(term, Linear) and term.fast]
        slow = [term for term in equations.terms if not (isinstance(term, Linear) and term.fast)]
        count = len(fields) - len(aloof)
        self.fast, self.slow = (PolynomialTerms(self.layout, terms, count=count) for terms in (fast, slow))
        names, taps = list(self.layout.fields), (tap for term in fast for tap in term.stencil.weights)
        self._fast_reads = frozenset((names.index(name), i, j) for name, i, j in taps)
        self.waves, self.stepped = waves, count * self.grid.size
        self._nothing, self._drift_rates = self.zeros(0), _rates_among(aloof, slow)
        self._explicit_step = STABLE_RADIUS / self.grid.communicator.max(sum(equations.waves))
        whole = waves.basin
        self._per_depth = self.grid.owned * reciprocal(whole.depth) * whole.mean_depth / waves.wave_depth

        ocean, comm = model.ocean, self.grid.comm
        known = comm.bcast(probes(model) if comm.rank == 0 else None)
        self._rhythms = [Rhythm(formula, known) for formula in ocean.given_formulas if "t" in formula.names]
        self._longest, length = TURN_PER_STEP * self.time_scale, max(model.domain.size)
        self._echo = 2 * length / math.sqrt(model.gravity * whole.mean_depth)  # for which forced waves stay
        has_wind = ocean.wind != Wind() or any(own.kind == "stress" for own in ocean.random.values())
        if has_wind and length > SHALLOW * waves.wave_depth:
            seiche = math.pi * math.sqrt(model.gravity * whole.mean_depth) / length
            self._longest = min(self._longest, SEICHE_TURN / seiche)

        typical = np.array([[model.typical_parameters[name] for name in self.parameters]])
        start = Batch(self.first_guess(typical, 0.0), typical)
        self._first_size = self._size(start.fields)
        self._first_pace = self._pace(start, 0.0) if self._first_size else 0.0

    def _zeros_like(self, batch: Batch) -> Array:
        if len(self._nothing) < len(batch.fields):
            self._nothing = self.zeros(len(batch.fields))
        return self._nothing[: len(batch.fields)]

    def slow_rate(self, batch: Batch, time: float, out: Array) -> None:
        self.slow.euler_step(self._zeros_like(batch), batch, 1.0, out)
        for term in self.pointwise:
            term.add(batch, time, 1.0, out)
        for forcing in (forcing for forcing in self.forcings if not forcing.term.fast):
            forcing.add(batch, time, 1.0, out)
        self._add_others(batch, time, 1.0, out)

    def constrain_for_fast_rate(self, batch: Batch, time: float) -> None:
        """No point's value is given, and the waves read a sixth of the ghosts."""
        self.grid.exchange(batch.fields, self._fast_reads)

    def fast_rate(self, batch: Batch, time: float, step: float, out: Array) -> None:
        self.fast.euler_step(self._zeros_like(batch), Batch(batch.fields, batch.parameters), 1.0, out)
        for forcing in (forcing for forcing in self.forcings if forcing.term.fast):
            forcing.add(batch, time, 1.0, out)
        self.waves.solve(self.layout, out, step)

    def drift(self, batch: Batch, step: float) -> None:
        if count := len(self._drift_rates):
            fields = batch.fields.reshape(len(batch.fields), -1, self.grid.size)[:, -count:]
            fields[:] = expm(step * self._drift_rates) @ fields

    def _size(self, rows: Array) -> float:
        """Return the root of the energy of a row's currents and sea level."""
        waves = slice(3 * self.grid.size)
        squares = np.array([rows[0, waves] ** 2 @ self.space.weights[waves]])
        return math.sqrt(self.grid.communicator.sum(squares)[0])

    def _pace(self, batch: Batch, time: float) -> float:
        """Return how fast the first row changes, against its size now or at the start if that is more."""
        first, rate = Batch(batch.fields[:1], batch.parameters[:1]), self.zeros(1)
        self.euler_step(self._zeros_like(first), first, time, 1.0, rate)
        return self._size(rate) / max(self._size(first.fields), self._first_size)

    def stable_step(self, batch: Batch, time: float) -> float:
        flow_step = min(GridDynamics.stable_step(self, batch, time), self._longest)
        lately = time - self._echo + (self._echo + STEPS_PER_REVIEW * flow_step) * UNEVEN
        paces = [rhythm.frequency(lately) for rhythm in self._rhythms]
        if self._first_pace * flow_step > TURN_PER_STEP:
            paces.append(min(self._first_pace, self._pace(batch, time)))
        pace = max(paces, default=0.0)
        if self.model.ocean.advection:
            swell = batch.largest(batch.fields[:, self.layout.whole("eta")]) * self._per_depth
            if self.grid.communicator.max(float(swell.max())) > MOST_SWELL:
                pace = math.inf
        step = min(flow_step, max(TURN_PER_STEP / pace, self._explicit_step)) if pace else flow_step
        return 2 ** (math.floor(RUNGS * math.log2(step)) / RUNGS) if step > 0 else 0.0
