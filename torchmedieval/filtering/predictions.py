"""The scores that are written for a batch of records: the columns of `predict`, for each model."""

from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from torchmedieval.inference.trained import Scores, TrainedModel
from torchmedieval.reports.rows import prediction_columns


@dataclass(frozen=True)
class Predictions:
    scored: dict[str, tuple[TrainedModel, Scores]]
    nested: bool  # each model's columns are in a field of its name; else there is one model
    top_labels: int | None

    def as_lists(self) -> dict[str, list[Any]]:
        each = {n: prediction_columns(*pair, self.top_labels) for n, pair in self.scored.items()}
        if not self.nested:
            return next(iter(each.values()))
        return {
            name: [dict(zip(own, row, strict=True)) for row in zip(*own.values(), strict=True)]
            for name, own in each.items()
        }

    def as_arrays(self) -> dict[str, pa.Array]:
        each = {name: self._arrays(*pair) for name, pair in self.scored.items()}
        if not self.nested:
            return next(iter(each.values()))
        return {n: pa.StructArray.from_arrays(own.values(), list(own)) for n, own in each.items()}

    def _arrays(self, trained: TrainedModel, scores: Scores) -> dict[str, pa.Array]:
        """The types are spelt out, so that every batch has the same, even an empty one."""
        columns, classes = prediction_columns(trained, scores, self.top_labels), trained.classes
        number, label = pa.float64(), pa.string()
        if classes.dtype.kind in "bif":
            label = pa.from_numpy_dtype(classes.dtype)
        elif classes.dtype == object and "label" in columns:  # of mixed types
            columns["label"] = [None if name is None else str(name) for name in columns["label"]]
        by_class = pa.map_(pa.string(), number)
        if not self.top_labels:
            by_class = pa.struct([(str(name), number) for name in classes])
        types = {"label": label, "labels": pa.list_(label), "probabilities": by_class}
        return {name: pa.array(cells, types.get(name, number)) for name, cells in columns.items()}
