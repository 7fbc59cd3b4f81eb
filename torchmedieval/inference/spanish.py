"""The bundled models of years know only Spanish, so the command line dates no other language."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from torchmedieval.formats.arrays import from_numpy
from torchmedieval.inference import storage
from torchmedieval.inference.trained import TrainedModel

DATING_MODELS = ("year", "copy-year")
NOT_SPANISH = ("galician-portuguese", "catalan", "latin", "other")


def variety_model_for(name: str | Path) -> TrainedModel | None:
    """The bundled `variety` model, if `name` is that of a bundled model of years."""
    path = storage.find_model(name)
    if path.parent != storage.BUNDLED or path.stem not in DATING_MODELS:
        return None
    return storage.load_model(path.with_stem("variety"))


def why_no_year(variety: TrainedModel, table: pa.Table) -> list[str | None]:
    """For each text, why it gets no year; None if it gets one."""
    scores = variety.score(table)
    names = variety.classes[variety.decide(scores)].tolist()
    return [
        f"not Spanish: {name}" if name in NOT_SPANISH and not blank else None
        for name, blank in zip(names, scores.blank.tolist(), strict=True)
    ]


def only_spanish(variety: TrainedModel, table: pa.Table) -> pa.Table:
    return table.take(from_numpy(np.flatnonzero([not why for why in why_no_year(variety, table)])))
