"""From tokens to the rows of a fastText model: the loops behind `features/fasttext.py`.

A word's letters are its UTF-8 bytes here. Column 0 has no weight, and stands for no feature.
"""

import numba
import numpy as np
from numpy import uint64 as u64

from torchmedieval.features.kernels.jit import I64, U8, U32, U64, kernel
from torchmedieval.features.kernels.lanes import prefetch
from torchmedieval.features.kernels.vocabulary import word_hash

FNV_BASIS, FNV_PRIME = u64(2166136261), u64(16777619)
NGRAM_MULTIPLIER = u64(116049371)
WORD_START, WORD_END = ord("<"), ord(">")
LABEL_PREFIX = tuple(b"__label__")
END_OF_TEXT = tuple(b"</s>")
UNKNOWN = np.uint32(0xFFFFFFFF)  # the column of a word that is not in the dictionary
WORD, LABEL, END = range(3)  # the kinds of token
ONE, AHEAD = u64(1), 16


@numba.njit(inline="always")
def _extend_fnv(state: np.uint64, byte: np.integer) -> np.uint64:
    """One step of FNV-1a, in the low 32 bits. fastText takes its bytes as signed."""
    return (state ^ u64(np.int64(np.int8(byte)))) * FNV_PRIME


@numba.njit(inline="always")
def _widened(state: np.uint64) -> np.uint64:
    """A word's 32-bit hash as word n-grams take it: signed, in 64 bits."""
    return u64(np.int64(np.int32(state)))


@numba.njit(inline="always")
def _starts_with(letters: U32, start: int, stop: int, prefix: tuple[int, ...]) -> bool:
    length = 0
    while length < min(len(prefix), stop - start) and letters[start + length] == prefix[length]:
        length += 1
    return length == len(prefix)


@kernel
def hash_entries(data: U8, starts: I64, stops: I64) -> U64:
    """The scanner's hash of each data[start:stop]."""
    hashes = np.empty(len(starts), u64)
    for entry in range(len(starts)):
        hashes[entry] = word_hash(data, starts[entry], stops[entry])
    return hashes


@kernel
def find_columns(
    hashes: U64,  # [words]
    known: U64,  # [entries], sorted
    columns: U32,  # [entries]
    directory: U32,  # [2^bits + 1] the first entry whose hash begins with these bits
    shift: np.uint64,  # 64 - bits
) -> U32:
    """Each word's column in the dictionary, or UNKNOWN."""
    found, last = np.empty(len(hashes), np.uint32), len(hashes) - 1
    for word, wanted in enumerate(hashes):
        prefetch(directory, hashes[min(word + 2 * AHEAD, last)] >> shift)
        coming = u64(directory[hashes[min(word + AHEAD, last)] >> shift])
        prefetch(known, coming)
        prefetch(columns, coming)
        low, end = u64(directory[wanted >> shift]), u64(directory[(wanted >> shift) + ONE])
        high = end
        while high - low > ONE:
            middle = (low + high) >> ONE
            low, high = (middle, high) if known[middle] <= wanted else (low, middle)
        found[word] = columns[low] if low < end and known[low] == wanted else UNKNOWN
    return found


@kernel
def classify_words(
    letters: U32,
    ends: I64,  # [words + 1] into letters
    own_columns: U32,  # [words] 0 for a label in the dictionary
) -> tuple[U8, U64]:
    """Each word's kind, and the hash with which it enters word n-grams."""
    kinds, hashes = np.zeros(len(own_columns), np.uint8), np.zeros(len(own_columns), u64)
    for word in range(1, len(kinds)):
        start, stop, state = ends[word], ends[word + 1], FNV_BASIS
        for at in range(u64(start), u64(stop)):
            state = _extend_fnv(state, letters[at])
        hashes[word], is_unknown = _widened(state), own_columns[word] == UNKNOWN
        if stop - start == len(END_OF_TEXT) and _starts_with(letters, start, stop, END_OF_TEXT):
            kinds[word] = END
        elif own_columns[word] == 0 or (
            _starts_with(letters, start, stop, LABEL_PREFIX) and is_unknown
        ):
            kinds[word] = LABEL
    return kinds, hashes


@kernel
def counted_tokens(ids: U32, texts: I64, kinds: U8) -> U32:
    """The ids, with 0 for each label, and for all from an end-of-text token on."""
    counted = np.zeros(len(ids), np.uint32)
    for text in range(len(texts) - 1):
        for token in range(texts[text], texts[text + 1]):
            if kinds[ids[token]] == END:
                break
            counted[token] = ids[token] if kinds[ids[token]] == WORD else 0
    return counted


@kernel
def hash_subwords(
    letters: U32,
    ends: I64,  # [words + 1] into letters
    own_columns: U32,  # [words]
    shortest: int,
    longest: int,
    buckets: np.uint32,
    first_bucket: np.uint32,  # the column of bucket 0
) -> tuple[U32, I64]:
    """The columns of each distinct word and of its character n-grams, and where each word's end."""
    n_words, n_lengths = len(own_columns), max(longest - shortest + 1, 0)
    columns = np.empty(n_words + (len(letters) + 2 * n_words) * n_lengths + 1, np.uint32)
    offsets, count = np.zeros(n_words + 1, np.int64), u64(0)
    room = (ends[1:] - ends[:-1]).max() + 3 if n_lengths else 0
    spelt, starts = np.empty(room, np.uint8), np.empty(room, u64)
    for word in range(1, n_words):
        columns[count] = own_columns[word]
        count += u64(own_columns[word] != UNKNOWN)
        if n_lengths:
            spelt[0], starts[0], size, n_characters = WORD_START, 0, ONE, ONE
            for at in range(u64(ends[word]), u64(ends[word + 1])):
                spelt[size], starts[n_characters] = letters[at], size
                size, n_characters = size + ONE, n_characters + u64(letters[at] & 0xC0 != 0x80)
            spelt[size], starts[n_characters] = WORD_END, size
            starts[n_characters + ONE], n_characters = size + ONE, n_characters + ONE
            for first in range(n_characters - ONE):  # ">" alone is no n-gram
                state = FNV_BASIS
                least = u64(max(shortest, 1 if first else 2))  # nor is "<"
                for last in range(first, min(first + u64(longest), n_characters)):
                    for at in range(starts[last], starts[last + ONE]):
                        state = _extend_fnv(state, spelt[at])
                    if last - first + ONE >= least:
                        columns[count] = first_bucket + np.uint32(state) % buckets
                        count += ONE
        offsets[word + 1] = count
    return columns[:count], offsets


@kernel
def hash_word_ngrams(
    ids: U32,  # [tokens] 0 for those that do not count
    texts: I64,  # [texts + 1] into ids
    hashes: U64,  # [words]
    length: int,  # of the n-grams, 2 or more
    buckets: np.uint64,
    first_bucket: np.uint64,
) -> tuple[U32, U32]:
    """The column of the n-gram that ends at each token, and at each text's end-of-text token."""
    columns, closing = np.zeros(len(ids), np.uint32), np.zeros(len(texts) - 1, np.uint32)
    end_state, oldest_factor = FNV_BASIS, ONE
    for byte in END_OF_TEXT:
        end_state = _extend_fnv(end_state, np.uint8(byte))
    for _ in range(length - 1):
        oldest_factor *= NGRAM_MULTIPLIER
    for text in range(len(closing)):
        # A rolling polynomial hash, of the `held` counted tokens from `oldest` on.
        state, held, oldest = u64(0), 0, u64(texts[text])
        for token in range(u64(texts[text]), u64(texts[text + 1])):
            if ids[token] == 0:
                continue
            state, held = state * NGRAM_MULTIPLIER + hashes[ids[token]], held + 1
            if held == length:
                columns[token] = first_bucket + state % buckets
                while ids[oldest] == 0:
                    oldest += ONE
                state -= hashes[ids[oldest]] * oldest_factor
                held, oldest = held - 1, oldest + ONE
        if held == length - 1:
            state = state * NGRAM_MULTIPLIER + _widened(end_state)
            closing[text] = first_bucket + state % buckets
    return columns, closing


@kernel
def count_features(columns: U32, offsets: I64) -> I64:
    """How many of each row's columns are not 0."""
    counts = np.zeros(len(offsets) - 1, np.int64)
    for row in range(len(counts)):
        count = 0
        for entry in range(u64(offsets[row]), u64(offsets[row + 1])):
            count += columns[entry] != 0
        counts[row] = count
    return counts
