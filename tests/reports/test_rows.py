"""Columns are formatted all at once. The result must be that of a cell at a time."""

import csv
import io

import orjson
from hypothesis import example, given
from hypothesis import strategies as st

from torchmedieval.reports.rows import json_lines, write_rows
from torchmedieval.reports.safe import UNSAFE_IN_TERMINAL, spreadsheet_text, terminal_text

TRICKY = ["=1", " @a", "-1", "-x", ",", '"', ",\n  ", "%s", "\x1b", "\u202e", "\r", "ñ", "a"]
TEXTS = st.lists(st.sampled_from(TRICKY) | st.text(max_size=2), max_size=3).map("".join)
ROWS = st.lists(st.tuples(TEXTS, st.none() | TEXTS, st.floats(), st.integers(-9, 9)), max_size=5)
NAMES = ["id", "=100%s", 'a,"b"', "n"]
EDGES = [("a", None, x, 0) for x in (0.0, -0.0, 1e-4, 9.9e-5, -1e-7, 1e15, 1e16, 3.0)]


def as_columns(rows):
    return {name: [row[n] for row in rows] for n, name in enumerate(NAMES)}


def written(rows, form):
    write_rows([as_columns(rows), as_columns([]), as_columns(rows)], form, file := io.StringIO())
    return file.getvalue()


@given(rows=ROWS)
@example(rows=EDGES)
def test_csv_is_what_the_standard_library_writes_of_guarded_cells(rows):
    csv.writer(file := io.StringIO(), lineterminator="\n").writerows(
        [spreadsheet_text(terminal_text(c)) if isinstance(c, str) else c for c in row]
        for row in [NAMES, *rows, *rows]
    )
    assert written(rows, "csv") == file.getvalue()


@given(rows=ROWS)
def test_json_lines_are_those_of_a_row_at_a_time(rows):
    records = [dict(zip(NAMES, row, strict=True)) | {"by": {row[0]: 0.5}} for row in rows]
    columns = as_columns(rows) | {"by": [record["by"] for record in records]}
    assert json_lines(columns) == b"".join(orjson.dumps(record) + b"\n" for record in records)


def test_json_lines_escape_what_a_terminal_obeys():
    assert written([("\u202eñ\x9b", None, 1.0, 1)], "jsonl").count("\\u202eñ\\u009b") == 2


def test_a_table_is_aligned():
    lines = written([("a\x1b", None, -0.25, 1), ("%s", "old", 10.0, -2)], "table").splitlines()
    assert lines[:3] == [
        'id     =100%s   a,"b"   n',
        "a\\x1b  -       -0.250   1",
        "%s     old     10.000  -2",
    ]


def test_nothing_printable_is_unsafe():
    assert not UNSAFE_IN_TERMINAL.search(
        "".join(filter(str.isprintable, map(chr, range(0x110000))))
    )
