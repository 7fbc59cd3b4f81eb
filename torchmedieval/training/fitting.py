"""One fit: build the model, the optimiser and its schedule, and run the loop until it stops."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR, LRScheduler, ReduceLROnPlateau

from torchmedieval.config.settings import Config
from torchmedieval.errors import InputError
from torchmedieval.features.matrix import UsedColumns
from torchmedieval.inference.featurised import FeaturisedRows
from torchmedieval.inference.network import ModuleFactory, NetworkWeights, build_model, seeded
from torchmedieval.inference.storage import load_model
from torchmedieval.inference.trained import TrainedModel
from torchmedieval.inference.weights import LARGEST_WEIGHT, LinearWeights
from torchmedieval.loss import CrossEntropy
from torchmedieval.system.parallel import thread_count
from torchmedieval.train import make_optimizer, train
from torchmedieval.training.objective import Objective, make_objective
from torchmedieval.training.recipe import Recipe
from torchmedieval.training.stopping import Patience, Progress, largest_gradient
from torchmedieval.training.training_set import TrainingSet

DIVERGED = 1000.0  # a loss that no sound run comes near: it starts at log(classes)
NUMBERS_PER_THREAD = 4 << 20
LEAST_WEIGHT = 0.01  # with many classes, weights that move no logit by much more are dropped

# Called after each epoch, with a function that gives the model as it stands until the next step.
Watcher = Callable[[Progress, Callable[[], TrainedModel]], None]


@dataclass(frozen=True)
class Fit:
    trained: TrainedModel
    progress: Progress  # at the last epoch


class HalveOnPlateau(ReduceLROnPlateau):
    """At a fixed rate, Adam can circle the optimum for ever."""

    def __init__(self, optimizer: Optimizer, measure: Callable[[], float]) -> None:
        super().__init__(optimizer, factor=0.5, patience=200)
        self.measure, self.latest = measure, float("inf")

    def step(self) -> None:  # type: ignore[override]
        self.latest = self.measure()
        super().step(self.latest)


def fit(
    data: TrainingSet,
    config: Config,
    recipe: Recipe,
    validation: FeaturisedRows | None = None,
    watch: Watcher | None = None,
    module: ModuleFactory | None = None,
) -> Fit:
    settings, device = config.optimizer, find_device(config.device, recipe.full_batch)
    objective = make_objective(data, config, recipe, device, module is not None)
    model = start_model(data, config, recipe, objective, module)
    model.to(device, torch.float64 if recipe.full_batch else torch.float32)
    groups: list[dict[str, Any]] = [
        {"params": [p for p in model.parameters() if p.ndim > 1]},
        {"params": [p for p in model.parameters() if p.ndim <= 1], "lr": objective.bias_rate},
    ]
    optimizer = make_optimizer(groups, recipe.optimizer, objective.rate, recipe.momentum)
    loader, penalty = objective.loader, objective.penalty
    scheduler: LRScheduler
    if recipe.full_batch:
        epochs = settings.epochs
        scheduler = HalveOnPlateau(optimizer, partial(largest_gradient, model, penalty))
    else:
        epochs = settings.epochs or recipe.epochs(len(loader), data.examples)
        steps = epochs * len(loader)
        scheduler = LambdaLR(optimizer, lambda step: 1 - step / steps)

    snapshot = partial(as_trained, model, objective, data, config, recipe)
    patience = None
    if settings.patience and validation:
        patience = Patience(settings.patience, validation.loss, lambda: snapshot(rounded=True))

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
    diverged = InputError(f"training diverged: lower optimizer.lr from {objective.rate:g}")
    with torch_threads(numbers_per_step), torch.enable_grad(), seeded(config.seed, device):
        losses = train(
            model, loader, CrossEntropy(objective.target.softmax), penalty, optimizer, scheduler
        )
        for epoch, (data_loss, penalty_term) in enumerate(losses, 1):
            if not data_loss + penalty_term < DIVERGED:  # NaN fails this too
                raise diverged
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


def start_model(
    data: TrainingSet,
    config: Config,
    recipe: Recipe,
    objective: Objective,
    module: ModuleFactory | None,
) -> nn.Module:
    n_features = len(objective.standardisation.spread) + len(objective.scale)
    model = build_model(n_features, data.target.n_logits, config.network, module, config.seed)
    if data.base is not None:
        if not recipe.is_linear:
            raise InputError("start_from: the model to continue from has no further layers")
        # A few new texts say nothing of how common each class is.
        model.get_parameter("linear.bias").requires_grad_(False)
    elif recipe.is_linear and not recipe.full_batch:
        prior = torch.from_numpy(objective.target.prior_logits(data.class_shares))
        model.get_parameter("linear.bias").data.copy_(prior)
    return model


def as_trained(
    model: nn.Module,
    objective: Objective,
    data: TrainingSet,
    config: Config,
    recipe: Recipe,
    rounded: bool = False,
) -> TrainedModel:
    """The model on the CPU, in the user's units."""
    weights: LinearWeights | NetworkWeights
    if not recipe.is_linear:
        weights = _network_weights(model, objective, data.used)
    else:
        weights = _linear_weights(model, objective, data.used)
        if data.target.softmax and recipe.full_batch and recipe.penalty.kind != "l1":
            # A softmax ignores what is added to every logit.
            dense, bias = (w - w.mean(-1, keepdims=True) for w in (weights.dense, weights.bias))
            weights = replace(weights, dense=dense, bias=bias)
        if data.base is not None:  # we have learnt what to add to it
            weights = weights + data.base.linear
        if rounded and data.scale is not None:
            weights = weights.rounded(0 if data.base else LEAST_WEIGHT)
    if data.base is not None:
        return replace(data.base, weights=weights, target=data.target)
    return TrainedModel(
        data.featuriser, weights, data.target, network=config.network, text_column=config.data.text
    )


def _linear_weights(
    model: nn.Module, objective: Objective, used: UsedColumns | None
) -> LinearWeights:
    weight, bias = (parameter.detach().cpu().numpy() for parameter in model.parameters())
    dense, hashed = np.split(weight.T, [len(objective.standardisation.spread)])
    dense, bias = objective.standardisation.fold(dense, bias)
    if objective.centre is not None:
        bias -= np.einsum("c,ck->k", objective.centre, hashed)
    return LinearWeights(dense, hashed.astype(np.float32, copy=False), bias, used, objective.scale)


@torch.no_grad()
def _network_weights(
    model: nn.Module, objective: Objective, used: UsedColumns | None
) -> NetworkWeights:
    model = deepcopy(model).cpu().requires_grad_(False).eval()
    model.zero_grad()
    weights = NetworkWeights(model, len(objective.standardisation.spread), used)
    if layer := weights.input_layer:
        dense, hashed = np.split(layer.weight.numpy().T, [weights.n_dense])
        dense[:], layer.bias.numpy()[:] = objective.standardisation.fold(dense, layer.bias.numpy())
        scaled = hashed * objective.scale[:, None]
        hashed[:] = scaled.clip(-LARGEST_WEIGHT, LARGEST_WEIGHT).astype(np.float16)
    return weights


def _largest(values: torch.Tensor) -> float:
    low, high = torch.aminmax(values.t() if values.ndim == 2 else values)
    return max(-low.item(), high.item())


def load_base(config: Config) -> TrainedModel | None:
    base = load_model(config.start_from) if config.start_from else None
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
