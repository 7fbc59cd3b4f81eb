"""Putting back the abbreviations that a transcriber has expanded.

HSMS writes the letters that it supplies as `q<ue>`, and raised letters as `q<u><<i>>en`. Those
brackets are carried through the build as noncharacters, so that a passage can be written either
way. The signs are those of diplomatic transcriptions made for handwriting recognition.
"""

import re
import unicodedata
from random import Random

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
