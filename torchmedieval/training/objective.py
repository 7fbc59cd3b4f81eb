"""What the loop is given: a training set as a loader, and the penalty on the scaled columns."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader

from torchmedieval.config.settings import Config
from torchmedieval.data import FeatureDataset, make_loader
from torchmedieval.features.autograd import SparseInput
from torchmedieval.features.kernels.bags import UNSCALED
from torchmedieval.inference.targets import Labels, Target
from torchmedieval.inference.weights import FEW_LOGITS
from torchmedieval.loss import Penalty
from torchmedieval.training import scaling
from torchmedieval.training.batches import Batch, BatchDataset
from torchmedieval.training.penalties import BatchPenalty, SoftmaxPenalty, batch_columns
from torchmedieval.training.recipe import Recipe, batch_size
from torchmedieval.training.scaling import Standardisation
from torchmedieval.training.training_set import TrainingSet

NEGLIGIBLE = 0.02  # with many classes, a row changes only those whose |p − y| is larger
STABLE_STEP, FEWEST_CENTRED_ROWS, BIAS_RATE = 32.0, 16, 3.0


@dataclass(frozen=True)
class Objective:
    """The optimiser sees dense columns standardised, and hashed ones times `scale`."""

    loader: DataLoader
    target: Target  # the one whose loss is minimised
    penalty: Penalty
    standardisation: Standardisation
    scale: np.ndarray  # [used hashed columns]
    centre: np.ndarray | None  # [used hashed columns] what the loader's batches subtract, about
    rate: float
    bias_rate: float


def make_objective(
    data: TrainingSet, config: Config, recipe: Recipe, device: torch.device, has_module: bool
) -> Objective:
    kind, dtype = str(recipe.penalty.kind), torch.float64 if recipe.full_batch else torch.float32
    # Dividing the whole objective by the mean weight keeps its optimum, and the size of a step.
    strength = recipe.penalty.alphas[0] / data.n_rows / data.mean_weight
    l2_strength = strength if kind == "l2" else 0.0
    batch_rows = data.n_rows / len(data.batches)
    rate = config.optimizer.lr or recipe.rate(data.target.n_logits, batch_rows, data.examples)

    is_wide, centred = recipe.sparse_steps and data.target.n_logits > FEW_LOGITS, False
    if recipe.sparse_steps and data.mean is not None:
        # What all rows have in common would swing to and fro above this rate, unless they are
        # centred. With many classes that makes the gradients dense, which is slow.
        stable_rate = STABLE_STEP / (float(np.square(data.mean).sum()) or 1e-9)
        can_centre = batch_rows >= FEWEST_CENTRED_ROWS and data.base is None
        centred = can_centre and (data.few_texts or not is_wide)
        rate = rate if centred or config.optimizer.lr else min(rate, stable_rate)
    # A sigmoid for each class asks for wider margins than a softmax, and generalises better.
    one_vs_rest = recipe.sparse_steps and data.target.kind == "class" and data.base is None
    one_vs_rest &= data.target.softmax
    target = Labels(data.target.classes) if one_vs_rest else data.target
    encode = data.target.membership if one_vs_rest else data.target.encode

    dense = scaling.standardisation(data.batches, l2_strength)
    scale = UNSCALED if data.scale is None else data.scale
    if has_module or not config.optimizer.standardise:  # a module has no known layer to fold into
        dense = Standardisation(np.zeros_like(dense.centre), np.ones_like(dense.spread))
    if has_module:
        scale = (scale > 0).astype(np.float32)
    if recipe.sparse_steps and len(dense.spread):
        dense = scaling.damped(dense, data.batches[0].x.dense, rate)

    # A weight of the optimiser's, times its unit, is the weight that the penalty is on.
    units, presence = np.concatenate([1 / dense.spread, np.ones(len(scale))]), 1.0
    if kind != "none" and recipe.is_linear:
        if recipe.sparse_steps:
            presence = _share_of_batches(data, len(units))
        # Under a heavy L2 penalty, a smaller unit keeps a step from overshooting zero.
        step = rate if recipe.sparse_steps else 4
        smaller = np.maximum(2 * step * l2_strength / presence * units**2, 1) ** -0.5
        scale = scale * smaller[len(dense.spread) :].astype(np.float32)
        units[len(dense.spread) :] *= smaller[len(dense.spread) :]
        strengths = strength * units ** (2 if kind == "l2" else 1) / presence
        penalty = _penalty_type(data, recipe)(kind, torch.from_numpy(strengths).to(device, dtype))
    else:
        penalty = Penalty(kind, strength)

    def tensors(batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
        y = torch.from_numpy(encode(data.y[batch.texts]))
        # A row counts the same in a small batch as in a large one.
        weights = data.weights[batch.texts] / data.mean_weight
        weights *= 1 if data.scale is None else len(weights) / batch_rows
        y = y.to(device, dtype if y.is_floating_point() else y.dtype)
        return y, torch.from_numpy(weights).to(device, dtype)

    def with_ngrams(batch: Batch) -> tuple[Any, ...]:
        x: Any = batch.x
        base_logits = None if batch.base_logits is None else torch.from_numpy(batch.base_logits)
        if x.dense is not None:
            x = replace(x, dense=dense(x.dense).astype(np.float32))
        negligible = NEGLIGIBLE / batch_rows if is_wide else 0.0
        columns = batch_columns(x) if isinstance(penalty, BatchPenalty) else None
        x = SparseInput(x, scale, base_logits, recipe.sparse_steps, negligible, columns, centred)
        return x.to(device), *tensors(batch)

    if data.scale is not None:
        loader = BatchDataset(data.batches, with_ngrams).loader(config.seed)
    else:
        x = np.asfortranarray(dense(np.concatenate([b.x for b in data.batches])))  # faster products
        whole = Batch(x, np.concatenate([batch.texts for batch in data.batches]))
        dataset = FeatureDataset(torch.from_numpy(x).to(device, dtype), *tensors(whole))
        size = config.optimizer.batch_size or batch_size(data.examples, sparse_steps=False)
        loader = make_loader(dataset, None if recipe.full_batch else size, config.seed)
    centre = None
    if centred and data.mean is not None and data.scale is not None:
        centre = data.mean * np.divide(scale, data.scale, out=scale * 0, where=data.scale > 0)
    # The bias is in every row, so it cannot take the large steps of columns that are in few.
    bias_rate = min(rate, BIAS_RATE) if recipe.sparse_steps else rate
    return Objective(loader, target, penalty, dense, scale, centre, rate, bias_rate)


def _penalty_type(data: TrainingSet, recipe: Recipe) -> type[Penalty]:
    if recipe.sparse_steps:
        return BatchPenalty
    is_softmax_l2 = data.target.softmax and recipe.penalty.kind == "l2"
    return SoftmaxPenalty if is_softmax_l2 and recipe.full_batch else Penalty


def _share_of_batches(data: TrainingSet, n_features: int) -> Any:
    """For each feature, the share of the batches that it is in."""
    counts = np.zeros(n_features)
    for batch in data.batches:
        counts[batch_columns(batch.x)] += 1
    return counts.clip(1) / len(data.batches)
