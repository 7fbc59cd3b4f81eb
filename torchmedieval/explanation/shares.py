"""The logit of a batch of texts, taken apart."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from torchmedieval.config.settings import NgramConfig
from torchmedieval.errors import InputError
from torchmedieval.features.kernels.jit import kernel
from torchmedieval.features.kernels.scanner import Tokens, scan
from torchmedieval.features.matrix import NgramMatrix
from torchmedieval.features.ngrams import ngram_alphabet, ngram_matrix
from torchmedieval.formats.arrays import from_strings
from torchmedieval.formats.texts import utf8_buffers
from torchmedieval.inference.trained import TrainedModel
from torchmedieval.training.scaling import dense_part


@dataclass(frozen=True)
class Shares:
    """Of one logit. For each text, bias + features + its tokens' ngrams is that logit."""

    bias: np.ndarray  # [texts]
    features: np.ndarray  # [texts, named features]
    ngrams: np.ndarray  # [tokens]
    weights: np.ndarray  # [tokens] with `features` dealt to the words that they counted


def check_explainable(trained: TrainedModel) -> None:
    if not trained.is_explainable:
        raise InputError(
            "this model has no exact explanation: its logit is not a sum of shares that belong "
            "to words and named features"
        )


class Breakdown:
    """What the shares of every class have in common, worked out once."""

    def __init__(self, trained: TrainedModel, table: pa.Table) -> None:
        check_explainable(trained)
        self.trained, featuriser = trained, trained.featuriser
        x, n_words = featuriser.transform(table)
        self.scores = trained.score_features(x, n_words)
        self.temperature = (
            trained.temperature(n_words) if trained.temperature else np.ones(len(table))
        )
        dense = dense_part(x)
        del x  # of a book, it is large
        self.values = np.zeros((len(table), 0)) if dense is None else dense.numpy()
        texts = table["text"] if "text" in table.column_names else from_strings([""] * len(table))
        self.data, self.bounds = utf8_buffers(texts)

        named = self._placed(featuriser.named.scan(texts, spans=True)) if featuriser.named else None
        self.passages: NgramMatrix | None = None
        if featuriser.ngrams:
            self.tokens = self._placed(scan(texts, ngram_alphabet(featuriser.ngrams), spans=True))
            passages, first_passage = ngram_matrix(self.tokens, featuriser.ngrams)
            self.passages, per_text = passages.only(trained.used), np.diff(first_passage)
            # A text is the mean of its passages.
            self.token_value = passages.words.values * np.repeat(
                self.temperature / per_text, per_text
            )
        else:
            self.tokens = named or scan(
                from_strings([""] * len(table)), ngram_alphabet(NgramConfig()), spans=True
            )
        assert self.tokens.spans is not None
        self.spans = self.tokens.spans  # [tokens, 2] into `data`
        self.matches = self._find_matches(named) if named else []

    def shares(self, logit: int) -> Shares:
        weight, bias = (parameter[logit].numpy() for parameter in self.trained.model.parameters())
        dense, hashed = np.split(weight, [self.values.shape[1]])
        features = self.temperature[:, None] * self.values * dense
        ngrams = np.zeros(len(self.spans))
        if (x := self.passages) is not None:
            by_word = x.spelling.times(hashed[:, None]).ravel()
            by_pair = hashed[:0] if x.bigrams is None else hashed[x.bigrams.columns]
            _deal(self.tokens.ids, x.words.offsets, self.token_value, by_word, by_pair, ngrams)
        weights = ngrams.copy() if self.matches else ngrams
        for column, tokens, texts, part in self.matches:
            np.add.at(weights, tokens, features[texts, column] * part)
        return Shares(self.temperature * bias, features, ngrams, weights)

    def _placed(self, tokens: Tokens) -> Tokens:
        """Count its spans from the start of `data`, not from that of each text."""
        assert tokens.spans is not None
        if len(tokens.words) > 1:
            tokens.spans[:] += np.repeat(self.bounds[:-1], np.diff(tokens.offsets))[:, None]
        return tokens

    def _find_matches(self, named: Tokens) -> list[tuple[int, np.ndarray, np.ndarray, np.ndarray]]:
        """For each named feature: the tokens that it counts, their texts, and each one's part."""
        features = self.trained.featuriser.named
        assert features is not None and named.spans is not None
        by_word, phrases = features.occurrences(named)
        # Named features see punctuation, which the n-grams may not: find our token by its place.
        starts = named.spans[:, 0]
        ours = np.searchsorted(self.spans[:, 0], starts)
        is_ours = np.append(self.spans[:, 0], -1)[ours] == starts
        found = []
        for column in range(by_word.shape[1]):
            tokens = np.flatnonzero(np.ascontiguousarray(by_word[:, column])[named.ids])
            for (_, words), (owner, first) in zip(features.phrases, phrases, strict=True):
                if owner == column:
                    tokens = np.append(tokens, first[:, None] + np.arange(len(words)))
            tokens = tokens[is_ours[tokens]]
            texts = np.searchsorted(named.offsets, tokens, side="right") - 1
            found.append((column, ours[tokens], texts, 1 / np.bincount(texts)[texts]))
        return found


@kernel
def _deal(ids: Any, passages: Any, values: Any, by_word: Any, by_pair: Any, shares: Any) -> None:
    """A word counts once in a passage, so its repeats divide its weight. Pairs are halved."""
    repeats = np.zeros(len(by_word), np.int32)
    for passage, value in enumerate(values):
        first, end = passages[passage], passages[passage + 1]
        for token in range(first, end):
            repeats[ids[token]] += 1
        for token in range(first, end):
            shares[token] = by_word[ids[token]] * value / repeats[ids[token]]
            if len(by_pair):  # the pair that opens a passage has only one word
                shares[token] += by_pair[token] * value / 2
                shares[max(token - 1, first)] += by_pair[token] * value / 2
        for token in range(first, end):
            repeats[ids[token]] = 0
