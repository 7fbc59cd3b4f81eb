"""The learned vectors of the most frequent words, for TensorBoard's projector."""

import numpy as np

from torchmedieval.datasets.rows import LabelledRows
from torchmedieval.features.kernels.scanner import scan
from torchmedieval.features.ngrams import ngram_alphabet, ngram_matrix
from torchmedieval.inference.network import NetworkWeights
from torchmedieval.inference.trained import TrainedModel

WORDS = 2000
SAMPLE_BYTES = 8 << 20


def word_vectors(
    trained: TrainedModel, examples: LabelledRows
) -> tuple[np.ndarray, list[str]] | None:
    """A word's vector is the weighted sum of its own and its n-grams': a row of S·E."""
    ngrams, weights = trained.featuriser.ngrams, trained.weights
    layer = weights.input_layer if isinstance(weights, NetworkWeights) else None
    if not (trained.network.embedding and ngrams and layer):
        return None
    sample = examples[:: 1 + int(examples.sizes.sum()) // SAMPLE_BYTES]
    tokens = scan(sample.table(["text"])["text"], ngram_alphabet(ngrams))
    spelling = ngram_matrix(tokens, ngrams)[0].only(weights.used).spelling
    vectors = spelling.times(layer.weight.t()[weights.n_dense :].numpy())
    vocabulary = tokens.vocabulary()
    by_frequency = np.argsort(-np.bincount(tokens.ids), kind="stable")
    frequent = [index for index in by_frequency if vocabulary[index][:1].isalnum()][:WORDS]
    return vectors[frequent], [vocabulary[index] for index in frequent]
