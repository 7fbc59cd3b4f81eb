"""From the texts of the works to the passages of train, validation and test."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from zlib import crc32

import numpy as np

from torchmedieval.corpus.abbreviation import expanded, training_copies, unexpanded_copies
from torchmedieval.corpus.manifest import Part, Passage, middle
from torchmedieval.corpus.output import Count, has_clear_label, write_split
from torchmedieval.corpus.overlap import shares_wording, wording
from torchmedieval.corpus.passages import cut, without_dates
from torchmedieval.corpus.respelling import respelt_copies
from torchmedieval.system.writing import whole_files

# The most characters that one work gives to train in one style, all its witnesses together.
CAP = 200_000
CAPS = {
    "golden-age-drama": 40_000,
    "novel-19c": 50_000,
    "law": 60_000,
    "foreign": 100_000,
    "junk": 60_000,
    # Here a "work" is a whole collection of short texts.
    "encyclopedic": 1_000_000,
    "informal": 700_000,
    "learner": 100_000,
    "news": 1_000_000,
}
# Few works are left from these years, so each may give more.
SCARCE_YEARS = (range(1100, 1375), range(1650, 1830))
SCARCE_FACTOR = 2.5
HELD_OUT_SHARE = 0.25  # of those caps, for a work of validation or test

# Whose wording each split must not share. Anthologies and quotations cross the lines between works.
KEPT_FROM = {
    "validation": (),
    "test": ("none", "validation"),
    "train": ("none", "validation", "test"),
}
NUMERAL = re.compile(r"\d|(?<![^\s.])(?:[ivxlj]{2,}|c{2,}[ivxlj]*)(?![^\s.])")


def write_corpus(texts: Mapping[Part, str], out: Path) -> dict[str, Count]:
    """Write every file of the corpus in `out`, or none. The counts are by file name."""
    counts: dict[str, Count] = {}
    with whole_files(out) as drafts:
        for split in KEPT_FROM:
            marked = list(split_passages(texts, split))
            passages = [(part, expanded(text)) for part, text in marked]
            if split == "train":
                copies = {
                    "abbreviated-train": list(training_copies(marked)),
                    "respelt": list(respelt_copies(passages)),
                }
            else:
                copies = {f"abbreviated-{split}": list(unexpanded_copies(marked))}
            counts |= write_split(split, passages, copies, drafts)
    return counts


def split_passages(texts: Mapping[Part, str], split: str) -> Iterator[Passage]:
    held_out = wording(
        expanded(text) for part, text in texts.items() if part.split in KEPT_FROM[split]
    )
    editions = defaultdict(list)
    for part in texts:
        if part.split == split:
            editions[part.work, part.style, has_clear_label(part)].append(part)
    seen: set[str] = set()
    for parts in editions.values():
        passages = [(part, text) for part in parts for text in passages_of(part, texts[part])]
        for part, text in choose(passages, max(map(cap_of, parts)), held_out, seen):
            if split != "train" or not part.composed:
                yield part, text
            elif undated := without_dates(text):
                yield part, undated


def cap_of(part: Part) -> float:
    cap: float = CAPS.get(part.style, CAP)
    dates = [int(middle(span)) for span in (part.composed, part.copied) if span]
    if any(year in scarce for year in dates for scarce in SCARCE_YEARS):
        cap *= SCARCE_FACTOR
    return cap if part.split == "train" else cap * HELD_OUT_SHARE


def passages_of(part: Part, text: str) -> Iterator[str]:
    for passage in cut(text, seed=f"{part.work} {part.file.path}"):
        # Transcribers keep & and ¶ where editors don't. A model must not date a text by that.
        if part.reader.startswith("hsms") and crc32(passage.encode()) % 2:
            passage = " ".join(passage.replace("&", word_for_and(part)).replace("¶", " ").split())
        yield passage


def word_for_and(part: Part) -> str:
    if part.variety == "latin":
        return "et"
    return "y" if middle(part.copied or part.composed) >= 1550 else "e"


def choose(
    passages: list[Passage], cap: float, held_out: np.ndarray, seen: set[str]
) -> list[Passage]:
    """Up to `cap` characters from all over a work, in their order. `seen` gains them."""
    chosen = []
    for i in sorted(range(len(passages)), key=lambda i: crc32(passages[i][1].encode())):
        part, text = passages[i][0], expanded(passages[i][1])
        if len(text) > cap:
            break
        if text in seen or not re.search(r"\w", text) or shares_wording(text, held_out):
            continue
        if part.label == "medieval" and is_mostly_numbers(text):
            continue
        seen.add(text)
        chosen.append(i)
        cap -= len(text)
    return [passages[i] for i in sorted(chosen)]


def is_mostly_numbers(text: str) -> bool:
    """Astronomical tables and accounts are no evidence of a language."""
    return len(NUMERAL.findall(text)) > 0.25 * (text.count(" ") + 1)
