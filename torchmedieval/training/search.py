"""Try each candidate on each fold, make the choices, and train the model that is kept."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

from torchmedieval.config.settings import Config
from torchmedieval.datasets.folds import Fold, make_folds
from torchmedieval.datasets.rows import LabelledRows
from torchmedieval.errors import InputError
from torchmedieval.features.featuriser import Featuriser
from torchmedieval.features.threaded_bags import worker_threads
from torchmedieval.inference.featurised import FeaturisedRows
from torchmedieval.inference.network import ModuleFactory
from torchmedieval.inference.targets import Number, Target, make_target
from torchmedieval.inference.trained import Scores, TrainedModel
from torchmedieval.inference.weights import LinearWeights
from torchmedieval.training.calibration import lines_from, with_coverage
from torchmedieval.training.candidates import Candidate, candidates, with_enough_held_out
from torchmedieval.training.fitting import Fit, Watcher, fit
from torchmedieval.training.stopping import Progress
from torchmedieval.training.threshold import choose_thresholds
from torchmedieval.training.training_set import TrainingSet, prepare
from torchmedieval.training.trials import Outcome, Trial, best_outcome, judge

MOST_LINES = 20_000


@dataclass(frozen=True)
class Stage:
    """One fit among several. The `main` one is the fit whose curves are worth keeping."""

    title: str
    data: TrainingSet
    held_out: FeaturisedRows | None
    main: bool


Observer = Callable[[Stage], AbstractContextManager[Watcher | None]]


@dataclass(frozen=True)
class Selected:
    trained: TrainedModel
    config: Config  # with the choices made, and the optimiser and the penalty named
    examples: LabelledRows  # what the model learnt from
    progress: Progress
    validation: tuple[LabelledRows, Scores] | None = None  # each row by a model that never saw it
    path: list[dict[str, Any]] = field(default_factory=list)  # if α was a list
    recipes: list[dict[str, Any]] = field(default_factory=list)  # with `tune`
    chosen: list[str] = field(default_factory=list)  # the settings that validation decided
    refit: bool = False
    notices: list[str] = field(default_factory=list)


def choices(config: Config, kind: str = "class") -> list[str]:
    """The settings that this config leaves to validation."""
    wanted = {
        "recipe": config.tune,
        "alpha": config.penalty.kind != "none" and len(set(config.penalty.alphas)) > 1,
        "epochs": config.optimizer.patience,
        "temperature": config.calibrate,
        "threshold": config.threshold.precision or config.threshold.f_beta,
        "intervals": kind == "number",
    }
    return [name for name, is_wanted in wanted.items() if is_wanted]


@dataclass(frozen=True)
class Trainer:
    """What all the fits of one search have in common."""

    target: Target
    base: TrainedModel | None
    module: ModuleFactory | None
    observe: Observer

    def prepare(self, examples: LabelledRows, ours: Candidate) -> TrainingSet:
        return prepare(examples, ours.featuriser, self.target, ours.config, ours.recipe, self.base)

    def fit(self, ours: Candidate, stage: Stage) -> Fit:
        data = stage.data
        if isinstance(target := data.target, Number):
            data = replace(
                data, target=replace(target, smoothing=target.smoothing * ours.smoothing)
            )
        with self.observe(stage) as watch, worker_threads() as threads:
            return fit(data, ours.config, ours.recipe, threads, stage.held_out, watch, self.module)

    def validate(self, options: list[Candidate], folds: list[Fold], keep: bool) -> list[Trial]:
        """Fit each on each fold. With `keep`, a lone trial holds on to its model."""
        trials = [Trial(candidate) for candidate in options]
        for number, fold in enumerate(folds, 1):
            title = f"Fold {number} of {len(folds)}" if len(folds) > 1 else "Training"
            # Curves with a validation loss come from the first fold, unless there is a choice.
            main = number == len(trials) == 1
            for _, alike in groupby(trials, lambda trial: trial.candidate.featuriser):
                self._try_on(fold, list(alike), title, len(folds), main, keep and main)
        return trials

    def _try_on(
        self, fold: Fold, trials: list[Trial], title: str, folds: int, main: bool, keep: bool
    ) -> None:
        """Trials with the same features, which are made once."""
        first = trials[0].candidate
        data, ngrams = self.prepare(fold.train, first), first.featuriser.ngrams
        held_out, lines = FeaturisedRows(fold.held_out, first.featuriser), None
        # Only where the label holds all through a text does a line of it deserve that label.
        if first.config.calibrate and ngrams and ngrams.train_on_passages:
            some = lines_from(fold.held_out, MOST_LINES // folds, first.config.seed)
            lines = FeaturisedRows(some, first.featuriser)
        for trial in trials:
            stage = Stage(
                ", ".join(filter(None, [title, trial.candidate.title])), data, held_out, main
            )
            trial.record(self.fit(trial.candidate, stage), held_out, lines, keep)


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
    if config.tune:  # recipes differ in how sure they are, so they are compared once calibrated
        config = replace(config, calibrate=True)
    target = make_target(examples.kind, examples.classes, examples.y)
    if base and base.target.kind == "number":
        target = base.target  # with its bins
    chosen, trainer = choices(config, target.kind), Trainer(target, base, module, observe)
    if "threshold" in chosen and target.softmax:
        raise InputError("threshold: a threshold needs two classes, or several labels for a text")
    options = candidates(config, featuriser, examples, base is not None, module is not None)
    folds, notices = make_folds(examples, with_enough_held_out(config, examples), validation)
    if not folds:
        notices += without_validation(chosen)
        only = options[0]
        result = trainer.fit(only, Stage("Training", trainer.prepare(examples, only), None, True))
        return Selected(
            result.trained, only.spelt_out(), examples, result.progress, notices=notices
        )

    refit = len(folds) > 1 or bool(config.data.folds) or (config.data.refit and validation is None)
    trials = trainer.validate(options, folds, keep=not refit)
    rows = LabelledRows.joined([fold.held_out for fold in folds])
    outcomes = [judge(trial, rows) for trial in trials]
    best = best_outcome(outcomes)

    examples = examples if refit else folds[0].train
    result = best.trial.fit or final_fit(trainer, best.trial, examples, folds, refit, trials)
    progress = next((p for p in best.trial.progress if p.stopped == "patience"), result.progress)
    trained = with_choices(result.trained, best, rows, config)
    outcomes = [
        o for o in outcomes if o.trial.candidate.smoothing == best.trial.candidate.smoothing
    ]
    same_recipe = [o for o in outcomes if o.trial.candidate.name == best.trial.candidate.name]
    return Selected(
        trained,
        best.trial.candidate.spelt_out(),
        examples,
        progress,
        (rows, replace(best.scores, target=trained.target)),
        [outcome.on_path() for outcome in same_recipe] if "alpha" in chosen else [],
        [outcome.as_recipe(outcome is best) for outcome in outcomes] if config.tune else [],
        chosen,
        refit,
        notices,
    )


def final_fit(
    trainer: Trainer,
    best: Trial,
    examples: LabelledRows,
    folds: list[Fold],
    refit: bool,
    trials: list[Trial],
) -> Fit:
    data = trainer.prepare(examples, best.candidate)
    if refit:
        stage = Stage("Refitting on every row", data, None, main=len(trials) > 1)
        return trainer.fit(best.for_best_epoch(), stage)
    held_out = FeaturisedRows(folds[0].held_out, data.featuriser)
    return trainer.fit(best.candidate, Stage("Training", data, held_out, main=True))


def with_choices(
    trained: TrainedModel, best: Outcome, rows: LabelledRows, config: Config
) -> TrainedModel:
    """Add what is fitted on held-out rows: a temperature, biases, thresholds, intervals."""
    if config.calibrate:
        trained = replace(trained, temperature=best.temperature)
        if isinstance(weights := trained.weights, LinearWeights):
            trained = replace(trained, weights=replace(weights, bias=weights.bias + best.shift))
    if "threshold" in choices(config):
        trained = replace(trained, threshold=choose_thresholds(best.scores, rows, config.threshold))
    if isinstance(trained.target, Number):
        trained = replace(trained, target=with_coverage(trained.target, best.scores, rows.y))
    return trained


def without_validation(chosen: list[str]) -> list[str]:
    if needed := [name for name in chosen if name in ("recipe", "alpha", "threshold")]:
        raise InputError(
            f"choosing the {needed[0]} needs held-out rows, and there are none: "
            "set data.validation or data.folds, or give more rows"
        )
    notices = {
        "epochs": "optimizer.patience did nothing",
        "temperature": "calibrate did nothing",
        "intervals": "the intervals are the model's own, and not calibrated",
    }
    return [f"With no held-out rows, {notices[name]}." for name in chosen]
