"""The scanner's hash table, which gives each distinct word a number."""

from typing import Any

import numba
import numpy as np
from numpy import uint64 as u64

from torchmedieval.features.kernels.jit import kernel
from torchmedieval.features.kernels.lanes import LANES, dot_lanes, prefetch

MULTIPLIER = u64(0x9E3779B97F4A7C15)  # 2⁶⁴ / golden ratio: the top bits of a product mix well
WORD_SEED = u64(0x243F6A8885A308D3)
# A word's hash takes its letters in turn, which is slow, so the table goes by a key that takes
# them all at once: their sum, with a random factor for each place. Row n is for n letters.
KEY_FACTORS = np.tril(
    np.random.default_rng(0).integers(2**64, size=(LANES + 1, LANES), dtype=u64), -1
).ravel()


@numba.njit(inline="always")
def extend_hash(state: np.uint64, code: np.integer) -> np.uint64:
    return (state ^ u64(code)) * MULTIPLIER


@numba.njit(inline="always")
def word_hash(letters: Any, start: Any, stop: Any) -> Any:
    state = WORD_SEED
    for at in range(u64(start), u64(stop)):
        state = extend_hash(state, letters[at])
    return state


@numba.njit(inline="always")
def _find(table: Any, shift: Any, keys: Any, key: Any) -> Any:
    """The slot that holds this key's word, or the empty slot where it belongs."""
    slot = key >> shift
    while min(keys[table[slot]] ^ key, u64(table[slot])):  # one branch, seldom taken
        slot = (slot + u64(1)) & u64(len(table) - 1)
    return slot


@kernel
def grown(array: Any, size: int) -> Any:
    larger = np.empty(size, array.dtype)
    for index in range(len(array)):
        larger[index] = array[index]
    return larger


@kernel
def larger_table(keys: Any, n_words: int, expected: int) -> Any:
    """A table that is at most a quarter full with the words expected, and room for their keys."""
    bits = int(np.log2(expected)) + 3
    table, shift = np.zeros(1 << bits, np.uint32), u64(64 - bits)
    for word in range(1, n_words):
        table[_find(table, shift, keys, keys[word])] = word
    return table, shift, grown(keys, len(table) // 4 + 1)


@kernel
def look_up(
    letters: Any, edges: Any, ids: Any, table: Any, shift: Any, keys: Any, n_words: int
) -> Any:
    """Write each token's word into `ids`. Return the tokens that bring a new word."""
    tokens = range(u64(len(ids)))
    own_keys, doubtful = np.empty(len(ids), u64), np.empty(len(ids), u64)
    for token in tokens:
        start, stop = edges[u64(2) * token], edges[u64(2) * token + u64(1)]
        if stop - start <= u64(LANES):
            own_keys[token] = dot_lanes(letters, start, KEY_FACTORS, (stop - start) * u64(LANES))
        else:
            own_keys[token] = word_hash(letters, start, stop)
        prefetch(table, own_keys[token] >> shift)
    n_doubtful, n_new = u64(0), u64(0)
    for token in tokens:
        ids[token], doubtful[n_doubtful] = table[own_keys[token] >> shift], token
        n_doubtful += u64(keys[ids[token]] != own_keys[token])
    for token in doubtful[:n_doubtful]:
        key = own_keys[token]
        slot = _find(table, shift, keys, key)
        is_new, new_word = u64(table[slot] == 0), u64(n_words) + n_new
        keys[new_word], doubtful[n_new] = key, token
        table[slot] = ids[token] = table[slot] + is_new * new_word
        n_new += is_new
    return doubtful[:n_new]
