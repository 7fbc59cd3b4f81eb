"""Two operations on 16 numbers at once, which Numba would otherwise do one by one.

A loop over a word's letters ends where the processor cannot foresee, and that costs more than the
letters do. These always take 16, so their arrays need that much room past the last number in use.
They are written as LLVM's portable vectors, and compile for any processor.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 16


def _address(context: Any, builder: Any, kind: Any, array: Any, at: Any) -> tuple[Any, Any]:
    """Of array[at : at + LANES], and the type of what lies there."""
    vector = ir.VectorType(context.get_data_type(kind.dtype), LANES)
    first = builder.gep(context.make_array(kind)(context, builder, array).data, [at])
    return builder.bitcast(first, vector.as_pointer()), vector


def _load(context: Any, builder: Any, kind: Any, array: Any, at: Any) -> Any:
    address, vector = _address(context, builder, kind, array, at)
    return builder.load(address, align=1, typ=vector)


@intrinsic
def copy_lanes(_: Any, target: Any, to: Any, source: Any, start: Any) -> Any:
    """target[to : to + LANES] = source[start : start + LANES], of one type."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> None:
        address = _address(context, builder, target, *values[:2])[0]
        builder.store(_load(context, builder, source, *values[2:]), address, align=1)

    return types.void(target, types.uint64, source, types.uint64), build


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
