"""Hashed words, word pairs and character n-grams. The hash is part of the model format."""

import numpy as np
from numpy import uint64 as u64

from torchmedieval.config.settings import NgramConfig
from torchmedieval.features.alphabet import Alphabet, shared_alphabet
from torchmedieval.features.fasttext import FastTextNgrams, fasttext_matrix
from torchmedieval.features.kernels.bags import Bags
from torchmedieval.features.kernels.hashing import (
    cut_windows,
    drop_repeats,
    hash_pairs,
    hash_spellings,
)
from torchmedieval.features.kernels.scanner import Tokens
from torchmedieval.features.matrix import NgramMatrix

# With `weighting: features`, each character n-gram is worth 1, and the others these.
WORD_VALUE, BIGRAM_VALUE, SKIPGRAM_VALUE = 2, 2, 1
WORD_SQUARES = 8  # roughly what those add to a row's squared length, for each token
SHORT_WINDOW = 16  # in so few words a pair hardly ever repeats, so no time is spent on looking


def ngram_alphabet(config: NgramConfig) -> Alphabet:
    if isinstance(config, FastTextNgrams):
        return shared_alphabet(False, None, (), verbatim=True)
    return shared_alphabet(
        config.punctuation,
        config.accented,
        tuple(config.respell.items()),
        config.latin_only,
        config.numbers,
        config.case,
        config.split_scripts,
        config.join_brackets,
    )


def ngram_matrix(tokens: Tokens, config: NgramConfig) -> tuple[NgramMatrix, np.ndarray]:
    """A row of about unit length for each window, and the first row of each text: [texts + 1]."""
    if isinstance(config, FastTextNgrams):
        return fasttext_matrix(tokens, config), np.arange(len(tokens.offsets))
    shift, by_word = u64(64 - config.bits), config.weighting == "words"
    columns, offsets = hash_spellings(
        tokens.hashes,
        tokens.cased_hashes,
        tokens.letters,
        tokens.letter_offsets,
        *(config.characters or (1, 0)),
        1 if by_word else WORD_VALUE,
        not by_word,
        shift,
    )
    sizes, ones = np.diff(offsets).astype(np.float32), np.ones(len(tokens.hashes), np.float32)
    spelling = Bags(columns, offsets, 1 / np.sqrt(sizes.clip(1)) if by_word else ones)

    ids, windows, first_window = cut_windows(
        tokens.ids, tokens.offsets, len(tokens.hashes), config.passage_words
    )
    squares = np.diff(tokens.offsets)  # the sum of the squared lengths of each text's windows
    if not by_word:
        texts = Bags(ids, tokens.offsets, np.ones(len(squares), np.float32))
        squares = texts.times(np.where(sizes, sizes + WORD_SQUARES, 0)[:, None])[:, 0]
    counts = np.diff(first_window)
    values = np.sqrt(counts / squares.clip(1)).astype(np.float32).repeat(counts)

    pairs = []
    for gap in range(1, 1 + config.bigrams * (1 + config.skipgrams)):
        columns, value = hash_pairs(tokens.ids, windows, tokens.hashes, gap, shift), 1
        if not by_word:
            if config.passage_words > SHORT_WINDOW:
                drop_repeats(columns, windows)
            value = BIGRAM_VALUE if gap == 1 else SKIPGRAM_VALUE
        pairs.append(Bags(columns, windows, values * value))
    words = Bags(ids, windows, values)
    return NgramMatrix(words, spelling, tuple(pairs), 1 << config.bits), first_window
