"""The design matrix of hashed features, kept factored, which `nn.Linear` accepts as its input.

Words repeat, so character n-grams are never expanded token by token. X = D·S + B, where D is
rows by distinct words, S is distinct words by columns, and B holds the word pairs.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchmedieval.features.device_bags import DeviceBags
from torchmedieval.features.kernels.bags import Bags


class UsedColumns:
    """A small training set uses few of the hashed columns, and only those get a weight.

    All others share the new column 0, whose weight stays at zero.
    """

    def __init__(self, mask: np.ndarray) -> None:
        self.mask = mask
        self.new_index = np.cumsum(mask, dtype=np.uint32) * mask
        self.old_index = np.flatnonzero(mask)

    def __len__(self) -> int:
        return len(self.old_index) + 1


@dataclass(frozen=True)
class NgramMatrix:
    words: Bags  # D
    spelling: Bags  # S
    bigrams: Bags | None  # B
    n_columns: int
    dense: Tensor | None = None  # [rows, d]: named features, which come before the hashed ones
    scale: Tensor | None = None  # [n_columns, 1 or k]: multiplies each column while training
    base_logits: Tensor | None = None  # [rows, k]: the logits of a model that we continue from

    def __len__(self) -> int:
        return len(self.words)

    def averaged(self, first_row: np.ndarray) -> "NgramMatrix":
        """The mean of each text's passages, which all have the same value in their columns."""
        if len(first_row) == len(self) + 1:
            return self
        values = self.words.values[first_row[:-1]] / np.diff(first_row).astype(np.float32)
        words = Bags(self.words.columns, self.words.offsets[first_row], values)
        bigrams = self.bigrams and replace(words, columns=self.bigrams.columns)
        return replace(self, words=words, bigrams=bigrams)

    @property
    def nbytes(self) -> int:
        bags = [self.words, self.spelling, *([self.bigrams] if self.bigrams else [])]
        size = sum(bag.columns.nbytes + 12 * len(bag) for bag in bags)
        return size + (0 if self.dense is None else self.dense.nbytes)

    def only(self, used: UsedColumns | None) -> "NgramMatrix":
        if used is None:
            return self

        def renumber(bags: Bags) -> Bags:
            return replace(bags, columns=used.new_index.take(bags.columns))

        bigrams = self.bigrams and renumber(self.bigrams)
        return replace(self, spelling=renumber(self.spelling), bigrams=bigrams, n_columns=len(used))

    def unweighted(self) -> "NgramMatrix":
        """The same matrix in plain counts."""
        bigrams = self.bigrams and self.bigrams.unweighted()
        return NgramMatrix(
            self.words.unweighted(), self.spelling.unweighted(), bigrams, self.n_columns
        )

    def times(self, weights: Any) -> Any:
        """X·w = D·(S·w) + B·w: [columns, k] to [rows, k]."""
        logits = self.words.times(self.spelling.times(weights))
        return logits if self.bigrams is None else logits + self.bigrams.times(weights)

    def add_transposed(self, rows: np.ndarray, total: np.ndarray) -> np.ndarray:
        """total += Xᵀ·rows: [rows, k] into [columns, k]."""
        by_word = np.zeros((len(self.spelling), rows.shape[1]), np.float32)
        self.spelling.add_transposed(self.words.add_transposed(rows, by_word), total)
        return total if self.bigrams is None else self.bigrams.add_transposed(rows, total)

    def to(self, device: torch.device, dtype: torch.dtype) -> "NgramMatrix":
        moved: dict[str, Any] = {}
        for name, part in vars(self).items():
            if isinstance(part, Tensor):
                moved[name] = part.to(device, dtype)
            elif isinstance(part, Bags) and device.type != "cpu":
                moved[name] = DeviceBags(part, device)
        return replace(self, **moved)

    def linear(self, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        n_features = self.n_columns + (0 if self.dense is None else self.dense.shape[1])
        if weight.shape[1] != n_features:  # the kernels check no bounds
            raise ValueError(f"a layer for {weight.shape[1]} features was given {n_features}")
        terms = [term for term in (bias, self.base_logits) if term is not None]
        if self.dense is not None:
            named, weight = weight.split([self.dense.shape[1], self.n_columns], dim=1)
            terms.append(self.dense.to(named.dtype) @ named.t())
        if weight.is_cpu:
            return sum(terms, _Product.apply(weight.t(), self))
        return sum(terms, self.times(self.scaled(weight.t()).contiguous()))

    def scaled(self, weights: Tensor) -> Tensor:
        return weights if self.scale is None else weights * self.scale

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if function is not torch.nn.functional.linear:
            return NotImplemented
        return cls.linear(*args, **(kwargs or {}))


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, weights: Tensor, matrix: NgramMatrix) -> Tensor:
        context.matrix = matrix
        return torch.from_numpy(matrix.times(matrix.scaled(weights).detach().numpy()))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        total = torch.zeros(context.matrix.n_columns, gradient.shape[1])
        context.matrix.add_transposed(gradient.numpy(), total.numpy())
        scale = context.matrix.scale
        return (total if scale is None else total.mul_(scale)), None
