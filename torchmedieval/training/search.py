"""Try each α on each fold, make the choices, and train the model that is kept."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from torchmedieval.config.settings import Config, NetworkConfig
from torchmedieval.datasets.folds import Fold, make_folds
from torchmedieval.datasets.rows import LabelledRows
from torchmedieval.errors import InputError
from torchmedieval.features.featuriser import Featuriser
from torchmedieval.inference.network import ModuleFactory
from torchmedieval.inference.trained import Scores, Temperature, TrainedModel
from torchmedieval.train import Progress
from torchmedieval.training.calibration import (
    calibrated,
    fit_temperature,
    lines_from,
    weighted_loss,
)
from torchmedieval.training.fitting import (
    FeaturisedRows,
    Fit,
    TrainingSet,
    Watcher,
    class_weights,
    fit,
    prepare,
)
from torchmedieval.training.threshold import choose_threshold

MOST_LINES = 20_000


@dataclass(frozen=True)
class Stage:
    """One fit among several. The `main` one is the fit whose curves are worth keeping."""

    title: str
    config: Config
    data: TrainingSet
    held_out: FeaturisedRows | None
    main: bool


Observer = Callable[[Stage], AbstractContextManager[Watcher | None]]


@dataclass
class Trial:
    """One α. Its lists have an item for each fold."""

    config: Config
    scores: list[Scores] = field(default_factory=list)
    line_scores: list[Scores] = field(default_factory=list)
    progress: list[Progress] = field(default_factory=list)
    weights: dict[str, Any] = field(default_factory=dict)  # a summary, of the last fold's
    temperature: Temperature | None = None


@dataclass(frozen=True)
class Selected:
    trained: TrainedModel
    config: Config  # with the chosen α
    data: TrainingSet  # what the trained learnt from
    progress: Progress
    validation: tuple[LabelledRows, Scores] | None = None  # each row by a model that never saw it
    path: list[dict[str, Any]] = field(default_factory=list)  # if α was a list
    chosen: list[str] = field(default_factory=list)  # the settings that validation decided
    refit: bool = False
    notices: list[str] = field(default_factory=list)


def choices(config: Config, featuriser: Featuriser, module: ModuleFactory | None) -> list[str]:
    """The settings that this config leaves to validation."""
    by_epochs = featuriser.ngrams or module or config.network != NetworkConfig()
    wanted = {
        "alpha": config.penalty.kind != "none" and len(set(config.penalty.alphas)) > 1,
        "epochs": config.optimizer.patience and by_epochs,
        "temperature": config.calibrate,
        "threshold": config.threshold.precision or config.threshold.f_beta,
    }
    return [name for name, is_wanted in wanted.items() if is_wanted]


def select(
    examples: LabelledRows,
    config: Config,
    featuriser: Featuriser,
    base: TrainedModel | None = None,
    validation: LabelledRows | None = None,
    observe: Observer = lambda stage: nullcontext(),
    module: ModuleFactory | None = None,
) -> Selected:
    """Train on `examples` as the config says. `validation` holds the rows of its files, if any."""

    def train(stage: Stage) -> Fit:
        with observe(stage) as watch:
            return fit(stage.data, stage.config, stage.held_out, watch, module)

    chosen = choices(config, featuriser, module)
    if "threshold" in chosen and len(examples.classes) > 2:
        raise InputError("threshold: a threshold can only tell two classes apart")
    alphas = sorted(set(config.penalty.alphas)) if "alpha" in chosen else config.penalty.alphas[:1]
    trials = [Trial(replace(config, penalty=replace(config.penalty, alpha=a))) for a in alphas]
    folds, notices = make_folds(examples, config, validation)
    if not folds:
        notices += without_validation(chosen)
        data, config = prepare(examples, featuriser, config.seed, base), trials[0].config
        result = train(Stage("Training", config, data, None, main=True))
        return Selected(result.trained, config, data, result.progress, notices=notices)

    refit = bool(config.data.folds) or (config.data.refit and validation is None)
    only_one, line_labels = len(folds) == len(trials) == 1, []
    for number, fold in enumerate(folds, 1):
        data = prepare(fold.train, featuriser, config.seed, base)
        held_out, lines = FeaturisedRows(fold.held_out, featuriser), None
        # Only where the label holds all through a text does a line of it deserve that label.
        if config.calibrate and featuriser.ngrams and featuriser.ngrams.train_on_passages:
            most = MOST_LINES // len(folds)
            lines = FeaturisedRows(lines_from(fold.held_out, most, config.seed), featuriser)
            line_labels.append(lines.examples.y)
        for trial in trials:
            title = f"Fold {number} of {len(folds)}" if len(folds) > 1 else "Training"
            title += f", α = {trial.config.penalty.alpha:g}" if len(trials) > 1 else ""
            result = train(Stage(title, trial.config, data, held_out, main=only_one))
            record(trial, result, held_out, lines)
        if refit:
            del data, held_out  # or two sets of features would be in memory at once

    rows = pooled(folds)
    judged = [judge(trial, rows, line_labels, examples) for trial in trials]
    # Of equally good ones, the strongest penalty.
    index = min(reversed(range(len(trials))), key=lambda index: judged[index][0])
    best, scores = trials[index], judged[index][1]
    settings: dict[str, Any] = {"temperature": best.temperature} if config.calibrate else {}
    if "threshold" in chosen:
        settings["threshold"] = choose_threshold(scores.logits[:, 0], rows.y, config.threshold)

    if refit:
        data = prepare(examples, featuriser, config.seed, base)
        title = "Refitting on every row"
        result = train(Stage(title, for_best_epoch(best), data, None, main=not only_one))
    elif not only_one:
        result = train(Stage("Training", best.config, data, held_out, main=True))
    trained = replace(result.trained, **settings)
    progress = next((p for p in best.progress if p.stopped == "patience"), result.progress)
    path = list(describe_path(trials, judged, rows.y, trained)) if len(trials) > 1 else []
    return Selected(
        trained, best.config, data, progress, (rows, scores), path, chosen, refit, notices
    )


def without_validation(chosen: list[str]) -> list[str]:
    if needed := [name for name in chosen if name in ("alpha", "threshold")]:
        raise InputError(
            f"choosing the {needed[0]} needs held-out rows, and there are none: "
            "set data.validation or data.folds, or give more rows"
        )
    keys = {"epochs": "optimizer.patience", "temperature": "calibrate"}
    return [f"With no held-out rows, {keys[name]} did nothing." for name in chosen]


def record(
    trial: Trial, result: Fit, held_out: FeaturisedRows, lines: FeaturisedRows | None
) -> None:
    trained = result.trained
    if trial.config.calibrate:  # a model that we continue from has a temperature already
        trained = replace(trained, temperature=None)
    trial.scores.append(held_out.scores(trained))
    trial.line_scores += [lines.scores(trained)] if lines else []
    trial.progress.append(result.progress)
    if trained.is_explainable:
        nonzero = int(next(trained.model.parameters()).count_nonzero())
        trial.weights = {"nonzero_weights": nonzero, "coefficients": trained.coefficients()}


def pooled(folds: list[Fold]) -> LabelledRows:
    parts = [fold.held_out for fold in folds]
    rows, sizes, y = map(np.concatenate, zip(*((p.rows, p.sizes, p.y) for p in parts), strict=True))
    return replace(parts[0], rows=rows, sizes=sizes, y=y)


def judge(
    trial: Trial, rows: LabelledRows, line_labels: list[np.ndarray], examples: LabelledRows
) -> tuple[float, Scores]:
    """The validation loss and scores of one α, calibrated if the model is going to be."""
    n_logits, weights = trial.scores[0].logits.shape[1], class_weights(examples, trial.config)
    if trial.config.calibrate:
        with_lines = Scores.join([*trial.scores, *trial.line_scores], n_logits)
        labels = np.concatenate([rows.y, *line_labels])
        trial.temperature = fit_temperature(with_lines, labels, weights)
    scores = calibrated(Scores.join(trial.scores, n_logits), trial.temperature)
    return weighted_loss(scores, rows.y, weights), scores


def for_best_epoch(trial: Trial) -> Config:
    optimizer = trial.config.optimizer
    if not any(progress.stopped == "patience" for progress in trial.progress):
        return trial.config
    patience = optimizer.patience or 0
    best = [p.epoch - patience * (p.stopped == "patience") for p in trial.progress]
    return replace(trial.config, optimizer=replace(optimizer, epochs=round(sum(best) / len(best))))


def describe_path(
    trials: list[Trial], judged: list[tuple[float, Scores]], y: np.ndarray, trained: TrainedModel
) -> Iterator[dict[str, Any]]:
    unbiased = replace(trained, threshold=0.5)  # the chosen threshold suits one α alone
    for trial, (loss, scores) in zip(trials, judged, strict=True):
        accuracy = float(np.mean(unbiased.decide(scores) == y))
        alpha = trial.config.penalty.alpha
        yield {"alpha": alpha, "log_loss": loss, "accuracy": accuracy, **trial.weights}
