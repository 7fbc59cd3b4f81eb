"""The figures of a model that gives each text one class."""

from functools import cached_property

import numpy as np
from scipy import sparse

from torchmedieval.evaluation import bootstrap
from torchmedieval.evaluation.predictions import Figures, Predictions, rows_by_value
from torchmedieval.evaluation.ranking import ranking_areas
from torchmedieval.evaluation.rates import (
    MOST_DETAILED,
    calibration,
    calibration_error,
    rate_figures,
    rate_intervals,
)

NO_CLASS = -1
MOST_CONFUSIONS = 20
BLOCK = 1 << 20  # logits handled at once


class ClassPredictions(Predictions):
    @property
    def right(self) -> np.ndarray:
        return self.predicted == self.y

    @cached_property
    def log_probabilities(self) -> np.ndarray:
        """[rows, classes]. To save memory, many are computed in blocks and kept as float32."""
        logits, link = self.scores.logits, self.scores.target.log_probabilities
        if logits.size <= BLOCK:
            return link(logits)
        found = np.empty((len(logits), len(self.names)), np.float32, order="F")
        for start in range(0, len(logits), step := BLOCK // logits.shape[1]):
            found[start : start + step] = link(logits[start : start + step])
        return found

    def log_probability(self, classes: np.ndarray | int) -> np.ndarray:
        """[rows]: of one class for each row."""
        return self.log_probabilities[np.arange(len(self.y)), classes].astype(np.float64)

    @property
    def losses(self) -> np.ndarray:
        return -self.log_probability(self.y)

    @property
    def severity(self) -> np.ndarray:
        return np.where(self.predicted == NO_CLASS, -np.inf, self.log_probability(self.predicted))

    @cached_property
    def stated(self) -> tuple[np.ndarray, np.ndarray]:
        """The probability that `predict` prints for each row, and whether that class is right."""
        about: np.ndarray | int = 1
        if self.scores.target.positive is None:
            about = self.scores.target.decide(self.scores.logits, self.scores.blank, None)
        return np.exp(self.log_probability(about)), self.y == about

    def curve(self, weights: np.ndarray | None = None) -> dict[str, float]:
        return {
            "accuracy": float(np.average(self.right, weights=weights)),
            "log_loss": float(np.average(self.losses, weights=weights)),
        }

    def headline(self) -> Figures:
        return {
            "rows": len(self.y),
            **self.curve(),
            "majority_baseline": float(np.bincount(self.y).max() / len(self.y)),
            "calibration_error": calibration_error(calibration(*self.stated)),
        }

    def measure(self, beta: float = 1.0) -> Figures:
        """The confusion matrix has the true classes in rows."""
        k, y = len(self.names), self.y.astype(np.int64)
        answered = self.predicted != NO_CLASS
        outcomes = y[self.right], y, self.predicted[answered]
        counts = np.stack([np.bincount(classes, minlength=k) for classes in outcomes])
        cells, confusion = (y * k + self.predicted)[answered], None
        if k <= MOST_DETAILED:
            confusion = np.bincount(cells, minlength=k * k).reshape(k, k).tolist()
        return {
            **self.common_figures(),
            "positive": self.scores.target.positive,
            **self._areas(),
            **rate_figures(counts, self.names, beta),
            "confusion": confusion,
            "commonest_confusions": self._commonest(cells[~self.right[answered]]),
            "calibration": calibration(*self.stated),
        }

    def _commonest(self, cells: np.ndarray) -> list[Figures]:
        names, k = self.names, len(self.names)
        cells, counts = np.unique(cells, return_counts=True)
        top = np.argsort(-counts, kind="stable")[:MOST_CONFUSIONS]
        return [
            {"gold": names[cell // k], "label": names[cell % k], "rows": rows}
            for cell, rows in zip(cells[top].tolist(), counts[top].tolist(), strict=True)
        ]

    def _areas(self) -> Figures:
        """The positive class's; with more than two, the mean of each class against the rest."""
        if len(present := np.flatnonzero(np.bincount(self.y))) < 2:
            return {"roc_area": None, "pr_area": None}
        if self.scores.target.positive is None:
            found = [ranking_areas(self.log_probabilities[:, c], self.y == c) for c in present]
        else:
            found = [ranking_areas(self.scores.logits[:, 0], self.y == 1)]
        roc, pr = np.mean(found, axis=0)
        return {"roc_area": float(roc), "pr_area": float(pr)}

    def main_interval(self, groups: np.ndarray) -> list[float] | None:
        return bootstrap.share_interval(self.right, groups)

    def intervals(self, groups: np.ndarray, beta: float = 1.0) -> Figures:
        """With very many classes, of the accuracy only."""
        k, units = len(self.names), bootstrap.count_units(groups)
        found = {"accuracy": self.main_interval(groups)} if units > 1 else {}
        if units < bootstrap.FEWEST_UNITS or k > MOST_DETAILED:
            return found
        columns = np.column_stack([self.y, k + self.y, 2 * k + self.predicted]).ravel()
        ones = np.column_stack(
            [self.right, np.ones(len(self.y)), self.predicted != NO_CLASS]
        ).ravel()
        counts = sparse.csr_array(
            (ones, columns, np.arange(0, len(ones) + 1, 3)), (len(self.y), 3 * k)
        )
        return found | rate_intervals(
            bootstrap.resampled_sums(counts, groups), self.names, units, beta
        )

    def by_label(self) -> dict[str, np.ndarray]:
        return rows_by_value(self.names, self.y)

    def describe(self, row: int) -> Figures:
        classes, said = self.examples.classes, self.predicted[row]
        return {
            "gold": classes.item(self.y[row]),
            "label": None if said == NO_CLASS else classes.item(said),
            "probability": self.stated[0].item(row),
        }
