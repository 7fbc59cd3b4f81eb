"""What a model converted from fastText needs besides its features: two links, and two factors."""

from dataclasses import dataclass, field

import numpy as np

from torchmedieval.features.kernels.jit import F32, F64, I64, kernel
from torchmedieval.features.matrix import Matrix, NgramMatrix
from torchmedieval.inference.targets import Classes, Labels
from torchmedieval.inference.weights import LinearWeights

TABLE_STEPS = 32  # of fastText's table of the sigmoid, for each unit of the logit
TABLE_END = 8


class TabulatedLabels(Labels):
    """One-versus-all. fastText reads its sigmoid from a table, whose steps reach 0.008."""

    def log_probabilities(self, logits: np.ndarray) -> np.ndarray:
        """Past the table's ends, where fastText says 0 or 1, this is within 0.0004 of it."""
        stepped = np.floor(logits * TABLE_STEPS) / TABLE_STEPS
        return super().log_probabilities(np.where(abs(logits) > TABLE_END, logits, stepped))

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return np.exp(self.log_probabilities(logits))


@dataclass(frozen=True, eq=False)
class Tree(Classes):
    """A hierarchical softmax: a sigmoid at each fork of a binary tree, whose leaves are classes.

    A class's logit is the sum of the log-odds of the turns that lead to it. So it is linear in
    the features, and each fork's own log-odds can be recovered from the logits.
    """

    # [classes - 1, 2] each fork's left and right child. Fork f is node `classes + f`, and comes
    # after its children.
    children: I64

    def __post_init__(self) -> None:
        n = len(self.classes)
        if not np.array_equal(np.sort(self.children, axis=None), np.arange(2 * n - 2)):
            raise ValueError("not a tree")
        if (self.children >= np.arange(n, 2 * n - 1)[:, None]).any():
            raise ValueError("not a tree")

    def class_vectors(self, forks: np.ndarray) -> np.ndarray:
        """From the weights of each fork's turn to the right, to those of each class's logit."""
        n = len(self.classes)
        nodes = np.zeros((2 * n - 1, forks.shape[1]))
        for fork, (left, right) in reversed(list(enumerate(self.children.tolist()))):
            nodes[left], nodes[right] = nodes[n + fork] - forks[fork], nodes[n + fork] + forks[fork]
        return nodes[:n]

    def log_probabilities(self, logits: np.ndarray) -> np.ndarray:
        return _descend(np.ascontiguousarray(logits), self.children, True)

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return _descend(np.ascontiguousarray(logits), self.children, False)

    def decide(self, logits: np.ndarray, blank: np.ndarray, threshold: object) -> np.ndarray:
        return self.probabilities(logits).argmax(axis=1)


@kernel
def _descend(logits: F64, children: I64, as_logs: bool) -> F64:
    """Each class's probability: the product of those of the turns that lead to it."""
    n = logits.shape[1]
    leaves, nodes, log_odds = np.empty(logits.shape), np.empty(2 * n - 1), np.empty(n - 1)
    for row in range(len(logits)):
        nodes[:n] = logits[row]
        for fork in range(n - 1):
            left, right = nodes[children[fork, 0]], nodes[children[fork, 1]]
            nodes[n + fork], log_odds[fork] = (left + right) / 2, (right - left) / 2
        nodes[-1] = 0 if as_logs else 1
        for fork in range(n - 2, -1, -1):
            z, above = abs(log_odds[fork]), nodes[n + fork]
            odds, is_right = np.exp(-z), np.int64(log_odds[fork] > 0)
            likelier = above - np.log1p(odds) if as_logs else above / (1 + odds)
            nodes[children[fork, is_right]] = likelier
            nodes[children[fork, 1 - is_right]] = likelier - z if as_logs else likelier * odds
        leaves[row] = nodes[:n]
    return leaves


@dataclass(frozen=True, eq=False)
class FactoredWeights(LinearWeights):
    """z = (x·hashed)·output. With more logits than dimensions, that is less than their product."""

    output: F32 = field(kw_only=True)  # [dimensions, logits]; `hashed` is [columns, dimensions]

    def __call__(self, x: Matrix) -> np.ndarray:
        assert isinstance(x, NgramMatrix)
        return _multiply(x.times(self.hashed), self.output)

    def unscaled(self) -> np.ndarray:
        return self.hashed @ self.output

    def combined(self, contrast: np.ndarray) -> LinearWeights:
        hashed = self.hashed @ (self.output @ contrast[:, None]).astype(np.float32)
        return LinearWeights(np.zeros((0, 1)), hashed, np.zeros(1))


@kernel
def _multiply(left: F32, right: F32) -> F64:
    """left @ right. Not by BLAS, whose sums depend on the batch."""
    product, sums = np.empty((len(left), right.shape[1])), np.empty(right.shape[1], np.float32)
    for row in range(len(left)):
        sums[:] = 0
        for inner in range(len(right)):
            factor, terms = left[row, inner], right[inner]
            for k in range(len(sums)):
                sums[k] += factor * terms[k]
        for k in range(len(sums)):
            product[row, k] = sums[k]
    return product
