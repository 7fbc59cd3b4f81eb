"""Zip files, which is what workbooks, Word files and e-books are."""

import io
import zipfile
import zlib
from collections.abc import Callable
from lzma import LZMAError

from torchmedieval.errors import InputError
from torchmedieval.formats.columns import quoted

ZIP = b"PK\x03\x04"
ZIP_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    LZMAError,
    EOFError,
    OSError,
    RuntimeError,
    ValueError,
)
MAX_MARKUP_BYTES = 128 << 20  # parsed into a tree, it takes ten or twenty times as much
MAX_EXPANSION = 100  # markup compresses 5 to 30 times; applies beyond SMALL_BYTES
SMALL_BYTES = 16 << 20


def holds(test: Callable[[zipfile.ZipFile], bool]) -> Callable[[bytes], bool]:
    """A signature for the zip files whose contents pass `test`."""

    def signature(data: bytes) -> bool:
        try:
            return data.startswith(ZIP) and test(zipfile.ZipFile(io.BytesIO(data)))
        except ZIP_ERRORS:
            return False

    return signature


def media_type(archive: zipfile.ZipFile) -> bytes:
    """What an OpenDocument file or an EPUB says that it is."""
    return archive.open("mimetype").read(100) if "mimetype" in archive.namelist() else b""


class Archive:
    """The members that hold a document's text. A bomb is refused before it is unpacked."""

    def __init__(self, data: bytes) -> None:
        self.zip = zipfile.ZipFile(io.BytesIO(data))
        self.limit = min(MAX_MARKUP_BYTES, max(SMALL_BYTES, MAX_EXPANSION * len(data)))
        self.unpacked = 0

    def read(self, name: str) -> bytes:
        try:
            info = self.zip.getinfo(name)
            self.unpacked += info.file_size
            if self.unpacked <= self.limit and info.compress_type <= zipfile.ZIP_DEFLATED:
                return self.zip.open(info).read(info.file_size + 1)  # even if the size is a lie
        except (KeyError, *ZIP_ERRORS) as error:
            raise InputError(f"its {quoted(name)} is missing, damaged or encrypted") from error
        raise InputError(f"may unpack to over {self.limit >> 20} MB; save it as plain text")
