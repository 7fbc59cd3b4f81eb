"""SIMD operations, popcount and prefetch, which Numba lacks, as portable LLVM code.

A loop over a word's letters ends with a mispredicted branch, which costs more than the letters do.
The `lanes` operations always take 16 numbers at once instead, so their arrays need that much
padding past the last number in use. Their arguments are Numba's types and LLVM's values, not data.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

LANES = 16
intrinsic: Any = extending.intrinsic  # callers do not pass the first argument


def _vector(context: Any, builder: Any, kind: Any, array: Any, at: Any) -> tuple[Any, Any]:
    """The address of array[at : at + LANES], and the type of what lies there."""
    vector = ir.VectorType(context.get_data_type(kind.dtype), LANES)
    first = builder.gep(context.make_array(kind)(context, builder, array).data, [at])
    return builder.bitcast(first, vector.as_pointer()), vector


def _load(context: Any, builder: Any, kind: Any, array: Any, at: Any) -> Any:
    address, vector = _vector(context, builder, kind, array, at)
    return builder.load(address, align=1, typ=vector)


@intrinsic
def copy_lanes(_: Any, target: Any, to: Any, source: Any, start: Any) -> Any:
    """target[to : to + LANES] = source[start : start + LANES], unsigned and no narrower."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> None:
        address, vector = _vector(context, builder, target, *values[:2])
        loaded = _load(context, builder, source, *values[2:])
        builder.store(builder.zext(loaded, vector), address, align=1)

    return types.void(target, types.uint64, source, types.uint64), build


@intrinsic
def lanes_above(_: Any, array: Any, start: Any, bound: Any) -> Any:
    """Bit n says whether array[start + n] > bound."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        loaded = _load(context, builder, array, *values[:2])
        above = builder.icmp_unsigned(">", loaded, loaded.type([bound.literal_value] * LANES))
        return builder.zext(builder.bitcast(above, ir.IntType(LANES)), ir.IntType(64))

    is_constant = isinstance(bound, types.IntegerLiteral)  # if not, Numba asks again
    return (types.uint64(array, types.uint64, bound), build) if is_constant else None


@intrinsic
def dot_lanes(_: Any, narrow: Any, start: Any, wide: Any, at: Any) -> Any:
    """narrow[start : start + LANES] @ wide[at : at + LANES]: uint32 by uint64, modulo 2⁶⁴."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        right = _load(context, builder, wide, *values[2:])
        left = builder.zext(_load(context, builder, narrow, *values[:2]), right.type)
        signature = ir.FunctionType(right.type.element, [right.type])
        name = f"llvm.vector.reduce.add.v{LANES}i64"
        total = cgutils.get_or_insert_function(builder.module, signature, name)
        return builder.call(total, [builder.mul(left, right)])

    return types.uint64(narrow, types.uint64, wide, types.uint64), build


@intrinsic
def count_bits(_: Any, bits: Any) -> Any:
    return types.uint64(bits), lambda context, builder, _, values: builder.ctpop(values[0])


@numba.njit(inline="always")
def lowest_bit(bits: np.uint64) -> np.uint64:
    return count_bits(~bits & (bits - np.uint64(1)))


@intrinsic
def prefetch(_: Any, array: Any, at: Any) -> Any:
    """Start to fetch array[at] from memory, and go on without waiting for it."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> None:
        address, number = _vector(context, builder, array, *values)[0], ir.IntType(32)
        address = builder.bitcast(address, cgutils.voidptr_t)
        signature = ir.FunctionType(ir.VoidType(), [address.type, number, number, number])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        builder.call(function, [address, number(0), number(3), number(1)])  # read, keep, data

    return types.void(array, types.uint64), build
