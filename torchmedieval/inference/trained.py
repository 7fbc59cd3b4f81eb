"""A trained model with all that it needs to score texts. Every command gets its logits here."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from math import log
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
import torch
from pydantic import Field
from pydantic.dataclasses import dataclass as checked_dataclass
from torch import nn

from torchmedieval.config.settings import STRICT, NetworkConfig, Positive
from torchmedieval.errors import InputError
from torchmedieval.features.featuriser import Featuriser, Matrix
from torchmedieval.features.matrix import NgramMatrix, UsedColumns
from torchmedieval.model import LogisticRegression, probabilities
from torchmedieval.system.parallel import ordered_map


@checked_dataclass(frozen=True, config=STRICT)
class Temperature:
    """t = scale·(words/40)^power, which stops changing past the longest text it was fitted on."""

    scale: Positive = 1.0
    power: Annotated[float, Field(ge=-5, le=5)] = 0.0
    longest: Positive = 1.0

    def __call__(self, n_words: np.ndarray) -> np.ndarray:
        return self.scale * (np.minimum(np.maximum(n_words, 1), self.longest) / 40) ** self.power


@dataclass(frozen=True)
class Scores:
    logits: np.ndarray  # [rows, 1 or classes], float64
    n_words: np.ndarray  # [rows]

    @property
    def probabilities(self) -> np.ndarray:
        """[rows, classes]"""
        return probabilities(torch.from_numpy(self.logits)).numpy()

    @staticmethod
    def join(parts: Iterable["Scores"], n_logits: int) -> "Scores":
        parts = list(parts) or [Scores(np.zeros((0, n_logits)), np.zeros(0, np.int64))]
        if len(parts) == 1:
            return parts[0]
        logits, n_words = [part.logits for part in parts], [part.n_words for part in parts]
        return Scores(np.concatenate(logits), np.concatenate(n_words))


@dataclass(frozen=True, eq=False)
class TrainedModel:
    """It keeps no state between calls, so threads can share it."""

    featuriser: Featuriser
    model: nn.Module  # takes features in the user's units
    classes: np.ndarray  # of two, the second is the positive one
    used: UsedColumns | None = None
    temperature: Temperature | None = None
    threshold: float = 0.5  # of two classes, the positive one needs a probability above this
    network: NetworkConfig = field(default_factory=NetworkConfig)
    n_dense: int = 0  # the columns before the hashed ones

    @property
    def n_logits(self) -> int:
        return 1 if len(self.classes) == 2 else len(self.classes)

    @property
    def is_explainable(self) -> bool:
        """Whether the logit is a sum of shares that belong to words and named features."""
        return isinstance(self.model, LogisticRegression) and not self.featuriser.extractors

    def score(self, table: pa.Table) -> Scores:
        """One batch of records, on this thread."""
        return self.score_features(*self.featuriser.transform(table))

    def score_all(
        self, batches: Iterable[Any], as_table: Callable[[Any], pa.Table] = lambda table: table
    ) -> Scores:
        """Many batches, on all cores. `as_table` runs on the thread that scores the batch."""
        parts = ordered_map(lambda batch: self.score(as_table(batch)), batches)
        return Scores.join(parts, self.n_logits)

    def score_features(self, x: Matrix, n_words: np.ndarray) -> Scores:
        with torch.no_grad():
            if isinstance(x, NgramMatrix):
                logits = self.model(x.only(self.used))
            elif x.shape[1] == self.n_dense:
                logits = self.model(x.to(next(self.model.parameters()).dtype))
            else:
                raise InputError(f"the model takes {self.n_dense} features, not {x.shape[1]}")
        values = logits.numpy().astype(np.float64)
        if self.temperature is not None:
            values *= self.temperature(n_words)[:, None]
        return Scores(values, n_words)

    def decide(self, scores: Scores) -> np.ndarray:
        """Each row's predicted class, as an index into `classes`."""
        if self.n_logits > 1:
            return scores.logits.argmax(axis=1)
        return (scores.logits[:, 0] > log(self.threshold / (1 - self.threshold))).astype(np.int64)

    def with_every_column(self) -> nn.Module:
        """The model with a weight for each hashed column, used or not."""
        if self.used is None:
            return self.model
        weight, bias = self.model.parameters()
        dense = np.arange(self.n_dense)
        columns = np.concatenate([dense, len(dense) + self.used.new_index])
        model = LogisticRegression(len(columns), len(self.classes)).requires_grad_(False)
        model.load_state_dict({"linear.weight": weight[:, columns], "linear.bias": bias})
        return model

    def coefficients(self) -> dict[str, float | dict[str, float]]:
        """The bias and each named feature's weight; by class, if there are more than two."""
        if not self.is_explainable:
            return {}
        weight, bias = self.model.parameters()
        names = self.featuriser.names
        rows = zip(
            ["bias", *names], [bias.tolist(), *weight.t()[: len(names)].tolist()], strict=True
        )
        if self.n_logits == 1:
            return {name: row[0] for name, row in rows}
        return {name: dict(zip(map(str, self.classes), row, strict=True)) for name, row in rows}
