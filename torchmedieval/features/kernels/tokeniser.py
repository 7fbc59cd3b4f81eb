"""From UTF-8 bytes to folded letters, and to where each token starts and stops among them.

Indices are unsigned in the hot loops, so that Numba emits no test for negative ones.
"""

import numba
import numpy as np
from numpy import uint64 as u64

from torchmedieval.features.alphabet import ACCENTS, LAST_LATIN_BYTE, LAST_PLAIN, PUNCTUATION, SPACE
from torchmedieval.features.kernels.jit import I64, U8, U16, U32, U64, kernel
from torchmedieval.features.kernels.lanes import (
    LANES,
    copy_lanes,
    count_bits,
    lanes_above,
    lowest_bit,
    prefetch,
)

FIRST_ACCENT, END_OF_ACCENTS = ACCENTS.start, ACCENTS.stop
BLOCK = 64  # letters, a bit for each
NEW_AT_A_TIME = 256
ONE = u64(1)
NINE = ord("9")  # the codes of letters are above it
Tables = tuple[U32, U32, U32, U32]  # an alphabet's entries, pool, kept accents and brackets


@kernel
def _translate(data: U8, pairs: U16) -> U8:
    """Each byte's plain code, two bytes at a time."""
    source = data[: len(data) & ~1].view(np.uint16)
    target = np.empty(len(source) + LANES, np.uint16)
    for at in range(u64(len(source))):
        target[at] = pairs[source[at]]
    for at in range(len(source), len(target)):
        target[at] = pairs[data[-1]]  # for an odd byte at the end
    return target.view(np.uint8)


@numba.njit(inline="always")
def _decode(data: U8, at: np.uint64, stop: np.uint64) -> tuple[np.uint64, np.uint64]:
    """The character that starts here, and how many bytes it takes."""
    byte = data[at]
    point, width = u64(byte), ONE
    if byte >= 0xC0:
        width = min(u64(2 + (byte >= 0xE0) + (byte >= 0xF0)), stop - at)
        point &= u64(0x7F) >> width
        for following in range(at + ONE, at + width):
            point = point << u64(6) | u64(data[following] & 0x3F)
    return min(point, u64(0x10FFFF)), width


@kernel
def new_characters(data: U8, entries: U32, start: int) -> tuple[I64, int]:
    """Some characters from `start` on that the alphabet has no entry for, and where to go on."""
    stop, found, count = u64(len(data)), np.empty(NEW_AT_A_TIME + LANES, np.int64), 0
    for block in range(u64(start), stop, u64(LANES)):
        if count >= NEW_AT_A_TIME:
            return found[:count], int(np.int64(block))
        firsts = u64(0)  # a bit for each byte that begins a character beyond the Latin ones
        if block + u64(LANES) <= stop:
            firsts = lanes_above(data, u64(block), LAST_LATIN_BYTE)
        else:
            for lane in range(stop - u64(block)):
                firsts |= u64(data[u64(block) + lane] > LAST_LATIN_BYTE) << u64(lane)
        while firsts:
            point = _decode(data, u64(block) + lowest_bit(firsts), stop)[0]
            firsts &= firsts - ONE
            found[count] = point
            count += entries[point] == 0
    return found[:count], len(data)


@numba.njit(inline="always")
def _keeps_accent(letter: np.uint32, accent: np.uint32, kept_accents: U32) -> bool:
    kept = False
    for row in range(len(kept_accents)):
        base = kept_accents[row, 0]
        kept |= (kept_accents[row, 1] == accent) & ((base == letter) | (base == SPACE))
    return kept and letter != SPACE


@numba.njit(inline="always")
def _holds(points: U32, point: np.uint64) -> bool:
    found = False
    for other in points:
        found |= other == point
    return found


@numba.njit(inline="always")
def _find_edges(
    letters: U32, start: np.uint64, stop: np.uint64, edges: U64, n_edges: np.uint64
) -> np.uint64:
    """Note each place where a space turns into a letter, or a letter into a space."""
    previous = u64(0)
    for block in range(start, stop + ONE, u64(BLOCK)):
        inside = u64(0)
        for lane in range(0, BLOCK, LANES):
            inside |= lanes_above(letters, block + u64(lane), SPACE) << u64(lane)
        if stop - block < u64(BLOCK):
            inside &= (ONE << (stop - block)) - ONE
        turns, previous = inside ^ (inside << ONE | previous), inside >> u64(BLOCK - 1)
        at, n_edges = n_edges, n_edges + count_bits(turns)
        while turns:
            for _ in range(14):  # unrolled; the next block overwrites any surplus
                edges[at] = block + lowest_bit(turns)
                at, turns = at + ONE, turns & (turns - ONE)
    return n_edges


@kernel
def tokenise(
    data: U8,  # [bytes]
    bounds: I64,  # [texts + 1] into data
    pairs: U16,  # [2^16] the plain codes of each two bytes
    tables: Tables,
    letters: U32,
    edges: U64,  # [2 * tokens] into letters
    tokens: I64,  # [texts]
    words: I64,  # [texts]
    places: I64 | None,  # [letters, 2]
) -> np.int64:
    """Fold the texts between `bounds`, which may reach outside the data. Return the token count.

    Token t is letters[edges[2t] : edges[2t + 1]]. Each text's counts are added to `tokens` and to
    `words`. `places`, unless None, gets the bytes of its text that each letter comes from.
    """
    entries, pool, kept_accents, brackets = tables
    plain = _translate(data, pairs)
    at, end, n_edges, letters[0] = u64(0), u64(0), u64(0), SPACE
    for row in range(len(bounds) - 1):
        origin, stop, n_marks = bounds[row], u64(min(bounds[row + 1], len(data))), 0
        start = end = end + ONE
        while at < stop:
            prefetch(data, at + u64(len(data)))  # the next run
            copy_lanes(letters, end, plain, at)
            special = lanes_above(plain, at, LAST_PLAIN)
            if special == 0 and stop - at >= u64(LANES) and places is None:
                at, end = at + u64(LANES), end + u64(LANES)  # the fast path: 16 plain bytes
                continue
            taken = min(lowest_bit(special | ONE << u64(LANES)), stop - at)
            if places is not None:
                for lane in range(taken):
                    place = np.int64(at + lane) - origin
                    places[end + lane, 0], places[end + lane, 1] = place, place + 1
            at, end = at + taken, end + taken
            if taken < LANES and at < stop:
                point, width = _decode(data, at, stop)
                entry, after = u64(entries[point]), end
                if at + width < stop and letters[end - ONE] > NINE and _holds(brackets, point):
                    following = _decode(data, at + width, stop)[0]
                    code = pool[entries[following] >> u64(8)]
                    if code > NINE or _holds(brackets, following):
                        entry = u64(0)  # between letters, so it is dropped
                for index in range(entry >> u64(8), (entry >> u64(8)) + (entry & u64(0xFF))):
                    code = pool[index]
                    is_accent = FIRST_ACCENT <= code < END_OF_ACCENTS
                    if not is_accent or _keeps_accent(letters[after - ONE], code, kept_accents):
                        letters[after] = code
                        after, n_marks = after + ONE, n_marks + (code >= PUNCTUATION)
                if places is not None:
                    for letter in range(end, after):
                        places[letter, 0] = np.int64(at) - origin
                    for letter in range(min(end, after - ONE), after):  # or the accent was dropped
                        places[letter, 1] = np.int64(at + width) - origin
                at, end = at + width, after
        letters[end], before = SPACE, n_edges
        n_edges = _find_edges(letters, start, end, edges, n_edges)
        tokens[row] += np.int64(n_edges - before) // 2
        words[row] += np.int64(n_edges - before) // 2 - n_marks
    return np.int64(n_edges) // 2
