"""Copies of training passages in another edition's spelling.

Golden Age books mostly come modernised and medieval ones mostly as transcribed, so a model could
date a text by its editor. Each word of a copy is spelt as some text of the other kind spells it.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from random import Random

from torchmedieval.corpus.manifest import Part

OLD: tuple[str, ...] = ("golden-age-old-spelling",)
MODERN: tuple[str, ...] = ("normalised", "golden-age")
# For each style: whose spellings its copies take, and what share of its passages is copied.
COPIES = {
    "golden-age": (OLD, 0.5),
    "golden-age-drama": (OLD, 0.5),
    "golden-age-old-spelling": (MODERN, 0.2),
    "palaeographic": (MODERN, 0.15),
    "normalised": (MODERN, 1.0),
}
# What editors change without changing the word. Two spellings of a word end up alike.
LEVELLING = [
    ("[áà]", "a"),
    ("[éè]", "e"),
    ("[íìïy]", "i"),
    ("[óò]", "o"),
    ("[úùü]", "u"),
    ("ph", "f"),
    ("(?<!c)h", ""),
    ("qu(?=[aou])", "cu"),
    ("ç|c(?=[ei])", "z"),
    ("[xj]|g(?=[ei])", "i"),
    ("[bv]", "u"),
    ("m(?=[up])", "n"),
    ("nn", "ñ"),
    (r"([sfmtpc])\1|^(r)r", r"\1\2"),
]
WORD = re.compile(r"[^\W\d_]{3,}")
APART = re.compile(r"\b(de|a|en|con) (l[ao]s?|(?<=n )el)\b")
JOINED = re.compile(r"\b(de|en|con)(l[ao]s?|el)\b")


def respelt_copies(passages: Sequence[tuple[Part, str]]) -> Iterator[tuple[Part, str]]:
    habits = {
        styles: spellings(text for part, text in passages if part.style in styles)
        for styles in (OLD, MODERN)
    }
    for part, text in passages:
        styles, share = COPIES.get(part.style, (OLD, 0))
        if share and part.variety == "castilian" and (random := Random(text)).random() < share:
            copy = respell(text, habits[styles], random)
            if styles == MODERN:
                copy = JOINED.sub(r"\1 \2", copy)
            elif random.random() < 0.5:
                copy = APART.sub(r"\1\2", copy)
            yield replace(part, style="respelt", copied=""), copy


def spellings(texts: Iterable[str]) -> dict[str, dict[str, int]]:
    """How often each levelled word is spelt each way."""
    counts = Counter(word for text in texts for word in WORD.findall(text.lower()))
    found: dict[str, dict[str, int]] = defaultdict(dict)
    for word, count in counts.items():
        found[levelled(word)][word] = count
    return found


def respell(text: str, habits: dict[str, dict[str, int]], random: Random) -> str:
    def choose(match: re.Match[str]) -> str:
        options = habits.get(levelled(match[0]))
        return random.choices(list(options), list(options.values()))[0] if options else match[0]

    return WORD.sub(choose, text.lower())


@cache
def levelled(word: str) -> str:
    for pattern, replacement in LEVELLING:
        word = re.sub(pattern, replacement, word)
    return word
