"""The scanner's hash table, which gives each distinct word a number."""

import numba
import numpy as np
from numpy import uint64 as u64

from torchmedieval.features.kernels.jit import U8, U32, U64, kernel
from torchmedieval.features.kernels.lanes import LANES, dot_lanes, prefetch

MULTIPLIER = u64(0x9E3779B97F4A7C15)  # 2⁶⁴ / golden ratio: the top bits of a product mix well
WORD_SEED = u64(0x243F6A8885A308D3)
# `word_hash` is sequential and slow, so the table is keyed by a dot product of the letters with
# random factors, which takes one vector operation. Row n has n factors, then zeros.
KEY_FACTORS = np.tril(
    np.random.default_rng(0).integers(2**64, size=(LANES + 1, LANES), dtype=u64), -1
).ravel()


@numba.njit(inline="always")
def extend_hash(state: np.uint64, code: np.integer) -> np.uint64:
    return (state ^ u64(code)) * MULTIPLIER


@numba.njit(inline="always")
def word_hash(letters: U32 | U8, start: np.integer, stop: np.integer) -> np.uint64:
    state = WORD_SEED
    for at in range(u64(start), u64(stop)):
        state = extend_hash(state, letters[at])
    return state


@numba.njit(inline="always")
def _find(table: U32, shift: np.uint64, keys: U64, key: np.uint64) -> np.uint64:
    """The slot that holds this key's word, or the empty slot where it belongs."""
    slot = key >> shift
    while min(keys[table[slot]] ^ key, u64(table[slot])):  # taken by another key (one branch)
        slot = (slot + u64(1)) & u64(len(table) - 1)
    return slot


@kernel
def grown(array: np.ndarray, size: int) -> np.ndarray:
    larger = np.empty(size, array.dtype)
    for index in range(len(array)):
        larger[index] = array[index]
    return larger


@kernel
def larger_table(keys: U64, n_words: int, expected: int) -> tuple[U32, np.uint64, U64]:
    """A table that is at most a quarter full with the words expected, and room for their keys."""
    bits = int(np.log2(expected)) + 3
    table, shift = np.zeros(1 << bits, np.uint32), u64(64 - bits)
    for word in range(1, n_words):
        table[_find(table, shift, keys, keys[word])] = word
    return table, shift, grown(keys, len(table) // 4 + 1)


@kernel
def look_up(
    letters: U32,
    edges: U64,  # [2 * tokens] into letters: each token's start and stop
    ids: U32,  # [tokens]
    table: U32,  # [2^bits] the word in each slot; 0 if it is empty
    shift: np.uint64,  # 64 - bits
    keys: U64,  # [words, and room for new ones]
    n_words: int,
) -> U64:
    """Write each token's word into `ids`. Return the tokens that bring a new word."""
    tokens = range(u64(len(ids)))
    own_keys, misses = np.empty(len(ids), u64), np.empty(len(ids), u64)
    for token in tokens:
        start, stop = edges[u64(2) * token], edges[u64(2) * token + u64(1)]
        if stop - start <= u64(LANES):
            own_keys[token] = dot_lanes(letters, start, KEY_FACTORS, (stop - start) * u64(LANES))
        else:
            own_keys[token] = word_hash(letters, start, stop)
        prefetch(table, own_keys[token] >> shift)
    n_misses, n_new = u64(0), u64(0)
    for token in tokens:  # most words are in their first slot; collect the others without a branch
        ids[token], misses[n_misses] = table[own_keys[token] >> shift], token
        n_misses += u64(keys[ids[token]] != own_keys[token])
    for token in misses[:n_misses]:
        key = own_keys[token]
        slot = _find(table, shift, keys, key)
        is_new, new_word = u64(table[slot] == 0), u64(n_words) + n_new
        keys[new_word], misses[n_new] = key, token
        table[slot] = ids[token] = table[slot] + is_new * new_word
        n_new += is_new
    return misses[:n_new]
