"""What a model said of some labelled rows. Each kind of target has a subclass with its figures."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from torchmedieval.datasets.rows import LabelledRows
from torchmedieval.inference.trained import Scores

Figures = dict[str, Any]  # as JSON; what is 0/0 is None
EXCERPT = 300  # characters


@dataclass(frozen=True, eq=False)
class Predictions(ABC):
    examples: LabelledRows
    scores: Scores
    predicted: np.ndarray  # as `metrics.answers` gives it
    left_out: int = 0  # texts without a feature that are not among the examples

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(self.examples[rows], self.scores[rows], self.predicted[rows])

    @property
    def y(self) -> np.ndarray:
        return self.examples.y

    @cached_property
    def names(self) -> list[str]:
        return [str(label) for label in self.examples.classes]

    @cached_property
    def errors(self) -> np.ndarray:
        """[rows]: 1 for a wrong class, the number of wrong labels, or the distance from a range."""
        return self.scores.target.errors(self.predicted, self.y).astype(np.float64)

    @property
    def losses(self) -> np.ndarray:
        return self.scores.target.losses(self.scores.logits, self.y)

    @property
    def severity(self) -> np.ndarray:
        """[rows]: which mistakes to show first."""
        return self.losses

    @abstractmethod
    def curve(self, weights: np.ndarray | None = None) -> dict[str, float]:
        """The main figure and the log loss, which are cheap enough to follow during training."""

    def common_figures(self) -> Figures:
        """The part of `measure` that is the same for every target."""
        weights = self.examples.weights
        return {
            "target": self.scores.target.kind,
            **self.headline(),
            "without_features": self.left_out + int(self.scores.blank.sum()),
            "weighted": self.curve(weights) if weights is not None and weights.any() else None,
        }

    @abstractmethod
    def headline(self) -> Figures:
        """The figures that each slice gets."""

    @abstractmethod
    def measure(self, beta: float = 1.0) -> Figures:
        """All figures. `beta` is that of the F scores."""

    @abstractmethod
    def main_interval(self, groups: np.ndarray) -> list[float] | None:
        """The 95% interval of the main figure."""

    @abstractmethod
    def intervals(self, groups: np.ndarray, beta: float = 1.0) -> Figures:
        """95% intervals, under the keys of `measure`."""

    @abstractmethod
    def by_label(self) -> dict[str, np.ndarray]:
        """The rows of each slice of `--by label`."""

    @abstractmethod
    def describe(self, row: int) -> Figures:
        """One row's true label, as `gold`, and the answer as `predict` gives it."""

    def listed(self, quote: bool = False) -> list[Figures]:
        """Row by row; with `quote`, each with the start of its text."""
        records = self.examples.table(None if quote else ["id"]).to_pylist()
        return [
            {
                "id": record["id"],
                **self.describe(row),
                **({"text": excerpt(record)} if quote else {}),
            }
            for row, record in enumerate(records)
        ]

    def worst_mistakes(self, most: int = 10) -> list[Figures]:
        wrong = np.flatnonzero(self.errors)
        worst = wrong[np.argsort(-self.severity[wrong], kind="stable")[:most]]
        return self[worst].listed(quote=True)


def excerpt(record: dict[str, Any]) -> str:
    """A row without a text shows its numbers."""
    numbers = (f"{name} = {value:g}" for name, value in record.items() if isinstance(value, float))
    start = " ".join(record.get("text", ", ".join(numbers))[: 10 * EXCERPT].split())
    return start if len(start) <= EXCERPT else start[: EXCERPT - 1] + "…"


def finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def rows_by_value(names: list[str], index: np.ndarray) -> dict[str, np.ndarray]:
    """The rows that have each name, given each row's index among the names."""
    cuts = np.cumsum(np.bincount(index, minlength=len(names)))[:-1]
    return dict(zip(names, np.split(np.argsort(index, kind="stable"), cuts), strict=True))
