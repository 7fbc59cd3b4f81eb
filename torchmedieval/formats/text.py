"""Bytes to text. chardet tells the encoding."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain, repeat

import numpy as np

from torchmedieval.errors import InputError
from torchmedieval.formats.streams import CutShort, LineBlock

# One code page for each script. A second Latin one, such as Windows-1250, turns a short text's
# "señor" into "seńor"; Mac Roman cost 1 of 442 Spanish passages in Windows-1252, and DOS 8.
ENCODINGS = """utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 utf-32-le utf-32-be
    cp1252 iso8859-1 mac-roman cp1251 cp1253 cp1255 cp1256 cp874
    gb18030 big5hkscs cp932 euc_jis_2004 cp949"""
DECLARATION = re.compile(rb"""(?is)\s*<.{0,1000}?(?:encoding|charset)=["']?+(?!utf)""")


def encoding_of(data: bytes) -> str:
    import chardet

    guess = chardet.detect(
        data,
        include_encodings=None if DECLARATION.match(data) else ENCODINGS.split(),
        max_bytes=len(data) + 1,  # the first accent may come late
        prefer_superset=True,
    )
    encoding = codecs.lookup(guess["encoding"] or "utf-8").name.removesuffix("-sig")
    return encoding if encoding.startswith("utf") or not is_damaged_utf8(data) else "utf-8"


def is_damaged_utf8(data: bytes) -> bool:
    """One stray byte rules UTF-8 out for chardet. It must be refused, and not garble the rest."""
    readable = data.decode(errors="ignore")
    stray = len(data) - len(readable.encode())
    return 0 < stray <= len(readable) - len(readable.encode("ascii", "ignore"))


def in_utf8(chunks: Iterable[bytes], name: str) -> Iterator[bytes]:
    """A file in UTF-8. A byte that does not fit its encoding stays, for its line to be refused."""
    chunks = iter(chunks)
    for chunk in chunks:
        if chunk.isascii() and not (b"\0" in chunk and encoding_of(chunk).startswith("utf-")):
            yield chunk  # not UTF-16, so the same in every encoding that the rest could have
            continue
        encoding, rest = encoding_of(chunk), chain([chunk], chunks)
        if encoding == "utf-8":
            yield from rest
            return
        try:
            errors = "strict" if encoding.startswith("utf") else "surrogateescape"
            for text in codecs.iterdecode(rest, encoding, errors):
                yield text.encode(errors="surrogateescape")
        except UnicodeError as error:
            cause = f"starts as {encoding.upper()}, but is cut short or damaged"
            raise CutShort(name, cause) from error


def decode(data: bytes) -> str:
    """A file's text, with no byte-order mark and `\\n` for line ends."""
    try:
        return from_utf8(b"".join(in_utf8([data], "")))
    except CutShort as error:
        raise InputError(error.cause) from error


def from_utf8(data: bytes) -> str:
    """As `decode`, for a file that `in_utf8` has read."""
    data = data.removeprefix(codecs.BOM_UTF8)
    data = without_returns(data, b"\n")
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"line {line}: {misfit(data[error.start])}") from None


def without_returns(data: bytes, lone: bytes) -> bytes:
    """Line feeds for Windows's line ends, and `lone` for any other carriage return."""
    if b"\r" not in data:
        return data
    codes = np.frombuffer(data, np.uint8)
    if data[-1:] != b"\r" and (codes[np.flatnonzero(codes == ord("\r")) + 1] == ord("\n")).all():
        return data.replace(b"\r", b"")  # one byte is found five times as fast as two
    return data.replace(b"\r\n", b"\n").replace(b"\r", lone)


def block_bytes(block: LineBlock) -> bytes:
    data = without_returns(block.data, b" ")  # a lone one must not make a row
    mark = codecs.BOM_UTF8  # a second one is where files were joined
    return data.replace(b"\n" + mark, b"\n") if mark[:1] in data else data


def decode_block(block: LineBlock) -> str:
    """Stray bytes stay, as surrogates, so that only their rows are refused."""
    return block_bytes(block).decode(errors="surrogateescape")


def decode_lines(block: LineBlock) -> Iterator[str]:
    """The lines of `decode_block`, with their ends."""
    lines = io.BytesIO(block_bytes(block))
    return map(bytes.decode, lines, repeat("utf-8"), repeat("surrogateescape"))


def damage_in(text: str) -> str | None:
    """Why a piece of a decoded block is not text, if it is not."""
    try:
        text.encode()
    except UnicodeEncodeError as error:
        return misfit(ord(text[error.start]) & 0xFF)
    return None


def misfit(byte: int) -> str:
    return f"the byte {byte:#x} does not fit the file's encoding; save it as UTF-8"
