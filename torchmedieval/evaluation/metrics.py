"""The figures of one model on one set of labelled rows, whatever its target."""

from dataclasses import replace

import numpy as np

from torchmedieval.datasets.rows import LabelledRows
from torchmedieval.errors import InputError
from torchmedieval.evaluation.bootstrap import count_units, paired_test
from torchmedieval.evaluation.number import NumberPredictions
from torchmedieval.evaluation.one_class import NO_CLASS, ClassPredictions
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
    """A text without a feature has no value, and so no error: for a number it is left out."""
    scores, left_out = scores or trained.score_all(examples.batches()), 0
    if trained.target.kind == "number" and (left_out := int(scores.blank.sum())):
        if left_out == len(examples):
            raise InputError("none of the texts to measure has a feature, so none gets a value")
        examples, scores = examples[~scores.blank], scores[~scores.blank]
    return BY_KIND[trained.target.kind](examples, scores, answers(trained, scores), left_out)


def answers(trained: TrainedModel, scores: Scores) -> np.ndarray:
    """Among several classes, a text without a feature gets none. Of two, it is not positive."""
    decided = trained.decide(scores)
    if trained.target.kind == "class" and trained.target.positive is None:
        return np.where(scores.blank, NO_CLASS, decided)
    return decided


def intervals(predictions: Predictions, groups: np.ndarray, beta: float = 1.0) -> Figures:
    resampled = {"resampled": predictions.examples.group_column, "units": count_units(groups)}
    return resampled | predictions.intervals(groups, beta)


def compare(ours: Predictions, decided: np.ndarray, groups: np.ndarray) -> Figures:
    """Against another system's decisions: its main figure, and a test of the rows' errors."""
    theirs = replace(ours, predicted=decided)
    main = {key: value for key, value in theirs.curve().items() if key != "log_loss"}
    return main | paired_test(theirs.errors - ours.errors, groups)
