"""The design matrix of hashed features, kept factored.

Words repeat, so character n-grams are never expanded token by token. X = D·S + B, where D is
rows by distinct words, S is distinct words by columns, and B holds the word pairs.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from torchmedieval.features.kernels.bags import UNSCALED, Bags


class UsedColumns:
    """The hashed columns that get a weight. All others share the new column 0, which is zero."""

    def __init__(self, mask: np.ndarray) -> None:
        self.mask = mask
        self.old_index = np.flatnonzero(mask)
        self.new_index = np.zeros(len(mask), np.uint32)
        self.new_index[self.old_index] = np.arange(1, len(self))

    def __len__(self) -> int:
        return len(self.old_index) + 1

    def take(self, by_column: np.ndarray) -> np.ndarray:
        """From an array with a row for every hashed column, to one with a row for each used."""
        return np.concatenate([np.zeros_like(by_column[:1]), by_column[self.old_index]])


@dataclass(frozen=True)
class NgramMatrix:
    words: Bags  # D
    spelling: Bags  # S
    pairs: tuple[Bags, ...]  # B: item n pairs each token with the one n + 1 places before it
    n_columns: int
    dense: np.ndarray | None = None  # [rows, d]: other features, which come before the hashed ones

    def __len__(self) -> int:
        return len(self.words)

    @property
    def hashed(self) -> tuple[Bags, ...]:
        """The factors whose columns are hashed ones."""
        return self.spelling, *self.pairs

    @property
    def nbytes(self) -> int:
        size = sum(bags.columns.nbytes + 12 * len(bags) for bags in (self.words, *self.hashed))
        return size + (0 if self.dense is None else self.dense.nbytes)

    def present(self) -> np.ndarray:
        """A mask of the hashed columns that some row has."""
        mask = np.zeros(self.n_columns, bool)
        for bags in self.hashed:
            mask[bags.columns] = True
        return mask

    def map(self, change: Callable[[Bags], Any]) -> "NgramMatrix":
        """The same change to each factor."""
        words, spelling, *pairs = map(change, (self.words, *self.hashed))
        return replace(self, words=words, spelling=spelling, pairs=tuple(pairs))

    def averaged(self, first_row: np.ndarray) -> "NgramMatrix":
        """The mean of each text's windows, which all have the same value in their columns."""
        if len(first_row) == len(self) + 1:
            return self
        counts = np.diff(first_row).astype(np.float32)
        words, *pairs = (
            Bags(bags.columns, bags.offsets[first_row], bags.values[first_row[:-1]] / counts)
            for bags in (self.words, *self.pairs)
        )
        return replace(self, words=words, pairs=tuple(pairs))

    def only(self, used: UsedColumns | None) -> "NgramMatrix":
        if used is None:
            return self
        spelling, *pairs = (replace(b, columns=used.new_index.take(b.columns)) for b in self.hashed)
        return replace(self, spelling=spelling, pairs=tuple(pairs), n_columns=len(used))

    def times(self, weights: Any, scale: Any = UNSCALED) -> Any:
        """X·w = D·(S·w) + B·w, over the hashed columns: [columns, k] to [rows, k]."""
        logits = self.words.times(self.spelling.times(weights, scale))
        for pairs in self.pairs:
            logits = pairs.times(weights, scale, logits)
        return logits

    def add_transposed(
        self, rows: np.ndarray, total: np.ndarray, scale: np.ndarray = UNSCALED
    ) -> np.ndarray:
        """total += Xᵀ·rows, over the hashed columns: [rows, k] into [columns, k]."""
        by_word = np.zeros((len(self.spelling), rows.shape[1]), np.float32)
        self.spelling.add_transposed(self.words.add_transposed(rows, by_word), total, scale)
        for pairs in self.pairs:
            pairs.add_transposed(rows, total, scale)
        return total


Matrix = np.ndarray | NgramMatrix  # features: [rows, dense columns], or with hashed ones as well


def dense_part(x: Matrix) -> np.ndarray | None:
    return x.dense if isinstance(x, NgramMatrix) else x
