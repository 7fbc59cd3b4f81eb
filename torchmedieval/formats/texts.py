"""Texts as the fast path wants them: UTF-8 bytes in an Arrow array, a few megabytes at a time."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from torchmedieval.errors import InputError
from torchmedieval.formats.arrays import from_strings
from torchmedieval.system.parallel import thread_count

BATCH_BYTES, SMALLEST_BATCH_BYTES = 4 << 20, 256 << 10
ROW_BYTES = 16  # even an empty text takes some room
FEW_TEXTS, SAMPLE_STEP = 5000, 17  # a prime, so as not to fall in with a pattern among the texts


def utf8_buffers(texts: pa.Array | pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray]:
    """The bytes of a large_string array, and where each text starts: [texts + 1], from 0."""
    if isinstance(texts, pa.ChunkedArray):
        texts = texts.chunk(0) if texts.num_chunks == 1 else texts.combine_chunks()
    _, bounds_buffer, data_buffer = texts.buffers()
    bounds = np.frombuffer(bounds_buffer, np.int64, len(texts) + 1, 8 * texts.offset)
    data = np.frombuffer(data_buffer or b"", np.uint8)[bounds[0] : bounds[-1]]
    data.flags.writeable = False  # or Numba compiles the scanner twice
    return data, bounds - bounds[0]


def row_sizes(table: pa.Table) -> np.ndarray:
    """In bytes: of each row's text or, in a table without texts, of its numbers."""
    if "text" not in table.column_names:
        return np.full(len(table), 8 * table.num_columns)
    sizes = [np.diff(utf8_buffers(chunk)[1]) for chunk in table["text"].chunks if len(chunk)]
    return np.concatenate([np.zeros(0, np.int64), *sizes])


def batch_slices(sizes: np.ndarray, batch_bytes: int = BATCH_BYTES) -> list[slice]:
    """Cut rows of these sizes into runs of about equal size, none much above `batch_bytes`."""
    ends = np.cumsum(sizes + ROW_BYTES)
    total = int(ends[-1]) if len(ends) else 0
    count = -(-total // batch_bytes)
    cuts = np.searchsorted(ends, np.arange(1, count) * (total / max(count, 1)), side="right")
    return [slice(*pair) for pair in pairwise(sorted({0, *cuts.tolist(), len(sizes)}))]


def as_batches(inputs: Any, numeric_columns: Sequence[str] = ()) -> Iterator[pa.Table]:
    """Any sequence of strings, or a data frame, as tables with a `text` column.

    A data frame may hold the model's `numeric_columns` beside its texts, or in their place.
    """
    return map(*plan_batches(inputs, numeric_columns))


def plan_batches(
    inputs: Any, numeric_columns: Sequence[str] = ()
) -> tuple[Callable[[slice], pa.Table], list[slice]]:
    """How to make a batch of some rows, on any thread; and the rows of each batch."""
    if isinstance(inputs, str | bytes):
        raise InputError("expected a sequence of texts, got one string: pass [text]")
    if not isinstance(inputs, list | tuple):
        table = _as_table(inputs, numeric_columns)
        if table is not None:
            return table.__getitem__, _for_threads(row_sizes(table))
        inputs = list(inputs)

    def encode(rows: slice) -> pa.Table:
        try:
            return pa.Table.from_arrays([from_strings(inputs[rows])], ["text"])
        except TypeError:
            raise _not_a_string(inputs) from None

    if len(inputs) == 1:
        return encode, [slice(1)]
    step = SAMPLE_STEP if len(inputs) > FEW_TEXTS else 1  # to measure all would hold up the threads
    try:
        sizes = np.fromiter(map(len, inputs[::step]), int)
    except TypeError:
        raise _not_a_string(inputs) from None
    return encode, _for_threads(sizes.repeat(step)[: len(inputs)])


def _not_a_string(values: Sequence[Any]) -> InputError:
    row, value = next(pair for pair in enumerate(values) if not isinstance(pair[1], str))
    return InputError(f"text {row} is {value!r:.40}, not a string")


def _for_threads(sizes: np.ndarray) -> list[slice]:
    """As many batches for each thread, so that none idles at the end."""
    total, threads = int((sizes + ROW_BYTES).sum()), thread_count()
    rounds = -(-total // (threads * BATCH_BYTES)) or 1
    return batch_slices(sizes, max(total // (threads * rounds) + 1, SMALLEST_BATCH_BYTES))


def _as_table(inputs: Any, numeric_columns: Sequence[str]) -> pa.Table | None:
    """The columns that we use, if the input is Arrow or can hand itself over as Arrow."""
    if not (isinstance(inputs, pa.Array | dict) or hasattr(inputs, "__arrow_c_stream__")):
        return None
    if len(inputs) == 0:
        return None
    types = {"text": pa.large_string()} | dict.fromkeys(numeric_columns, pa.float64())
    try:
        if isinstance(inputs, dict) or hasattr(inputs, "columns"):
            names = list(getattr(inputs, "column_names", getattr(inputs, "columns", inputs)))
            if not (wanted := [name for name in names if name in types]):
                raise InputError(f"no column 'text'; the columns are {', '.join(map(str, names))}")
            given = pa.table({name: inputs[name] for name in wanted})
        else:
            column = inputs if isinstance(inputs, pa.Array) else pa.chunked_array(inputs)
            given = pa.table({"text": column})
        if "text" in given.column_names and pa.types.is_primitive(kind := given["text"].type):
            raise InputError(f"expected texts, got values of type {kind}")
        columns = {name: given[name].cast(types[name]) for name in given.column_names}
    except pa.ArrowException as error:
        raise InputError(f"expected texts: {error}") from None
    for name, column in columns.items():
        if name != "text" or column.null_count:
            good = (
                column.is_valid().to_numpy() if name == "text" else np.isfinite(column.to_numpy())
            )
            if not good.all():
                raise InputError(f"{name} {good.argmin()} is missing")
    return pa.table(columns)
