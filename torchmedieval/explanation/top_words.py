"""The words of some texts that weigh most for each class. A model file holds only hashes, so the
names come from the texts."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from torchmedieval.errors import InputError
from torchmedieval.explanation.shares import Breakdown
from torchmedieval.features.kernels.jit import kernel
from torchmedieval.inference.trained import TrainedModel
from torchmedieval.system.parallel import ordered_map

TOP = 12
MOST_KEPT = 200_000  # words; past it the lightest are forgotten, so that memory stays flat
LONGEST_NAME = 80  # bytes


class Word(NamedTuple):
    word: str
    occurrences: int
    share: float  # of all its occurrences


@dataclass(frozen=True)
class WordTotals:
    hashes: np.ndarray  # [words]
    names: np.ndarray  # [words] the bytes of one occurrence
    counts: np.ndarray  # [words]
    shares: np.ndarray  # [words, logits]

    @staticmethod
    def of(parts: Breakdown, shares: Iterable[np.ndarray]) -> "WordTotals":
        """`shares` has an array [tokens] for each logit."""
        ids, hashes = parts.tokens.ids, parts.tokens.hashes
        counts, example = _count(ids, parts.spans, len(hashes))
        data, (starts, ends) = parts.data.tobytes(), parts.spans[example[1:]].T
        places = map(slice, starts.tolist(), np.minimum(ends, starts + LONGEST_NAME).tolist())
        names = np.fromiter(map(data.__getitem__, places), object)
        totals = np.column_stack([np.bincount(ids, share, len(hashes)) for share in shares])
        return WordTotals(hashes[1:], names, counts[1:], totals[1:])

    def __add__(self, other: "WordTotals") -> "WordTotals":
        hashes, names, counts, shares = (
            np.concatenate(pair)
            for pair in zip(vars(self).values(), vars(other).values(), strict=True)
        )
        hashes, first, index = np.unique(hashes, return_index=True, return_inverse=True)
        shares = np.column_stack([np.bincount(index, column) for column in shares.T])
        dropped = max(len(hashes) - MOST_KEPT, 0)
        # Left in order of hash, which makes the next sum's sorting quick.
        kept = np.sort(np.abs(shares).max(1).argsort()[dropped:])
        counts = np.bincount(index, counts)
        return WordTotals(hashes[kept], names[first[kept]], counts[kept], shares[kept])

    def top(self, logit: int, sign: int = 1) -> list[Word]:
        shares = self.shares[:, logit]
        return [
            Word(self.names[i].decode(errors="ignore").lower(), int(self.counts[i]), shares.item(i))
            for i in np.argsort(-sign * shares)[:TOP]
            if sign * shares[i] > 0
        ]


@kernel
def _count(ids: Any, spans: Any, n_words: int) -> Any:
    """How often each word occurs, and a token to name it by."""
    counts, sizes, example = np.zeros((3, n_words), np.int64)
    for token, word in enumerate(ids):
        counts[word] += 1
        sizes[word] += spans[token, 1] - spans[token, 0]
        example[word] = token
    # `se` and `sé` may be one word to the model. Name it by a spelling of its usual length.
    for token, word in enumerate(ids):
        if abs(sizes[word] / counts[word] - (spans[token, 1] - spans[token, 0])) <= 0.5:
            example[word] = token
    return counts, example


def top_words(
    trained: TrainedModel, tables: Iterable[pa.Table]
) -> tuple[dict[str, list[Word]], int]:
    """By class, the words with the largest mean share in a text; and how many texts there were."""
    sizes = []

    def totals_of(table: pa.Table) -> WordTotals:
        parts = Breakdown(trained, table)
        sizes.append(len(table))
        return WordTotals.of(parts, (parts.shares(one).weights for one in np.eye(trained.n_logits)))

    batches, names = ordered_map(totals_of, tables), trained.classes
    if (first := next(batches, None)) is None:
        raise InputError("no texts to explain")
    totals = sum(batches, first)
    totals = WordTotals(totals.hashes, totals.names, totals.counts, totals.shares / sum(sizes))
    if trained.n_logits == 1:
        return {str(names[1]): totals.top(0), str(names[0]): totals.top(0, sign=-1)}, sum(sizes)
    return {str(name): totals.top(logit) for logit, name in enumerate(names)}, sum(sizes)
