"""The penalty of `loss.py`, for scaled columns and for sparse steps."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import linear

from torchmedieval.features.autograd import SparseInput
from torchmedieval.features.kernels.bags import Bags
from torchmedieval.features.matrix import NgramMatrix
from torchmedieval.loss import Penalty


class SoftmaxPenalty(Penalty):
    """L2 on the weights less their mean over the classes, which is zero at the optimum.

    A softmax ignores that mean, so L2 alone would be slow to remove it.
    """

    def __call__(self, weight: Tensor, x: Any = None) -> Tensor:
        return super().__call__(weight - weight.mean(dim=0))


@dataclass(frozen=True)
class BatchPenalty(Penalty):
    """The penalty on the batch's own columns, so that a step visits no others.

    A column that is in a tenth of the batches has ten times the strength, so over an epoch each
    weight pays the same.
    """

    def __call__(self, weight: Tensor, x: Any = None) -> Tensor:
        columns = torch.from_numpy(x.columns).to(weight.device)
        if self.kind == "l1" or not x.sparse_gradient:
            source = weight.detach() if self.kind == "l1" else weight
            own = source.t().index_select(0, columns)
        else:  # indexing would give a dense gradient
            own = linear(_selection(x.columns, weight.shape[1]), weight)  # type: ignore[arg-type]
        return Penalty(self.kind, self.strength[columns])(own.t())

    @torch.no_grad()
    def shrink(self, weight: Tensor, step_size: Tensor | float, x: Any = None) -> None:
        columns = torch.from_numpy(x.columns).to(weight.device)
        own = weight.t().index_select(0, columns)
        Penalty(self.kind, self.strength[columns]).shrink(own.t(), step_size)
        weight.t().index_copy_(0, columns, own)


def batch_columns(x: NgramMatrix) -> np.ndarray:
    """The features that are in this batch."""
    n_dense = 0 if x.dense is None else x.dense.shape[1]
    return np.flatnonzero(np.append(np.ones(n_dense, bool), x.present()))


def _selection(columns: np.ndarray, n_features: int) -> SparseInput:
    """The matrix whose product with the weights is the weights of these columns."""
    offsets, ones = np.arange(len(columns) + 1), np.ones(len(columns), np.float32)
    identity = Bags(offsets[:-1].astype(np.uint32), offsets, ones)
    matrix = NgramMatrix(identity, Bags(columns.astype(np.uint32), offsets, ones), (), n_features)
    return SparseInput(matrix, sparse_gradient=True)
