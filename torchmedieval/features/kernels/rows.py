"""Vector operations on rows of weights that are at least LANES wide.

The compiler's own loops handle the last few numbers of a row one by one, which for 28 or 113
classes costs more than all the rest. Here the last vector overlaps the one before it instead.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy import uint64 as u64

from torchmedieval.features.kernels.jit import U32, U64
from torchmedieval.features.kernels.lanes import (
    LANES,
    _load,
    _vector,
    intrinsic,
    lanes_above,
    lowest_bit,
)

FLOATS = ir.VectorType(ir.FloatType(), LANES)


def _item(context: Any, builder: Any, kind: Any, array: Any, at: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.load(builder.gep(data, [at]), typ=context.get_data_type(kind.dtype))


def _splat(builder: Any, number: Any) -> Any:
    first = builder.insert_element(FLOATS(ir.Undefined), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


@intrinsic
def sum_lanes(_: Any, total: Any, at: Any, flat: Any, starts: Any, factors: Any, n: Any) -> Any:
    """total[at : at + LANES] = Σᵢ flat[starts[i] + at : …] · factors[i], for i below n."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> None:
        running = cgutils.alloca_once(builder, FLOATS)  # which becomes a register
        builder.store(FLOATS(None), running)
        with cgutils.for_range(builder, values[5]) as loop:
            start = builder.add(_item(context, builder, starts, values[3], loop.index), values[1])
            row = _load(context, builder, flat, values[2], start)
            row = row if row.type == FLOATS else builder.sitofp(row, FLOATS)
            factor = _splat(builder, _item(context, builder, factors, values[4], loop.index))
            builder.store(builder.fadd(builder.load(running), builder.fmul(row, factor)), running)
        address = _vector(context, builder, total, *values[:2])[0]
        builder.store(builder.load(running), address, align=1)

    return types.void(total, types.uint64, flat, starts, factors, types.uint64), build


@intrinsic
def add_row(_: Any, flat: Any, start: Any, terms: Any, factor: Any, width: Any) -> Any:
    """flat[start : start + width] += terms[:width] · factor"""

    def build(context: Any, builder: Any, _: Any, values: Any) -> None:
        factors, step = _splat(builder, values[3]), values[4].type(LANES)

        def sum_at(at: Any) -> tuple[Any, Any]:
            address = _vector(context, builder, flat, values[0], builder.add(values[1], at))[0]
            term = builder.fmul(_load(context, builder, terms, values[2], at), factors)
            return builder.fadd(builder.load(address, align=1, typ=FLOATS), term), address

        last_start = builder.sub(values[4], step)
        last = sum_at(last_start)  # read before the others are written, so nothing is added twice
        with cgutils.for_range_slice(builder, step.type(0), last_start, step) as (at, _):
            builder.store(*sum_at(at), align=1)
        builder.store(*last, align=1)

    return types.void(flat, types.uint64, terms, types.float32, types.uint64), build


@numba.njit(inline="always")
def find_nonzero(bits: U32, start: np.uint64, width: np.uint64, places: U64) -> np.uint64:
    """Write where bits[start : start + width] is not zero into `places`, and return how many."""
    count, whole = u64(0), width - width % u64(LANES)
    for at in range(u64(0), whole, u64(LANES)):
        mask = lanes_above(bits, start + u64(at), 0)
        while mask:
            places[count] = u64(at) + lowest_bit(mask)
            count, mask = count + u64(1), mask & (mask - u64(1))
    for at in range(whole, width):
        places[count] = at
        count += u64(bits[start + u64(at)] != 0)
    return count
