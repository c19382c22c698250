"""Recognising a model written in Python: by its code, by what that refers to, and by what it gives."""

import functools
import hashlib
import itertools
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from mpido.arrays import Array
from mpido.models.equations.system import System
from mpido.randomness import generator

CODE = f"the Python {sys.version_info.major}.{sys.version_info.minor} code's checksum"  # bytecode differs
BEHAVIOUR = "the system's rate at trial states"
TRIALS, DEEPEST = 32, 30
KEYS = " keys"
_NOVELTIES = itertools.count(101)
LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def describe_system(
    system: System, parameters: Mapping[str, float], start: float, end: float, most_rows: int = 10**6
) -> dict[str, Any]:
    """Return what tells a system from any other over a span of time, in any process."""
    terms, times = (
        system.step or (system.rate, system.linear, system.bilinear),
        np.linspace(start, end, TRIALS),
    )
    behaviour = _trial_rates(system, parameters, times, rows=1, size=0.1)
    before = dict(_leaves(terms, "", ()))
    # What calls change, such as a counter, a cache or a work array, is no part of the model. So make some
    # that it has never had.
    novelty = next(_NOVELTIES)
    new_times = times[1:3] - (end - start) / novelty**1.5
    _trial_rates(system, parameters, new_times, rows=min(novelty, most_rows), size=1e3 * novelty)
    after = dict(_leaves(terms, "", ()))
    changed = {place for place in after if before.get(place) != after[place]}
    grown = tuple(f"{place.removesuffix(KEYS)}/" for place in changed if place.endswith(KEYS))
    unchanged = sorted(after.keys() - changed)
    lasting = [(place, after[place]) for place in unchanged if not place.startswith(grown)]
    return {CODE: _digest(repr(lasting).encode()), BEHAVIOUR: behaviour}


def _trial_rates(
    system: System, parameters: Mapping[str, float], times: Array, rows: int, size: float
) -> list[float]:
    rng, sums = generator(0, "trial states"), []
    columns = {name: np.full((rows, 1), value) for name, value in parameters.items()}
    for time in times.tolist():
        shifts, weights = rng.standard_normal((2, rows, system.size))
        states, total = system.first_guess(columns, rows) + size * np.ravel(system.scale) * shifts, 0.0
        with suppress(Exception), np.errstate(all="ignore"):  # the run itself reports a rate that fails
            later = time + system.time_scale / 10
            found = (
                system.step(states, columns, time, later)
                if system.step
                else system.total_rate(states, columns, time)
            )
            total = float(np.sum(weights * found))
        sums.append(total if np.isfinite(total) else 0.0)
    return sums


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _is_users(value: Any) -> bool:
    """Whether a function, a class or a module is not an installed library's. Those go by their names."""
    module = value if isinstance(value, ModuleType) else sys.modules.get(value.__module__)
    is_function = isinstance(value, FunctionType)
    file = value.__code__.co_filename if is_function else getattr(module, "__file__", None)
    if not file:
        return getattr(module, "__name__", "") == "__main__"
    return not file.startswith((*LIBRARIES, "<frozen"))


def _names(code: CodeType) -> set[str]:
    nested = [inner for inner in code.co_consts if isinstance(inner, CodeType)]
    return set(code.co_names).union(*map(_names, nested))


def _referred_to(function: FunctionType) -> dict[str, Any]:
    """Return the variables of a function's closure, and the globals that it names."""
    names, found = _names(function.__code__), {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # one that is not yet set
            found[name] = cell.cell_contents
    found |= {name: function.__globals__[name] for name in names & function.__globals__.keys()}
    for name, module in list(found.items()):
        if isinstance(module, ModuleType) and _is_users(module):
            found |= {f"{name}.{own}": vars(module)[own] for own in names & vars(module).keys()}
    return found


def _without_docstring(function: FunctionType) -> CodeType:
    first, *others = function.__code__.co_consts or (None,)
    return function.__code__.replace(co_consts=(None if first == function.__doc__ else first, *others))


def _parts(value: Any) -> dict[Any, Any] | None:
    """Return what a value is made of, if it is one to look into."""
    if isinstance(value, FunctionType) and _is_users(value):
        itself = {0: _without_docstring(value), 1: value.__defaults__, 2: value.__kwdefaults__}
        return itself | _referred_to(value)
    if isinstance(value, CodeType):
        return {0: value.co_code, 1: value.co_names, 2: value.co_consts}
    if isinstance(value, MethodType):
        return {0: value.__func__, 1: value.__self__}
    if isinstance(value, functools.partial):
        return {0: value.func, 1: value.args, 2: value.keywords}
    if isinstance(value, property):
        return {0: value.fget}
    if isinstance(value, type):
        bases = filter(_is_users, reversed(value.__mro__))
        own = {name: inner for base in bases for name, inner in vars(base).items()}
        return {name: inner for name, inner in own.items() if name == "__call__" or "__" not in name} or None
    if isinstance(value, dict):
        return value
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    if callable(value) and hasattr(value, "__wrapped__"):  # as by numba, a cache or staticmethod
        return {0: value.__wrapped__}
    is_opaque = isinstance(value, FunctionType | ModuleType) or hasattr(value, "__array__")
    if is_opaque or not hasattr(value, "__dict__"):
        return None
    if isinstance(value, SimpleNamespace) or _is_users(type(value)):
        return {0: type(value), **vars(value)}
    # A library's object, such as an interpolator, goes by its own numbers.
    numbers = {name: own for name, own in vars(value).items() if isinstance(own, int | float | np.ndarray)}
    return numbers or None


def _leaves(value: Any, place: str, above: tuple[int, ...]) -> Iterator[tuple[str, str]]:
    """Yield each place that can be reached from a value, with a text that stands for what is there."""
    if id(value) in above or len(above) > DEEPEST:
        return
    if (parts := _parts(value)) is None:
        yield place, _spelt(value)
        return
    if isinstance(value, dict | list):
        yield place + KEYS, _digest(repr(list(parts)).encode())
    for key, part in parts.items():
        yield from _leaves(part, f"{place}/{key}", (*above, id(value)))


def _spelt(value: Any) -> str:
    if isinstance(value, set | frozenset):
        return repr(sorted(map(_spelt, value)))
    if value is None or isinstance(value, int | float | complex | str | bytes | np.generic):
        return repr(value)
    if isinstance(name := getattr(value, "__name__", None), str):
        return name
    if hasattr(value, "__array__") or hasattr(value, "toarray"):
        with suppress(Exception):
            numbers = np.asarray(getattr(value, "values", getattr(value, "data", value)))
            if numbers.dtype != object:
                return _digest(numbers.tobytes())
    return type(value).__qualname__
