"""Plain text with one record a line: bare, behind a label, or in fastText's form."""

import json
import re
from collections.abc import Iterator

from torchmedieval.formats.columns import Columns, MissingColumn, position
from torchmedieval.formats.records import Items, assemble_strings
from torchmedieval.formats.streams import LineBlock
from torchmedieval.formats.text import decode_block

HOW_TO_LABEL = (
    "plain text takes its labels from a folder per class, from __label__NAME on each line, "
    "or from a position in the line"
)
LABEL_WORD = re.compile(rb"__label__[^\s.,;:]")
FASTTEXT_LABEL = re.compile(r"__label__(?<!\S__label__)(\S*)")


def is_fasttext(head: bytes) -> bool:
    """Whether most lines have a label at one end. Prose that mentions `__label__` does not."""
    if b"__label__" not in head:
        return False
    rows = [words for line in head.split(b"\n") if (words := line.split())]
    labelled = sum(any(map(LABEL_WORD.match, (words[0], words[-1]))) for words in rows)
    return 2 * labelled > len(rows) or (2 * labelled == len(rows) and bool(LABEL_WORD.match(head)))


def read(blocks: Iterator[LineBlock], columns: Columns, fasttext: bool = False) -> Items:
    """With positions, a line is split at spaces and the text runs to its end."""
    last = position(columns.text)
    if fasttext:
        names = [columns.label or "label", columns.text]
    else:
        names = [columns.text] if last is None else [str(n + 1) for n in range(last + 1)]
    for block in blocks:
        columns = with_columns(columns, names, block.name)
        text = decode_block(block)
        keeps_blank = len(names) == 1 and not columns.label  # as an empty text
        rows, kept = [], []
        for index, line in enumerate(text.removesuffix("\n").split("\n")):
            if keeps_blank or line.strip():
                rows.append(index)
                kept.append(split_fasttext(line) if fasttext else split_words(line, len(names)))
        by_name = {name: [cells[i] for cells in kept] for i, name in enumerate(names)}
        parsed = assemble_strings(by_name, columns, rows, block.name, block.first_line)
        yield from parsed.items()


def with_columns(columns: Columns, names: list[str], where: str) -> Columns:
    """`columns.checked`, for a file that is no table and has only these `names`."""
    try:
        return columns.checked([*names, columns.id].__contains__, names, where)  # ids are places
    except MissingColumn as missing:
        hint = HOW_TO_LABEL if missing.column == columns.label else "it is not a table"
        raise MissingColumn(where, missing.column, hint=hint) from None


def split_words(line: str, count: int) -> list[str]:
    cells = line.split(maxsplit=count - 1) if count > 1 else [line]
    return cells + [""] * (count - len(cells))


def split_fasttext(line: str) -> list[str]:
    """A line's labels, wherever they stand, as one cell; and then its text."""
    pieces = FASTTEXT_LABEL.split(line)
    labels = list(dict.fromkeys(pieces[1::2]))
    return [
        json.dumps(labels, ensure_ascii=False) if labels[1:] else "".join(labels),
        "".join(pieces[::2]).strip(),
    ]
