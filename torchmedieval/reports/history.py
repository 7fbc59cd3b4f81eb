"""What a model was like along the way: the learning curve, live in TensorBoard too."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from torchmedieval.datasets.rows import LabelledRows
from torchmedieval.evaluation.metrics import predict
from torchmedieval.inference.featurised import FeaturisedRows
from torchmedieval.inference.trained import TrainedModel
from torchmedieval.reports.progress import unit
from torchmedieval.reports.tensorboard import TensorBoard
from torchmedieval.training.calibration import rewritten
from torchmedieval.training.fitting import Watcher
from torchmedieval.training.search import Stage
from torchmedieval.training.stopping import Progress

SAMPLE_ROWS, SAMPLE_BYTES, LONGEST_TEXT = 5000, 2 << 20, 20_000
SAMPLE_LOGITS = 1 << 21
SPACING = 1.15  # thousands of full-batch steps would be slow to log, and the late ones are alike


@dataclass
class History:
    board: TensorBoard
    unit: str = "epoch"
    epochs: list[int] = field(default_factory=list)
    scalars: list[dict[str, float]] = field(default_factory=list)

    def watcher(self, stage: Stage) -> Watcher:
        sets = {"train": FeaturisedRows(sample(stage.data.examples), stage.data.featuriser)}
        sets |= {"validation": stage.held_out} if stage.held_out else {}

        def watch(progress: Progress, snapshot: Callable[[], TrainedModel]) -> None:
            due = SPACING * self.epochs[-1] if self.epochs else 0
            if progress.epoch < due and not progress.stopped:
                return
            trained = snapshot()
            scalars = {
                "loss/data": progress.data_loss,
                "loss/penalty": progress.penalty,
                "loss/total": progress.data_loss + progress.penalty,
            }
            for name, rows in sets.items():
                curve = predict(trained, rows.examples, rows.scores(trained)).curve()
                scalars |= {f"{name}/{key}": value for key, value in curve.items()}
            self.unit = unit(progress)
            self.epochs.append(progress.epoch)
            self.scalars.append(scalars)
            self.board.add_epoch(progress.epoch, scalars, trained)

        return watch


def sample(examples: LabelledRows) -> LabelledRows:
    """Random rows, few enough to look at again and again. Of a book, only its middle."""
    most = min(len(examples), SAMPLE_ROWS, SAMPLE_LOGITS // max(len(examples.classes), 1))
    rows = np.random.default_rng(0).choice(len(examples), most, False)
    fits = np.minimum(examples.sizes[rows], LONGEST_TEXT).cumsum() <= SAMPLE_BYTES
    some = examples[np.sort(rows[fits])]
    if "text" not in some.column_names or some.sizes.max() <= LONGEST_TEXT:
        return some
    return rewritten(
        some, lambda text: text[max(len(text) - LONGEST_TEXT, 0) // 2 :][:LONGEST_TEXT]
    )
