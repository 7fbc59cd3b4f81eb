"""Which columns a caller wants, and how they are found among those of a file."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from torchmedieval.errors import InputError

PLACE = "_place"  # a batch's column of "path:line"; a table may have a `place` of its own
ANSWER = "_answer"  # whether the annotator accepted the label; it never reaches a batch
FORMULA_GUARD = re.compile(r"^'(?=[=+@-])")  # which keeps a spreadsheet from running a cell

Cells = tuple[tuple[str, str], ...]  # columns and their values, the same for all of a file


@dataclass(frozen=True)
class Columns:
    """Each column is a name, a path into nested data such as "a.0.b", or a position from "1"."""

    text: str = "text"
    label: str | None = None  # None: labels are not wanted
    id: str = "id"  # without it, ids are "path" or "path:line"; a table must have any other
    fields: tuple[str, ...] = ()  # required, as strings; an empty cell is ""
    optional: tuple[str, ...] = ()  # the same, but null where absent or empty
    numbers: tuple[str, ...] = ()  # read in place of the text, from a table that has none
    always_numbers: tuple[str, ...] = ()  # required, with or without a text
    text_needed: bool = True
    lines: bool = False  # plain text: one record per line
    preferred_text: str = ""  # read in place of `text`, from a file that has such a column
    split: str | None = None  # "train", "validation" or "test": of a folder's splits, read this
    join_pages: bool = False  # a folder of ALTO or PAGE files is one record
    label_lists: bool = False  # `label` is a list of names; adds `label_is_list`
    places: bool = False  # adds `_place`
    page_starts: bool = False  # adds `pages`: where in the text each starts, and its name

    # The readers set these for each file.
    given: Cells = ()  # by its path, for the cells that the file leaves empty
    class_folder: Cells = ()  # given too, if the file holds nothing that could be a label
    has_answers: bool = False

    def sources(self) -> dict[str, str]:
        """Each column of a batch, in order, with the column of the file that fills it."""
        own = {"id": self.id, "text": self.text, "label": self.label}
        sources = {name: source for name, source in own.items() if source}
        for name in (*self.fields, *self.always_numbers):
            if sources.setdefault(name, name) != name:
                raise InputError(
                    f"column {name!r} cannot be read while {own[name]!r} is the {name}"
                )
        sources |= {name: name for name in self.optional if name not in sources}
        return sources | {ANSWER: "answer"} if self.has_answers else sources

    def expected(self) -> list[str]:
        """The columns that a table must have. Its rows may leave the id empty."""
        is_named = self.id not in ("", "id") and self.id not in dict(self.given)
        return self.required() + [self.id] * is_named

    def required(self) -> list[str]:
        names = dict.fromkeys((self.text, self.label, *self.fields, *self.always_numbers))
        given = dict(self.given)
        return [name for name in names if name and name not in given]

    def sought(self) -> list[str]:
        """The names by which a header is known."""
        return list(filter(None, (*self.expected(), *self.numbers, self.preferred_text)))

    def fitted(self, has: Callable[[str], bool]) -> "Columns":
        """What to read from a file that `has` certain columns: its texts, or else its numbers."""
        if self.preferred_text and has(self.preferred_text):
            return replace(self, text=self.preferred_text, preferred_text="")
        if has(self.text):
            return self
        if self.numbers and all(map(has, self.numbers)):
            numbers = tuple(dict.fromkeys(self.numbers + self.always_numbers))
            return replace(self, text="", numbers=(), always_numbers=numbers)
        return self if self.text_needed or self.numbers else replace(self, text="")

    def covers(self, names: Iterable[str]) -> bool:
        return {*map(name_key, names)} <= {*map(name_key, self.sources().values())}

    def checked(self, has: Callable[[str], bool], found: Sequence[str], where: str) -> "Columns":
        """`fitted`, or MissingColumn if the file lacks a required column."""
        columns = self.fitted(has)
        if self.label and has(self.label):
            if has("answer") and "answer" not in map(name_key, (self.label, columns.text)):
                columns = replace(columns, has_answers=True)
        elif self.class_folder and self.label in self.required() and columns.covers(found):
            columns = replace(columns, given=self.class_folder + self.given)
        for name in columns.expected():
            if not has(name):
                hint = ""
                if name == self.text and self.numbers:
                    absent = [number for number in self.numbers if not has(number)]
                    if len(absent) < len(self.numbers) / 2:  # a table of counts, but for a few
                        hint = f"nor has it counts of {listing(absent, 4)}, so give the texts"
                        raise MissingColumn(where, name, hint=hint)
                    hint = f"without texts, it would need {listing(absent, 4)}"
                raise MissingColumn(where, name, found, hint)
        return columns


class MissingColumn(InputError):
    def __init__(self, where: str, column: str, found: Sequence[str] = (), hint: str = "") -> None:
        super().__init__(where, column, found, hint)
        self.where, self.column, self.found, self.hint = where, column, found, hint

    def __str__(self) -> str:
        found = f"the columns are {listing(self.found, 30)}" if self.found else ""
        parts = (f"{self.where}: no column {self.column!r}", found, self.hint)
        return "; ".join(filter(None, parts))


def listing(names: Sequence[object], most: int = 12) -> str:
    shown = ", ".join(quoted(str(name)) for name in names[:most])
    return shown + (f" and {len(names) - most} more" if len(names) > most else "")


def quoted(value: str) -> str:
    """A piece of a file, made short and safe for a one-line message."""
    return repr(value if len(value) <= 40 else value[:37] + "...")


@lru_cache(maxsize=1024)
def name_key(name: str) -> str:
    name = unicodedata.normalize("NFKC", name).replace("\ufeff", "")
    return FORMULA_GUARD.sub("", "_".join(name.casefold().split()))


def matches(wanted: str, names: Iterable[str]) -> list[str]:
    """The names equal to `wanted`; failing that, those that differ only in case or spacing."""
    key = name_key(wanted)
    close = [name for name in names if name_key(name) == key]
    return [name for name in close if name == wanted] or close


def position(name: str) -> int | None:
    """The index, from 0, of a column that is given by its position."""
    return int(name) - 1 if name.isdecimal() and int(name) > 0 else None
