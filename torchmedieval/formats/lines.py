"""Plain text with one record a line: bare, behind a label, or in fastText's form."""

import re
from collections.abc import Iterator

from torchmedieval.formats.columns import Columns, MissingColumn, position
from torchmedieval.formats.records import Items, assemble_strings
from torchmedieval.formats.streams import LineBlock
from torchmedieval.formats.text import damage_in, decode_block

HOW_TO_LABEL = (
    "plain text takes its labels from a folder per class, from __label__NAME on each line, "
    "or from a position in the line"
)
FASTTEXT_LABEL = re.compile(r"__label__(?<!\S__label__)(\S*)")


def read(blocks: Iterator[LineBlock], columns: Columns, fasttext: bool = False) -> Items:
    """With positions, a line is split at spaces and the text runs to its end."""
    last = position(columns.text)
    if fasttext:
        names = [columns.label or "label", columns.text]
    else:
        names = [columns.text] if last is None else [str(n + 1) for n in range(last + 1)]
    for block in blocks:
        if columns.label and columns.label not in names:
            raise MissingColumn(block.name, columns.label, hint=HOW_TO_LABEL)
        columns.checked(names.__contains__, names, block.name)
        text = decode_block(block)
        damaged = damage_in(text)
        rows, kept, problems = [], [], {}
        for index, line in enumerate(text.removesuffix("\n").split("\n")):
            if damaged and (damage := damage_in(line)):
                problems[index] = damage
            elif len(names) == 1 or line.strip():  # a bare blank line is an empty text
                cells = split_fasttext(line) if fasttext else split_words(line, len(names))
                if len(cells) > len(names):
                    problems[index] = f"{len(cells) - 1} labels, and a text can have only one"
                else:
                    rows.append(index)
                    kept.append(cells)
        by_name = {name: [cells[i] for cells in kept] for i, name in enumerate(names)}
        parsed = assemble_strings(by_name, columns, rows, block.name, block.first_line, problems)
        yield from parsed.items()


def split_words(line: str, count: int) -> list[str]:
    cells = line.split(maxsplit=count - 1) if count > 1 else [line]
    return cells + [""] * (count - len(cells))


def split_fasttext(line: str) -> list[str]:
    """A line's labels, wherever they stand, and then its text."""
    pieces = FASTTEXT_LABEL.split(line)
    return [*dict.fromkeys(pieces[1::2] or [""]), "".join(pieces[::2]).strip()]
