"""CSV and TSV. The separator is the one under which a line names the wanted columns."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import chain, islice

from torchmedieval.formats.columns import Columns, position
from torchmedieval.formats.records import Items
from torchmedieval.formats.streams import MAX_RECORD_BYTES, LineBlock
from torchmedieval.formats.tables import HEADER_WITHIN, Row, TableHeader, find_header, read_rows
from torchmedieval.formats.text import decode_block, decode_lines

SEPARATORS = "\t,;|"
NO_SEPARATOR = "\x1f"  # for a table of one column, whose commas belong to the text
SAMPLE_CHARACTERS = 1 << 16


def is_table(head: bytes, columns: Columns) -> bool:
    """Whether a line near the top is a header, and not prose with the word "text" in it."""
    if position(columns.text) is not None:
        separator, _, fitting = find_layout(head.decode(errors="replace"), columns)
        return fitting > 0.9 and (separator == "\t" or not columns.lines)
    top = head[:4096].decode(errors="replace").casefold()
    names = tuple(name.casefold() for name in columns.sought())
    if not any(name in top for name in names) or not cell_pattern(names).search(top):
        return False
    text = head.decode(errors="replace").replace("\r", "")
    separator, header, _ = find_layout(text, columns)
    if header.found != 1:
        return header.found > 1
    if len(header.names) == 1:
        return header.line == 1 and header.names[0] in (columns.text, columns.preferred_text)
    rows = parse_rows(split_lines(text), separator, True, header.line)
    cells = next((cells for _, cells in rows if cells), header.names)
    terse = all(len(name.split()) <= 3 for name in header.names)
    return terse and (isinstance(cells, str) or len(cells) == len(header.names))


@cache
def cell_pattern(names: tuple[str, ...]) -> re.Pattern[str]:
    choices = "|".join(map(re.escape, names))
    return re.compile(rf'(?:^|[\t,;|])[ "]*+(?:{choices})[ "\r]*+(?:$|[\t,;|])', re.MULTILINE)


def read(blocks: Iterator[LineBlock], columns: Columns) -> Items:
    first = next(blocks)
    top = decode_block(replace(first, data=first.data[: 4 * SAMPLE_CHARACTERS]))
    separator, header, _ = find_layout(top, columns)
    quoting = separator in ",;" or uses_quoting(decode_block(first), separator, len(header.names))
    lines = chain.from_iterable(map(decode_lines, chain([first], blocks)))
    rows = parse_rows(lines, separator, quoting, header.line)
    return read_rows(rows, header, columns, first.name, "," if separator == ";" else ".")


def find_layout(text: str, columns: Columns) -> tuple[str, TableHeader, float]:
    """The separator, the header, and the share of the first rows that are as wide as it."""
    lines = list(islice(split_lines(text[:SAMPLE_CHARACTERS].replace("\r", "")), HEADER_WITHIN))
    layouts = []
    for separator in SEPARATORS:
        if position(columns.text) is None:
            rows = [row_from(lines, start, separator) for start in range(len(lines))]
        else:
            rows = list(parse_rows(lines, separator, quoting=separator != "\t"))
        header = find_header(rows, columns)
        fitting = [len(cells) == len(header.names) > 1 for _, cells in rows if cells]
        separator = separator if len(header.names) > 1 else NO_SEPARATOR
        layouts.append((separator, header, sum(fitting) / max(len(fitting), 1)))
    return max(layouts, key=lambda layout: (layout[1].found, layout[2]))


def row_from(lines: list[str], start: int, separator: str) -> Row:
    """A row read afresh from a line, so that a stray quote in a title cannot hide the header."""
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
    cells = next(reader)
    return start + reader.line_num, cells


def split_lines(text: str) -> Iterator[str]:
    """Lines with their ends. Unlike `splitlines`, this does not break at U+0085 or U+2028."""
    return io.StringIO(text, newline="\n")


def uses_quoting(text: str, separator: str, width: int) -> bool:
    """Whether quotes wrap cells, as spreadsheets write them, or are just characters of the text."""
    s = re.escape(separator)
    wrapped = re.compile(rf'"(?<![^{s}\n]")(?:[^"]++|"")*+(?:"(?![^{s}\n])|\Z)')
    # Two unrelated quotes can pass for a cell of several lines, but then each line is a full row.
    lines = text.rstrip("\n").split("\n")
    if width > 1 and all(line.count(separator) == width - 1 for line in lines if line):
        spans = (cell[0] for cell in wrapped.finditer(text))
        if any("\n" in span and separator in span for span in spans):
            return False
    rest, cells = wrapped.subn("", text)
    return cells >= rest.count('"')


def parse_rows(lines: Iterable[str], separator: str, quoting: bool, skip: int = 0) -> Iterator[Row]:
    """Each row after the first `skip` lines, under the number of the line that it starts on."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))
    reader = csv.reader(
        islice(lines, skip, None),
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE,
        skipinitialspace=separator in ",;",
        strict=True,
    )
    line = skip + 1
    while True:
        try:
            for cells in reader:
                yield line, cells
                line = skip + reader.line_num + 1
            return
        except csv.Error as error:
            last = skip + reader.line_num
            extent = f"; it takes in lines {line} to {last}" if last > line else ""
            yield line, explain(error) + extent
            line = last + 1


def explain(error: csv.Error) -> str:
    if "field limit" in str(error):
        return f"a cell is over the limit of {MAX_RECORD_BYTES >> 20} MB"
    return 'a cell opens with a quote that does not close at its end (write inner quotes as "")'
