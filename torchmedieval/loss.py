"""The objective: Σ cross-entropy + α·R(w). Both terms are divided by n, the number of rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn


class CrossEntropy(nn.Module):
    """The mean of −log P(y | x), with each row counted by the weight of its class."""

    def __init__(self, class_weights: Tensor) -> None:
        super().__init__()
        self.class_weights = class_weights
        self.heaviest_class = class_weights.max().item()
        self.binary = nn.BCEWithLogitsLoss(reduction="none")
        self.multiclass = nn.CrossEntropyLoss(reduction="none")

    def forward(self, logits: Tensor, y: Tensor) -> Tensor:
        if logits.shape[1] == 1:
            losses = self.binary(logits[:, 0], y.to(logits.dtype))
        else:
            losses = self.multiclass(logits, y)
        return (losses * self.class_weights[y]).mean()


@dataclass(frozen=True)
class Penalty:
    """α/n·R(w), where R is Σw² (l2), Σ|w| (l1) or nothing. The bias is not penalised."""

    kind: str
    strength: float  # α / n
    # The optimiser sees rescaled features. Its weights times `units` are the user's weights.
    units: Tensor | None = None

    def __call__(self, weights: Sequence[Tensor]) -> Tensor:
        total = weights[0].new_zeros(())
        for weight in weights:
            w = weight if self.units is None else weight * self.units
            if self.kind == "l2":
                total = total + (w * w).sum()
            elif self.kind == "l1":
                # Detached: following the gradient of |w| never lands on zero. `shrink` applies it.
                total = total + w.detach().abs().sum()
        return self.strength * total

    @property
    def l1_slope(self) -> Tensor | float:
        return self.strength if self.units is None else self.strength * self.units

    @torch.no_grad()
    def shrink(self, weight: Tensor, step_size: Tensor | float) -> None:
        """L1's soft-threshold step: move each weight toward zero, and stop there."""
        threshold: Any = step_size * self.l1_slope
        weight -= weight.clamp(-threshold, threshold)

    @torch.no_grad()
    def largest_gradient(self, parameter: Tensor) -> float:
        """Of the whole objective, L1 included. It is zero at the optimum."""
        gradient = parameter.grad
        assert gradient is not None
        if self.kind == "l1" and parameter.ndim > 1:
            at_zero = (gradient.abs() - self.l1_slope).clamp(min=0)
            elsewhere = gradient + self.l1_slope * parameter.sign()
            gradient = torch.where(parameter == 0, at_zero, elsewhere)
        return gradient.abs().max().item()
