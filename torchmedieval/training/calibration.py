"""Fitting the temperature, so that of the texts given a probability of 0.9, nine in ten are so."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import torch

from torchmedieval.datasets.rows import LabelledRows, collect
from torchmedieval.formats.arrays import from_strings
from torchmedieval.inference.trained import Scores, Temperature
from torchmedieval.loss import CrossEntropy

MOST_ROWS = 100_000  # plenty for two numbers
LINE_WORDS = (2, 3, 4, 6, 8, 11, 16, 23, 32)
PRIOR_SPREAD = (1.5, 0.5)  # of log(scale) and of the power, about 0: no change at all


def fit_temperature(scores: Scores, y: np.ndarray, class_weights: torch.Tensor) -> Temperature:
    """The t that minimises the cross-entropy of t·logit.

    On rows that are all right that t is infinite. So, as in Platt's scaling, each label is doubted
    a little, and the more the fewer rows its class has.
    """
    from scipy.optimize import minimize

    every = slice(None, None, -(-len(y) // MOST_ROWS))
    z, y = torch.from_numpy(scores.logits[every]), y[every]
    if z.shape[1] == 1:
        z = torch.cat([torch.zeros_like(z), z], dim=1)
    doubt = torch.from_numpy(1 / (np.bincount(y)[y] + 2))[:, None]
    is_gold = torch.from_numpy(y[:, None] == np.arange(z.shape[1]))
    target = torch.where(is_gold, 1 - doubt, doubt / (z.shape[1] - 1))
    target *= (class_weights / class_weights[y].mean())[y, None]

    n_words = np.maximum(scores.n_words[every], 1)
    shortest, longest = np.quantile(n_words, [0.01, 0.99])  # one book must not set the limit
    lengths = np.log(np.minimum(n_words, longest) / 40)
    centred = torch.from_numpy(lengths - lengths.mean())[:, None]

    def objective(values: np.ndarray) -> tuple[float, np.ndarray]:
        with torch.enable_grad():
            ours = torch.tensor(values, requires_grad=True)
            t = torch.exp(ours[0] + ours[1] * centred)
            prior = (ours / torch.tensor(PRIOR_SPREAD)).square().sum() / 2
            loss = prior - (target * torch.log_softmax(t * z, dim=1)).sum()
            return loss.item(), torch.autograd.grad(loss, ours)[0].numpy()

    # A text shorter than any seen here must not be made more than twice as sure.
    lowest_power = -1 / max(np.log2(shortest), 1)
    found = minimize(objective, [0.0, 0.0], jac=True, bounds=[(-5, 5), (lowest_power, 1)])
    log_scale, power = found.x[0], round(float(found.x[1]), 6)
    return Temperature(float(np.exp(log_scale - power * lengths.mean())), power, float(longest))


def calibrated(scores: Scores, temperature: Temperature | None) -> Scores:
    if temperature is None:
        return scores
    return Scores(scores.logits * temperature(scores.n_words)[:, None], scores.n_words)


def weighted_loss(scores: Scores, y: np.ndarray, class_weights: torch.Tensor) -> float:
    cross_entropy = CrossEntropy(class_weights / class_weights[y].mean())
    return cross_entropy(torch.from_numpy(scores.logits), torch.from_numpy(y).long()).item()


def lines_from(examples: LabelledRows, most: int, seed: int) -> LabelledRows:
    """A few words from each text, under its label, for a temperature that holds for a line too."""
    random = np.random.default_rng(seed)
    sample = examples[np.sort(random.permutation(len(examples))[:most])]

    def line(text: str) -> str:
        length, words = LINE_WORDS[random.integers(len(LINE_WORDS))], text[:4000].split()
        start = int(random.random() * max(len(words) - length + 1, 1))
        return " ".join(words[start : start + length])

    return rewritten(sample, line)


def rewritten(examples: LabelledRows, change: Callable[[str], str]) -> LabelledRows:
    def rewrite(table: pa.Table) -> pa.Table:
        texts = from_strings([change(text) for text in table["text"].to_pylist()])
        return table.set_column(table.column_names.index("text"), "text", texts)

    return collect(map(rewrite, examples.batches()), lambda: (examples.y, examples.classes))
