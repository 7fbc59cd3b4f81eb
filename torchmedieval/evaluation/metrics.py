"""The figures of one model on one set of labelled rows, whatever its target."""

from dataclasses import replace

import numpy as np

from torchmedieval.datasets.rows import LabelledRows
from torchmedieval.evaluation.bootstrap import count_units, paired_test
from torchmedieval.evaluation.number import NumberPredictions
from torchmedieval.evaluation.one_class import ClassPredictions
from torchmedieval.evaluation.predictions import Figures, Predictions
from torchmedieval.evaluation.several_labels import LabelPredictions
from torchmedieval.inference.trained import Scores, TrainedModel

BY_KIND: dict[str, type[Predictions]] = {
    "class": ClassPredictions,
    "labels": LabelPredictions,
    "number": NumberPredictions,
}


def predict(
    trained: TrainedModel, examples: LabelledRows, scores: Scores | None = None
) -> Predictions:
    scores = scores or trained.score_all(examples.batches())
    return BY_KIND[trained.target.kind](examples, scores, trained.decide(scores))


def intervals(predictions: Predictions, groups: np.ndarray, beta: float = 1.0) -> Figures:
    resampled = {"resampled": predictions.examples.group_column, "units": count_units(groups)}
    return resampled | predictions.intervals(groups, beta)


def compare(ours: Predictions, decided: np.ndarray, groups: np.ndarray) -> Figures:
    """Against another system's decisions: its main figure, and a test of the rows' errors."""
    theirs = replace(ours, predicted=decided)
    main = {key: value for key, value in theirs.curve().items() if key != "log_loss"}
    return main | paired_test(theirs.errors - ours.errors, groups)
