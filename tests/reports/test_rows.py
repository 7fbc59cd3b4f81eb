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
def test_csv_reads_back_as_the_guarded_cells(rows):
    header, *found = csv.reader(io.StringIO(written(rows, "csv")))
    assert header == ["id", "'=100%s", 'a,"b"', "n"]
    assert [(a, b, repr(float(x)), int(n)) for a, b, x, n in found] == 2 * [
        (*(spreadsheet_text(terminal_text(text or "")) for text in (a, b)), repr(x), n)
        for a, b, x, n in rows
    ]


def test_plain_cells_are_not_quoted():
    assert written([("a b", None, -0.25, 1)], "csv").endswith("\na b,,-0.25,1\n")


def test_an_optional_column_appears_where_it_is_set(monkeypatch):
    monkeypatch.setattr("torchmedieval.reports.rows.FIRST_ROWS", 1)
    batches = [{"id": ["a"], "note": [None]}, {"id": ["b", "c"], "note": ["why", None]}]
    write_rows(batches, "table", file := io.StringIO())
    assert file.getvalue() == "id\na\n\nid  note\nb   why\nc   -\n"
    assert json_lines(batches[1]) == b'{"id":"b","note":"why"}\n{"id":"c"}\n'


@given(rows=ROWS)
def test_json_lines_are_those_of_a_row_at_a_time(rows):
    records = [dict(zip(NAMES, row, strict=True)) | {"by": {row[0]: 0.5}} for row in rows]
    columns = as_columns(rows) | {"by": [record["by"] for record in records]}
    assert json_lines(columns) == b"".join(orjson.dumps(record) + b"\n" for record in records)


def test_json_lines_escape_what_a_terminal_obeys():
    assert written([("\u202eñ\x9b", None, 1.0, 1)], "jsonl").count("\\u202eñ\\u009b") == 2


def test_small_batches_share_their_widths():
    write_rows(
        [{"id": ["a"], "n": [1]}, {"id": ["long"], "n": [2]}], "table", file := io.StringIO()
    )
    assert file.getvalue() == "id    n\na     1\nlong  2\n"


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
