"""The figures for each value of a field, or for each band of length."""

from itertools import pairwise

import numpy as np

from torchmedieval.errors import InputError
from torchmedieval.evaluation.predictions import Figures, Predictions, rows_by_value
from torchmedieval.formats.arrays import to_numpy

LENGTH = "length"
BAND_STARTS = (0, 10, 30, 100, 300, 1000)  # words
MOST_VALUES = 20_000
MOST_WITH_INTERVALS = 30


def slices(predictions: Predictions, field: str, groups: np.ndarray) -> dict[str, Figures]:
    if field == "label":  # as tidied, so that `Medieval` and `medieval` are one
        parts = predictions.by_label()
    else:
        parts = by_length(predictions) if field == LENGTH else by_field(predictions, field)
    figures = {}
    for name, rows in parts.items():
        if len(rows):
            figures[name] = (part := predictions[rows]).headline()
            if len(parts) <= MOST_WITH_INTERVALS:
                figures[name]["interval"] = part.main_interval(groups[rows])
    return figures


def by_length(predictions: Predictions) -> dict[str, np.ndarray]:
    if "text" not in predictions.examples.column_names and predictions.scores.n_words.max() <= 1:
        raise InputError("--by length needs texts")
    names = [f"{start}-{end - 1} words" for start, end in pairwise(BAND_STARTS)]
    bands = np.searchsorted(BAND_STARTS, predictions.scores.n_words, side="right") - 1
    return rows_by_value([*names, f"{BAND_STARTS[-1]}+ words"], bands)


def by_field(predictions: Predictions, field: str) -> dict[str, np.ndarray]:
    encoded = predictions.examples.table([field])[field].combine_chunks().dictionary_encode()
    values = np.array([str(value).strip() for value in encoded.dictionary.to_pylist()], object)
    names, index = np.unique(values, return_inverse=True)
    if len(names) > MOST_VALUES:
        raise InputError(f"--by {field}: {len(names):,} values, and the limit is {MOST_VALUES:,}")
    return rows_by_value(names.tolist(), index[to_numpy(encoded.indices, np.int32)])
