"""PDF: the text layer, page by page, through PDFium."""

import threading
from contextlib import closing

from torchmedieval.errors import InputError
from torchmedieval.formats.documents import JOIN, Document, document, page_mark
from torchmedieval.formats.streams import MAX_RECORD_BYTES

SHORTEST_PAGE = 100  # characters; a picture with fewer may be a scan with a library's stamp
# PDFium puts one of the last two for a hyphen that ends a line.
SIGNS = str.maketrans({"\r": None, "\t": " ", "\x01": " ", JOIN: "-\n", "\ufffe": "-\n"})
PDFIUM = threading.Lock()  # it crashes if two threads use it at once


def read(data: bytes) -> list[Document]:
    import pypdfium2 as pdfium

    names: list[str] = []
    pieces, scanned, size = list[str](), 0, 0
    try:
        with PDFIUM, closing(pdfium.PdfDocument(data)) as book:
            for number in range(len(book)):
                with closing(book[number]) as page:
                    text = page.get_textpage().get_text_range().translate(SIGNS)
                    if len(text.strip()) < SHORTEST_PAGE:
                        scanned += any(
                            True for _ in page.get_objects([pdfium.raw.FPDF_PAGEOBJ_IMAGE])
                        )
                pieces += (
                    page_mark(names, book.get_page_label(number) or str(number + 1)),
                    text,
                    "\n",
                )
                if (size := size + len(text)) > MAX_RECORD_BYTES:
                    raise InputError(f"over the limit of {MAX_RECORD_BYTES >> 20} MB for one text")
    except pdfium.PdfiumError as error:
        raise InputError(f"a PDF that is damaged or needs a password ({error})") from error
    found = document("".join(pieces), names)
    if not found.text or 2 * scanned > len(names):
        raise InputError(
            "a PDF whose pages have no text layer, such as a scan; run OCR on it first"
        )
    return [found]
