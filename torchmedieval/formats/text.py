"""Bytes to text: UTF-16 where the first bytes say so, else UTF-8, else Windows-1252."""

import codecs
import re
from collections.abc import Iterable, Iterator

from torchmedieval.errors import InputError
from torchmedieval.formats.streams import CutShort, LineBlock

STRAY_BYTE = re.compile("[\udc80-\udcff]")
# In Windows-1252 these are signs such as ‡ and ¢, not letters; and no word has six accents running.
OTHER_CODE_PAGE = re.compile(rb"[a-z][\x82\x87\x8e\xa1\xa2\xa4][a-z]|[\xe0-\xff]{6}")
ACCENTED_LETTER = re.compile(rb"[a-z][\xe0-\xff]")


def decode(data: bytes) -> str:
    """A file's text, with no byte-order mark and `\\n` for line ends."""
    if encoding := wide_encoding(data):
        try:
            data = data.decode(encoding).encode()
        except UnicodeError as error:
            raise InputError(not_valid(encoding)) from error
    text, damaged = decode_narrow(data.removeprefix(codecs.BOM_UTF8))
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if damaged and (stray := STRAY_BYTE.search(text)):
        line = text.count("\n", 0, stray.start()) + 1
        raise InputError(f"line {line}: {damage_in(stray[0])}")
    return text


def decode_block(block: LineBlock) -> str:
    """As `decode`, but stray bytes stay, as surrogates, so that only their rows are refused."""
    try:
        text, _ = decode_narrow(block.data)
    except InputError as error:
        raise InputError(f"{block.name}:{block.first_line}: {error}") from error
    # A lone \r in a file of \n lines must not make a row; a second BOM is where files were joined.
    return text.replace("\r\n", "\n").replace("\r", " ").replace("\n\ufeff", "\n")


def decode_narrow(data: bytes) -> tuple[str, bool]:
    """The text, and whether it may hold stray bytes."""
    try:
        return data.decode(), False
    except UnicodeDecodeError:
        if is_utf8(data):
            return data.decode(errors="surrogateescape"), True
    sample = data[: 1 << 18]
    if len(OTHER_CODE_PAGE.findall(sample)) > len(ACCENTED_LETTER.findall(sample)):
        raise InputError("not in UTF-8, UTF-16 or Windows-1252; save it as UTF-8")
    return data.decode("cp1252", "surrogateescape"), True


def is_utf8(data: bytes) -> bool:
    """Whether most of what is not ASCII reads as UTF-8: one stray byte must not garble the rest."""
    readable = data.decode(errors="ignore")
    stray = len(data) - len(readable.encode())
    return len(readable) - len(readable.encode("ascii", "ignore")) >= stray


def damage_in(text: str) -> str | None:
    """Why a piece of a decoded block is not text, if it is not."""
    try:
        text.encode()
    except UnicodeEncodeError as error:
        byte = ord(text[error.start]) & 0xFF
        return f"the byte {byte:#x} does not fit the file's encoding; save it as UTF-8"
    return None


def wide_encoding(head: bytes) -> str | None:
    """The UTF-16 or UTF-32 of a file that starts so. Its lines cannot be cut as bytes."""
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if b"\0" in (start := head[:64]):  # without a mark, Latin letters show as every other byte
        even, odd = start[::2].count(0), start[1::2].count(0)
        if min(even, odd) == 0 and max(even, odd) > len(start) // 4:
            return "utf-16-le" if odd else "utf-16-be"
    return None


def transcoded(chunks: Iterable[bytes], encoding: str, name: str) -> Iterator[bytes]:
    try:
        yield from (text.encode() for text in codecs.iterdecode(chunks, encoding))
    except UnicodeError as error:
        raise CutShort(name, not_valid(encoding)) from error


def not_valid(encoding: str) -> str:
    return f"starts as {encoding.upper()}, but is cut short or damaged"
