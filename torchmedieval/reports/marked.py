"""A text as HTML, with a tag around each coloured word. A book has millions, hence the arrays."""

from collections.abc import Iterator

import numpy as np
from markupsafe import escape

from torchmedieval.explanation.text import Explanation, Passage
from torchmedieval.formats.arrays import from_numpy, from_strings
from torchmedieval.formats.texts import utf8_buffers
from torchmedieval.reports.safe import running_text
from torchmedieval.system.parallel import ordered_map

CHUNK = 1 << 19  # characters at a time
PASSAGE_END = "</div></div>"

Tags = tuple[np.ndarray, np.ndarray, list[str]]  # before which character, and which of these


def marks(explanation: Explanation, start: int, end: int) -> tuple[np.ndarray, ...]:
    """The coloured tokens that reach into these characters: spans, shades of -4 to 4, weights."""
    spans = explanation.spans
    tokens = slice(spans[:, 1].searchsorted(start, "right"), spans[:, 0].searchsorted(end))
    weights = explanation.weights[tokens]
    shades = (weights / explanation.heavy * 4).round().clip(-4, 4).astype(int)
    coloured = np.flatnonzero(shades)
    return spans[tokens].take(coloured, axis=0), shades[coloured], weights[coloured]


def marked_passages(explanation: Explanation, passages: list[Passage]) -> Iterator[bytes]:
    text, starts = explanation.text, np.array([passage.start for passage in passages])

    def heading(n: int) -> str:
        note = f'<span class="note">{passages[n].probability:.2f}</span>' * (len(passages) > 1)
        opening = f'<div class="passage" id="p{n}">{note}<div class="quoted" dir="auto">'
        return f"{PASSAGE_END}\n{opening}" if n else opening

    def chunk(start: int) -> bytes:
        end = start + CHUNK
        spans, shades, weights = marks(explanation, start, end)
        opens, closes = spans[:, 0] >= start, spans[spans[:, 1] <= end, 1]
        ours = np.arange(*starts.searchsorted([start, end]))
        return _spliced(
            text,
            slice(start, end),
            (closes, np.zeros_like(closes), ["</mark>"]),
            (starts[ours], np.arange(len(ours)), list(map(heading, ours.tolist()))),
            (spans[opens, 0], *_mark_tags(shades[opens], weights[opens])),
        )

    yield from ordered_map(chunk, range(0, len(text) or 1, CHUNK))
    yield PASSAGE_END.encode()


def _mark_tags(shades: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """With three digits of each weight, few tags differ. Write each of them once."""
    powers = np.floor(np.log10(np.abs(weights))) - 2
    units = 10**powers
    digits = (weights / units).round()
    keys = (powers * 10_000 + digits) * 10 + shades
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    pairs = zip(shades[first].tolist(), (digits * units)[first].tolist(), strict=True)
    return which, [f'<mark class="s{shade}" title="{weight:+.3g}">' for shade, weight in pairs]


def _spliced(text: str, part: slice, *tags: Tags) -> bytes:
    """Part of a text, escaped, with tags put in; where several meet, in the order given.

    Each distinct character is escaped once. Characters and tags become numbers in one list of
    strings, which Arrow then copies end to end.
    """
    codes = np.frombuffer(text[part].encode("utf-32-le"), np.uint32).astype(int)
    is_used = np.bincount(codes) > 0
    strings = ["", *(escape(running_text(chr(code))) for code in np.flatnonzero(is_used))]
    numbers = np.cumsum(is_used, dtype=np.int32)[codes]
    returns = np.flatnonzero(codes == ord("\r")).tolist()
    numbers[[at for at in returns if text.startswith("\r\n", part.start + at)]] = 0
    places, inserted = [], []
    for before, which, choices in tags:
        places.append(before - part.start)
        inserted.append(which + len(strings))
        strings += choices
    numbers = np.insert(numbers, np.concatenate(places), np.concatenate(inserted))
    return utf8_buffers(from_strings(strings).take(from_numpy(numbers)))[0].tobytes()
