"""A run with its folder: TensorBoard events as it goes, then the model, metrics and report."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from torchmedieval.config.loading import dump_config
from torchmedieval.config.settings import Config
from torchmedieval.datasets.loading import SetAside
from torchmedieval.inference.storage import save_model
from torchmedieval.inference.trained import TrainedModel
from torchmedieval.reports.history import History
from torchmedieval.reports.plots import main_plot
from torchmedieval.reports.progress import training_bar
from torchmedieval.reports.projector import word_vectors
from torchmedieval.reports.report import report_page
from torchmedieval.reports.tensorboard import TensorBoard
from torchmedieval.system.writing import errors_naming
from torchmedieval.training.fitting import Watcher
from torchmedieval.training.run import FEW_ROWS, Run, run
from torchmedieval.training.run_folder import new_folder
from torchmedieval.training.search import Stage
from torchmedieval.training.stopping import Progress


def run_and_report(
    config: Config, out: Path | None = None, name: str = "run", set_aside: SetAside | None = None
) -> Run:
    with new_folder(out, name) as folder, TensorBoard(folder) as board:
        history = History(board)
        finished = run(config, folder, set_aside, partial(watching, history))
        trained, splits, metrics = finished.trained, finished.splits, finished.metrics
        train = splits["train"].examples

        # The fairest rows of which there are enough to draw.
        shown = [n for n in splits if n != "test" or len(splits[n].y) > FEW_ROWS][-1]
        plot = main_plot(splits[shown], metrics[shown])
        board.add_results(shown, splits[shown], plot)
        if vectors := word_vectors(trained, train):
            board.writer.add_embedding(*vectors, tag="words")
        board.add_settings(finished.chosen_config, trained, metrics)
        save_model(trained, folder)
        for file, text in {
            "config.yaml": dump_config(config),
            "metrics.json": json.dumps(metrics, indent=2, ensure_ascii=False) + "\n",
            "report.html": report_page(finished, shown, plot, history),
        }.items():
            with errors_naming(folder / file):
                (folder / file).write_text(text, "utf-8")
    return finished


@contextmanager
def watching(history: History, stage: Stage) -> Iterator[Watcher]:
    with training_bar(stage.title) as bar:
        watchers = [bar, history.watcher(stage)] if stage.main else [bar]

        def watch(progress: Progress, snapshot: Callable[[], TrainedModel]) -> None:
            for watcher in watchers:
                watcher(progress, snapshot)

        yield watch
