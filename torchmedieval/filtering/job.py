"""What to do with each shard. A job is small, so that it can be sent to other machines."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from torchmedieval.datasets.loading import columns_for
from torchmedieval.errors import InputError
from torchmedieval.filtering.rule import Rule, make_rule
from torchmedieval.formats import Columns
from torchmedieval.inference.storage import find_model, load_model
from torchmedieval.inference.trained import TrainedModel


@dataclass(frozen=True)
class Job:
    model: str  # the file's absolute path
    model_digest: str
    columns: Columns
    rule: Rule | None  # None: write each record's id and score

    @property
    def settings(self) -> dict[str, Any]:
        """All that decides an output, besides its input."""
        if self.rule is None:
            return {"model": self.model_digest, "text": self.columns.text, "id": self.columns.id}
        return {"model": self.model_digest, "text": self.columns.text, **asdict(self.rule)}

    def load(self) -> TrainedModel:
        trained = load_model(Path(self.model))
        if digest(Path(self.model)) != self.model_digest:
            raise InputError(f"{self.model}: the model has changed since this run began")
        return trained


def make_job(
    model: str | Path,
    keep: Sequence[str] = (),
    drop: Sequence[str] = (),
    threshold: float | None = None,
    text_column: str = "text",
    id_column: str = "id",
) -> tuple[Job, TrainedModel]:
    """With no label to keep or drop, the job writes scores."""
    path = find_model(model).absolute()
    model_digest, trained = digest(path), load_model(path)
    labels = [(name, threshold) for name in keep or drop]
    rule = (
        make_rule(trained, labels, bool(keep), "--keep" if keep else "--drop") if labels else None
    )
    columns = columns_for(trained.featuriser, Columns(text_column, id="" if rule else id_column))
    return Job(str(path), model_digest, columns, rule), trained


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
