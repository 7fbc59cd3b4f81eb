"""Files that are the pages of one manuscript, joined into one record."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePath

from torchmedieval.errors import InputError
from torchmedieval.formats.documents import Document, document, page_mark
from torchmedieval.formats.files import File
from torchmedieval.formats.sources import Item

# What eScriptorium and Transkribus export beside the pages.
COMPANION = re.compile(r"(?i)(?:mets|metadata|doc)(?:\.\w+)?\.xml$|.*\.(?:jpe?g|png|tiff?|jp2)$")


def in_page_order(files: Sequence[File]) -> list[File]:
    """Each folder's files together, with 2r before 10r, and without the pictures of the pages."""

    def key(file: File) -> tuple[str, list[str | int]]:
        folder, name = os.path.split(file.path)
        pieces = re.split(r"(\d{1,18})", name)
        return folder, [int(piece) if n % 2 else piece for n, piece in enumerate(pieces)]

    return sorted((f for f in files if not COMPANION.match(PurePath(f.path).name)), key=key)


def joined(items: Iterable[Item], by_folder: bool) -> Iterator[Item]:
    """Name each page after its file and, `by_folder`, make one document of a folder's pages."""
    pages: list[Document] = []
    for item in items:
        if not isinstance(item, Document) or not item.is_page:
            yield item
        elif not by_folder:
            yield item._replace(pages=((0, PurePath(item.id).stem),) if item.text else ())
        else:
            pages.append(item)
            if PurePath(pages[0].id).parent != PurePath(item.id).parent:
                yield from manuscript(pages[:-1])
                del pages[:-1]
    if pages:
        yield from manuscript(pages)


def manuscript(pages: list[Document]) -> Iterator[Item]:
    stems = [PurePath(page.id).stem for page in pages]
    known, names, pieces = set(stems), list[str](), list[str]()
    for page, stem in zip(pages, stems, strict=True):
        first, _, version = stem.rpartition(".")
        if first in known and version.isalpha() and len(version) > 3:  # as 3r.corrected.xml
            yield InputError(f"{page.id}: a second version of a page; only the first is read")
        else:
            pieces += page_mark(names, stem), page.text, "\n"
    folder = os.path.split(pages[0].id)[0] or "."
    yield document("".join(pieces), names)._replace(id=folder, cells=pages[0].cells)
