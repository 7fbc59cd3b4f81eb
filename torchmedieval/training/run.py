"""One run: config → data → loop → run folder."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from torchmedieval.config.loading import dump_config
from torchmedieval.config.settings import Config
from torchmedieval.datasets.folds import without_repeats
from torchmedieval.datasets.loading import SetAside, examples_from_files
from torchmedieval.datasets.rows import LabelledRows
from torchmedieval.errors import InputError
from torchmedieval.evaluation.bootstrap import intervals
from torchmedieval.evaluation.metrics import Predictions, listed, measure
from torchmedieval.evaluation.rule import Rule, parse_rule
from torchmedieval.features.featuriser import Featuriser
from torchmedieval.inference.storage import save_model
from torchmedieval.inference.trained import TrainedModel
from torchmedieval.reports.history import History
from torchmedieval.reports.progress import training_bar
from torchmedieval.reports.projector import word_vectors
from torchmedieval.reports.report import report_page
from torchmedieval.reports.tensorboard import TensorBoard
from torchmedieval.train import Progress
from torchmedieval.training.fitting import FeaturisedRows, Watcher, find_device, load_base
from torchmedieval.training.run_folder import new_folder
from torchmedieval.training.search import Selected, Stage, select

FEW_ROWS = 10  # a test set this small is listed row by row


@dataclass(frozen=True)
class Run:
    folder: Path
    config: Config
    trained: TrainedModel
    metrics: dict[str, Any]  # as in metrics.json


def run(
    config: Config, out: Path | None = None, name: str = "run", set_aside: SetAside | None = None
) -> Run:
    find_device(config.device)
    base = load_base(config)
    featuriser = base.featuriser if base else Featuriser(config.features)
    rule = parse_rule(config.rule, featuriser) if config.rule else None
    with new_folder(out, name) as folder, TensorBoard(folder) as board:
        examples, given, notices = read_splits(config, featuriser, base, set_aside)
        if rule and len(examples.classes) != 2:
            raise InputError("rule: a rule can only tell two classes apart")
        history = History(board)
        observe = partial(watching, history)
        result = select(examples, config, featuriser, base, given.get("validation"), observe)

        trained, train = result.trained, result.data.examples
        # The estimates need the named features as well, so they are counted once for both.
        is_named = trained.is_explainable and not featuriser.ngrams
        features = FeaturisedRows(train, featuriser) if is_named else None
        scores = features.scores(trained) if features else None
        splits = {"train": Predictions.of(trained, train, scores)}
        if result.validation:
            splits["validation"] = Predictions.of(trained, *result.validation)
        if "test" in given:
            splits["test"] = Predictions.of(trained, given["test"])
        metrics: dict[str, Any] = {
            name: block(name, splits[name], config, rule) if name in splits else None
            for name in ("train", "validation", "test")
        } | describe(result, features, notices)
        finished = Run(folder, config, trained, metrics)

        # The fairest rows of which there are enough to draw.
        shown = [n for n in splits if n != "test" or len(given["test"]) > FEW_ROWS][-1]
        board.add_results(shown, splits[shown], metrics[shown])
        if vectors := word_vectors(trained, train):
            board.writer.add_embedding(*vectors, tag="words")
        board.add_settings(result.config, trained, metrics)
        for file, text in {
            "config.yaml": dump_config(config),
            "metrics.json": json.dumps(metrics, indent=2, ensure_ascii=False) + "\n",
            "report.html": report_page(finished, shown, splits[shown], train, history),
        }.items():
            (folder / file).write_text(text, "utf-8")
        save_model(trained, folder)
    return finished


def read_splits(
    config: Config, featuriser: Featuriser, base: TrainedModel | None, set_aside: SetAside | None
) -> tuple[LabelledRows, dict[str, LabelledRows], list[str]]:
    data = config.data
    if not data.train:
        raise InputError("no training data: give --data.train FILE")
    known = None if base is None else base.classes
    train = examples_from_files(data.train, data, featuriser, set_aside, known)
    given = {
        name: examples_from_files(paths, data, featuriser, set_aside, train.classes)
        for name, paths in (("validation", data.validation), ("test", data.test))
        if isinstance(paths, tuple) and paths
    }
    notices = [text for name, rows in given.items() for text in overlaps(name, rows, train)]
    return train, given, notices


def overlaps(name: str, held_out: LabelledRows, train: LabelledRows) -> Iterator[str]:
    both_texts = "text" in held_out.column_names and "text" in train.column_names
    if both_texts and (repeats := len(held_out) - len(without_repeats(held_out, train))):
        yield f"{repeats:,} {name} rows repeat a training text, which flatters the result."
    if held_out.group_column and train.group_column:
        ours, theirs = held_out.hashes(held_out.group_column), train.hashes(train.group_column)
        if shared := np.count_nonzero(np.intersect1d(ours, theirs)):
            column = train.group_column
            yield f"{shared:,} values of {column!r} are in both the training and the {name} rows."


@contextmanager
def watching(history: History, stage: Stage) -> Iterator[Watcher]:
    with training_bar(stage.title) as bar:
        watchers = [bar, history.watcher(stage)] if stage.main else [bar]

        def watch(progress: Progress, snapshot: Callable[[], TrainedModel]) -> None:
            for watcher in watchers:
                watcher(progress, snapshot)

        yield watch


def block(name: str, predictions: Predictions, config: Config, rule: Rule | None) -> dict[str, Any]:
    examples, beta = predictions.examples, config.threshold.f_beta or 1.0
    figures = measure(predictions, beta)
    if name != "train":
        figures["intervals"] = intervals(predictions, examples.groups(), beta)
    if rule:
        figures["rule_accuracy"] = float(np.mean(rule.decide_all(examples) == examples.y))
    if name == "test" and len(examples) <= FEW_ROWS:
        figures["predictions"] = listed(predictions)
    return figures


def describe(
    result: Selected, features: FeaturisedRows | None, notices: list[str]
) -> dict[str, Any]:
    trained, stopped = result.trained, str(result.progress.stopped)
    estimates = {}
    if trained.is_explainable and trained.featuriser.names:
        from torchmedieval.evaluation.estimates import estimate

        estimates = estimate(trained, result.data.examples, features, result.config, stopped)
    if (separated := estimates.pop("separated", False)) and stopped == "optimum":
        stopped = "separation"  # the gradient vanishes, but only because the weights run away
    return {
        "classes": trained.classes.tolist(),
        "coefficients": trained.coefficients(),
        "stopped": {"reason": stopped, "epoch": result.progress.epoch},
        "refit": result.refit,
        "alpha": result.config.penalty.alpha,
        "path": result.path,
        "temperature": trained.temperature and asdict(trained.temperature),
        "threshold": trained.threshold,
        "chosen_on_validation": result.chosen,
        "separated": separated,
        "separating_features": estimates.pop("separating_features", []),
        "estimates": estimates or None,
        "notices": notices + result.notices,
    }
