"""The objective: Σ cross-entropy + α·R(w). Both terms are divided by n, the number of rows."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn


class CrossEntropy(nn.Module):
    """The mean of −log P(y | x) over the rows, each counted by its weight.

    With sigmoids, y is [rows, logits], of 0 and 1. With a softmax, for classes that exclude each
    other, y is [rows] of class indices, or [rows, logits] of probabilities.
    """

    def __init__(self, softmax: bool = False) -> None:
        super().__init__()
        self.loss = (nn.CrossEntropyLoss if softmax else nn.BCEWithLogitsLoss)(reduction="none")

    def forward(self, logits: Tensor, y: Tensor, row_weights: Tensor) -> Tensor:
        losses = self.loss(logits, y).view(len(y), -1).sum(dim=1)
        return (losses * row_weights).mean()


@dataclass(frozen=True)
class Penalty:
    """α/n·R(w), where R is Σw² (l2), Σ|w| (l1) or nothing.

    It is given the batch x so that a subclass can keep to the few columns of a sparse batch.
    """

    kind: str
    strength: Any  # α / n: a number, or a tensor with one for each feature

    def __call__(self, weight: Tensor, x: Any = None) -> Tensor:
        if self.kind == "l2":
            return (self.strength * weight * weight).sum()
        if self.kind == "l1":
            # Detached: following the gradient of |w| never lands on zero. `shrink` applies it.
            return (self.strength * weight.detach().abs()).sum()
        return weight.new_zeros(())

    @torch.no_grad()
    def shrink(self, weight: Tensor, step_size: Tensor | float, x: Any = None) -> None:
        """L1's soft-threshold step: move each weight toward zero, and stop there."""
        threshold = step_size * self.strength
        weight -= weight.clamp(-threshold, threshold)
