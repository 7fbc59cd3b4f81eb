"""One fit: build the model, the optimiser and its schedule, and run the loop until it stops."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import nn

from torchmedieval.config.settings import Config
from torchmedieval.errors import InputError
from torchmedieval.features.threaded_bags import Threads
from torchmedieval.inference.featurised import FeaturisedRows
from torchmedieval.inference.network import ModuleFactory, build_model, seeded
from torchmedieval.inference.storage import load_model
from torchmedieval.inference.trained import TrainedModel
from torchmedieval.inference.weights import LARGEST_WEIGHT
from torchmedieval.loss import CrossEntropy
from torchmedieval.system.parallel import thread_count
from torchmedieval.train import make_optimizer, train
from torchmedieval.training.folding import as_trained
from torchmedieval.training.objective import Objective, make_objective
from torchmedieval.training.recipe import Recipe
from torchmedieval.training.steps import HalveOnPlateau, LinearDecay, epochs_for_noise, most_epochs
from torchmedieval.training.stopping import Patience, Progress, largest_gradient
from torchmedieval.training.training_set import TrainingSet

DIVERGED = 1000.0  # a loss that no sound run comes near: it starts at log(classes)
FEWEST_ROWS_FOR_NOISE = 2000
NUMBERS_PER_THREAD = 4 << 20

# Called after each epoch, with a function that gives the model as it stands until the next step.
Watcher = Callable[[Progress, Callable[[], TrainedModel]], None]


@dataclass(frozen=True)
class Fit:
    trained: TrainedModel
    progress: Progress  # at the last epoch


def fit(
    data: TrainingSet,
    config: Config,
    recipe: Recipe,
    threads: Threads,
    validation: FeaturisedRows | None = None,
    watch: Watcher | None = None,
    module: ModuleFactory | None = None,
) -> Fit:
    settings, device = config.optimizer, find_device(config.device, recipe.full_batch)
    objective = make_objective(data, config, recipe, device, module is not None)
    model, loader = start_model(objective, config, module), objective.loader(config, threads)
    steps, penalty = objective.steps, objective.penalty
    groups: list[dict[str, Any]] = [
        {"params": [p for p in model.parameters() if p.ndim > 1]},
        {"params": [p for p in model.parameters() if p.ndim <= 1], "lr": steps.bias_rate},
    ]
    optimizer = make_optimizer(groups, recipe.optimizer, steps.rate, steps.momentum)
    scheduler: HalveOnPlateau | LinearDecay
    if recipe.full_batch:
        epochs = settings.epochs
        scheduler = HalveOnPlateau(optimizer, partial(largest_gradient, model, penalty))
    else:
        epochs = settings.epochs or most_epochs(data, recipe)
        scheduler = LinearDecay(optimizer, len(loader), epochs)

    snapshot, patience = partial(as_trained, model, objective, config), None
    if settings.patience and validation:
        patience = Patience(settings.patience, validation.loss, partial(snapshot, rounded=True))

    def stop_reason(epoch: int) -> str | None:
        if isinstance(scheduler, HalveOnPlateau) and scheduler.latest < recipe.tolerance:
            return "optimum"
        if patience and patience.has_run_out(epoch):
            return "patience"
        if recipe.full_batch and epoch == settings.max_steps:
            return "max_steps"
        return "epochs" if epoch == epochs else None

    numbers_per_step = 0 if recipe.sparse_steps else max(p.numel() for p in model.parameters())
    numbers_per_step *= data.n_rows if recipe.full_batch else 1
    diverged = InputError(f"training diverged: lower optimizer.lr from {steps.rate:g}")
    # With few rows, a high first loss only shows that the model has seen little.
    is_open = recipe.sparse_steps and not settings.epochs and data.n_rows >= FEWEST_ROWS_FOR_NOISE
    with torch_threads(numbers_per_step), torch.enable_grad(), seeded(config.seed, device):
        cross_entropy = CrossEntropy(steps.target.softmax)
        losses = train(model, loader, cross_entropy, penalty, optimizer, scheduler)
        for epoch, (data_loss, penalty_term) in enumerate(losses, 1):
            if not data_loss + penalty_term < DIVERGED:  # NaN fails this too
                raise diverged
            if epoch == 1 and is_open and isinstance(scheduler, LinearDecay):
                epochs = min(scheduler.epochs, epochs_for_noise(data_loss, data, steps))
                scheduler.epochs = epochs
            progress = Progress(epoch, data_loss, penalty_term, stop_reason(epoch), epochs)
            if watch:
                watch(progress, snapshot)
            if progress.stopped:
                break
        if patience and patience.best and progress.stopped == "patience":
            return Fit(patience.best, progress)
        if not all(_largest(p.detach()) < LARGEST_WEIGHT for p in model.parameters()):
            raise diverged
        return Fit(snapshot(rounded=True), progress)


def start_model(objective: Objective, config: Config, module: ModuleFactory | None) -> nn.Module:
    data, recipe = objective.data, objective.recipe
    n_features = len(objective.standardisation.spread) + len(objective.scale)
    model = build_model(n_features, data.target.n_logits, config.network, module, config.seed)
    if data.base is not None:
        if not recipe.is_linear:
            raise InputError("start_from: the model to continue from has no further layers")
        # A few new texts say nothing of how common each class is.
        model.get_parameter("linear.bias").requires_grad_(False)
    elif recipe.is_linear and not recipe.full_batch:
        prior = torch.from_numpy(objective.steps.target.prior_logits(data.class_shares))
        model.get_parameter("linear.bias").data.copy_(prior)
    return model.to(objective.device, objective.dtype)


def _largest(values: torch.Tensor) -> float:
    low, high = torch.aminmax(values.t() if values.ndim == 2 else values)
    return max(-low.item(), high.item())


def load_base(config: Config) -> TrainedModel | None:
    base = load_model(config.start_from) if config.start_from else None
    if base and base.featuriser.fasttext:
        raise InputError("start_from: a model converted from fastText cannot be continued")
    if base and not (base.featuriser.ngrams and base.is_explainable):
        raise InputError("start_from: only a logistic regression on n-grams can be continued")
    return base


def find_device(name: str, float64: bool = False) -> torch.device:
    try:
        torch.zeros(1, device=name, dtype=torch.float64 if float64 else torch.float32).cpu()
    except (RuntimeError, AssertionError, ImportError, TypeError) as error:
        reason = str(error).splitlines()[0][:120]
        raise InputError(f"device: cannot use {name!r} here ({reason}); use cpu") from None
    return torch.device(name)


@contextmanager
def torch_threads(numbers: int) -> Iterator[None]:
    """Give torch one thread, unless a step works on many millions of numbers.

    Its threads spin while they wait for each other. With one core busy elsewhere, that makes a
    loop of short operations several times slower than one thread alone.
    """
    before = torch.get_num_threads()
    torch.set_num_threads(max(min(before, thread_count(), numbers // NUMBERS_PER_THREAD), 1))
    try:
        yield
    finally:
        torch.set_num_threads(before)
