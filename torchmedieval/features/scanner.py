"""One pass over UTF-8 bytes that finds the tokens. Training, scoring and explaining share it.

Indices are unsigned in the hot loops, so that Numba emits no test for negative ones.
"""

import unicodedata
from dataclasses import dataclass

import numba
import numpy as np
import pyarrow as pa
from numpy import uint64 as u64

from torchmedieval.features.alphabet import (
    ACCENTS,
    CODES_PER_BYTE,
    PAGE,
    PUNCTUATION,
    SPACE,
    Alphabet,
)
from torchmedieval.features.jit import kernel
from torchmedieval.features.lanes import LANES, copy_lanes
from torchmedieval.features.vocabulary import grown, larger_table, look_up, word_hash
from torchmedieval.texts import utf8_buffers

FIRST_ACCENT, END_OF_ACCENTS = ACCENTS.start, ACCENTS.stop
ZERO, NINE = ord("0"), ord("9")
RUN_BYTES = 8192  # tokens are looked up a run at a time, while they are in the processor's cache


@dataclass(frozen=True)
class Tokens:
    """Some texts as numbers into their own vocabulary, whose entry 0 is no word at all."""

    ids: np.ndarray  # [tokens]
    offsets: np.ndarray  # [texts + 1] into ids
    words: np.ndarray  # [texts] how many tokens are words, not punctuation
    hashes: np.ndarray  # [vocabulary]
    letters: np.ndarray  # the vocabulary's codes, end to end
    letter_offsets: np.ndarray  # [vocabulary + 1] into letters
    spans: np.ndarray | None  # [tokens, 2] first and last + 1 byte in its text, if asked for

    def vocabulary(self) -> list[str]:
        spaced = np.insert(self.letters % PUNCTUATION, self.letter_offsets[1:-1], ord(" "))
        return unicodedata.normalize("NFC", spaced.tobytes().decode("utf-32-le")).split(" ")


def scan(texts: pa.Array, alphabet: Alphabet, spans: bool = False) -> Tokens:
    data, bounds = utf8_buffers(texts)
    tables = alphabet.simple, alphabet.entries, alphabet.pool, alphabet.kept_accents
    places = np.empty((CODES_PER_BYTE * len(data) + 1, 2), np.int64) if spans else None
    while True:
        new_pages = np.zeros(len(alphabet.entries) // PAGE, np.bool_)
        ids, offsets, words, hashes, letters, ends = _scan(
            data, bounds, (*tables, new_pages), places
        )
        if not new_pages.any():
            break
        for page in np.flatnonzero(new_pages):
            alphabet.describe_page(int(page))
    if not alphabet.numbers:
        _drop_numbers(ids, offsets, words, letters, ends, places)
    places = None if places is None else places[: offsets[-1]]
    return Tokens(ids[: offsets[-1]], offsets, words, hashes, letters, ends, places)


@numba.njit(inline="always")
def _emit(code, state, letters, ends):  # type: ignore[no-untyped-def]
    """Take one code. A word's end is unpredictable, so write always and advance by 0 or 1."""
    n_tokens, n_letters, in_word = state
    is_letter = u64(code != SPACE)
    letters[n_letters] = code
    ends[n_tokens + u64(1)] = n_letters
    return n_tokens + (in_word & ~is_letter), n_letters + is_letter, is_letter


@numba.njit(inline="always")
def _keeps_accent(letter, accent, kept_accents):  # type: ignore[no-untyped-def]
    kept = False
    for row in range(len(kept_accents)):
        base = kept_accents[row, 0]
        kept |= (kept_accents[row, 1] == accent) & ((base == letter) | (base == SPACE))
    return kept


@numba.njit(inline="always")
def _decode(data, at, stop):  # type: ignore[no-untyped-def]
    """The character that starts here, and how many bytes it takes."""
    byte = data[at]
    point, width = u64(byte), u64(1)
    if byte >= 0xC0:
        width = min(u64(2 + (byte >= 0xE0) + (byte >= 0xF0)), stop - at)
        point &= u64(0x7F) >> width
        for following in range(at + u64(1), at + width):
            point = point << u64(6) | u64(data[following] & 0x3F)
    return min(point, u64(0x10FFFF)), width


@numba.njit(inline="always")
def _mark(spans, state, code, at, width):  # type: ignore[no-untyped-def]
    if code != SPACE:
        if not state[2]:
            spans[state[0], 0] = at
        spans[state[0], 1] = at + width


@kernel
def _tokenise(data, bounds, at, row, tables, letters, ends, counts, marks, spans):  # type: ignore[no-untyped-def]
    """Write the folded letters of one run of bytes, and where its tokens end among them.

    Add up each text's tokens and punctuation marks. Return the next byte and text, and the count.
    """
    simple, entries, pool, kept_accents, new_pages = tables
    state, limit = (u64(0), u64(0), u64(0)), at + u64(RUN_BYTES)
    while row < len(counts) and at < limit:
        origin, end, before, n_marks = u64(bounds[row]), u64(bounds[row + 1]), state[0], 0
        stop = min(limit, end)
        while stop < end and simple[data[stop]] != SPACE:  # a run ends between two words
            stop += u64(1)
        while True:
            while at < stop:  # a loop of its own for plain bytes keeps the state in registers
                code = simple[data[at]]
                if code < 0:
                    break
                if spans is not None:
                    _mark(spans, state, code, at - origin, u64(1))
                state = _emit(np.uint32(code), state, letters, ends)
                at += u64(1)
            if at == stop:
                break
            point, width = _decode(data, at, stop)
            entry = u64(entries[point])
            if entry == 0:
                new_pages[point // u64(PAGE)] = True
            first, count = entry >> u64(8), entry & u64(0xFF)
            if spans is not None:  # noqa: SIM102 - Numba prunes only a plain test for None
                if state[2] and count == 0:  # a dropped accent still belongs to its word
                    spans[state[0], 1] = at - origin + width
            for index in range(first, first + count):
                part = pool[index]
                if FIRST_ACCENT <= part < END_OF_ACCENTS and not (
                    state[2] and _keeps_accent(letters[state[1] - u64(1)], part, kept_accents)
                ):
                    if spans is not None:
                        spans[state[0], 1] = at - origin + width
                    continue
                if spans is not None:
                    _mark(spans, state, part, at - origin, width)
                state = _emit(part, state, letters, ends)
                n_marks += part >= PUNCTUATION
            at += width
        state = _emit(np.uint32(SPACE), state, letters, ends)
        counts[row] += np.int64(state[0] - before)
        marks[row] += n_marks
        row += stop == end
    return at, row, np.int64(state[0])


@kernel
def _scan(data, bounds, tables, spans):  # type: ignore[no-untyped-def]
    n_texts, longest = len(bounds) - 1, 0
    for row in range(n_texts):
        longest = max(longest, bounds[row + 1] - bounds[row])
    # A run's buffers are sized for the worst case; the pages that stay untouched take no memory.
    room = CODES_PER_BYTE * min(longest + RUN_BYTES, len(data)) + LANES + 2
    letters, ends = np.empty(room, np.uint32), np.empty(room, u64)
    room = len(data) // 4 + LANES  # these grow if they must
    ids, known_letters = np.empty(room, np.uint32), np.empty(room, np.uint32)
    keys, hashes, known_ends = np.zeros(1, u64), np.zeros(1, u64), np.zeros(2, np.int64)
    offsets, marks = np.zeros(n_texts + 1, np.int64), np.zeros(n_texts, np.int64)
    table, shift, n_known = np.zeros(0, np.uint32), u64(0), np.int64(1)
    ends[0], at, row, done = 0, u64(0), np.int64(0), 0

    while row < n_texts:
        run = data, bounds, at, row, tables, letters, ends, offsets[1:], marks
        if spans is None:
            at, row, count = _tokenise(*run, None)
        else:
            at, row, count = _tokenise(*run, spans[done:])
        if done + count > len(ids):
            ids = grown(ids, 2 * (done + count))
        end = u64(known_ends[n_known])
        if end + ends[count] + u64(LANES) > len(known_letters):
            known_letters = grown(known_letters, 2 * np.int64(end + ends[count]) + LANES)
        if 4 * (n_known + count) > len(table):
            expected = max(n_known + count, min(len(data) // 32, 1 << 17))
            table, shift, keys = larger_table(keys, n_known, expected)
            hashes, known_ends = grown(hashes, len(keys)), grown(known_ends, len(keys))
        for token in look_up(letters, ends, ids[done : done + count], table, shift, keys, n_known):
            start, stop = ends[token], ends[token + u64(1)]
            for letter in range(u64(0), stop - start, u64(LANES)):
                copy_lanes(known_letters, end + letter, letters, start + letter)
            hashes[n_known] = word_hash(letters, start, stop)
            n_known, end = n_known + 1, end + stop - start
            known_ends[n_known] = end
        done += count
    for row in range(n_texts):
        marks[row] = offsets[row + 1] - marks[row]  # what is left are the words
        offsets[row + 1] += offsets[row]
    vocabulary = hashes[:n_known], known_letters[: known_ends[n_known]], known_ends[: n_known + 1]
    return (ids[:done], offsets, marks, *vocabulary)


@kernel
def _drop_numbers(ids, offsets, words, letters, ends, spans):  # type: ignore[no-untyped-def]
    """Close up over the tokens that begin with a digit, unless a quarter of a text's words do."""
    is_number = np.zeros(len(ends) - 1, np.uint8)
    for word in range(1, len(is_number)):
        is_number[word] = ZERO <= letters[ends[word]] <= NINE
    start, kept = u64(0), u64(0)
    for row in range(len(words)):
        stop, numbers = u64(offsets[row + 1]), 0
        for token in range(start, stop):
            numbers += is_number[ids[token]]
        dropping = u64(4 * numbers < words[row])
        for token in range(start, stop):
            word = ids[kept] = ids[token]
            if spans is not None:
                spans[kept] = spans[token]
            kept += u64(1) - (dropping & is_number[word])
        words[row] -= numbers if dropping else 0
        start, offsets[row + 1] = stop, kept
