"""Arrow arrays made straight from buffers.

`pa.array`, `to_numpy` and a Python scalar in a compute function all import pandas where it is
installed, which costs more than reading most files.
"""

import io
from collections.abc import Iterable
from itertools import chain, repeat

import numpy as np
import pyarrow as pa


def from_strings(values: Iterable[str], errors: str = "replace") -> pa.Array:
    """Half of a surrogate pair becomes a question mark, unless `errors` is "strict"."""
    data, encoded = io.BytesIO(), map(str.encode, values, repeat("utf-8"), repeat(errors))
    offsets = np.fromiter(chain([0], map(data.write, encoded)), np.int64).cumsum()
    return from_utf8(data.getvalue(), offsets)


def from_utf8(data: bytes | np.ndarray, offsets: np.ndarray) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)


def string_scalar(value: str) -> pa.Scalar:
    return from_strings([value])[0]


def from_numpy(values: np.ndarray) -> pa.Array:
    buffer = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer])


def lists_of(values: pa.Array, lengths: Iterable[int]) -> pa.Array:
    """`values`, cut into lists of these lengths."""
    offsets = np.fromiter(chain([0], lengths), np.int32).cumsum(dtype=np.int32)
    return pa.ListArray.from_arrays(from_numpy(offsets), values)


def to_numpy(values: pa.Array, dtype: type[np.number]) -> np.ndarray:
    """The values of a numeric or boolean array that has no nulls."""
    values = values.cast(pa.from_numpy_dtype(dtype))
    return np.frombuffer(values.buffers()[1] or b"", dtype, values.offset + len(values))[
        values.offset :
    ]
