"""Hashed words, word pairs and character n-grams. The hash is part of the model format."""

from typing import Any

import numpy as np
from numpy import uint64 as u64

from torchmedieval.config.settings import NgramConfig
from torchmedieval.features.alphabet import Alphabet, shared_alphabet
from torchmedieval.features.kernels.bags import Bags
from torchmedieval.features.kernels.jit import kernel
from torchmedieval.features.kernels.lanes import LANES, copy_lanes
from torchmedieval.features.kernels.scanner import Tokens
from torchmedieval.features.kernels.vocabulary import extend_hash
from torchmedieval.features.matrix import NgramMatrix

CHARACTER_SEED = u64(0x13198A2E03707344)
PAIR_SEED = u64(0xA4093822299F31D0)
WORD_START, WORD_END = ord("<"), ord(">")
LONGEST_SPELLING = 256  # letters of a word that yield character n-grams
LINE = 1024  # letters hashed side by side


def ngram_alphabet(config: NgramConfig) -> Alphabet:
    respell = tuple(config.respell.items())
    return shared_alphabet(
        config.punctuation, config.accented, respell, config.latin_only, config.numbers
    )


def ngram_matrix(tokens: Tokens, config: NgramConfig) -> tuple[NgramMatrix, np.ndarray]:
    """A row for each passage, and the first row of each text: [texts + 1]."""
    shift = u64(64 - config.bits)
    shortest, longest = config.characters or (1, 0)
    spelling = _spell(
        tokens.hashes, tokens.letters, tokens.letter_offsets, shortest, longest, shift
    )
    ids, pairs, offsets, values, first_passage = _passages(
        tokens.ids, tokens.offsets, tokens.hashes, config.passage_words, config.bigrams, shift
    )
    bigrams = Bags(pairs, offsets, values) if config.bigrams else None
    matrix = NgramMatrix(Bags(ids, offsets, values), Bags(*spelling), bigrams, 1 << config.bits)
    return matrix, first_passage


@kernel
def _spell(hashes: Any, letters: Any, ends: Any, shortest: int, longest: int, shift: Any) -> Any:
    """S: for each distinct word, its own column and those of its n-grams, each worth 1/√count."""
    n_words = len(hashes)
    sizes = np.minimum(ends[1:] - ends[:-1], LONGEST_SPELLING) + 2  # with "<" and ">"
    total = sizes.sum()
    columns = np.empty(n_words + total * (longest - shortest + 1) + LANES, np.uint32)
    offsets, values = np.zeros(n_words + 1, np.int64), np.zeros(n_words, np.float32)
    # Many words are put on one line, "<non><sabe>", so that the hashing is done in long loops.
    room = min(total, LINE + LONGEST_SPELLING + 2) + 2 * LANES
    line, running = np.zeros(room, np.uint32), np.empty(room, u64)
    hashed = np.empty(longest * room, np.uint32)  # [length - 1, where it starts]
    last, count = 1, u64(0)
    while last < n_words:
        first, width = last, 0
        while last < n_words and width < LINE:
            for at in range(0, sizes[last] - 2, LANES):
                copy_lanes(line, width + 1 + at, letters, ends[last] + at)
            line[width], line[width + sizes[last] - 1] = WORD_START, WORD_END
            last, width = last + 1, width + sizes[last]
        running[:] = CHARACTER_SEED
        for back in range(longest):
            following, row = line[back:], hashed[back * room :]
            for at in range(u64(width)):
                running[at] = extend_hash(running[at], following[at])
                row[at] = running[at] >> shift
        place = 0
        for word in range(first, last):
            columns[count] = hashes[word] >> shift
            count += u64(1)
            for back in range(shortest - 1, longest):
                starts, source = max(sizes[word] - back, 0), back * room + place
                copy_lanes(columns, count, hashed, source)
                for at in range(LANES, starts, LANES):
                    copy_lanes(columns, count + u64(at), hashed, source + at)
                count += u64(starts)
            offsets[word + 1], place = count, place + sizes[word]
            values[word] = 1 / np.sqrt(offsets[word + 1] - offsets[word])
    return columns[:count], offsets, values


@kernel
def _passages(ids: Any, texts: Any, hashes: Any, length: int, bigrams: bool, shift: Any) -> Any:
    """D: cut each text into equal passages, in which a word counts once and is worth 1/√tokens."""
    sizes = texts[1:] - texts[:-1]
    first_passage = np.zeros(len(texts), np.int64)
    first_passage[1:] = np.cumsum(np.maximum((sizes + length // 2) // length, 1))
    offsets = np.zeros(first_passage[-1] + 1, np.int64)
    values = np.empty(first_passage[-1], np.float32)
    once, pairs = np.empty(len(ids), np.uint32), np.empty(len(ids) * bigrams, np.uint32)
    last_seen = np.full(len(hashes), -1, np.int32)
    for text in range(len(sizes)):
        count = first_passage[text + 1] - first_passage[text]
        for part in range(count):
            passage = first_passage[text] + part
            offsets[passage + 1] = texts[text] + sizes[text] * (part + 1) // count
            values[passage] = np.sqrt(count / max(sizes[text], 1))
            previous = u64(0)  # so the first pair says that a word opens the passage
            for token in range(u64(offsets[passage]), u64(offsets[passage + 1])):
                word = ids[token]
                once[token] = word * (last_seen[word] != passage)
                last_seen[word] = passage
                if bigrams:
                    opening = extend_hash(PAIR_SEED, previous >> u64(32))
                    pairs[token] = extend_hash(opening, hashes[word]) >> shift
                    previous = hashes[word]
    return once, pairs, offsets, values, first_passage
