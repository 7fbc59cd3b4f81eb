"""One class for the many ways in which people type the same label."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

from torchmedieval.formats.columns import FORMULA_GUARD

WHOLE_NUMBER = re.compile(r"([+-]?\d+)[.,]0{1,2}")  # not 1.000, which may be a thousand
FULL_STOP = re.compile(r"(?<=[^\W\d])\.$")


def label_key(label: str) -> str:
    """What is left of a label without its case, spacing, Unicode form, `.0` or full stop."""
    key = " ".join(unicodedata.normalize("NFKC", label).casefold().split())
    key = FULL_STOP.sub("", FORMULA_GUARD.sub("", key))
    whole = WHOLE_NUMBER.fullmatch(key)
    return whole[1] if whole else key


def tidy_labels(counts: Mapping[str, int], known: Sequence[str] = ()) -> dict[str, str]:
    """Map each spelling to its class: a known one with the same key, or the commonest spelling."""
    classes = {label_key(name): name for name in reversed(known)}
    # Ties go to the shortest and then to lower case, whatever the order of the rows.
    for spelling in sorted(counts, key=lambda s: (-counts[s], len(s.strip()), s.swapcase(), s)):
        classes.setdefault(label_key(spelling), FORMULA_GUARD.sub("", spelling.strip()))
    exact = set(known)
    return {s: s if s in exact else classes[label_key(s)] for s in counts}
