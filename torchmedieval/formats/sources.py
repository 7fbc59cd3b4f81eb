"""A file as its reader is given it; and the last step for the formats that hold running text."""

import io
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TypeAlias

import pyarrow as pa

from torchmedieval.errors import InputError
from torchmedieval.formats import streams
from torchmedieval.formats.columns import Columns
from torchmedieval.formats.documents import Document, join_broken_words
from torchmedieval.formats.lines import with_columns
from torchmedieval.formats.records import assemble_strings
from torchmedieval.formats.text import from_utf8

# A document is no table yet: making one for each would cost more than reading a small file.
Item: TypeAlias = pa.Table | Document | InputError
LINES_AT_ONCE = 1 << 16


@dataclass(frozen=True)
class Source:
    path: str
    name: str  # as ids and messages give it
    chunks: Iterator[bytes]  # decompressed and, unless the format is binary, in UTF-8
    closing: ExitStack

    def blocks(self) -> Iterator[streams.LineBlock]:
        return streams.line_blocks(self.chunks, self.name)

    def whole(self) -> bytes:
        return streams.read_whole(self.chunks, self.name)

    def seekable(self) -> IO[bytes]:
        """The file itself, so that it can be read in parts; of a pipe or a gzip file, a copy."""
        if "://" in self.path or (self.path != "-" and Path(self.path).is_file()):
            file = self.closing.enter_context(streams.open_binary(self.path))
            if not streams.compression_of(file.read(8)):
                return file
        return io.BytesIO(self.whole())


def read_prose(source: Source, columns: Columns, clean: Callable[[str], str]) -> Iterator[Item]:
    """A format whose lines stay as they are written."""
    join = str if columns.lines else join_broken_words
    return read_documents(source, columns, lambda data: [Document(join(clean(from_utf8(data))))])


def read_documents(
    source: Source, columns: Columns, parse: Callable[[bytes], list[Document]]
) -> Iterator[Item]:
    columns = with_columns(columns, [columns.text], source.name)
    data = source.whole()
    try:
        documents = parse(data)
    except InputError as error:
        raise InputError(f"{source.name}: {error}") from error
    del data
    for document in documents:
        name = f"{source.name}[{document.id}]" if document.id else source.name
        if not columns.lines:
            yield document._replace(id=name, cells=columns.given)
            continue
        texts = document.text.removesuffix("\n").split("\n")
        for start in range(0, len(texts), LINES_AT_ONCE):
            part = texts[start : start + LINES_AT_ONCE]
            rows = [row for row, text in enumerate(part) if not columns.label or text.strip()]
            cells = {columns.text: [part[row] for row in rows]}
            yield from assemble_strings(cells, columns, rows, name, start + 1).items()
