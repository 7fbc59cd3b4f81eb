"""The corpus's files. Every row of a file has the label that the file's models are trained on."""

import gzip
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import orjson

from torchmedieval.corpus import lengths
from torchmedieval.corpus.manifest import LAST_MEDIEVAL_YEAR, Part, Passage, middle, years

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


def write_split(
    split: str, passages: Sequence[Passage], copies: Mapping[str, Sequence[Passage]], folder: Path
) -> dict[str, Count]:
    """Write a split and its copies for the models of classes, and again for those of years."""
    files = {
        name: [row for row in rows if has_clear_label(row[0])]
        for name, rows in {split: passages, **copies}.items()
    }
    counts: dict[str, Count] = {}
    if split == "train":
        passages, clear = list(chain(passages, *copies.values())), list(chain(*files.values()))
        counts |= write_rows("lines", lengths.lines(clear), folder, lengths.LINE_WEIGHTS)
        counts |= write_rows("chapters", lengths.chapters(clear), folder, lengths.CHAPTER_WEIGHTS)
    dated = [row for row in passages if row[0].composed]
    files[f"dated-{split}"] = [row for row in dated if row[0].copied]
    files[f"edited-{split}"] = [row for row in dated if not row[0].copied]
    for name, rows in files.items():
        counts |= write_rows(name, rows, folder, lengths.PASSAGE_WEIGHTS)
    return counts


def write_rows(
    name: str, passages: Iterable[Passage], folder: Path, weight: lengths.Weights
) -> dict[str, Count]:
    path, works, count, characters = folder / f"{name}.jsonl.gz", set(), 0, 0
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
                "weight": round(float(weight(part, text)), 5),
                "work": part.work,
                "source": part.file.repository,
                "witness": part.file.path,
                "style": part.style,
            }
            lines.write(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE))
            works.add(part.work)
            count, characters = count + 1, characters + len(text)
    return {path.name: Count(len(works), count, characters)}
