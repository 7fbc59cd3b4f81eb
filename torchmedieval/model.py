"""Logistic regression: z = w·x + b, and P = σ(z)."""

import torch
from torch import Tensor, nn


class LogisticRegression(nn.Module):
    """One logit tells two classes apart. With more classes, each has a logit of its own."""

    def __init__(self, n_features: int, n_logits: int = 1) -> None:
        super().__init__()
        self.linear = nn.Linear(n_features, n_logits)
        # The loss is convex, so the start need not be random.
        nn.init.zeros_(self.linear.weight)
        nn.init.zeros_(self.linear.bias)

    def forward(self, x: Tensor) -> Tensor:
        """[rows, features] to z: [rows, logits]. The loss applies σ itself, which is stabler."""
        return self.linear(x)

    def probability(self, x: Tensor) -> Tensor:
        return torch.sigmoid(self(x))
