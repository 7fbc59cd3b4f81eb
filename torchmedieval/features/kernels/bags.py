"""A sparse matrix whose rows are bags of columns, and its product with a dense one."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy import uint64 as u64

from torchmedieval.features.kernels.jit import kernel
from torchmedieval.features.kernels.lanes import prefetch

WIDEST_UNROLLED = 8
CACHED_NUMBERS = 1 << 18
AHEAD = u64(256)  # entries; a hashed column is anywhere in memory, so it is sent for early


@dataclass(frozen=True)
class Bags:
    """Row r holds `values[r]` in each of `columns[offsets[r] : offsets[r + 1]]`."""

    columns: np.ndarray  # uint32
    offsets: np.ndarray  # int64 [rows + 1]
    values: np.ndarray  # float32 [rows]

    def __len__(self) -> int:
        return len(self.values)

    def unweighted(self) -> "Bags":
        return replace(self, values=np.ones_like(self.values))

    def times(self, dense: np.ndarray) -> np.ndarray:
        """self @ dense: [columns, k] to [rows, k]."""
        dense = np.ascontiguousarray(dense)
        return _gather(self.columns, self.offsets, self.values, dense, _fixed_width(dense))

    def add_transposed(self, dense: np.ndarray, total: np.ndarray) -> np.ndarray:
        """total += selfᵀ @ dense: [rows, k] into [columns, k]."""
        dense = np.ascontiguousarray(dense)
        _scatter(self.columns, self.offsets, self.values, dense, total, _fixed_width(dense))
        return total


def _fixed_width(dense: np.ndarray) -> tuple[int, ...]:
    """A tuple's length is part of its type, so each small width is compiled with no inner loop."""
    return (0,) * dense.shape[1] if dense.shape[1] <= WIDEST_UNROLLED else ()


@kernel
def _gather(columns: Any, offsets: Any, values: Any, dense: Any, fixed: Any) -> Any:
    width, flat = u64(len(fixed) or dense.shape[1]), dense.ravel()
    last, is_far = u64(len(columns) - 1), len(flat) > CACHED_NUMBERS
    product = np.empty((len(values), dense.shape[1]), np.float32)
    sums = np.empty(width)  # float64, since a book is one row of millions of terms
    for row in range(len(values)):
        for k in range(width):
            sums[k] = 0
        for entry in range(u64(offsets[row]), u64(offsets[row + 1])):
            if is_far:
                prefetch(flat, u64(columns[min(entry + AHEAD, last)]) * width)
            start = u64(columns[entry]) * width
            for k in range(width):
                sums[k] += flat[start + k]
        for k in range(width):
            product[row, k] = sums[k] * values[row]
    return product


@kernel
def _scatter(columns: Any, offsets: Any, values: Any, dense: Any, total: Any, fixed: Any) -> None:
    width, flat = u64(len(fixed) or dense.shape[1]), total.ravel()
    last, is_far = u64(len(columns) - 1), len(flat) > CACHED_NUMBERS
    terms = np.empty(width, np.float32)
    for row in range(len(values)):
        for k in range(width):
            terms[k] = dense[row, k] * values[row]
        for entry in range(u64(offsets[row]), u64(offsets[row + 1])):
            if is_far:
                prefetch(flat, u64(columns[min(entry + AHEAD, last)]) * width)
            start = u64(columns[entry]) * width
            for k in range(width):
                flat[start + k] += terms[k]
