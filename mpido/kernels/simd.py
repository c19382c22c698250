"""A tile of doubles that numba keeps in vector registers.

Left alone, the compiler will not hold a block of sums in registers across a loop, and BLAS spends most of its
time repacking matrices as thin as ours. Positions count doubles from an array's first element and are
unchecked.
"""

import math
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, overload, register_model

from mpido.arrays import Array
from mpido.kernels.compiling import LANES as LANES
from mpido.kernels.compiling import inlined

# Five tiles of sums and one of operands must fit in the register file.
PARTS = LANES // 2
TILE = LANES * PARTS

_DOUBLE, _INDEX = ir.DoubleType(), ir.IntType(32)
_TILE, _PART = ir.VectorType(_DOUBLE, TILE), ir.VectorType(_DOUBLE, LANES)


class TileType(types.Type):
    """numba's name for a tile."""


tile = TileType("tile")


@register_model(TileType)
class _TileModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: TileType) -> None:
        super().__init__(manager, kind, _TILE)


def _aligned(block: Array, shape: tuple[int, ...]) -> Array:
    skip = -block.__array_interface__["data"][0] % 64 // 8
    return block[skip : skip + len(block) - 8].reshape(shape)


def aligned_zeros(*shape: int) -> Array:
    """Return zeros that start on a cache line."""
    return _aligned(np.zeros(math.prod(shape) + 8), shape)


def aligned_empty(*shape: int) -> Array:
    return _aligned(np.empty(math.prod(shape) + 8), shape)


def whole_tiles(count: int, width: int = TILE) -> int:
    """Round up to a multiple of the tile, or of the width of several."""
    return -(-count // width) * width


def _pointer(context: Any, builder: Any, kind: Any, array: Any, position: Any, to: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [position]), to.as_pointer())


def _pick(builder: Any, first: Any, second: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INDEX, len(lanes)), list(lanes)))


def _filled(builder: Any, value: Any) -> Any:
    seeded = builder.insert_element(ir.Constant(_TILE, None), value, _INDEX(0))
    return _pick(builder, seeded, seeded, [0] * TILE)


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    """Return a tile filled with one value."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _filled(builder, arguments[0])

    return tile(types.float64), build


@intrinsic
def splat_at(typing: Any, array: Any, position: Any) -> Any:
    """Return a tile filled with the value at a position."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source = _pointer(context, builder, array, arguments[0], arguments[1], _DOUBLE)
        return _filled(builder, builder.load(source))

    return tile(array, types.intp), build


@intrinsic
def load(typing: Any, array: Any, position: Any) -> Any:
    """Return the tile that starts at a position."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_pointer(context, builder, array, arguments[0], arguments[1], _TILE), align=8)

    return tile(array, types.intp), build


@intrinsic
def store(typing: Any, array: Any, position: Any, value: Any) -> Any:
    """Write a tile at a position."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target = _pointer(context, builder, array, arguments[0], arguments[1], _TILE)
        builder.store(arguments[2], target, align=8)

    return types.void(array, types.intp, tile), build


@intrinsic
def prefetch_line(typing: Any, array: Any, position: Any) -> Any:
    """Ask for a cache line that will soon be needed. Any position is harmless."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target = _pointer(context, builder, array, arguments[0], arguments[1], _DOUBLE)
        kind = ir.FunctionType(ir.VoidType(), [target.type, _INDEX, _INDEX, _INDEX])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(fetch, [target, _INDEX(0), _INDEX(3), _INDEX(1)])  # to read, keep near, as data

    return types.void(array, types.intp), build


@inlined
def prefetch(array: Array, position: int) -> None:
    """Ask for a tile. A processor's own prefetcher loses track of many short runs."""
    for line in range(0, TILE, 8):
        prefetch_line(array, position + line)


@intrinsic
def store_first(typing: Any, array: Any, position: Any, value: Any, count: Any) -> Any:
    """Write so many of a tile's values, or all if it has no more."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target = _pointer(context, builder, array, arguments[0], arguments[1], _TILE)
        lanes = ir.Constant(ir.VectorType(_INDEX, TILE), list(range(TILE)))
        count = builder.insert_element(lanes, builder.trunc(arguments[3], _INDEX), _INDEX(0))
        mask = builder.icmp_signed("<", lanes, _pick(builder, count, count, [0] * TILE))
        kind = ir.FunctionType(ir.VoidType(), [_TILE, target.type, _INDEX, mask.type])
        write = cgutils.get_or_insert_function(builder.module, kind, f"llvm.masked.store.v{TILE}f64.p0")
        is_whole = builder.icmp_signed(">=", arguments[3], arguments[3].type(TILE))
        with builder.if_else(is_whole, likely=True) as (whole, part):
            with whole:
                builder.store(arguments[2], target, align=8)
            with part:  # slow without AVX-512
                builder.call(write, [arguments[2], target, _INDEX(8), mask])

    return types.void(array, types.intp, tile, types.intp), build


@intrinsic
def mirrored(typing: Any, value: Any) -> Any:
    """Return a tile in reverse order."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _pick(builder, arguments[0], arguments[0], range(TILE)[::-1])

    return tile(tile), build


@intrinsic
def larger(typing: Any, left: Any, right: Any) -> Any:
    """Return the greater of two tiles, lane by lane."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments), *arguments)

    return tile(tile, tile), build


@intrinsic
def load_parts(typing: Any, array: Any, position: Any, stride: Any, last: Any) -> Any:
    """Return a tile whose part p holds the LANES values at position + min(p, last) * stride."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data, start, step, cap = arguments
        parts = []
        for part in map(start.type, range(PARTS)):
            row = builder.select(builder.icmp_signed("<", part, cap), part, cap)
            at = builder.add(start, builder.mul(row, step))
            parts.append(builder.load(_pointer(context, builder, array, data, at, _PART), align=8))
        while len(parts) > 1:
            lanes = range(2 * parts[0].type.count)
            parts = [_pick(builder, a, b, lanes) for a, b in zip(parts[::2], parts[1::2], strict=True)]
        return parts[0]

    return tile(array, types.intp, types.intp, types.intp), build


@intrinsic
def part_sums(typing: Any, value: Any) -> Any:
    """Return the sum of each part of a tile."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums = arguments[0]
        while (count := sums.type.count) > PARTS:
            sums = builder.fadd(*(_pick(builder, sums, sums, range(first, count, 2)) for first in (0, 1)))
        return cgutils.pack_array(builder, [builder.extract_element(sums, _INDEX(p)) for p in range(PARTS)])

    return types.UniTuple(types.float64, PARTS)(tile), build


def _define(operations: list[Any], instruction: str) -> None:
    @intrinsic
    def combine(typing: Any, left: Any, right: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments, flags=("contract",))

        return tile(tile, tile), build

    def choose(left: Any, right: Any) -> Any:
        return (lambda left, right: combine(left, right)) if left == right == tile else None

    for operation in operations:
        overload(operation, strict=False, jit_options={"forceinline": True})(choose)


_define([operator.add, operator.iadd], "fadd")
_define([operator.sub, operator.isub], "fsub")
_define([operator.mul, operator.imul], "fmul")
