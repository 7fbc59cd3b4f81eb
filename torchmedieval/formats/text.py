"""Bytes to text. chardet tells the encoding."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice, repeat

import numpy as np

from torchmedieval.errors import InputError
from torchmedieval.formats.columns import quoted
from torchmedieval.formats.streams import CutShort, LineBlock

ENCODINGS = """utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 utf-32-le utf-32-be
    cp1252 mac-roman cp850 cp1250 iso8859-2 cp852 cp1254 cp1257 cp1251 koi8-r cp866
    cp1253 iso8859-7 cp1255 cp1256 cp874 gb18030 big5hkscs cp932 euc_jis_2004 cp949"""
DECLARATION = re.compile(rb"""(?is)\s*<.{0,1000}?(?:encoding|charset)=["']?+(?!utf)""")
SAMPLE_LINES = 200
# Windows-1252 is by far the commonest code page, so it wins a tie in chardet's confidence. Another
# is believed with a clear lead over it, or ten times its confidence. In between, guesses err often.
TIE, CLEAR_LEAD, CLEAR_RATIO = 0.005, 0.1, 10


def encoding_of(data: bytes, name: str) -> str:
    if b"\0" in data or data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        best = next(iter(confidences(data)))
        if best.startswith(("utf-16", "utf-32")):
            return best
    if data.isascii():
        return "ascii"
    # chardet scores only the first 16 kB that it is given, and the first accent may come later.
    lines = (line for line in io.BytesIO(data) if not line.isascii())
    sample = b"".join(islice(lines, SAMPLE_LINES))
    if is_utf8(sample):
        return "utf-8"
    return code_page(data if DECLARATION.match(data) else sample, name)


def confidences(data: bytes) -> dict[str, float]:
    """The encodings that could have written `data`, the likeliest first."""
    import chardet

    guesses = chardet.detect_all(
        data,
        ignore_threshold=True,
        include_encodings=None if DECLARATION.match(data) else ENCODINGS.split(),
        max_bytes=len(data) + 1,
        prefer_superset=True,
    )
    return {codecs.lookup(g["encoding"] or "utf-8").name: g["confidence"] for g in guesses}


def is_utf8(data: bytes) -> bool:
    """Whether most of what is not ASCII reads as UTF-8: one stray byte must not garble the rest."""
    readable = data.decode(errors="ignore")
    stray = len(data) - len(readable.encode())
    return not stray or stray <= len(readable) - len(readable.encode("ascii", "ignore"))


def code_page(data: bytes, name: str) -> str:
    scores = confidences(data)
    best, score = next(iter(scores.items()))
    usual = scores.get("cp1252")
    if usual is None or score - usual >= CLEAR_LEAD or score > CLEAR_RATIO * usual:
        return best
    if score - usual >= TIE:
        for word in data.split():
            one, other = word.decode("cp1252", "replace"), word.decode(best, "replace")
            if one != other:
                readings = f"{quoted(one)} in cp1252, {quoted(other)} in {best}"
                raise CutShort(name, f"its encoding is unclear ({readings}); save it as UTF-8")
    return "cp1252"


def in_utf8(chunks: Iterable[bytes], name: str) -> Iterator[bytes]:
    """A file in UTF-8. A byte that does not fit its encoding stays, for its line to be refused."""
    chunks = iter(chunks)
    for chunk in chunks:
        encoding, rest = encoding_of(chunk, name), chain([chunk], chunks)
        if encoding == "ascii":
            yield chunk  # the same in every encoding that the rest could have
            continue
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
