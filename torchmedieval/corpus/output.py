"""The corpus's files. Every row of a file has the label that the file's models are trained on."""

import gzip
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import orjson

from torchmedieval.corpus.manifest import LAST_MEDIEVAL_YEAR, Part, middle, years

Passage = tuple[Part, str]

LATE_COPY = 1525  # later printers and scribes modernise a medieval text as they copy it


@dataclass(frozen=True)
class Count:
    works: int
    passages: int
    characters: int


def has_clear_label(part: Part) -> bool:
    """False for a work whose range spans 1500, and for a late copy of a medieval one."""
    if not part.composed:
        return True
    first, last = years(part.composed)
    is_late_copy = bool(part.copied) and middle(part.copied) > LATE_COPY
    return first > LAST_MEDIEVAL_YEAR or (last <= LAST_MEDIEVAL_YEAR and not is_late_copy)


def weight(part: Part) -> float:
    """How much a row counts when `medieval` is trained.

    Prints of 1480-1549 are much alike. At full weight, the later ones cost many of the earlier
    their label, so the border is learnt mostly from the years on either side of 1501-1549.
    """
    if not part.composed:
        return 1
    composed = middle(part.composed)
    if composed > LAST_MEDIEVAL_YEAR:
        return 0.2 if composed < 1550 else 1.5 if composed <= 1620 else 1
    copied = middle(part.copied) if part.copied else 0
    return 0 if copied > LAST_MEDIEVAL_YEAR else 2 if copied >= 1480 else 1


def write_split(
    split: str, passages: Sequence[Passage], copies: Mapping[str, Sequence[Passage]], folder: Path
) -> dict[str, Count]:
    """Write a split and its copies for the models of classes, and again for those of years."""
    files = {
        name: [row for row in rows if has_clear_label(row[0])]
        for name, rows in {split: passages, **copies}.items()
    }
    if split == "train":
        passages = list(chain(passages, *copies.values()))
    dated = [row for row in passages if row[0].composed]
    files[f"dated-{split}"] = [row for row in dated if row[0].copied]
    files[f"edited-{split}"] = [row for row in dated if not row[0].copied]
    return {
        f"{name}.jsonl.gz": write_rows(rows, folder / f"{name}.jsonl.gz")
        for name, rows in files.items()
    }


def write_rows(passages: Sequence[Passage], path: Path) -> Count:
    with gzip.GzipFile(path, "wb", compresslevel=6, mtime=0) as lines:  # no date: the same bytes
        for part, text in passages:
            row = {
                "text": text,
                "label": part.label,
                "period": part.period,
                "variety": part.variety,
                "composed": part.composed or None,
                "copied": part.copied or None,
                "estimated": part.estimated,
                "weight": float(weight(part)),
                "work": part.work,
                "source": part.file.repository,
                "witness": part.file.path,
                "style": part.style,
            }
            lines.write(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE))
    works = {part.work for part, _ in passages}
    return Count(len(works), len(passages), sum(len(text) for _, text in passages))
