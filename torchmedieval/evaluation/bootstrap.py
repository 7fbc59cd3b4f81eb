"""How much a figure would change on other texts.

Rows of one group have correlated errors, so whole groups are resampled where there are any.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import ndtr, stdtrit

from torchmedieval.evaluation.metrics import MOST_DETAILED, Predictions, rates

RESAMPLES = 4000
FEWEST_RESAMPLES = 500  # for sets with very many groups, whose intervals are narrow anyway
FEWEST_UNITS = 5  # resamples of fewer groups or rows vary far too little
PERMUTATIONS = 19_999
TAIL = 0.025  # of a 95% interval


def resampled_counts(events: np.ndarray, width: int, groups: np.ndarray) -> np.ndarray:
    """[resamples, width]: how often each event occurs, given the events [rows, any] of each row.

    Groups with the same events are interchangeable, so only how many of each kind are drawn
    matters. That is one multinomial draw, whose cost does not grow with the rows.
    """
    group_of_row = np.unique(groups, return_inverse=True)[1]
    n_groups = group_of_row.max() + 1
    places = np.repeat(group_of_row, events.shape[1]), events.ravel()
    counts = sparse.csr_array((np.ones(events.size, np.int64), places), (n_groups, width))
    random = np.random.default_rng(0)
    signatures = counts @ random.integers(2**63, size=width)
    _, first, alike = np.unique(signatures, return_index=True, return_counts=True)
    kinds, step = counts[first], 50
    resamples = np.clip(20_000_000 // len(first), FEWEST_RESAMPLES, RESAMPLES)
    draws = (random.multinomial(n_groups, alike / n_groups, step) for _ in range(resamples // step))
    return np.concatenate([draw @ kinds for draw in draws])


def count_units(groups: np.ndarray) -> int:
    return 1 + int(np.count_nonzero(np.diff(np.sort(groups))))  # np.unique is far slower


def interval(values: np.ndarray, units: int) -> list[float] | None:
    """Expanded percentiles, which widen as Student's t does when there are few units.

    None where the units are too few, or every resample agrees.
    """
    values = values[np.isfinite(values)]
    if units < FEWEST_UNITS or len(values) == 0 or values.min() == values.max():
        return None
    tail = ndtr(np.sqrt(units / (units - 1)) * stdtrit(units - 1, TAIL))
    return np.quantile(values, [tail, 1 - tail]).tolist()


def accuracy_interval(right: np.ndarray, groups: np.ndarray) -> list[float] | None:
    if (units := count_units(groups)) < 2:
        return None
    if right.all() or not right.any():  # every resample would agree: use Clopper and Pearson's
        bound = TAIL ** (1 / units)
        return [bound, 1.0] if right.all() else [0.0, 1 - bound]
    counts = resampled_counts(right.astype(np.int64)[:, None], 2, groups)
    return interval(counts[:, 1] / counts.sum(1), units)


def intervals(predictions: Predictions, groups: np.ndarray, beta: float = 1.0) -> dict[str, Any]:
    """95% intervals, under the keys of `measure`. With very many classes, of the accuracy only."""
    k, y, units = len(predictions.names), predictions.y, count_units(groups)
    found: dict[str, Any] = {"resampled": predictions.examples.group_column, "units": units}
    if units > 1:
        found["accuracy"] = accuracy_interval(predictions.right, groups)
    if units < FEWEST_UNITS or k > MOST_DETAILED:
        return found
    hits = np.where(predictions.right, y, 3 * k)
    events = np.column_stack([hits, k + y, 2 * k + predictions.predicted])
    counts = resampled_counts(events, 3 * k + 1, groups)
    by_class, macro, _ = rates(counts[:, :k], counts[:, k : 2 * k], counts[:, 2 * k : -1], beta)
    return found | {
        "macro": {key: interval(values, units) for key, values in macro.items()},
        "per_class": {
            name: {key: interval(values[:, c], units) for key, values in by_class.items()}
            for c, name in enumerate(predictions.names)
        },
    }


def paired_test(ours: np.ndarray, theirs: np.ndarray, groups: np.ndarray) -> dict[str, Any]:
    """Compare two systems, given the rows on which each is right."""
    leads = ours.astype(np.int64) - theirs
    lost, _, won = np.bincount(1 + leads, minlength=3).tolist()
    counts = resampled_counts(1 + leads[:, None], 3, groups)
    return {
        "accuracy": float(theirs.mean()),
        "difference": (won - lost) / len(ours),
        "only_ours_right": won,
        "only_theirs_right": lost,
        "interval": interval((counts[:, 2] - counts[:, 0]) / counts.sum(1), count_units(groups)),
        "p": permutation_p(leads, groups),
        "resamples": PERMUTATIONS,
    }


def permutation_p(leads: np.ndarray, groups: np.ndarray) -> float:
    """Two-sided: how often the total lead is as large if each group may swap the two systems."""
    by_group = np.bincount(np.unique(groups, return_inverse=True)[1], leads).astype(np.int64)
    random, totals = np.random.default_rng(0), np.zeros(PERMUTATIONS, np.int64)
    # Of the groups with a lead of one size, only the number that swap matters.
    for size, count in zip(*np.unique(np.abs(by_group), return_counts=True), strict=True):
        totals += size * (count - 2 * random.binomial(count, 0.5, PERMUTATIONS))
    as_large = np.count_nonzero(np.abs(totals) >= abs(by_group.sum()))
    return (1 + int(as_large)) / (1 + PERMUTATIONS)
