"""What the corpus is made of: the tables of sources, files and works beside this module."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

TABLES = Path(__file__).parent / "tables"
SPLITS = ("train", "validation", "test")
LAST_MEDIEVAL_YEAR = 1500
# Each period, with its last year.
PERIODS = {
    "13c": 1300,
    "14c": 1400,
    "15c": LAST_MEDIEVAL_YEAR,
    "golden-age": 1700,
    "18-19c": 1930,
    "contemporary": 9999,
}


@dataclass(frozen=True)
class File:
    repository: str
    commit: str
    path: str
    size: int
    sha256: str
    in_sample: bool


@dataclass(frozen=True)
class Part:
    """A work, or as much of it as one file holds. docs/corpus.md describes the columns."""

    file: File
    work: str
    variety: str
    composed: str  # such as "1250-1275" or "1300"; empty if the text is not Spanish
    copied: str  # empty if it is unknown, or an editor has respelt the text
    estimated: str  # which of those two are our estimates, and not the source's own
    style: str
    split: str  # one of SPLITS, or "none" for a work that is only kept out of them
    reader: str
    select: str = ""  # what it means depends on the reader
    ranges: str = ""
    drop: str = ""

    @property
    def period(self) -> str:
        if not self.composed:
            return "not-spanish"
        return next(name for name, last in PERIODS.items() if middle(self.composed) <= last)

    @property
    def label(self) -> str:
        is_medieval = self.composed and middle(self.composed) <= LAST_MEDIEVAL_YEAR
        return "medieval" if is_medieval else "other"


Passage = tuple[Part, str]


def years(span: str) -> tuple[int, int]:
    """The first and last year of a range such as "1250-1275" or "1300"."""
    first, _, last = span.partition("-")
    return int(first), int(last or first)


def middle(span: str) -> float:
    return sum(years(span)) / 2


def load_manifest(folder: Path = TABLES) -> list[Part]:
    """Every part, with those of one file side by side."""
    sources = {row["source"]: row for row in rows(folder / "sources.tsv")}
    files = {
        (row["source"], row["path"]): File(
            sources[row["source"]]["repository"],
            sources[row["source"]]["commit"],
            row["path"],
            int(row["bytes"]),
            row["sha256"],
            row["sample"] == "yes",
        )
        for row in rows(folder / "files.tsv")
    }
    return [
        Part(files[row.pop("source"), row.pop("path")], **row) for row in rows(folder / "works.tsv")
    ]


def rows(table: Path) -> Iterator[dict[str, str]]:
    with table.open(encoding="utf-8", newline="") as lines:
        yield from csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE, restval="")
