"""The settings that a config leaves open, filled in to suit the features and the data."""

from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from torchmedieval.config.settings import Config, NetworkConfig, OptimizerConfig, PenaltyConfig
from torchmedieval.datasets.rows import LabelledRows
from torchmedieval.errors import InputError
from torchmedieval.features.featuriser import Featuriser

DENSE_STEPS_PER_EPOCH = 40  # each visits every weight, so they are few
SPARSE_BATCH_ROWS, SPARSE_STEPS_PER_EPOCH = 256, (16, 40)
WORD_BYTES = 6
SMALLEST_BATCH_ROWS, LARGEST_BATCH_ROWS, LARGEST_BATCH_BYTES = 16, 2048, 1 << 20


@dataclass(frozen=True)
class Recipe:
    """How to train, as far as it is known before the features are made."""

    is_linear: bool
    full_batch: bool  # to the optimum, in float64
    sparse_steps: bool  # plain SGD on n-grams, where a step changes only the batch's columns
    optimizer: str
    penalty: PenaltyConfig
    tolerance: float


def choose_recipe(config: Config, featuriser: Featuriser, has_module: bool = False) -> Recipe:
    settings, penalty = config.optimizer, config.penalty
    is_linear = not has_module and config.network == NetworkConfig()
    can_be_sparse = is_linear and featuriser.ngrams is not None
    full_batch = is_linear and featuriser.ngrams is None and settings.batch_size is None
    # A rate or a momentum that names no optimiser is Adam's, the default for all other models.
    is_open = settings.lr is None and not settings.momentum
    name = settings.name or ("sgd" if can_be_sparse and is_open else "adam")
    sparse_steps = can_be_sparse and name == "sgd" and not settings.momentum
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
        replace(penalty, alpha=penalty.alphas[0]) if penalty.alpha is None else penalty,
        tolerance,
    )


def batch_size(examples: LabelledRows, sparse_steps: bool, window_words: int | None = None) -> int:
    """In texts, each of which makes several rows if training is on windows."""
    mean_bytes = max(examples.sizes.mean(), 1)
    rows_per_text = max(mean_bytes / (WORD_BYTES * window_words), 1) if window_words else 1
    n = len(examples) * rows_per_text
    rows = n / DENSE_STEPS_PER_EPOCH
    if sparse_steps:
        fewest, most = SPARSE_STEPS_PER_EPOCH
        rows = min(np.clip(SPARSE_BATCH_ROWS, n / most, n / fewest), LARGEST_BATCH_ROWS)
    return ceil(
        min(max(rows, SMALLEST_BATCH_ROWS) / rows_per_text, LARGEST_BATCH_BYTES / mean_bytes)
    )
