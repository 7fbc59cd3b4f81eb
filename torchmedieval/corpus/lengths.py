"""The three lengths at which `medieval` learns each text, and what a row of each counts for.

Prints of 1480-1549 are much alike. A line or a passage can seldom tell the earlier from the later,
and is taught to lean to medieval; a chapter can, and is not. Nothing tells 1499 from 1505, so
1501-1509 does not count.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise

from torchmedieval.corpus.manifest import LAST_MEDIEVAL_YEAR, Part, Passage, middle

LINE_WORDS, CHAPTER_WORDS = 12, 5000
FIRST_PRINTS, FIRST_LEARNT_YEAR, FIRST_CLEAR_YEAR = 1480, 1510, 1550
LATER_COPY, UNEXPANDED = 0.5, 0.25  # factors of the weight


@dataclass(frozen=True)
class Weights:
    usual: float
    last_medieval: float  # times that, if written down in 1480-1500
    first_golden_age: float  # if composed in 1510-1549
    full_words: int = 1  # a shorter row counts in proportion

    def __call__(self, part: Part, text: str) -> float:
        weight = self.usual * min((text.count(" ") + 1) / self.full_words, 1)
        return weight * self.by_date(part) * (UNEXPANDED if part.style == "unexpanded" else 1)

    def by_date(self, part: Part) -> float:
        if part.label == "medieval":
            written = middle(part.copied or part.composed)
            if written > LAST_MEDIEVAL_YEAR:
                return LATER_COPY
            return self.last_medieval if written >= FIRST_PRINTS else 1
        if not part.composed or (composed := middle(part.composed)) >= FIRST_CLEAR_YEAR:
            return 1
        return self.first_golden_age if composed >= FIRST_LEARNT_YEAR else 0


LINE_WEIGHTS = Weights(0.6, 2, 0.1)
PASSAGE_WEIGHTS = Weights(1, 6, 0.01)
CHAPTER_WEIGHTS = Weights(20, 1, 1, CHAPTER_WORDS)


def lines(passages: Iterable[Passage]) -> Iterator[Passage]:
    return ((part, line) for part, text in passages for line in equal_runs(text, LINE_WORDS))


def chapters(passages: Iterable[Passage]) -> Iterator[Passage]:
    for part, own in groupby(passages, lambda passage: passage[0]):
        for chapter in equal_runs(" ".join(text for _, text in own), CHAPTER_WORDS):
            yield part, chapter


def equal_runs(text: str, length: int) -> list[str]:
    """The text in equal runs of about `length` words."""
    words = text.split()
    count = max(round(len(words) / length), 1)
    ends = [len(words) * run // count for run in range(count + 1)]
    return [" ".join(words[start:end]) for start, end in pairwise(ends)]
