"""The explanation of one text."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from torchmedieval.explanation.shares import Breakdown
from torchmedieval.explanation.top_words import Word, WordTotals
from torchmedieval.features.kernels.jit import kernel
from torchmedieval.inference.passages import cut, score_passages
from torchmedieval.inference.trained import TrainedModel


class Token(NamedTuple):
    text: str
    start: int  # in characters
    end: int
    share: float


class Passage(NamedTuple):
    start: int
    end: int
    probability: float  # when it is scored as a text of its own


@dataclass(frozen=True, eq=False)
class Explanation:
    """`logit` is `bias`, plus the shares of `features`, plus those of `words`.

    It is the logit of the class `about`: the positive one of two, else the predicted one.
    """

    label: Any
    about: Any
    probability: float
    logit: float
    bias: float
    features: dict[str, float]  # each named feature's share
    values: dict[str, float] = field(repr=False)  # and its value in this text
    against: str = field(repr=False)  # what a negative share speaks for
    text: str = field(repr=False)
    n_words: int = field(repr=False)
    spans: np.ndarray = field(repr=False)  # [tokens, 2] in characters
    shares: np.ndarray = field(repr=False)  # [tokens] through their n-grams
    weights: np.ndarray = field(repr=False)  # [tokens] with the named features that count them
    strongest: tuple[list[Word], list[Word]] = field(repr=False)  # for, and against
    passages: list[Passage] = field(repr=False)

    @cached_property
    def words(self) -> list[Token]:
        """Each token, in order, with the share of its n-grams."""
        pairs = zip(self.spans.tolist(), self.shares.tolist(), strict=True)
        return [Token(self.text[start:end], start, end, share) for (start, end), share in pairs]

    @cached_property
    def heavy(self) -> float:
        """The size of this text's heavier weights, to which colours are relative."""
        sizes = self.weights[self.weights != 0]
        np.abs(sizes, out=sizes)
        return float(np.quantile(sizes, 0.97, overwrite_input=True)) if len(sizes) else 1.0

    def html(self, name: str = "text") -> str:
        """A page that needs no other file."""
        from torchmedieval.reports.explained import explanation_page

        return b"".join(explanation_page(self, name)).decode()


def explain(trained: TrainedModel, record: pa.Table) -> Explanation:
    parts = Breakdown(trained, record)
    predicted = int(trained.decide(parts.scores)[0])
    about, logit = (1, 0) if trained.n_logits == 1 else (predicted, predicted)
    shares = parts.shares(np.arange(trained.n_logits) == logit)
    totals = WordTotals.of(parts, [shares.weights])
    n_tokens = _to_characters(parts.data, parts.spans, shares.ngrams, shares.weights)

    passages = []
    if n_tokens:
        pieces, places = cut(record)
        probabilities = [
            p for s in score_passages(trained, pieces) for p in s.probabilities[:, about].tolist()
        ]
        passages = list(map(Passage, *places.T.tolist(), probabilities))
    names = trained.featuriser.names
    return Explanation(
        label=trained.classes.item(predicted),
        about=trained.classes.item(about),
        probability=float(parts.scores.probabilities[0, about]),
        logit=float(parts.scores.logits[0, logit]),
        bias=float(shares.bias[0]),
        features=dict(zip(names, shares.features[0].tolist(), strict=True)),
        values=dict(zip(names, parts.values[0].tolist(), strict=True)),
        against=str(trained.classes[0]) if trained.n_logits == 1 else "the other classes",
        text=str(parts.data.data, "utf-8"),
        n_words=int(parts.scores.n_words[0]),
        spans=parts.spans[:n_tokens],
        shares=shares.ngrams[:n_tokens],
        weights=shares.weights[:n_tokens],
        strongest=(totals.top(0), totals.top(0, sign=-1)),
        passages=passages,
    )


@kernel
def _to_characters(data: Any, spans: Any, shares: Any, weights: Any) -> int:
    """Turn spans of bytes into spans of characters, in place. Return how many tokens are left:
    one character, such as ½, can hold several, and they become one."""
    count = byte = character = 0
    for token in range(len(spans)):
        share, weight = shares[token], weights[token]
        if spans[token, 0] < byte:
            count -= 1
            share, weight, sides = shares[count] + share, weights[count] + weight, range(1, 2)
        else:
            sides = range(2)
        for side in sides:
            for at in range(byte, spans[token, side]):
                character += data[at] & 0xC0 != 0x80
            byte, spans[count, side] = spans[token, side], character
        shares[count], weights[count] = share, weight
        count += 1
    return count
