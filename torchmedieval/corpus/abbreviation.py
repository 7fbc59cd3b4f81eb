"""Putting back the abbreviations that a transcriber has expanded.

HSMS writes the letters that it supplies as `q<ue>`, and raised letters as `q<u><<i>>en`. Those
brackets are carried through the build as noncharacters, so that a passage can be written either
way. The signs are those of diplomatic transcriptions made for handwriting recognition.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from random import Random

from torchmedieval.corpus.habits import Habits
from torchmedieval.corpus.manifest import Part, Passage, middle

OPEN, CLOSE, RAISED = "\ufde0", "\ufde1", "\ufde2"
# No mark goes after a hyphen or before an accent: the HSMS reader joins those to their letters.
HSMS_RAISED = re.compile(r"(?<!-)<<([a-z]+)>>")
HSMS_EXPANSION = re.compile(r"(?<![-<])<([a-zA-Z]+)>(?!['~@])")

SUPPLIED = f"{OPEN}[^{CLOSE}]*{CLOSE}"
# Abbreviations with a sign of their own, as patterns in which <> stand for OPEN and CLOSE.
SIGNS = [
    (re.compile(pattern.replace("<", OPEN).replace(">", CLOSE)), sign)
    for pattern, sign in {
        r"p<[eao]r>": "ꝑ",
        r"p<ro>": "ꝓ",
        r"s<er>": "ẜ",
        r"<co[nm]>": "ꝯ",
        r"<us>(?!\w)": "ꝰ",
        r"<[eE]t>(?!\w)|&": "⁊",
        r"l<\w+>": "ł",
        r"h<\w+>": "ħ",
    }.items()
]
COMBINING = dict(
    zip("aeioucmrt", "\u0363\u0364\u0365\u0366\u0367\u0368\u036b\u036c\u036d", strict=True)
)
TILDE, MACRON = "\u0303", "\u0304"
BARE_SHARE = 0.2  # of transcriptions that leave the marks out
MARKED_SHARE, UNMARKED_SHARE = 0.2, 0.35  # of the passages that get a copy
LAST_ABBREVIATED_YEAR = 1700
SCRIBAL_NEIGHBOURS = ("galician-portuguese", "catalan", "latin")
JOINED_SHARE, SPLIT_SHARE = 0.3, 0.08  # of short words and of long ones, on average


def mark_expansions(markup: str) -> str:
    """HSMS markup in which the brackets of expansions and raised letters will survive cleaning."""
    return HSMS_EXPANSION.sub(f"{OPEN}\\1{CLOSE}", HSMS_RAISED.sub(f"{RAISED}\\1", markup))


def expanded(marked: str) -> str:
    return marked.replace(OPEN, "").replace(CLOSE, "").replace(RAISED, "")


def abbreviated(marked: str, random: Random) -> str:
    """The text as its scribe abbreviated it, by one of the conventions that transcribers follow."""
    if random.random() < BARE_SHARE:
        return " ".join(expanded(re.sub(SUPPLIED, "", marked)).split())
    stroke = TILDE if random.random() < 0.75 else MACRON
    text = re.sub(f"{SUPPLIED}(?={RAISED})", "", marked)  # the raised letter is the only mark
    text = re.sub(f"(?<=\\w){RAISED}(\\w)", lambda m: COMBINING.get(m[1], m[1]), text)
    for pattern, sign in SIGNS:
        text = pattern.sub(sign, text)
    text = re.sub(f"{OPEN}u?est{CLOSE}r", f"r{stroke}", text)  # nuestro is marked on its r
    text = re.sub(f"(?<=\\w){SUPPLIED}", stroke, text)
    return unicodedata.normalize("NFC", expanded(text))


def unexpanded_copies(marked: Iterable[Passage]) -> Iterator[Passage]:
    for part, text in marked:
        if text != expanded(text) and (random := Random(text)).random() < MARKED_SHARE:
            yield replace(part, style="unexpanded"), abbreviated(text, random)


def training_copies(marked: Sequence[Passage]) -> Iterator[Passage]:
    """Those copies and more, with the loose spacing of a manuscript.

    Marked passages are nearly all medieval, and an abbreviation must not be a sign of that. So
    later and foreign ones are abbreviated too, each word as the marked passages have it.
    """
    with_marks = (text for _, text in marked if text != expanded(text))
    habits = Habits(with_marks, f"[\\w{OPEN}{CLOSE}{RAISED}]+", expanded)
    copies = list(unexpanded_copies(marked))
    for part, text in marked:
        is_wanted = text == expanded(text) and could_be_abbreviated(part)
        if is_wanted and (random := Random(text)).random() < UNMARKED_SHARE:
            copy = abbreviated(habits.rewrite(text, random), random)
            copies.append((replace(part, style="unexpanded"), copy))
    return ((part, respaced(text, Random(text))) for part, text in copies)


def could_be_abbreviated(part: Part) -> bool:
    if part.label == "medieval" or part.style == "abbreviated":
        return False
    if part.composed:
        return middle(part.composed) < LAST_ABBREVIATED_YEAR
    return part.variety in SCRIBAL_NEIGHBOURS


def respaced(text: str, random: Random) -> str:
    """Scribes join a short word to the next, and break a long one where the line ends."""
    joined, split = (2 * random.random() * share for share in (JOINED_SHARE, SPLIT_SHARE))

    def respace(word: str) -> str:
        if len(word) <= 3:
            return word if random.random() < joined else f"{word} "
        if random.random() < split:
            at = 2 + int(random.random() * (len(word) - 3))
            return f"{word[:at]} {word[at:]} "
        return f"{word} "

    return "".join(map(respace, text.split())).strip()
