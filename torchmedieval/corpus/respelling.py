"""Copies of training passages in another edition's spelling.

Golden Age books mostly come modernised and medieval ones mostly as transcribed, so a model could
date a text by its editor. Each word of a copy is spelt as some text of the other kind spells it.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from random import Random

from torchmedieval.corpus.habits import Habits
from torchmedieval.corpus.manifest import Part, Passage, middle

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
# Near 1500 one printer's spelling must not decide either, so these years get old spellings too.
BORDER_YEARS, BORDER_SHARE = range(1440, 1651), 0.5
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
WORD = r"[^\W\d_]{3,}"
APART = re.compile(r"\b(de|a|en|con) (l[ao]s?|(?<=n )el)\b")
JOINED = re.compile(r"\b(de|en|con)(l[ao]s?|el)\b")


def respelt_copies(passages: Sequence[Passage]) -> Iterator[Passage]:
    habits = {
        styles: spellings(text for part, text in passages if part.style in styles)
        for styles in (OLD, MODERN)
    }
    for seed, rule in enumerate((by_style, by_date)):
        for part, text in passages:
            styles, share = rule(part) if part.variety == "castilian" else (OLD, 0)
            if share and (random := Random(f"{seed} {text}")).random() < share:
                copy = habits[styles].rewrite(text, random)
                if styles == MODERN:
                    copy = JOINED.sub(r"\1 \2", copy)
                elif random.random() < 0.5:
                    copy = APART.sub(r"\1\2", copy)
                yield replace(part, style="respelt", copied=""), copy


def by_style(part: Part) -> tuple[tuple[str, ...], float]:
    return COPIES.get(part.style, (OLD, 0))


def by_date(part: Part) -> tuple[tuple[str, ...], float]:
    is_near = part.composed and int(middle(part.composed)) in BORDER_YEARS
    return OLD, BORDER_SHARE if is_near and part.style != "abbreviated" else 0


def spellings(texts: Iterable[str]) -> Habits:
    return Habits(texts, WORD, levelled)


@cache
def levelled(word: str) -> str:
    for pattern, replacement in LEVELLING:
        word = re.sub(pattern, replacement, word)
    return word
