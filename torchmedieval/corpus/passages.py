"""Cutting a work into passages of a line, a paragraph or a page."""

import random
import re
from collections.abc import Iterator

from torchmedieval.corpus.abbreviation import expanded

LENGTHS = ((8, 15), (30, 60), (150, 300))  # in words
STOPS = (tuple(".?!"), tuple(";:,"))  # the better places to end come first
# A year in figures, or a number in words that starts as one does: "mill e quinientos e veynte".
YEAR = re.compile(
    r"\b(?:1[0-9]{3}|20[0-9]{2})\b"
    r"|\bm[ijy]ll? (?:(?:e|et|y|&) )?\w+[ijy]entos(?: (?:e|et|y|&) \w+){0,2}",
    re.IGNORECASE,
)


def cut(text: str, seed: str) -> Iterator[str]:
    """Consecutive passages, about as many of each length. Under eight words may be left over."""
    words, start = text.split(), 0
    draw = random.Random(seed).random  # the one method that Python keeps stable across versions
    while lengths := [band for band in LENGTHS if start + band[0] <= len(words)]:
        shortest, longest = lengths[int(draw() * len(lengths))]
        last = min(start + longest, len(words))
        first = min(start + shortest + int(draw() * (longest - shortest + 1)), last)
        ends = (
            end
            for stops in STOPS
            for end in range(first, last + 1)
            if words[end - 1].endswith(stops)
        )
        end = next(ends, first)
        yield " ".join(words[start:end])
        start = end


def without_dates(marked: str) -> str:
    """The passage less any year that it states, so that a model has to go by its language."""
    text, found = YEAR.subn("", expanded(marked))
    return " ".join(text.split()) if found else marked
