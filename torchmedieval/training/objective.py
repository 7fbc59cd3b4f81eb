"""What the loop is given: a training set as a loader, and the penalty on its scaled columns."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from torchmedieval.config.settings import Config
from torchmedieval.data import FeatureDataset, make_loader
from torchmedieval.features.autograd import SparseInput
from torchmedieval.features.kernels.bags import UNSCALED
from torchmedieval.features.threaded_bags import Threads
from torchmedieval.loss import Penalty
from torchmedieval.training import scaling
from torchmedieval.training.batches import Batch, BatchDataset
from torchmedieval.training.penalties import BatchPenalty, SoftmaxPenalty, batch_columns
from torchmedieval.training.recipe import Recipe, batch_size
from torchmedieval.training.scaling import Standardisation
from torchmedieval.training.steps import Steps, choose_steps
from torchmedieval.training.training_set import TrainingSet

MOST_KEPT_LABELS = 1 << 25  # past this many rows × logits, a batch's labels are made for each step


@dataclass(frozen=True)
class Objective:
    """The optimiser sees dense columns standardised, and hashed ones times `scale`."""

    data: TrainingSet
    recipe: Recipe
    steps: Steps
    device: torch.device
    standardisation: Standardisation
    scale: np.ndarray  # [used hashed columns]
    penalty: Penalty

    @property
    def dtype(self) -> torch.dtype:
        return torch.float64 if self.recipe.full_batch else torch.float32

    @cached_property
    def mean_row(self) -> np.ndarray:
        """[used hashed columns], as the optimiser sees them."""
        assert self.data.mean is not None and self.data.scale is not None
        return self.data.mean * self.scale / np.where(self.data.scale, self.data.scale, 1)

    def loader(self, config: Config, threads: Threads) -> DataLoader:
        batches = self.data.batches
        if self.data.scale is not None:
            keep = self.data.n_rows * self.data.target.n_logits <= MOST_KEPT_LABELS
            return BatchDataset(batches, partial(self._sparse_batch, threads), keep).loader(
                config.seed
            )
        # Column by column is faster to multiply.
        x = np.asfortranarray(self.standardisation(np.concatenate([b.x for b in batches])))
        texts = np.concatenate([batch.texts for batch in batches])
        dataset = FeatureDataset(self._tensor(x), *self._labels_and_weights(texts))
        size = config.optimizer.batch_size or batch_size(self.data.examples, sparse_steps=False)
        return make_loader(dataset, None if self.recipe.full_batch else size, config.seed)

    def _sparse_batch(self, threads: Threads, batch: Batch) -> tuple[SparseInput, Tensor, Tensor]:
        matrix: Any = batch.x
        matrix = matrix.map(threads.share)
        if matrix.dense is not None:  # centred before it is rounded
            matrix = replace(matrix, dense=self.standardisation(matrix.dense).astype(np.float32))
        x = SparseInput(
            matrix,
            self.scale,
            base_logits=None if batch.base_logits is None else torch.from_numpy(batch.base_logits),
            sparse_gradient=self.recipe.sparse_steps,
            negligible=self.steps.negligible,
            columns=batch_columns(matrix) if isinstance(self.penalty, BatchPenalty) else None,
            centred=self.steps.centred,
        )
        # The loss is a mean, and a row should count the same in a small batch as in a large one.
        size = len(matrix) / self.data.batch_rows
        return x.to(self.device), *self._labels_and_weights(batch.texts, size)

    def _labels_and_weights(self, texts: np.ndarray, factor: float = 1) -> tuple[Tensor, Tensor]:
        target, y = self.data.target, self.data.y[texts]
        y = target.encode(y) if self.steps.target is target else target.membership(y)
        weights = self.data.weights[texts] * (factor / self.data.mean_weight)
        return self._tensor(y), self._tensor(weights)

    def _tensor(self, values: np.ndarray) -> Tensor:
        tensor = torch.from_numpy(values)
        return tensor.to(self.device, self.dtype if tensor.is_floating_point() else None)


def make_objective(
    data: TrainingSet, config: Config, recipe: Recipe, device: torch.device, has_module: bool
) -> Objective:
    steps, kind = choose_steps(data, config.optimizer, recipe), str(recipe.penalty.kind)
    # Dividing the whole objective by the mean weight keeps its optimum, and the size of a step.
    strength = recipe.penalty.alphas[0] / data.n_rows / data.mean_weight

    dense = scaling.standardisation(data.batches, strength if kind == "l2" else 0)
    scale = UNSCALED if data.scale is None else data.scale
    if has_module or not config.optimizer.standardise:  # a module has no known layer to fold into
        dense = Standardisation(np.zeros_like(dense.centre), np.ones_like(dense.spread))
    if has_module:
        scale = np.ones_like(scale)
    if recipe.sparse_steps and len(dense.spread):
        dense = scaling.damped(dense, data.batches[0].x.dense, steps.rate)
    objective = Objective(data, recipe, steps, device, dense, scale, Penalty(kind, strength))
    return _in_units(objective) if kind != "none" and recipe.is_linear else objective


def _in_units(objective: Objective) -> Objective:
    """Give each feature its own strength, so that the penalty is on the weights that users see."""
    data, recipe, penalty = objective.data, objective.recipe, objective.penalty
    n_dense, scale = len(objective.standardisation.spread), objective.scale
    # A weight of the optimiser's, times its unit, is the weight that the penalty is on.
    units = np.concatenate([1 / objective.standardisation.spread, np.ones(len(scale))])
    strengths, penalty_type = np.full(len(units), penalty.strength), Penalty
    if recipe.sparse_steps:
        batches_with = np.zeros(len(units))
        for batch in data.batches:
            batches_with[batch_columns(batch.x)] += 1
        strengths *= len(data.batches) / batches_with.clip(1)
        penalty_type = BatchPenalty
    if penalty.kind == "l2":
        # Under a heavy penalty, a smaller unit keeps a step from overshooting zero.
        rate = objective.steps.rate if recipe.sparse_steps else 4
        units[n_dense:] = np.maximum(2 * rate * strengths[n_dense:], 1) ** -0.5
        scale = scale * units[n_dense:].astype(np.float32)
        if data.target.softmax and recipe.full_batch:
            penalty_type = SoftmaxPenalty
    strengths *= units ** (2 if penalty.kind == "l2" else 1)
    penalty = penalty_type(
        penalty.kind, torch.from_numpy(strengths).to(objective.device, objective.dtype)
    )
    return replace(objective, scale=scale, penalty=penalty)
