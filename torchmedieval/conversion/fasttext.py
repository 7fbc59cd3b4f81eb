"""A supervised fastText model as one of ours.

fastText averages its features' input vectors, and multiplies the mean by an output matrix. Both
steps are linear, so it is a logistic regression whose weights are the product of two matrices.
"""

from collections import deque

import numpy as np

from torchmedieval.config.settings import FeatureConfig
from torchmedieval.conversion.fasttext_file import FastTextFile, check_limit, read_fasttext
from torchmedieval.datasets.classes import as_array
from torchmedieval.errors import InputError
from torchmedieval.features.fasttext import FastTextNgrams
from torchmedieval.features.featuriser import Featuriser
from torchmedieval.features.kernels.fasttext_hashing import LABEL_PREFIX
from torchmedieval.formats.streams import open_binary
from torchmedieval.inference.fasttext import FactoredWeights, TabulatedLabels, Tree
from torchmedieval.inference.storage import MOST_WEIGHTS
from torchmedieval.inference.targets import Classes, Target, TwoClasses
from torchmedieval.inference.trained import TrainedModel
from torchmedieval.inference.weights import LinearWeights

MOST_OUTPUT_WEIGHTS = 1 << 27
MOST_LABEL_BYTES = 1 << 23  # labels go in the model file's metadata, whose size is limited


def convert(path: str) -> TrainedModel:
    try:
        with open_binary(path) as file:
            if not file.seekable():
                raise InputError("a fastText model cannot be read from a pipe; give its file")
            stored = read_fasttext(file)
            target, output = _target_and_output(stored)
            weights = _weights(stored, output)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    ngrams = FastTextNgrams(hashing=stored.hashing, dictionary=stored.dictionary)
    return TrainedModel(Featuriser(FeatureConfig(), fasttext=ngrams), weights, target)


def _target_and_output(stored: FastTextFile) -> tuple[Target, np.ndarray]:
    """The classes in sorted order, and the output vector of each logit: [logits, dimensions]."""
    check_limit(len(stored.labels) * stored.output.shape[1], MOST_OUTPUT_WEIGHTS, "output weights")
    check_limit(sum(map(len, stored.labels)), MOST_LABEL_BYTES, "bytes of labels")
    prefix = bytes(LABEL_PREFIX)
    names = [
        label.removeprefix(prefix).decode(errors="backslashreplace") for label in stored.labels
    ]
    if len(set(names)) < len(names):
        raise InputError("two labels of this fastText model have the same name")
    order = sorted(range(len(names)), key=names.__getitem__)
    classes = as_array(sorted(names))
    output = np.concatenate([block for _, block in stored.output.blocks()])
    if stored.loss in ("ova", "ns"):
        return TabulatedLabels(classes), output[order]
    if len(classes) == 1:
        raise InputError(f"this fastText model has one label, {names[0]!r}, so it decides nothing")
    if stored.loss == "softmax":
        if len(classes) == 2:
            return TwoClasses(classes), output[order[1:]] - output[order[:1]]
        return Classes(classes), output[order]
    nodes = np.append(np.argsort(order), np.arange(len(names), 2 * len(names) - 1))
    tree = Tree(classes, nodes[huffman_tree(stored.label_counts)])
    output = tree.class_vectors(output)
    return (TwoClasses(classes), output[1:]) if len(classes) == 2 else (tree, output)


def huffman_tree(counts: list[int]) -> np.ndarray:
    """Each fork's children, as `Tree` takes them. The file holds only the counts, falling."""
    leaves, forks = deque(reversed(list(enumerate(counts)))), deque[tuple[int, int]]()
    children = []

    def take_rarest() -> tuple[int, int]:  # of a leaf and a fork that tie, fastText takes the fork
        is_leaf = leaves and (not forks or leaves[0][1] < forks[0][1])
        return (leaves if is_leaf else forks).popleft()

    for fork in range(len(counts), 2 * len(counts) - 1):
        (left, left_count), (right, right_count) = take_rarest(), take_rarest()
        children.append((left, right))
        forks.append((fork, left_count + right_count))
    return np.array(children)


def _weights(stored: FastTextFile, output: np.ndarray) -> LinearWeights:
    """The two matrices multiplied out, unless their product is the larger."""
    (n_rows, dim), n_logits = stored.input.shape, len(output)
    check_limit(n_rows * min(dim, n_logits), MOST_WEIGHTS, "weights")
    right = np.ascontiguousarray(output.T, np.float32)
    hashed = np.zeros((1 + n_rows, min(dim, n_logits)), np.float32)
    for rows, block in stored.input.blocks():
        hashed[1:][rows] = block @ right if n_logits <= dim else block
    dense, bias = np.zeros((0, n_logits)), np.zeros(n_logits)
    if n_logits <= dim:
        return LinearWeights(dense, hashed, bias)
    return FactoredWeights(dense, hashed, bias, output=right)
