"""The figures of a model that gives each text any number of labels."""

from functools import cached_property

import numpy as np
from scipy import sparse

from torchmedieval.evaluation import bootstrap
from torchmedieval.evaluation.predictions import Figures, Predictions
from torchmedieval.evaluation.ranking import ranking_areas
from torchmedieval.evaluation.rates import calibration, rate_figures, rate_intervals, with_means


class LabelPredictions(Predictions):
    @property
    def outcomes(self) -> list[np.ndarray]:
        """Three masks [rows, classes]: the hits, the true labels and the predicted ones."""
        return [self.y & self.predicted, self.y, self.predicted]

    @cached_property
    def counts(self) -> np.ndarray:
        return np.stack([mask.sum(axis=0) for mask in self.outcomes])

    def curve(self, weights: np.ndarray | None = None) -> dict[str, float]:
        counts = self.counts if weights is None else np.stack([weights @ m for m in self.outcomes])
        return {
            "micro_f1": float(with_means(counts, 1.0)[2]["f_score"]),
            "log_loss": float(np.average(self.losses, weights=weights)),
        }

    def headline(self) -> Figures:
        return {
            "rows": len(self.y),
            **self.curve(),
            "macro_f1": float(with_means(self.counts, 1.0)[1]["f_score"]),
            "exact_match": float(np.mean(self.errors == 0)),
        }

    def measure(self, beta: float = 1.0) -> Figures:
        """Ranking areas are means over the labels that some rows have and some lack."""
        figures, rows = rate_figures(self.counts, self.names, beta), self.counts[1]
        ranked = np.flatnonzero((rows > 0) & (rows < len(self.y))).tolist()
        areas = {c: ranking_areas(self.scores.logits[:, c], self.y[:, c]) for c in ranked}
        for c, of_label in enumerate(figures["per_class"].values()):
            of_label["average_precision"] = areas[c][1] if c in areas else None
        roc, pr = np.mean(list(areas.values()), axis=0).tolist() if areas else (None, None)
        return {
            **self.common_figures(),
            "mean_average_precision": pr,
            "chance_average_precision": float(rows[ranked].mean() / len(self.y)) if areas else None,
            "roc_area": roc,
            **figures,
            "calibration": calibration(self.scores.probabilities.ravel(), self.y.ravel()),
        }

    def main_interval(self, groups: np.ndarray) -> list[float] | None:
        totals = np.column_stack([mask.sum(axis=1) for mask in self.outcomes])
        resampled = bootstrap.resampled_sums(totals, groups).T[:, :, None]
        micro = with_means(resampled, 1.0)[2]
        return bootstrap.interval(micro["f_score"], bootstrap.count_units(groups))

    def intervals(self, groups: np.ndarray, beta: float = 1.0) -> Figures:
        units = bootstrap.count_units(groups)
        counts = sparse.hstack([sparse.csr_array(mask) for mask in self.outcomes])
        resampled = bootstrap.resampled_sums(counts, groups)
        _, macro, micro = with_means(np.stack(np.split(resampled, 3, axis=1)), 1.0)
        return {
            "micro_f1": bootstrap.interval(micro["f_score"], units),
            "macro_f1": bootstrap.interval(macro["f_score"], units),
            **rate_intervals(resampled, self.names, units, beta),
        }

    def by_label(self) -> dict[str, np.ndarray]:
        return {name: np.flatnonzero(self.y[:, c]) for c, name in enumerate(self.names)}

    def describe(self, row: int) -> Figures:
        classes = self.examples.classes
        return {
            "gold": classes[self.y[row]].tolist(),
            "labels": classes[self.predicted[row]].tolist(),
        }
