"""The two kinds of shard. Each is read in pieces, and written again in the form that it had.

`pieces` and `writing` go through a file in order. The other methods handle one piece, on any
thread. Pieces depend on the input alone, so the output is the same on any number of cores.
"""

import bz2
import codecs
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain
from typing import IO, Any

import numpy as np
import pyarrow as pa

from torchmedieval.errors import InputError
from torchmedieval.filtering.folder import Draft
from torchmedieval.filtering.places import failures_at, one_line
from torchmedieval.formats import Columns, jsonl, parquet, streams
from torchmedieval.formats.arrays import from_numpy
from torchmedieval.formats.columns import matches
from torchmedieval.formats.detect import HEAD_BYTES, text_format
from torchmedieval.formats.records import Parsed
from torchmedieval.formats.streams import Block, CutShort
from torchmedieval.reports import rows

# gzip's usual level 6 would take three times as long, for 8% less.
LEVELS = {"gzip": 3, "zstd": 3}
PARQUET_CODECS = {"UNCOMPRESSED": "none"} | {c: c for c in ("GZIP", "ZSTD", "BROTLI", "LZ4")}
ROW_GROUP_BYTES = 32 << 20


class NotAShard(InputError):
    """A file of another kind, as opposed to a damaged one."""


class JsonLines:
    def __init__(self, file: IO[bytes], head: bytes, name: str, columns: Columns) -> None:
        self.compression, self._file = streams.compression_of(head), file
        size = streams.BLOCK_BYTES
        chunks = (
            streams.decompressed(streams.Rewound(head, file), self.compression, name, size)
            if self.compression
            else streams.plain(head, file, size)
        )
        blocks = streams.line_blocks(chunks, name)
        first = next(blocks, Block(b"", name))
        try:
            kind = text_format(first.data[:HEAD_BYTES].removeprefix(codecs.BOM_UTF8), name, columns)
        except InputError:
            kind = None
        self.is_empty = not first.data or first.data.isspace()
        if kind is None or (kind != "jsonl" and not self.is_empty):
            raise NotAShard(f"{name}: neither Parquet nor JSON Lines in UTF-8")
        self.columns = jsonl.check_columns(first, columns)
        self.pieces = chain(iter([first]), blocks)  # as an iterator, the list lets go of it

    def share_read(self, size: int) -> float:
        return self._file.tell() / max(size, 1)

    def parse(self, block: Block) -> Parsed:
        return jsonl.parse_block(block, self.columns)

    def select(self, block: Block, lines: np.ndarray) -> bytes | pa.Buffer:
        offsets = streams.line_offsets(block.data)
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(block.data)]
        every = pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)
        size = int((offsets[lines + 1] - offsets[lines]).sum())
        return self._compress(every.take(from_numpy(lines)).buffers()[2][:size]) if size else b""

    def scores(self, columns: rows.OutputColumns, classes: np.ndarray) -> bytes | pa.Buffer:
        return self._compress(rows.json_lines(columns))

    def originals(self, block: Block, lines: list[int]) -> Iterator[dict[str, Any]]:
        every = block.data.split(b"\n")
        for line in lines:
            content = every[line].decode(errors="backslashreplace")
            yield {"line": block.first_line + line, "content": content}

    @contextmanager
    def writing(self, draft: Draft) -> Iterator[Callable[[Any], object]]:
        yield draft.write
        if not draft.size:  # no bytes at all would not be a gzip file
            draft.write(self._compress(b""))

    def _compress(self, data: bytes | pa.Buffer) -> bytes | pa.Buffer:
        """As a gzip member, zstd frame or bzip2 stream of its own; in a row, they are one file."""
        if self.compression == "bz2":
            return bz2.compress(data)
        if self.compression:
            return pa.Codec(self.compression, LEVELS[self.compression]).compress(data)
        return data


@dataclass(frozen=True)
class Rows:
    batch: pa.RecordBatch
    first: int


class Parquet:
    def __init__(self, file: IO[bytes], name: str, columns: Columns, whole: bool) -> None:
        import pyarrow.parquet

        self._name, self._row = name, 1
        with self._damage():
            self._file = pyarrow.parquet.ParquetFile(
                file, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
            )
            schema = self._file.schema_arrow
        self.columns = parquet.check_columns(schema, columns, name)
        self.is_empty = not self._file.metadata.num_rows
        known = list(parquet.leaf_names(list(schema)))
        wanted = [leaf for s in set(self.columns.sources().values()) for leaf in matches(s, known)]
        self.pieces = self._pieces(None if whole else wanted)

    def _pieces(self, names: list[str] | None) -> Iterator[Rows]:
        with self._damage():
            for batch in parquet.batches(self._file, names):
                yield Rows(batch, self._row)
                self._row += len(batch)
        if self._row == 1:  # so that the output has a schema
            yield Rows(pa.RecordBatch.from_pylist([], self._file.schema_arrow), 1)

    @contextmanager
    def _damage(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            cause = f"damaged Parquet ({one_line(error)})"
            raise CutShort(f"{self._name}:{self._row}", cause) from error

    def share_read(self, size: int) -> float:
        return self._row / max(self._file.metadata.num_rows, 1)

    def parse(self, piece: Rows) -> Parsed:
        return parquet.parse_batch(piece.batch, self.columns, self._name, piece.first)

    def select(self, piece: Rows, indices: np.ndarray) -> pa.RecordBatch:
        try:
            return piece.batch.take(from_numpy(indices))
        except pa.ArrowNotImplementedError:  # as with string views; any type can be sliced
            slices = [piece.batch.slice(row, 1) for row in indices.tolist()]
            return pa.concat_batches(slices) if slices else piece.batch.slice(0, 0)

    def scores(self, columns: rows.OutputColumns, classes: np.ndarray) -> pa.RecordBatch:
        number, label = pa.float64(), pa.string()
        if classes.dtype.kind in "bif":
            label = pa.from_numpy_dtype(classes.dtype)
        elif classes.dtype == object:  # of mixed types
            columns["label"] = [None if name is None else str(name) for name in columns["label"]]
        by_class = pa.struct([(str(name), number) for name in classes])
        types = {"id": pa.string(), "label": label, "probabilities": by_class}
        return pa.record_batch(columns, pa.schema([(c, types.get(c, number)) for c in columns]))

    def originals(self, piece: Rows, indices: list[int]) -> Iterator[dict[str, Any]]:
        return ({"line": piece.first + index} for index in indices)

    @contextmanager
    def writing(self, draft: Draft) -> Iterator[Callable[[Any], object]]:
        writer: Any = None
        waiting, size = list[pa.RecordBatch](), 0  # gathered into row groups of a useful size

        def flush() -> None:
            if any(map(len, waiting)):
                writer.write_table(pa.Table.from_batches(waiting))
            waiting.clear()

        def write(batch: pa.RecordBatch) -> None:
            nonlocal writer, size
            writer = writer or self._writer(draft, batch.schema)
            waiting.append(batch)
            if (size := size + batch.nbytes) > ROW_GROUP_BYTES or len(waiting) > 4096:
                flush()
                size = 0

        try:
            yield write
            flush()
            writer.close()
        finally:
            if writer and writer.is_open:
                with suppress(Exception):
                    writer.close()
                writer.is_open = False

    def _writer(self, draft: Draft, schema: pa.Schema) -> Any:
        import pyarrow.parquet

        metadata, codec = self._file.metadata, "snappy"
        if metadata.num_row_groups:
            stored = map(metadata.row_group(0).column, range(metadata.num_columns))
            largest = max(stored, key=lambda column: column.total_uncompressed_size)
            codec = PARQUET_CODECS.get(largest.compression, codec)
        return pyarrow.parquet.ParquetWriter(
            draft,
            schema,
            compression=codec,
            compression_level=LEVELS.get(codec.lower()),
            use_compliant_nested_type=False,  # the items of a list keep their name
            use_deprecated_int96_timestamps=any(
                column.physical_type == "INT96" for column in self._file.schema
            ),
        )


Container = JsonLines | Parquet


class Guarded:
    """A shard's file. A failure to read it is the shard's alone, and must not stop the run."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        self._file, self._name = file, name

    def read(self, size: int = -1) -> bytes:
        with unreadable(self._name):
            return self._file.read(size)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)


@contextmanager
def unreadable(name: str) -> Iterator[None]:
    try:
        with failures_at(name):
            yield
    except OSError as error:
        raise CutShort(name, f"cannot be read ({error.strerror})") from error


@contextmanager
def open_shard(path: str, columns: Columns, whole: bool = True) -> Iterator[Container]:
    """Unless records are needed `whole`, Parquet reads only `columns`."""
    name = streams.display_name(path)
    with unreadable(name):
        opened = streams.open_binary(path)
    with opened as raw:
        file: Any = Guarded(raw, name)
        head = file.read(8)
        if head.startswith(b"PAR1"):
            yield Parquet(file, name, columns, whole)
        else:
            yield JsonLines(file, head, name, columns)
