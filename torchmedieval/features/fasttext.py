"""The features of a model converted from fastText: its words, character n-grams and word n-grams.

Column 0 has no weight. The dictionary's words come next, and then the hash buckets.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated

import numpy as np
from pydantic import Field, InstanceOf
from pydantic.dataclasses import dataclass as checked_dataclass

from torchmedieval.config.settings import STRICT, NgramConfig
from torchmedieval.features.kernels import fasttext_hashing as kernels
from torchmedieval.features.kernels.bags import Bags
from torchmedieval.features.kernels.jit import U32, U64
from torchmedieval.features.kernels.scanner import Tokens
from torchmedieval.features.matrix import NgramMatrix

LONGEST_NGRAM = 32  # in characters or in words
MOST_BUCKETS = 1 << 28
MOST_PRUNED_BUCKETS = 1 << 25  # each takes memory, though it takes no room in the file
Length = Annotated[int, Field(ge=0, le=LONGEST_NGRAM)]


@checked_dataclass(frozen=True, config=STRICT)
class Hashing:
    """Under fastText's own names."""

    bucket: Annotated[int, Field(ge=0, le=MOST_BUCKETS)]
    minn: Length
    maxn: Length
    word_ngrams: Length

    def __post_init__(self) -> None:
        if self.bucket == 0 and (self.maxn >= max(self.minn, 1) or self.word_ngrams > 1):
            raise ValueError("n-grams need buckets")


@dataclass(frozen=True, eq=False)
class Dictionary:
    """fastText's words and labels, by the scanner's 64-bit hashes."""

    hashes: U64  # [entries], sorted
    columns: U32  # [entries] a word's column; 0 for a label
    kept_buckets: U32 | None = None  # of a pruned model, in the order of their columns

    def __post_init__(self) -> None:  # the kernels check no types or bounds
        if (self.hashes.dtype, self.columns.dtype) != (np.uint64, np.uint32):
            raise ValueError("types")
        if not self.hashes.shape == self.columns.shape == (self.hashes.size,):
            raise ValueError("size")

    @cached_property
    def n_words(self) -> int:
        return int(self.columns.max(initial=0))

    @cached_property
    def _directory(self) -> tuple[U32, np.uint64]:
        bits = max(len(self.hashes).bit_length(), 1)
        shift = np.uint64(64 - bits)
        sizes = np.bincount((self.hashes >> shift).astype(np.int64), minlength=1 << bits)
        return np.append(0, sizes.cumsum()).astype(np.uint32), shift

    def find(self, hashes: U64) -> U32:
        return kernels.find_columns(hashes, self.hashes, self.columns, *self._directory)

    @cached_property
    def end_column(self) -> int:
        """Of the token with which fastText ends every text; 0 if it has none."""
        token = np.array(kernels.END_OF_TEXT, np.uint8)
        (column,) = self.find(kernels.hash_entries(token, np.array([0]), np.array([len(token)])))
        return 0 if column == kernels.UNKNOWN else int(column)


@checked_dataclass(frozen=True, config=STRICT)
class FastTextNgrams(NgramConfig):
    """These two settings take the place of all the others."""

    hashing: Hashing = field(kw_only=True)
    dictionary: InstanceOf[Dictionary] = field(kw_only=True, repr=False)

    def __post_init__(self) -> None:
        if (kept := self.dictionary.kept_buckets) is None:
            return
        if kept.dtype != np.uint32 or kept.ndim != 1:
            raise ValueError("types")
        if self.hashing.bucket > MOST_PRUNED_BUCKETS or (kept >= self.hashing.bucket).any():
            raise ValueError("buckets")

    @property
    def n_columns(self) -> int:
        kept = self.dictionary.kept_buckets
        return 1 + self.dictionary.n_words + (self.hashing.bucket if kept is None else len(kept))

    @cached_property
    def _pruned_columns(self) -> U32:
        """From each column of the whole model to that of the pruned one."""
        first_bucket, kept = 1 + self.dictionary.n_words, self.dictionary.kept_buckets
        assert kept is not None
        columns = np.zeros(first_bucket + self.hashing.bucket, np.uint32)
        columns[:first_bucket] = np.arange(first_bucket)
        columns[first_bucket:][kept] = np.arange(first_bucket, self.n_columns)
        return columns


def fasttext_matrix(tokens: Tokens, config: FastTextNgrams) -> NgramMatrix:
    """A row for each text: the mean of its features, each counted as often as it occurs.

    Item n of `pairs` has the word (n + 2)-gram that ends at each token. The last item is apart:
    it has each text's end-of-text token, and the n-grams that end there.
    """
    settings, dictionary, texts = config.hashing, config.dictionary, tokens.offsets
    vocabulary, own_columns = (
        (tokens.letters, tokens.letter_offsets),
        dictionary.find(tokens.hashes),
    )
    kinds, hashes = kernels.classify_words(*vocabulary, own_columns)
    ids = kernels.counted_tokens(tokens.ids, texts, kinds) if kinds.any() else tokens.ids
    buckets = settings.bucket, 1 + dictionary.n_words

    columns, offsets = kernels.hash_subwords(
        *vocabulary, own_columns, max(settings.minn, 1), settings.maxn, *map(np.uint32, buckets)
    )
    hashed = [Bags(columns, offsets, np.ones(len(kinds), np.float32))]
    values = np.ones(len(texts) - 1, np.float32)
    closing = np.full((len(values), max(settings.word_ngrams, 1)), dictionary.end_column, np.uint32)
    for length in range(2, settings.word_ngrams + 1):
        columns, closing[:, length - 1] = kernels.hash_word_ngrams(
            ids, texts, hashes, length, *map(np.uint64, buckets)
        )
        hashed.append(Bags(columns, texts, values))
    hashed.append(Bags(closing.ravel(), np.arange(len(texts)) * closing.shape[1], values))
    if dictionary.kept_buckets is not None:
        hashed = [replace(b, columns=config._pruned_columns.take(b.columns)) for b in hashed]

    by_word, *by_text = (kernels.count_features(bags.columns, bags.offsets) for bags in hashed)
    counts = Bags(ids, texts, values).times(by_word.astype(np.float32)[:, None])[:, 0]
    values = (1 / (counts + sum(by_text)).clip(1)).astype(np.float32)
    pairs = tuple(replace(bags, values=values) for bags in hashed[1:])
    return NgramMatrix(Bags(ids, texts, values), hashed[0], pairs, config.n_columns)
