"""The linear and bilinear terms of members, as one loop that is written for a model's own stencils.

With the taps known, equal weights are applied once, shared values are loaded once, and each flux is formed
in registers wherever it is needed. The loop goes straight to LLVM, which compiles it in a few hundredths of
a second.
"""

import ctypes
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, NamedTuple

from llvmlite import binding, ir
from numba.core.cgutils import for_range, for_range_slice

from mpido.arrays import Array
from mpido.kernels.compiling import CPU_FEATURES, CPU_NAME, LANES, check_contiguous
from mpido.kernels.fluxes import Program
from mpido.kernels.simd import TILE
from mpido.kernels.taps import GROUP, Taps

SPAN = 4096  # points that all members pass before the next, so that the weights stay in cache
_DOUBLE, _INDEX = ir.DoubleType(), ir.IntType(64)
_VECTOR = ir.VectorType(_DOUBLE, LANES)
Scaled = tuple[float, Any]  # a known number, times a vector


class Arguments(NamedTuple):
    """The loop's. Up to `places` they are addresses."""

    start: Any
    rows: Any
    out: Any
    factors: Any  # the tables of the weights that vary
    linear: Any
    divergence: Any
    masses: Any  # the palette's values, and its starts
    mass_starts: Any
    places: Any
    start_pitch: Any
    rows_pitch: Any
    out_pitch: Any
    members: Any
    step: Any


class _Algebra:
    """Writes vector arithmetic, and nothing twice."""

    def __init__(self, builder: Any) -> None:
        self.builder = builder
        self.load, self.combine = cache(self._load), cache(self._combine)

    def address(self, first: Any, offset: int) -> Any:
        return self.builder.bitcast(self.builder.gep(first, [_INDEX(offset)]), _VECTOR.as_pointer())

    def _load(self, first: Any, offset: int) -> Any:
        return self.builder.load(self.address(first, offset), align=8)

    def _combine(self, instruction: str, a: Any, b: Any) -> Any:
        return getattr(self.builder, instruction)(a, b, flags=("contract",))

    def add_multiple(self, total: Any, weight: Any, vector: Any) -> Any:
        return self.combine("fadd", total, self.combine("fmul", weight, vector))

    def _signed_sum(self, terms: list[Scaled]) -> Scaled:
        if len(terms) == 1:
            return terms[0]
        (one, a), (other, b) = map(self._signed_sum, (terms[: len(terms) // 2], terms[len(terms) // 2 :]))
        return one, self.combine("fadd" if one == other else "fsub", a, b)

    def total(self, terms: list[Scaled]) -> Scaled:
        sizes = dict.fromkeys(abs(weight) for weight, _ in terms)
        sums = [self._signed_sum([term for term in terms if abs(term[0]) == size]) for size in sizes]
        scale, total = sums[0] if sums else (1.0, _VECTOR(None))
        for weight, vector in sums[1:]:
            total = self.add_multiple(total, _VECTOR([weight / scale] * LANES), vector)
        return scale, total

    def terms(
        self, taps: Taps, stencil: int, value_at: Callable[[int], Scaled], table: Any, shift: int = 0
    ) -> list[Scaled]:
        """Return what each tap adds to a stencil, `shift` points away."""
        terms = []
        for tap in range(taps.starts[stencil], taps.starts[stencil + 1]):
            scale, vector = value_at(int(taps.offsets[tap]) + shift)
            if tap >= taps.varying[stencil]:
                weights = self.load(table, int(taps.tables[tap]) + shift)
                terms.append((scale, self.combine("fmul", weights, vector)))
            elif taps.weights[tap]:
                terms.append((scale * float(taps.weights[tap]), vector))
        return terms


def _write_vector(builder: Any, program: Program, given: Arguments, point: Any, place: Any) -> None:
    """Update a vector of each field, so far into a member's run. Its varying weights are at `place`."""
    algebra, masses = _Algebra(builder), program.inverse_mass.starts
    start, rows, out, factors = (builder.gep(own, [point]) for own in given[:4])
    linear, divergence = (builder.gep(own, [place]) for own in (given.linear, given.divergence))

    def value_at(offset: int) -> Scaled:
        return 1.0, algebra.load(rows, program.first + offset)

    def flux_at(offset: int) -> Scaled:
        flux = round(offset / program.window)
        shift, table = offset - flux * program.window, builder.gep(factors, [_INDEX(program.first)])
        (one, left), (other, right) = (
            algebra.total(algebra.terms(program.factors, factor, value_at, table, shift))
            for factor in (2 * flux, 2 * flux + 1)
        )
        return one * other, algebra.combine("fmul", left, right)

    tile = builder.gep(given.mass_starts, [builder.udiv(point, _INDEX(TILE))])
    in_tile, updated = builder.gep(given.masses, [builder.urem(point, _INDEX(TILE))]), {}
    for field in range(len(masses)):
        terms = algebra.terms(program.linear, field, value_at, linear)
        scale, rate = algebra.total(terms + algebra.terms(program.divergence, field, flux_at, divergence))
        kind = builder.load(builder.gep(tile, [_INDEX(field * masses.shape[1])]))
        step = algebra.combine("fmul", given.step, _VECTOR([scale] * LANES))
        gain = algebra.combine("fmul", step, algebra.load(builder.gep(in_tile, [kind]), 0))
        offset = program.first + field * program.size
        updated[offset] = algebra.add_multiple(algebra.load(start, offset), gain, rate)
    for offset, vector in updated.items():
        builder.store(vector, algebra.address(out, offset), align=8)


def _write_land(builder: Any, program: Program, given: Arguments, point: Any) -> None:
    algebra, start, out = (
        _Algebra(builder),
        builder.gep(given.start, [point]),
        builder.gep(given.out, [point]),
    )
    for field in range(len(program.inverse_mass.starts)):
        offset = program.first + field * program.size
        builder.store(algebra.load(start, offset), algebra.address(out, offset), align=8)


def _write_group(builder: Any, program: Program, given: Arguments, first: Any) -> None:
    place = builder.load(builder.gep(given.places, [builder.udiv(first, _INDEX(GROUP))]))
    vectors = _INDEX(0), _INDEX(GROUP), _INDEX(LANES)
    with builder.if_else(builder.icmp_signed(">=", place, _INDEX(0)), likely=True) as (water, land):
        with water, for_range_slice(builder, *vectors) as (at, _):
            _write_vector(builder, program, given, builder.add(first, at), builder.add(place, at))
        with land, for_range_slice(builder, *vectors) as (at, _):
            _write_land(builder, program, given, builder.add(first, at))


def _source(program: Program) -> str:
    module, end = ir.Module(), _INDEX(program.points)
    kinds = [*[_DOUBLE.as_pointer()] * 7, *[_INDEX.as_pointer()] * 2, *[_INDEX] * 4, _DOUBLE]
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), kinds), "euler_step")
    builder, given, steps = (
        ir.IRBuilder(function.append_basic_block()),
        Arguments(*function.args),
        _VECTOR(None),
    )
    for lane in range(LANES):
        steps = builder.insert_element(steps, given.step, _INDEX(lane))
    with for_range_slice(builder, _INDEX(0), end, _INDEX(SPAN)) as (first, _):
        last = builder.add(first, _INDEX(SPAN))
        last = builder.select(builder.icmp_signed("<", last, end), last, end)
        with for_range(builder, given.members) as member:
            own = {
                name: builder.gep(
                    getattr(given, name), [builder.mul(member.index, getattr(given, f"{name}_pitch"))]
                )
                for name in ("start", "rows", "out")
            }
            with for_range_slice(builder, first, last, _INDEX(GROUP)) as (point, _):
                _write_group(builder, program, given._replace(step=steps, **own), point)
    builder.ret_void()
    return str(module)


@lru_cache
def _compiled(source: str) -> Any:
    """Return the engine that holds a loop's machine code."""
    target = binding.Target.from_triple(binding.get_process_triple())
    machine = target.create_target_machine(cpu=CPU_NAME, features=CPU_FEATURES, jit=True)
    engine = binding.create_mcjit_compiler(binding.parse_assembly(source), machine)
    engine.finalize_object()
    return engine


class MemberPass:
    def __init__(self, program: Program) -> None:
        self._engine, self._program = _compiled(_source(program)), program  # which own what is pointed to
        prototype = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 9, *[ctypes.c_int64] * 4, ctypes.c_double)
        self._loop = prototype(self._engine.get_function_address("euler_step"))
        weights = (taps.coefficients for taps in (program.factors, program.linear, program.divergence))
        tables = *weights, program.inverse_mass.values, program.inverse_mass.starts, program.places
        self._tables = [table.ctypes.data for table in tables]

    def euler_step(self, start: Array, rows: Array, step: float, out: Array) -> None:
        """out = start + step * rate(rows). `out` may be `start`."""
        arrays = start, rows, out
        check_contiguous(arrays)
        pitches = start.shape[1], rows.shape[1], out.shape[1]
        self._loop(*[own.ctypes.data for own in arrays], *self._tables, *pitches, len(rows), step)
