"""A filter for datatrove pipelines, in the place of their `FastTextClassifierFilter`."""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain, count, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from torchmedieval.errors import InputError
from torchmedieval.filtering import NEEDS_DATATROVE
from torchmedieval.filtering.job import model_file
from torchmedieval.filtering.selection import make_selection
from torchmedieval.formats.texts import as_batches
from torchmedieval.inference.trained import Scores, TrainedModel

try:
    from datatrove.data import Document
    from datatrove.pipeline.filters.base_filter import BaseFilter
    from datatrove.utils.text import split_into_parts
except ImportError as error:
    raise ImportError(NEEDS_DATATROVE) from error

Label = tuple[str, float | None]  # a name, and its least probability


class TorchmedievalFilter(BaseFilter):
    """Keep the documents that have any of `keep_labels`, or none of `remove_labels`.

    With neither, it only notes each label's probability in the metadata, as `__label__NAME`.
    A `filter_mode` of "PARAGRAPH" or "SENTENCE" judges those, and cuts out the ones that fail.
    """

    name = "torchmedieval"

    def __init__(
        self,
        model: str | Path = "medieval",
        keep_labels: Label | Sequence[Label] | None = None,
        remove_labels: Label | Sequence[Label] | None = None,
        save_labels_in_metadata: bool = True,
        exclusion_writer: Any = None,
        *,
        filter_mode: str = "DOCUMENT",
        batch_size: int = 1000,
    ) -> None:
        super().__init__(exclusion_writer, batch_size)
        if keep_labels and remove_labels:
            raise InputError("give keep_labels or remove_labels, not both")
        self.model = model_file(model)
        self.save_labels_in_metadata, self.filter_mode = save_labels_in_metadata, filter_mode
        labels: Any = keep_labels or remove_labels or []
        setting = "keep_labels" if keep_labels else "remove_labels"
        if isinstance(labels, str):
            raise InputError(f"{setting}: give a label with its threshold, as in ({labels!r}, 0.9)")
        pairs = [labels] if labels and isinstance(labels[0], str) else labels
        models = {self.model.name: self.trained}
        self.selection = make_selection(models, pairs, not keep_labels, setting)

    @cached_property
    def trained(self) -> TrainedModel:
        return self.model.load()

    def __getstate__(self) -> dict[str, Any]:
        """Each task loads the model for itself."""
        return {name: value for name, value in vars(self).items() if name != "trained"}

    def filter(self, doc: Document) -> bool:
        return self.filter_batch([doc])[0]

    def filter_batch(self, batch: list[Document]) -> list[bool]:
        parts = [split_into_parts(doc.text, mode=self.filter_mode) or [""] for doc in batch]
        tables = as_batches([part for own in parts for part in own])
        # On this thread alone: datatrove runs a task on each core.
        scores = Scores.join(map(self.trained.score, tables), self.trained.target)
        bounds = np.cumsum([0, *map(len, parts)])
        kept = self.selection.keeps([(self.trained, scores)], np.arange(bounds[-1])).tolist()

        if self.save_labels_in_metadata:
            if self.trained.target.kind == "number":
                names, values = ["__value__"], self.trained.decide(scores)[:, None]
            else:
                names = [f"__label__{label}" for label in self.trained.classes]
                values = scores.probabilities
            counts = np.add.reduceat((~scores.blank).astype(int), bounds[:-1])
            sums = np.add.reduceat(values * ~scores.blank[:, None], bounds[:-1])
            means = (sums / np.maximum(counts, 1)[:, None]).tolist()
            for doc, mean, n_parts in zip(batch, means, counts, strict=True):
                if names == ["__value__"] and not n_parts:
                    mean = [None]  # a blank text has no value, and probabilities of 0
                doc.metadata.update(zip(self._free_keys(names, doc.metadata), mean, strict=True))

        verdicts = []
        for doc, own, (start, end) in zip(batch, parts, pairwise(bounds.tolist()), strict=True):
            passed = [part for part, keep in zip(own, kept[start:end], strict=True) if keep]
            if 0 < len(passed) < len(own):  # a rejected document is saved as it came
                doc.text = "".join(passed)
            verdicts.append(bool(passed))
        return verdicts

    def _free_keys(self, names: list[str], metadata: dict[str, Any]) -> list[str]:
        """If an earlier step has used any of the names, they all get the model's name in front."""
        model = self.model.name
        prefixes = chain(["", f"{model}."], (f"{model}.{n}." for n in count(2)))
        choices = ([prefix + name for name in names] for prefix in prefixes)
        return next(keys for keys in choices if metadata.keys().isdisjoint(keys))
