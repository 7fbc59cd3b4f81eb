"""What happens at every threshold: the ROC and precision-recall curves, and the best point."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Ranking:
    """The rows at or above each distinct score, from the highest score down."""

    scores: np.ndarray  # [thresholds]
    hits: np.ndarray  # [thresholds] true positives
    false_alarms: np.ndarray  # [thresholds] false positives

    @property
    def precision(self) -> np.ndarray:
        return self.hits / (self.hits + self.false_alarms)

    @property
    def recall(self) -> np.ndarray:
        return self.hits / self.hits[-1]

    @property
    def has_both(self) -> bool:
        return bool(self.hits[-1] and self.false_alarms[-1])


def rank(scores: np.ndarray, is_positive: np.ndarray, weights: np.ndarray | None = None) -> Ranking:
    weights = np.ones(len(scores), np.int64) if weights is None else weights
    order = np.argsort(-scores)
    order = order[weights[order] > 0]
    last_of_tie = np.flatnonzero(np.diff(scores[order], append=-np.inf))
    hits, false_alarms = (
        np.cumsum((weights * mask)[order])[last_of_tie] for mask in (is_positive, ~is_positive)
    )
    return Ranking(scores[order[last_of_tie]], hits, false_alarms)


def ranking_areas(scores: np.ndarray, is_positive: np.ndarray) -> tuple[float, float]:
    """The ROC area and the average precision. Both classes must be present.

    Negatives that score below every positive count only by their number, and are not sorted.
    """
    positives = np.sort(scores[is_positive])
    negatives = np.sort(scores[(scores >= positives[0]) & ~is_positive])
    at_least = len(negatives) - negatives.searchsorted(positives, "left")
    above = len(negatives) - negatives.searchsorted(positives, "right")
    hits = len(positives) - positives.searchsorted(positives)
    roc_area = 1 - (at_least + above).mean() / 2 / (len(scores) - len(positives))
    return float(roc_area), float(np.mean(hits / (hits + at_least)))


def f_score(precision: np.ndarray, recall: np.ndarray, beta: float) -> np.ndarray:
    return (1 + beta**2) * precision * recall / np.maximum(beta**2 * precision + recall, 1e-300)
