"""Lets `nn.Linear` take an `NgramMatrix` as its input, and autograd differentiate the product."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchmedieval.features.device_bags import DeviceBags
from torchmedieval.features.kernels.bags import UNSCALED
from torchmedieval.features.matrix import NgramMatrix


@dataclass(frozen=True, eq=False)
class SparseInput:
    """A batch x, for which `F.linear(x, weight, bias)` works as for a tensor."""

    matrix: NgramMatrix
    scale: Any = field(default_factory=lambda: UNSCALED)  # [hashed columns] multiplies each
    base_logits: Tensor | None = None  # [rows, k] of a model that we continue from
    sparse_gradient: bool = False  # which only SGD without momentum can take
    negligible: float = 0.0  # a logit's gradient below this is taken as zero
    columns: np.ndarray | None = None  # the features that are in this batch, for a penalty
    centred: bool = False  # subtract the batch's mean row from each of its rows

    @property
    def n_dense(self) -> int:
        return 0 if self.matrix.dense is None else self.matrix.dense.shape[1]

    def to(self, device: torch.device) -> "SparseInput":
        if device.type == "cpu":
            return self
        matrix = self.matrix.map(lambda bags: DeviceBags(bags, device))
        base_logits = None if self.base_logits is None else self.base_logits.to(device)
        scale = torch.as_tensor(self.scale, device=device)
        return replace(
            self, matrix=matrix, scale=scale, base_logits=base_logits, sparse_gradient=False
        )

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if function is not torch.nn.functional.linear:
            return NotImplemented
        return cls.linear(*args, **(kwargs or {}))

    def linear(self, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        if weight.shape[1] != (n_features := self.n_dense + self.matrix.n_columns):
            # The kernels check no bounds.
            raise ValueError(f"a layer for {weight.shape[1]} features was given {n_features}")
        if isinstance(self.matrix.words, DeviceBags):  # autograd knows torch's own operators
            logits = self.times(weight.t().contiguous(), weight.new_tensor)
        else:
            logits = _Product.apply(weight, self)
        if self.negligible and logits.requires_grad:
            logits.register_hook(lambda gradient: gradient.hardshrink(self.negligible))
        if self.centred:
            logits = logits - logits.mean(dim=0)  # (x − mean)·w, with x still sparse
        for term in (bias, self.base_logits):
            logits = logits if term is None else logits + term
        return logits

    def times(self, weights: Any, as_array: Any = np.float32) -> Any:
        """X·w: [features, k] to [rows, k]."""
        if self.matrix.dense is None:
            return self.matrix.times(weights, self.scale)
        hashed = self.matrix.times(weights[self.n_dense :], self.scale)
        return hashed + as_array(self.matrix.dense) @ weights[: self.n_dense]

    def add_transposed(self, rows: np.ndarray, total: np.ndarray) -> None:
        """total += Xᵀ·rows: [rows, k] into [features, k]."""
        if self.matrix.dense is not None:
            total[: self.n_dense] += self.matrix.dense.T @ rows
        self.matrix.add_transposed(rows, total[self.n_dense :], self.scale)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, weight: Tensor, x: SparseInput) -> Tensor:
        context.x, context.weight = x, weight
        return torch.from_numpy(x.times(weight.detach().numpy().T))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, None]:
        """∂L/∂w = Xᵀ·∂L/∂z"""
        x, weight = context.x, context.weight
        if not x.sparse_gradient:
            product = torch.zeros(weight.shape[::-1])
            x.add_transposed(gradient.numpy(), product.numpy())
            return product.t(), None
        # Stored here and not returned, as autograd would copy it into a dense tensor.
        if weight.grad is None:
            weight.grad = SparseGradient.like(weight)
        weight.grad.terms.append((x, gradient.numpy()))
        return None, None


class SparseGradient(Tensor):
    """A sum of products Xᵀ·g, not yet multiplied out. To any other use, its values are NaN.

    SGD's `weight.add_(gradient, alpha=-lr)` multiplies them straight into the weights. So a step
    costs as much as the batch has entries, however many weights there are.
    """

    terms: list[tuple[SparseInput, np.ndarray]]

    @classmethod
    def like(cls, weight: Tensor) -> "SparseGradient":
        self = torch.tensor(torch.nan).expand_as(weight).as_subclass(cls)
        self.terms = []
        return self

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if function is not Tensor.add_:
            return super().__torch_function__(function, types, args, kwargs)
        weight, self = args
        for x, gradient in self.terms:
            x.add_transposed(gradient * np.float32(kwargs["alpha"]), weight.detach().numpy().T)
        return weight
