"""Excel and OpenDocument workbooks: every visible sheet that has the wanted columns."""

import io
import re
import zipfile
from collections.abc import Iterator
from itertools import islice
from typing import Any

from torchmedieval.errors import InputError
from torchmedieval.formats.archives import ZIP_ERRORS, media_type
from torchmedieval.formats.columns import Columns, MissingColumn, matches
from torchmedieval.formats.records import Items
from torchmedieval.formats.streams import MAX_RECORD_BYTES
from torchmedieval.formats.tables import HEADER_WITHIN, Row, Stored, find_header, read_rows

MAX_CELLS = 100_000_000  # calamine holds a sheet as one rectangle, empty cells included
FILLED_CELL = re.compile(rb'c r="([A-Z]{1,3})(\d{1,10})"[^<>]*(?<!/)>')


def read(data: bytes, name: str, columns: Columns) -> Items:
    import python_calamine as calamine

    try:
        if data.startswith(b"PK"):
            check_archive(data, name)
        elif name.lower().endswith((".doc", ".docx")):
            raise InputError(f"{name}: an old or encrypted Word file; save it as docx")
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheets = {
            sheet.name: book.get_sheet_by_name(sheet.name, load_merged_cells=False)
            for sheet in book.sheets_metadata
            if sheet.visible == calamine.SheetVisibleEnum.Visible
            and sheet.typ == calamine.SheetTypeEnum.WorkSheet
        }
    except InputError:
        raise
    except BaseException as error:
        # calamine's panics on a damaged file derive from BaseException alone.
        is_panic = type(error).__name__ == "PanicException"
        if not is_panic and not isinstance(error, (calamine.CalamineError, *ZIP_ERRORS)):
            raise
        raise InputError(f"{name}: not a workbook that can be read ({error})") from error
    headers = {
        title: find_header(list(islice(sheet_rows(sheet), HEADER_WITHIN)), columns)
        for title, sheet in sheets.items()
        if sheet.start is not None
    }
    if not headers:
        raise InputError(f"{name}: the workbook is empty")
    # A sheet of totals may name the label too, but has no texts to lose.
    best = max(headers.values(), key=lambda header: header.found)
    chosen = [
        title
        for title, header in headers.items()
        if header is best or header.found == best.found > 0 or matches(columns.text, header.names)
    ]
    for title in chosen:
        where = f"{name}[{title}]" if len(chosen) > 1 else name
        rows = islice(sheet_rows(sheets[title]), headers[title].line, None)
        try:
            yield from read_rows(rows, headers[title], columns, where)
        except MissingColumn as missing:
            if len(chosen) == 1:
                raise
            yield missing


def check_archive(data: bytes, name: str) -> None:
    """Refuse what is no workbook, or would take all memory to open."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        parts = archive.namelist()
        is_ods = b"spreadsheet" in media_type(archive)
        if not is_ods and not any(part.startswith("xl/") for part in parts):
            raise InputError(
                f"{name}: a zip archive, and no workbook, Word file or e-book; unpack it"
            )
        if sum(part.file_size for part in archive.infolist()) > 2 * MAX_RECORD_BYTES:
            raise InputError(f"{name}: unpacks to over {MAX_RECORD_BYTES >> 19} MB; save it as CSV")
        for part in parts:
            if part.startswith("xl/worksheets/") and cell_count(archive, part) > MAX_CELLS:
                raise InputError(
                    f"{name}: a sheet spans over {MAX_CELLS:,} cells; is there a stray one far out?"
                )


def cell_count(archive: zipfile.ZipFile, part: str) -> int:
    rows = width = 0
    with archive.open(part) as sheet:
        while chunk := sheet.read(1 << 22):
            if cells := FILLED_CELL.findall(chunk):
                rows = max(rows, int(cells[-1][1]))
                width = max(width, *map(column_number, {letters for letters, _ in cells}))
    return rows * width


def column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))


def sheet_rows(sheet: Any) -> Iterator[Row]:
    margin = [""] * sheet.start[1]  # rows count from the top, but cells from the first one used
    for number, values in enumerate(sheet.iter_rows(), 1):
        cells = [cell_text(value) for value in values]
        yield number, margin + cells if any(cells) else []


def cell_text(value: object) -> str:
    """A cell as it was typed: the label 1 is stored as 1.0."""
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else Stored(value)
    return str(value).replace("\r\n", "\n")
