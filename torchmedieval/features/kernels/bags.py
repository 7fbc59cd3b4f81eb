"""A sparse matrix whose rows are bags of columns, and its products with a dense one."""

from dataclasses import dataclass, replace

import numpy as np
from numpy import uint64 as u64

from torchmedieval.features.kernels.jit import F32, I8, I64, U32, kernel
from torchmedieval.features.kernels.lanes import prefetch

UNSCALED = np.zeros(0, np.float32)
WIDEST_UNROLLED = 8
CACHED_BYTES = (
    1 << 20
)  # a larger matrix is not in the processor's cache, so its rows are prefetched
LINE_BYTES = 64
CHUNK = u64(256)  # entries summed in float32; a book is one row of millions, and needs float64


@dataclass(frozen=True)
class Bags:
    """Row r holds `values[r]` in each of `columns[offsets[r] : offsets[r + 1]]`.

    In both products, `scale` multiplies each column: [columns].
    """

    columns: U32  # [entries]
    offsets: I64  # [rows + 1]
    values: F32  # [rows]

    def __len__(self) -> int:
        return len(self.values)

    def unweighted(self) -> "Bags":
        return replace(self, values=np.ones_like(self.values))

    def times(self, dense: F32 | I8, scale: F32 = UNSCALED, total: F32 | None = None) -> F32:
        """total + self @ dense: [columns, k] to [rows, k]. It overwrites `total`."""
        dense = np.require(dense, requirements="C")
        total = np.zeros((len(self), dense.shape[1]), np.float32) if total is None else total
        _gather(self.columns, self.offsets, self.values, scale, dense, total, _fixed_width(dense))
        return total

    def add_transposed(self, dense: F32, total: F32, scale: F32 = UNSCALED) -> F32:
        """total += selfᵀ @ dense: [rows, k] into [columns, k]."""
        dense = np.ascontiguousarray(dense)
        _scatter(self.columns, self.offsets, self.values, scale, dense, total, _fixed_width(dense))
        return total


def _fixed_width(dense: np.ndarray) -> tuple[int, ...]:
    """A tuple's length is part of its type, so each small width is compiled with no inner loop."""
    return (0,) * dense.shape[1] if dense.shape[1] <= WIDEST_UNROLLED else ()


@kernel
def _gather(
    columns: U32, offsets: I64, values: F32, scale: F32, dense: F32 | I8, total: F32, fixed: tuple
) -> None:
    width, flat = u64(len(fixed) or dense.shape[1]), dense.ravel()
    last, is_large = u64(len(columns) - 1), flat.nbytes > CACHED_BYTES
    ahead, line = u64(128 if len(fixed) else 8), u64(LINE_BYTES // flat.itemsize)
    sums, part = np.empty(width), np.empty(width, np.float32)
    for row in range(len(values)):
        end = u64(offsets[row + 1])
        for k in range(width):
            sums[k] = 0
        for chunk in range(u64(offsets[row]), end, CHUNK):
            for k in range(width):
                part[k] = 0
            for entry in range(chunk, min(chunk + CHUNK, end)):
                if is_large:
                    coming = u64(columns[min(entry + ahead, last)])
                    for at in range(u64(0), min(width, u64(16) * line), line):
                        prefetch(flat, coming * width + at)
                    if len(scale):
                        prefetch(scale, coming)
                column = u64(columns[entry])
                factor = scale[column] if len(scale) else np.float32(1)
                for k in range(width):
                    part[k] += np.float32(flat[column * width + k]) * factor
            for k in range(width):
                sums[k] += part[k]
        for k in range(width):
            total[row, k] += sums[k] * values[row]


@kernel
def _scatter(
    columns: U32, offsets: I64, values: F32, scale: F32, dense: F32, total: F32, fixed: tuple
) -> None:
    width, flat = u64(len(fixed) or dense.shape[1]), total.ravel()
    last, is_large = u64(len(columns) - 1), len(fixed) and flat.nbytes > CACHED_BYTES
    terms, nonzero = np.empty(width, np.float32), np.empty(width, u64)
    for row in range(len(values)):
        count = u64(0)
        for k in range(width):
            terms[k], nonzero[count] = dense[row, k] * values[row], k
            count += u64(dense[row, k] != 0)
        if count == 0:
            continue
        is_sparse = len(fixed) == 0 and u64(8) * count < width  # as with many classes
        for entry in range(u64(offsets[row]), u64(offsets[row + 1])):
            if is_large:
                prefetch(flat, u64(columns[min(entry + u64(128), last)]) * width)
            column = u64(columns[entry])
            factor = scale[column] if len(scale) else np.float32(1)
            if is_sparse:
                for at in range(count):
                    flat[column * width + nonzero[at]] += terms[nonzero[at]] * factor
            else:
                for k in range(width):
                    flat[column * width + k] += terms[k] * factor
