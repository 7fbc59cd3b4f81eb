"""From labelled examples to a trained: features once, then the loop as often as wanted."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import nn

from torchmedieval.config.settings import Config
from torchmedieval.data import BlockDataset, as_one_block, make_blocks, make_loader
from torchmedieval.datasets.classes import class_index
from torchmedieval.datasets.rows import LabelledRows
from torchmedieval.datasets.spilling import SpillList
from torchmedieval.errors import InputError
from torchmedieval.features.featuriser import Featuriser
from torchmedieval.inference.network import ModuleFactory, build_model, input_layer, seeded
from torchmedieval.inference.storage import load_model
from torchmedieval.inference.trained import Scores, TrainedModel
from torchmedieval.loss import CrossEntropy, Penalty
from torchmedieval.model import LogisticRegression
from torchmedieval.system.parallel import ordered_map, torch_threads
from torchmedieval.train import Progress, diverged, make_optimizer, train
from torchmedieval.training.scaling import ColumnStatistics, Scaling, choose_scaling
from torchmedieval.training.stopping import ForEpochs, StopRule, ToOptimum, default_epochs

LARGEST_WEIGHT = 60_000  # what float16 can hold, and far above any sound weight

# Called after each epoch, with a function that gives the model as it then stands.
Watcher = Callable[[Progress, Callable[[], TrainedModel]], None]


@dataclass(frozen=True)
class TrainingSet:
    """Rows as features, ready for any penalty or optimiser."""

    examples: LabelledRows
    featuriser: Featuriser
    blocks: SpillList
    statistics: ColumnStatistics
    base: TrainedModel | None  # the model to continue from


class FeaturisedRows:
    """Rows as features, ready to be scored by any model with the same featuriser."""

    def __init__(self, examples: LabelledRows, featuriser: Featuriser) -> None:
        self.examples, self.batches = examples, SpillList()
        for x, n_words in ordered_map(featuriser.transform, examples.batches()):
            self.batches.append((x, n_words), x.nbytes)

    def scores(self, trained: TrainedModel) -> Scores:
        parts = (trained.score_features(x, n_words) for x, n_words in self.batches)
        return Scores.join(parts, trained.n_logits)

    def loss(self, trained: TrainedModel) -> float:
        cross_entropy = CrossEntropy(torch.ones(len(trained.classes)))
        logits = torch.from_numpy(self.scores(trained).logits)
        return cross_entropy(logits, torch.from_numpy(self.examples.y).long()).item()


@dataclass(frozen=True)
class Fit:
    trained: TrainedModel
    progress: Progress  # at the last epoch


def load_base(config: Config) -> TrainedModel | None:
    base = load_model(config.start_from) if config.start_from else None
    if base and not (base.featuriser.ngrams and base.is_explainable):
        raise InputError("start_from: only a logistic regression on n-grams can be continued")
    return base


def prepare(
    examples: LabelledRows, featuriser: Featuriser, seed: int, base: TrainedModel | None = None
) -> TrainingSet:
    present = examples.classes[np.unique(examples.y)].tolist()
    if len(present) < (1 if base else 2):
        found = f"only {present[0]!r}" if present else "no rows"
        raise InputError(f"training needs at least two classes, and found {found}")
    blocks, statistics = make_blocks(examples, featuriser, seed)
    blocks = blocks if featuriser.ngrams else as_one_block(blocks)
    return TrainingSet(examples, featuriser, blocks, statistics, base)


def fit(
    data: TrainingSet,
    config: Config,
    validation: FeaturisedRows | None = None,
    watch: Watcher | None = None,
    module: ModuleFactory | None = None,
) -> Fit:
    device = find_device(config.device)
    with torch_threads(1):  # a sum that threads share out comes to a slightly different number
        model, scaling = start_model(data, config, module)
    is_linear = isinstance(model, LogisticRegression)
    to_optimum = is_linear and data.featuriser.ngrams is None
    dtype = torch.float64 if to_optimum else torch.float32
    model.to(device, dtype)
    loader = make_loader(
        BlockDataset(data.blocks, scaling.hashed_on(device), device, dtype), config.seed
    )
    cross_entropy = CrossEntropy(class_weights(data.examples, config).to(device, dtype))
    n_rows, (alpha,) = int(data.statistics.class_rows.sum()), config.penalty.alphas
    units = scaling.units.to(device) if is_linear and scaling.units is not None else None
    penalty = Penalty(config.penalty.kind, alpha / n_rows, units)

    settings, rule_type = config.optimizer, ToOptimum if to_optimum else ForEpochs
    rate, momentum = dict(rule_type.RATE_AND_MOMENTUM)[settings.name]
    optimizer = make_optimizer(model, settings.name, settings.lr or rate, momentum)
    snapshot = partial(as_trained, model, scaling, data, config)
    if to_optimum:
        stop_rule: StopRule = ToOptimum(settings, model, optimizer, penalty)
    else:
        epochs = settings.epochs or default_epochs(len(loader), n_rows)
        validation_loss = (lambda: validation.loss(snapshot())) if validation else None
        stop_rule = ForEpochs(settings, model, optimizer, epochs, len(loader), validation_loss)

    def report(progress: Progress) -> None:
        if watch is not None:
            watch(progress, snapshot)

    numbers_per_step = max(parameter.numel() for parameter in model.parameters())
    numbers_per_step *= 1 if data.featuriser.ngrams else n_rows
    with torch_threads(numbers_per_step), torch.enable_grad(), seeded(config.seed, device):
        progress = train(model, loader, cross_entropy, penalty, optimizer, stop_rule, report)
        if not all(parameter.abs().max() < LARGEST_WEIGHT for parameter in model.parameters()):
            raise diverged(optimizer)
        return Fit(snapshot(), progress)


def start_model(
    data: TrainingSet, config: Config, module: ModuleFactory | None
) -> tuple[nn.Module, Scaling]:
    """An untrained model, and the scaling of the columns that it will be trained on."""
    l2_alpha = config.penalty.alphas[0] if config.penalty.kind == "l2" else 0
    base = data.base.with_every_column() if data.base else None
    scaling = choose_scaling(data.statistics, l2_alpha, base)
    n_classes = len(data.examples.classes)
    model = build_model(scaling.n_features, n_classes, config.network, module, config.seed)
    if isinstance(model, LogisticRegression):
        # A few new texts say nothing of how common each class is.
        model.linear.bias.requires_grad_(base is None)
        return model, scaling
    if base is not None:
        raise InputError("start_from: the model to continue from has no further layers")
    return model, scaling.shared_by_classes() if input_layer(model) else scaling.unscaled()


def as_trained(
    model: nn.Module, scaling: Scaling, data: TrainingSet, config: Config
) -> TrainedModel:
    """The model on the CPU, in the user's units, and rounded as its file will be."""
    model, n_dense = deepcopy(model).cpu().requires_grad_(False).eval(), len(scaling.spread)
    model.zero_grad()
    if (layer := input_layer(model)) is not None:
        scaling.fold(layer)
        hashed = layer.weight[:, n_dense:]
        hashed.copy_(hashed.clamp(-LARGEST_WEIGHT, LARGEST_WEIGHT).half())
    if data.base is not None:
        return replace(data.base, model=model, used=None)
    classes = data.examples.classes
    return TrainedModel(
        data.featuriser, model, classes, scaling.used, network=config.network, n_dense=n_dense
    )


def class_weights(examples: LabelledRows, config: Config) -> torch.Tensor:
    wanted, names = config.data.class_weights, [str(label) for label in examples.classes]
    if wanted == "balanced":
        rows = np.bincount(examples.y, minlength=len(names))
        return torch.from_numpy(len(examples) / np.count_nonzero(rows) / np.maximum(rows, 1))
    weights = torch.ones(len(names), dtype=torch.float64)
    for name, weight in (wanted or {}).items():
        weights[class_index(name, examples.classes, "data.class_weights")] = weight
    return weights


def find_device(name: str) -> torch.device:
    try:
        torch.zeros(1, device=name).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).splitlines()[0][:120]
        raise InputError(f"device: cannot use {name!r} here ({reason})") from None
    return torch.device(name)
