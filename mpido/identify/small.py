"""Compiled algebra for matrices so small that a call to BLAS would cost more than the arithmetic."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from mpido.arrays import Array
from mpido.identify.compiling import compiled_in_place
from mpido.kernels.compiling import LANES

SETTLED = 1e-14
ROWS = 4


@intrinsic
def _tile(typing: Any, a: Any, b: Any, out: Any, row: Any, column: Any) -> Any:
    """Set ROWS by LANES entries of out = a b, as far as they exist, keeping the sums in vector registers.

    The compiler does not find this for loops of eight or so turns, and is then four times slower.
    """
    if b.layout != "C" or out.layout != "C" or {a.dtype, b.dtype, out.dtype} != {types.float64}:
        return None

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        kinds, (i, j) = (a, b, out), arguments[3:]
        arrays = [
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(kinds, arguments, strict=False)
        ]
        rows, columns = cgutils.unpack_tuple(builder, arrays[2].shape)
        vector, alignment = ir.VectorType(ir.DoubleType(), LANES), ir.IntType(32)(8)

        def at(which: int, *index: Any) -> Any:
            return cgutils.get_item_pointer(context, builder, kinds[which], arrays[which], index)

        def repeated(value: Any) -> Any:
            one = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, i.type(0))
            return builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), LANES)(None))

        def masked(name: str, result: Any, *operands: Any) -> Any:
            kind = ir.FunctionType(result, [operand.type for operand in operands])
            function = cgutils.get_or_insert_function(
                builder.module, kind, f"llvm.masked.{name}.v{LANES}f64.p0"
            )
            return builder.call(function, operands)

        lanes = ir.VectorType(j.type, LANES)(list(range(LANES)))
        mask = builder.icmp_signed("<", lanes, repeated(builder.sub(columns, j)))
        wanted = [builder.add(i, i.type(step)) for step in range(ROWS)]
        chosen = [builder.select(builder.icmp_signed("<", one, rows), one, i) for one in wanted]
        sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in chosen]
        with cgutils.for_range(builder, builder.extract_value(arrays[1].shape, 0)) as loop:
            strip = masked("load", vector, at(1, loop.index, j), alignment, mask, vector(None))
            for one, total in zip(chosen, sums, strict=True):
                term = builder.fmul(repeated(builder.load(at(0, one, loop.index))), strip, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        for one, total in zip(chosen, sums, strict=True):
            masked("store", ir.VoidType(), builder.load(total), at(2, one, j), alignment, mask)

    return types.void(a, b, out, types.intp, types.intp), build


@compiled_in_place
def multiply(a: Array, b: Array, out: Array) -> None:
    """Set out = a b. Only `a` may be a transposed view."""
    for i in range(0, out.shape[0], ROWS):
        for j in range(0, out.shape[1], LANES):
            _tile(a, b, out, i, j)


@compiled_in_place
def transpose(a: Array, out: Array) -> None:
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = a[j, i]


@compiled_in_place
def combine(a: Array, weight: float, b: Array, out: Array) -> None:
    """Set out = a + weight b."""
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = a[i, j] + weight * b[i, j]


@compiled_in_place
def advance(old: Array, new: Array, out: Array) -> bool:
    """Set out to the symmetric part of `new`, and say whether that equals `old` to rounding."""
    settled = True
    for i in range(len(new)):
        for j in range(i + 1):
            value = 0.5 * (new[i, j] + new[j, i])
            settled = settled and (value - old[i, j]) ** 2 <= SETTLED**2 * new[i, i] * new[j, j]
            out[i, j] = out[j, i] = value
    return settled


@compiled_in_place
def whiten(matrix: Array, out: Array) -> float:
    """Set out to the inverse of the Cholesky factor, spoiling `matrix`; return log det(matrix) / 2.

    The result is not finite if the matrix is not positive definite.
    """
    size, half_log_det, product = len(matrix), 0.0, 1.0
    for i in range(size):
        for j in range(size):
            out[i, j] = 1.0 if i == j else 0.0
    for k in range(size):  # eliminate below each pivot, and do the same to the identity
        pivot = matrix[k, k]
        inverse, root = 1.0 / pivot, np.sqrt(pivot)
        for i in range(k + 1, size):
            ratio = matrix[i, k] * inverse
            for j in range(k + 1, i + 1):
                matrix[i, j] -= ratio * matrix[j, k]
            for j in range(k + 1):
                out[i, j] -= ratio * out[k, j]
        for j in range(k + 1):
            out[k, j] *= root * inverse
        product *= root
        if not 1e-100 < product < 1e100:
            half_log_det, product = half_log_det + np.log(product), 1.0
    return half_log_det + np.log(product)
