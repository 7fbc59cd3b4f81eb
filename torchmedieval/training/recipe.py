"""The settings that a config leaves open, filled in to suit the features and the data."""

from dataclasses import dataclass, replace
from math import ceil, log

import numpy as np

from torchmedieval.config.settings import Config, NetworkConfig, OptimizerConfig, PenaltyConfig
from torchmedieval.datasets.rows import LabelledRows
from torchmedieval.errors import InputError
from torchmedieval.features.featuriser import Featuriser

# The learning rate and the momentum.
FULL_BATCH = {"adam": (2.0, 0.95), "sgd": (4.0, 0.95)}
MINI_BATCH = {"adam": (0.05, 0.9), "sgd": (20.0, 0.9)}
DENSE_STEPS_PER_EPOCH, DENSE_STEPS = 40, 160  # each visits every weight, so they are few
SPARSE_BATCH_ROWS, SPARSE_STEPS_PER_EPOCH = 256, (16, 40)
SMALLEST_BATCH_ROWS, LARGEST_BATCH_ROWS, LARGEST_BATCH_BYTES = 16, 2048, 1 << 20
ROW_VARIANCE = 9.0  # of the hashed columns together, once scaled
MAKE_UP = 0.5
LOGIT_STEP, SPARSE_EPOCHS = 1.2, 6
ENOUGH_BYTES = 24 << 20  # sparse steps make no more passes than take in this much text, or two


@dataclass(frozen=True)
class Recipe:
    """How to train, as far as it is known before the features are made."""

    is_linear: bool
    full_batch: bool  # to the optimum, in float64
    sparse_steps: bool  # plain SGD on n-grams, where a step changes only the batch's columns
    optimizer: str
    momentum: float
    penalty: PenaltyConfig
    tolerance: float

    def rate(self, n_logits: int, batch_rows: float, examples: LabelledRows) -> float:
        if not self.sparse_steps:
            return (FULL_BATCH if self.full_batch else MINI_BATCH)[self.optimizer][0]
        # A wrong row moves its own logits by about this much. More classes need a wider margin.
        logit_step = LOGIT_STEP * max(log(n_logits), 1.6)
        logit_step *= (
            SPARSE_EPOCHS / sparse_epochs(examples)
        ) ** MAKE_UP  # fewer passes, longer steps
        return logit_step * batch_rows / ROW_VARIANCE

    def epochs(self, n_batches: int, examples: LabelledRows) -> int:
        """Stopping short of the optimum regularises. Much data needs fewer passes."""
        if self.sparse_steps:
            return sparse_epochs(examples)
        return 2 if len(examples) >= 50_000 else max(2, round(DENSE_STEPS / n_batches))


def sparse_epochs(examples: LabelledRows) -> int:
    return int(np.clip(round(ENOUGH_BYTES / max(examples.sizes.sum(), 1)), 2, SPARSE_EPOCHS))


def choose_recipe(config: Config, featuriser: Featuriser, has_module: bool = False) -> Recipe:
    settings, penalty = config.optimizer, config.penalty
    is_linear = not has_module and config.network == NetworkConfig()
    can_be_sparse = is_linear and featuriser.ngrams is not None
    full_batch = is_linear and featuriser.ngrams is None and settings.batch_size is None
    # A rate or a momentum that names no optimiser is Adam's, the default for all other models.
    is_open = settings.lr is None and not settings.momentum
    name = settings.name or ("sgd" if can_be_sparse and is_open else "adam")
    sparse_steps = can_be_sparse and name == "sgd" and not settings.momentum
    usual = 0.0 if sparse_steps else (FULL_BATCH if full_batch else MINI_BATCH)[name][1]
    if penalty.kind is None:
        penalty = replace(penalty, kind="none" if sparse_steps and penalty.alpha is None else "l2")
    for key in ("tolerance", "max_steps"):
        if not full_batch and getattr(settings, key) != getattr(OptimizerConfig, key):
            raise InputError(f"optimizer.{key}: mini-batches stop after optimizer.epochs instead")
    tolerance = settings.tolerance
    if config.features.pretrained and tolerance == OptimizerConfig.tolerance:
        tolerance = 1e-5  # no one reads an encoder's weights to six places
    return Recipe(
        is_linear,
        full_batch,
        sparse_steps,
        name,
        usual if settings.momentum is None else settings.momentum,
        replace(penalty, alpha=penalty.alphas[0]) if penalty.alpha is None else penalty,
        tolerance,
    )


def batch_size(examples: LabelledRows, sparse_steps: bool) -> int:
    n, mean_bytes = len(examples), max(examples.sizes.mean(), 1)
    rows = n / DENSE_STEPS_PER_EPOCH
    if sparse_steps:
        fewest, most = SPARSE_STEPS_PER_EPOCH
        rows = min(np.clip(SPARSE_BATCH_ROWS, n / most, n / fewest), LARGEST_BATCH_ROWS)
    return ceil(min(max(rows, SMALLEST_BATCH_ROWS), LARGEST_BATCH_BYTES / mean_bytes))
