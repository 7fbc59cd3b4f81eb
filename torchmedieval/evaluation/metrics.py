"""The figures of one model on one set of labelled rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from torchmedieval.datasets.rows import LabelledRows
from torchmedieval.evaluation.ranking import f_score, ranking_areas
from torchmedieval.inference.trained import Scores, TrainedModel

CALIBRATION_BINS = 10
EXCERPT = 300  # characters
MOST_DETAILED = 100  # classes that get a full confusion matrix, and an interval for each rate
MOST_CONFUSIONS = 20
BLOCK = 1 << 20  # logits handled at once, so that many classes need no second copy of them


@dataclass(frozen=True, eq=False)
class Predictions:
    """What a model said of some labelled rows."""

    examples: LabelledRows
    scores: Scores
    predicted: np.ndarray  # [rows] index into the classes

    @staticmethod
    def of(
        trained: TrainedModel, examples: LabelledRows, scores: Scores | None = None
    ) -> "Predictions":
        scores = scores or trained.score_all(examples.batches())
        return Predictions(examples, scores, trained.decide(scores))

    def __getitem__(self, rows: np.ndarray) -> "Predictions":
        return Predictions(self.examples[rows], self.scores[rows], self.predicted[rows])

    @property
    def y(self) -> np.ndarray:
        return self.examples.y

    @cached_property
    def names(self) -> list[str]:
        return [str(label) for label in self.examples.classes]

    @property
    def right(self) -> np.ndarray:
        return self.predicted == self.y

    @cached_property
    def log_probabilities(self) -> np.ndarray:
        return log_probabilities(self.scores.logits)

    @cached_property
    def log_normaliser(self) -> np.ndarray:
        """[rows]: with more than two classes, a log-probability is a logit minus this."""
        logits = self.scores.logits
        return np.concatenate(
            list(map(log_sum_exp, np.array_split(logits, logits.size // BLOCK + 1)))
        )

    def log_probability(self, classes: np.ndarray | int) -> np.ndarray:
        """[rows]: of one class for each row."""
        rows = np.arange(len(self.y))
        if self.scores.logits.shape[1] == 1:
            return self.log_probabilities[rows, classes]
        return self.scores.logits[rows, classes] - self.log_normaliser

    @property
    def losses(self) -> np.ndarray:
        return -self.log_probability(self.y)

    @cached_property
    def stated(self) -> tuple[np.ndarray, np.ndarray]:
        """The probability that `predict` prints for each row, and whether that class is right."""
        about = 1 if len(self.examples.classes) == 2 else self.predicted
        return np.exp(self.log_probability(about)), self.y == about


def log_probabilities(logits: np.ndarray) -> np.ndarray:
    """[rows, 1 or classes] to [rows, classes]; exact where a probability would round to 0."""
    if logits.shape[1] == 1:
        return -np.logaddexp(0, logits * [1, -1])
    return logits - log_sum_exp(logits)[:, None]


def log_sum_exp(logits: np.ndarray) -> np.ndarray:
    """Of each row. SciPy's takes several times as long."""
    largest = logits.max(axis=1)
    return largest + np.log(np.exp(logits - largest[:, None]).sum(axis=1))


def headline(predictions: Predictions) -> dict[str, Any]:
    y = predictions.y
    return {
        "rows": len(y),
        "accuracy": float(predictions.right.mean()),
        "majority_baseline": float(np.bincount(y).max() / len(y)),
        "log_loss": float(predictions.losses.mean()),
        "calibration_error": sum(
            b["rows"] * abs(b["probability"] - b["frequency"]) / len(y)
            for b in calibration(predictions)
        ),
    }


def measure(predictions: Predictions, beta: float = 1.0) -> dict[str, Any]:
    """As JSON. The confusion matrix has the true classes in rows. What is 0/0 is None."""
    k, y = len(predictions.names), predictions.y.astype(np.int64)
    predicted, gold = predictions.predicted, np.bincount(y, minlength=k)
    hits = np.bincount(y[predictions.right], minlength=k)
    by_class, macro, accuracy = rates(hits, gold, np.bincount(predicted, minlength=k), beta)
    confusion = None
    if k <= MOST_DETAILED:
        confusion = np.bincount(y * k + predicted, minlength=k * k).reshape(k, k).tolist()
    return {
        **headline(predictions),
        **areas(predictions),
        "beta": beta,
        "per_class": {
            name: {"rows": int(gold[c]), **{key: finite(v[c]) for key, v in by_class.items()}}
            for c, name in enumerate(predictions.names)
        },
        # With one label for each text, every error is one false positive and one false negative.
        "micro": dict.fromkeys(macro, float(accuracy)),
        "macro": {key: float(value) for key, value in macro.items()},
        "confusion": confusion,
        "commonest_confusions": commonest_confusions(predictions),
        "calibration": calibration(predictions),
    }


def commonest_confusions(predictions: Predictions) -> list[dict[str, Any]]:
    names, k = predictions.names, len(predictions.names)
    cells = predictions.y.astype(np.int64) * k + predictions.predicted
    cells, counts = np.unique(cells[~predictions.right], return_counts=True)
    top = np.argsort(-counts, kind="stable")[:MOST_CONFUSIONS]
    return [
        {"gold": names[cell // k], "label": names[cell % k], "rows": rows}
        for cell, rows in zip(cells[top].tolist(), counts[top].tolist(), strict=True)
    ]


def rates(
    hits: np.ndarray, gold: np.ndarray, predicted: np.ndarray, beta: float
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray], np.ndarray]:
    """From counts [..., classes]: each class's rates, their macro means, and the accuracy.

    As in scikit-learn, the means are over the classes that occur, and count 0/0 as 0.
    """
    with np.errstate(invalid="ignore"):
        precision, recall = hits / predicted, hits / gold
    occurs = gold + predicted > 0
    f = np.where(occurs, f_score(np.nan_to_num(precision), np.nan_to_num(recall), beta), np.nan)
    by_class = {"precision": precision, "recall": recall, "f_score": f}
    macro = {key: np.nansum(value, -1) / occurs.sum(-1) for key, value in by_class.items()}
    return by_class, macro, hits.sum(-1) / gold.sum(-1)


def areas(predictions: Predictions) -> dict[str, float | None]:
    """The positive class's; with more than two, the mean of each class against the rest."""
    logits, y = predictions.scores.logits, predictions.y
    if len(present := np.flatnonzero(np.bincount(y))) < 2:
        return {"roc_area": None, "pr_area": None}
    if logits.shape[1] == 1:
        found = [ranking_areas(logits[:, 0], y == 1)]
    else:
        found = []
        for block in np.array_split(
            present, -(-len(present) // 16)
        ):  # neighbours share a cache line
            columns = np.subtract(logits[:, block].T, predictions.log_normaliser, order="C")
            found += [ranking_areas(s, y == c) for s, c in zip(columns, block, strict=True)]
    roc, pr = np.mean(found, axis=0)
    return {"roc_area": float(roc), "pr_area": float(pr)}


def calibration(predictions: Predictions) -> list[dict[str, Any]]:
    """For each tenth of the scale: the mean probability stated, and how often it came true."""
    stated, came_true = predictions.stated
    bins = np.searchsorted(np.linspace(0, 1, CALIBRATION_BINS + 1)[1:-1], stated)
    sums = (np.bincount(bins, weights).tolist() for weights in (None, stated, came_true))
    return [
        {"rows": rows, "probability": total / rows, "frequency": true / rows}
        for rows, total, true in zip(*sums, strict=True)
        if rows
    ]


def listed(predictions: Predictions, quote: bool = False) -> list[dict[str, Any]]:
    """Row by row; with `quote`, each with the start of its text."""
    examples, probabilities = predictions.examples, predictions.stated[0].tolist()
    table = examples.table(None if quote else ["id"])
    return [
        {
            "id": record["id"],
            "gold": examples.classes.item(examples.y[row]),
            "label": examples.classes.item(predictions.predicted[row]),
            "probability": probabilities[row],
            **({"text": excerpt(record)} if quote else {}),
        }
        for row, record in enumerate(table.to_pylist())
    ]


def surest_mistakes(predictions: Predictions, most: int = 10) -> list[dict[str, Any]]:
    wrong = np.flatnonzero(~predictions.right)
    sureness = predictions.log_probability(predictions.predicted)[wrong]
    surest = wrong[np.argsort(-sureness, kind="stable")[:most]]
    return listed(predictions[surest], quote=True)


def excerpt(record: dict[str, Any]) -> str:
    """A row without a text shows its numbers."""
    numbers = (f"{name} = {value:g}" for name, value in record.items() if isinstance(value, float))
    start = " ".join(record.get("text", ", ".join(numbers))[: 10 * EXCERPT].split())
    return start if len(start) <= EXCERPT else start[: EXCERPT - 1] + "…"


def finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
