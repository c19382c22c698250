"""Telling users what is wrong with a `System` of their own, before a run depends on it."""

import traceback
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np

from mpido.arrays import Array
from mpido.models.equations.system import Rate, Step, System

MAX_SIZE = 1_000_000  # entries
TERMS = ("rate", "linear", "bilinear", "step")
NEAR = 0.01  # of the scale: how far from the first guess the trial states lie
ROUNDING = 1e-9


class _Fault(Exception):
    """What a term does wrong, to follow its name."""


def check_system(
    system: System, parameters: Mapping[str, float] | None = None, time: float = 0.0
) -> list[str]:
    """Return a sentence for each fault found, given a typical value of each parameter. Starts no MPI."""
    if faults := list(_declaration_faults(system, parameters or {})):
        return faults
    trial = _Trial(system, parameters or {}, time)
    for name in TERMS:
        if term := getattr(system, name):
            try:
                with np.errstate(all="ignore"):
                    getattr(trial, f"check_{name}")(term)
            except _Fault as fault:
                faults.append(f"{name} {fault}")
    return faults


def _numbers(values: object) -> Array:
    try:
        return np.asarray(values, float)
    except (TypeError, ValueError):
        return np.array(np.nan)


def _initial(system: System, parameters: Mapping[str, float]) -> Array:
    """Raises ValueError for a formula that cannot be worked out."""
    return system.first_guess({name: np.full((1, 1), value) for name, value in parameters.items()}, 1)[0]


def _declaration_faults(system: System, parameters: Mapping[str, float]) -> Iterator[str]:
    terms = {name: getattr(system, name) for name in TERMS}
    if (system.step is None) == all(terms[name] is None for name in TERMS[:-1]):
        yield "give rate, or linear and bilinear, or else step"
    for name, term in terms.items():
        if term is not None and not callable(term):
            yield f"{name} must be a function"
    if not 0 < _numbers(system.time_scale).sum() < np.inf or np.ndim(system.time_scale):
        yield "time_scale must be a positive number"
    try:
        initial, names = _initial(system, parameters), system.variables
    except ValueError as error:
        yield f"initial must hold numbers, or formulas of the parameters: {error}"
        return
    if not (1 <= initial.size <= MAX_SIZE and np.isfinite(initial).all()):
        yield f"initial must hold 1 to {MAX_SIZE:,} finite numbers"
        return
    if isinstance(names, str) or not names or not all(isinstance(n, str) and n.isidentifier() for n in names):
        yield 'variables must be a list of names, such as ["X", "Y"]'
    elif len(set(names)) < len(names) or {"x", "y", "t", "pi"}.intersection(names):
        yield "variables must differ from each other and from x, y, t and pi"
    elif initial.size % len(names):
        yield f"initial has {initial.size} entries, which {len(names)} variables cannot share equally"
    else:
        yield from _place_faults(system, initial.size // len(names))
    for name, bound in (("scale", "above zero"), ("noise", "zero or more")):
        values = _numbers(getattr(system, name))
        signed = values > 0 if name == "scale" else values >= 0
        if values.shape not in ((), (1,), (initial.size,)) or not np.all(signed & np.isfinite(values)):
            yield f"{name} must be one number or {initial.size}, finite and {bound}"


def _place_faults(system: System, length: int) -> Iterator[str]:
    positions = np.arange(length) if system.positions is None else _numbers(system.positions)
    if positions.shape not in ((length,), (length, 1), (length, 2), (length, 3)):
        yield f"positions must have a row of 1 to 3 coordinates for each of a variable's {length} entries"
    elif not np.isfinite(positions).all():
        yield "positions must be finite numbers"
    elif system.periods is not None:
        spans = np.ptp(positions.reshape(length, -1), axis=0)
        if np.array(system.periods, object).shape != spans.shape:
            yield f"periods must be a list of {len(spans)}: a number or None for each coordinate"
        elif not all(
            p is None or 0 < _numbers(p) >= span for p, span in zip(system.periods, spans, strict=True)
        ):
            yield "a period must be above zero, and no shorter than the span of its coordinate"


def _differ(one: Array, other: Array, *sizes: Array) -> bool:
    return bool(np.abs(one - other).max() > ROUNDING * max(np.abs(a).max() for a in (one, other, *sizes)))


class _Trial:
    """A few states near the first guess, each with slightly different parameters."""

    def __init__(self, system: System, parameters: Mapping[str, float], time: float) -> None:
        rows = 4 if system.size == 3 else 3  # not square, so that a transposed result shows
        rng, self.time = np.random.default_rng(0), time
        self.end = time + system.time_scale / 10
        self.steps = _numbers(system.scale) * rng.standard_normal((3, rows, system.size))
        self.states = _initial(system, parameters) + NEAR * self.steps[0]
        factors = 1 + 1e-5 * np.arange(rows)[:, None]
        self.parameters = {name: value * factors for name, value in parameters.items()}

    def _call(self, term: Callable[..., Array], *arguments: object) -> Array:
        try:
            return term(*arguments)
        except Exception as error:
            if isinstance(error, KeyError) and error.args and isinstance(error.args[0], str):
                known = ", ".join(self.parameters) or "none"
                raise _Fault(f"asks for {error}, but the parameters are: {known}") from None
            frame = traceback.extract_tb(error.__traceback__)[:2][-1]
            raise _Fault(
                f"raised {type(error).__name__} at {Path(frame.filename).name}, line {frame.lineno}, "
                f"for states of shape {np.shape(arguments[0])}, one a row: {error}"  # type: ignore[call-overload]
            ) from None

    def _value(self, term: Rate, states: Array, rows: slice = slice(None)) -> Array:
        given, values = states[rows].copy(), {name: v[rows].copy() for name, v in self.parameters.items()}
        result = self._call(term, given, values, self.time)
        intact = [np.array_equal(values.get(name, ()), v[rows]) for name, v in self.parameters.items()]
        if not (np.array_equal(given, states[rows]) and all(intact)):
            raise _Fault("changes its arguments: work on a copy")
        if not isinstance(result, np.ndarray) or result.shape != given.shape:
            found = f"shape {result.shape}" if isinstance(result, np.ndarray) else type(result).__name__
            raise _Fault(f"must return an array shaped like its states, {given.shape}, and gave {found}")
        if result.dtype.kind not in "iu" and result.dtype != np.float64:
            raise _Fault(f"must return real numbers in double precision, and gave {result.dtype}")
        if not np.isfinite(result).all():
            entry = np.argwhere(~np.isfinite(result))[0, 1]
            raise _Fault(f"is not finite near the first guess, in entry {entry}")
        return result

    def check_rate(self, term: Rate) -> None:
        first = self._value(term, self.states)
        kept = first.copy()
        if _differ(kept, self._value(term, self.states)):
            raise _Fault("gives different results for the same states: put random forcing in noise")
        self._value(term, self.states[::-1])
        if not np.array_equal(first, kept):
            raise _Fault("overwrites its last result: return a new array each time")
        alone = np.vstack([self._value(term, self.states, slice(k, k + 1)) for k in range(len(kept))])
        if _differ(kept, alone):
            raise _Fault("mixes the rows, each of which is a state of its own: work along axis=1")

    def check_step(self, step: Step) -> None:
        self.check_rate(lambda states, parameters, time: step(states, parameters, time, self.end))

    def _bends(self, term: Rate) -> bool:
        centre, ahead, behind = (self._value(term, self.states + k * self.steps[1]) for k in (0.0, 2.0, -1.0))
        return _differ(3 * centre, ahead + 2 * behind, ahead)

    def check_linear(self, term: Rate) -> None:
        self.check_rate(term)
        if self._bends(term):
            raise _Fault("is not linear in the state: move the rest to bilinear or rate")

    def check_bilinear(self, term: Callable[[Array, Array], Array]) -> None:
        self.check_rate(lambda states, parameters, time: term(states, states))
        other = self.states + self.steps[2]
        sides: dict[str, Rate] = {
            "first": lambda states, parameters, time: term(states, other.copy()),
            "second": lambda states, parameters, time: term(other.copy(), states),
        }
        for name, side in sides.items():
            if self._bends(side) or _differ(2 * self._value(side, other), self._value(side, 2 * other)):
                raise _Fault(f"is not linear in its {name} argument: move the rest to linear or rate")
