"""How columns are rescaled while training. The scales end up folded into the weights.

Dense columns are centred and scaled for the optimiser's sake alone: the penalty and the optimum
are those of the user's units. Hashed columns are scaled by how rare and how telling they are, and
penalised as scaled, so that the weights of telling n-grams grow more freely.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from torchmedieval.features.featuriser import Matrix
from torchmedieval.features.matrix import NgramMatrix, UsedColumns

# Every step visits every weight. Past this many, only the commonest columns get weights.
MOST_WEIGHTS = 1 << 22


class ColumnStatistics:
    """Running sums over the training rows."""

    def __init__(self, n_classes: int) -> None:
        self.class_rows = np.zeros(n_classes, np.int64)
        self.counts: np.ndarray | None = None  # [hashed columns, classes]
        self.means: list[Tensor] = []  # one [dense columns] for each block
        self.variances: list[Tensor] = []
        self.block_rows: list[int] = []

    def add(self, x: Matrix, y: Tensor) -> None:
        n_classes = len(self.class_rows)
        self.class_rows += np.bincount(y, minlength=n_classes)
        if isinstance(x, NgramMatrix):
            if self.counts is None:
                self.counts = np.zeros((x.n_columns, n_classes), np.float32)
            x.unweighted().add_transposed(
                np.eye(n_classes, dtype=np.float32)[y.numpy()], self.counts
            )
        if (dense := dense_part(x)) is not None:
            # Not by torch, whose threads would compete with those that make the features.
            self.means.append(torch.from_numpy(dense.numpy().mean(0)))
            self.variances.append(torch.from_numpy(dense.numpy().var(0)))
            self.block_rows.append(len(dense))

    def mean_and_variance(self) -> tuple[Tensor, Tensor]:
        shares = torch.tensor(self.block_rows, dtype=torch.float64) / sum(self.block_rows)
        means = torch.stack(self.means)
        mean = shares @ means
        return mean, shares @ (torch.stack(self.variances) + (means - mean).square())


def dense_part(x: Matrix) -> Tensor | None:
    return x.dense if isinstance(x, NgramMatrix) else x


def hashed_scale(counts: np.ndarray, n_rows: int) -> Tensor:
    """√(idf × |Naive Bayes log-count ratio|), and 0 if never seen: [columns, 1 or classes]."""
    by_class = torch.from_numpy(counts)
    total = by_class @ torch.ones(counts.shape[1], 1)
    seen = (total > 0).float()
    idf = 1 + torch.log((1 + n_rows) / (1 + total.clamp(max=n_rows)))
    inside = by_class[:, 1:] if counts.shape[1] == 2 else by_class
    inside, outside = inside + 1, total - inside + 1  # Laplace smoothing
    ratio = torch.log(inside / outside * ((outside * seen).sum(0) / (inside * seen).sum(0)))
    return (idf * ratio.abs()).sqrt().nan_to_num() * seen


@dataclass(frozen=True)
class Scaling:
    centre: Tensor  # [dense columns]
    spread: Tensor  # [dense columns]
    hashed: Tensor  # [hashed columns, 1 or classes]
    used: UsedColumns | None = None
    hashed_unit: float = 1.0  # below 1 only under a penalty so heavy that steps must shrink
    base: nn.Module | None = None  # a model to continue from: we learn what to add to its weights

    @property
    def n_features(self) -> int:
        return len(self.spread) + len(self.hashed)

    def shared_by_classes(self) -> "Scaling":
        """For a layer whose outputs are not the classes."""
        return replace(self, hashed=self.hashed.square().mean(1, keepdim=True).sqrt())

    def unscaled(self) -> "Scaling":
        """For a model with no known layer to fold the scales into."""
        ones = torch.ones(len(self.hashed), 1)
        return Scaling(self.centre * 0, torch.ones_like(self.spread), ones, self.used)

    def hashed_on(self, device: torch.device) -> "Scaling":
        """So that all blocks share one copy there."""
        return replace(self, hashed=self.hashed.to(device))

    @property
    def units(self) -> Tensor | None:
        """What turns the optimiser's weights into those that the penalty is on."""
        if len(self.spread) == 0 and self.hashed_unit == 1:
            return None
        units = torch.cat([1 / self.spread, torch.full([len(self.hashed)], self.hashed_unit)])
        return units.float() if len(self.hashed) else units

    def apply(self, x: Matrix) -> Matrix:
        if not isinstance(x, NgramMatrix):
            return (x - self.centre) / self.spread
        dense = None if x.dense is None else (x.dense - self.centre) / self.spread
        base_logits = None if self.base is None else self.base(x).detach()
        return replace(x.only(self.used), dense=dense, scale=self.hashed, base_logits=base_logits)

    @torch.no_grad()
    def fold(self, layer: nn.Linear) -> None:
        """Rewrite a layer that was trained on scaled columns so that it takes them unscaled."""
        dense, hashed = layer.weight.split([len(self.spread), len(self.hashed)], dim=1)
        dense /= self.spread
        layer.bias.sub_(dense @ self.centre.to(dense.dtype))
        hashed *= self.hashed.t()
        if self.base is not None:
            for ours, theirs in zip(layer.parameters(), self.base.parameters(), strict=True):
                ours.add_(theirs)


def columns_to_weigh(counts: np.ndarray) -> UsedColumns | None:
    """None if it is simpler to give every hashed column a weight."""
    n_columns, n_classes = counts.shape
    totals = (torch.from_numpy(counts) @ torch.ones(n_classes)).numpy()
    seen = totals > 0
    room = max(max(MOST_WEIGHTS, 4 * n_columns) // n_classes, n_columns // 8)
    if seen.sum() > room:
        seen[np.argsort(-totals, kind="stable")[room:]] = False
    return UsedColumns(seen) if seen.mean() < 0.5 or room < n_columns else None


def choose_scaling(
    statistics: ColumnStatistics, l2_alpha: float, base: nn.Module | None
) -> Scaling:
    n_rows = int(statistics.class_rows.sum())
    centre = spread = torch.zeros(0, dtype=torch.float64)
    if statistics.means:
        centre, variance = statistics.mean_and_variance()
        # The curvature along a weight is about variance/4 + 2α/n. Make it alike for all.
        spread = (variance + 8 * l2_alpha / n_rows).sqrt()
        spread[variance <= (1e-12 * centre).square()] = torch.inf  # a constant gets no weight
    counts, used = statistics.counts, None
    if counts is None:
        return Scaling(centre, spread, torch.zeros(0, 1))
    if base is None and (used := columns_to_weigh(counts)):
        counts = np.concatenate([np.zeros_like(counts[:1]), counts[used.old_index]])
    unit = max(8 * l2_alpha / n_rows, 1) ** -0.5
    return Scaling(centre, spread, hashed_scale(counts, n_rows) * unit, used, unit, base)
