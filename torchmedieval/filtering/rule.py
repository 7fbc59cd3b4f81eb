"""Which records are kept: those with a label, or those without it."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, log

import numpy as np

from torchmedieval.datasets.classes import class_index
from torchmedieval.errors import InputError
from torchmedieval.inference.trained import Scores, TrainedModel


@dataclass(frozen=True)
class Rule:
    """A record matches if it has any of the labels. A text without a word has none."""

    # Each label's index among the classes, and its least probability; None leaves it to `predict`.
    labels: tuple[tuple[int, float | None], ...]
    keep: bool  # or drop the records that match

    def keeps(self, trained: TrainedModel, scores: Scores) -> np.ndarray:
        matches = np.zeros(len(scores.logits), bool)
        for label, threshold in self.labels:
            if threshold is None:
                matches |= trained.decide(scores) == label
            else:
                matches |= log_odds(scores.logits, label) >= logit(threshold)
        return (matches & (scores.n_words > 0)) == self.keep


def make_rule(
    trained: TrainedModel, labels: Sequence[tuple[str, float | None]], keep: bool, setting: str
) -> Rule:
    for _, threshold in labels:
        if threshold is not None and not 0 <= threshold <= 1:
            raise InputError(f"the threshold is a probability from 0 to 1, not {threshold:g}")
    found = [(class_index(name, trained.classes, setting), least) for name, least in labels]
    return Rule(tuple(sorted(found, key=lambda pair: pair[0])), keep)


def log_odds(logits: np.ndarray, label: int) -> np.ndarray:
    """log(P / (1 - P)) of one class, which still ranks the texts whose P has rounded to 1."""
    if logits.shape[1] == 1:
        return logits[:, 0] if label else -logits[:, 0]
    return logits[:, label] - np.logaddexp.reduce(np.delete(logits, label, axis=1), axis=1)


def logit(p: float) -> float:
    return -inf if p == 0 else inf if p == 1 else log(p / (1 - p))
