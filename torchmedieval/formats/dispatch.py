"""One file: open it, tell its format, and hand it to that format's reader."""

import codecs
import re
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain

from torchmedieval.formats import detect, streams
from torchmedieval.formats.archives import ZIP
from torchmedieval.formats.columns import Columns
from torchmedieval.formats.sources import Item, Source
from torchmedieval.formats.text import in_utf8

OLD_MAC_LINE = re.compile(rb"[^\r\n]*+\r++(?!\n)")


def read_file(path: str, columns: Columns) -> Iterator[Item]:
    name = streams.display_name(path)
    chunks = streams.read_chunks(path)
    head = next(chunks, b"")
    if head.startswith(ZIP):  # what it holds is listed at its end
        head = streams.read_whole(chain([head], chunks), name)
    chunks = chain([head], chunks)
    if not (kind := detect.binary_format(head, name)):
        head, chunks = as_text(chunks, name)
        kind = detect.format_of(head, name, columns)
    with ExitStack() as closing:
        yield from kind.read(Source(path, name, chunks, closing), columns)


def as_text(chunks: Iterator[bytes], name: str) -> tuple[bytes, Iterator[bytes]]:
    """The start of a file and all of it, in UTF-8 and with line feeds in its line ends."""
    chunks = in_utf8(chunks, name)
    first = next(chunks, b"").removeprefix(codecs.BOM_UTF8)
    head, chunks = first[: detect.HEAD_BYTES], chain([first], chunks)
    if b"\r" in head and OLD_MAC_LINE.match(first) and b"\r\n" not in head:
        return head.replace(b"\r", b"\n"), (chunk.replace(b"\r", b"\n") for chunk in chunks)
    return head, chunks
