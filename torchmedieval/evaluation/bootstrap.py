"""How much a figure would change on other texts.

Rows of one group have correlated errors, so whole groups are resampled where there are any.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import ndtr, stdtrit

RESAMPLES, FEWEST_RESAMPLES = 4000, 1000
MOST_KINDS = 1000  # of group; more are pooled
FEWEST_UNITS = 5  # resamples of fewer groups or rows vary far too little
PERMUTATIONS = 19_999
TAIL = 0.025  # of a 95% interval


def resampled_sums(values: np.ndarray | sparse.sparray, groups: np.ndarray) -> np.ndarray:
    """[resamples, columns]: the column sums of `values` [rows, columns] in each resample.

    Groups with equal sums are interchangeable, so only how many of each kind are drawn matters.
    That is one multinomial draw, whose cost does not grow with the rows.
    """
    random = np.random.default_rng(0)
    sums = sums_by(np.unique(groups, return_inverse=True)[1], sparse.csr_array(values))
    signatures = sums @ random.random(sums.shape[1])
    _, first, alike = np.unique(signatures, return_index=True, return_counts=True)
    if len(first) > MOST_KINDS:
        kinds, alike = sums_by(pools(sums.shape[0]), sums), np.ones(MOST_KINDS, np.int64)
    else:
        kinds = sums[first]
    resamples = np.clip(MOST_KINDS * FEWEST_RESAMPLES // len(alike), FEWEST_RESAMPLES, RESAMPLES)
    return random.multinomial(alike.sum(), alike / alike.sum(), resamples) @ kinds


def sums_by(index: np.ndarray, values: sparse.csr_array) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(index)), (index, np.arange(len(index))))) @ values


def pools(n_groups: int) -> np.ndarray:
    """A random pool for each group. The pools are independent too, and their total varies alike."""
    return np.random.default_rng(0).permutation(n_groups) % MOST_KINDS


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


def mean_interval(values: np.ndarray, groups: np.ndarray) -> list[float] | None:
    totals, rows = resampled_sums(np.column_stack([values, np.ones(len(values))]), groups).T
    return interval(totals / rows, count_units(groups))


def share_interval(right: np.ndarray, groups: np.ndarray) -> list[float] | None:
    if (units := count_units(groups)) < 2:
        return None
    if right.all() or not right.any():  # every resample would agree: use Clopper and Pearson's
        bound = TAIL ** (1 / units)
        return [bound, 1.0] if right.all() else [0.0, 1 - bound]
    return mean_interval(right, groups)


def paired_test(leads: np.ndarray, groups: np.ndarray) -> dict[str, Any]:
    """Compare two systems, given by how much our error is the smaller in each row."""
    return {
        "difference": float(leads.mean()),
        "only_ours_right": int(np.count_nonzero(leads > 0)),
        "only_theirs_right": int(np.count_nonzero(leads < 0)),
        "interval": mean_interval(leads, groups),
        "p": permutation_p(leads, groups),
        "resamples": PERMUTATIONS,
    }


def permutation_p(leads: np.ndarray, groups: np.ndarray) -> float:
    """Two-sided: how often the total lead is as large if each group may swap the two systems."""
    by_group = np.bincount(np.unique(groups, return_inverse=True)[1], leads)
    if len(np.unique(np.abs(by_group))) > MOST_KINDS:
        by_group = np.bincount(pools(len(by_group)), by_group)
    random, totals = np.random.default_rng(0), np.zeros(PERMUTATIONS)
    # Of the groups with a lead of one size, only the number that swap matters.
    for size, count in zip(*np.unique(np.abs(by_group), return_counts=True), strict=True):
        totals += size * (count - 2 * random.binomial(count, 0.5, PERMUTATIONS))
    as_large = np.count_nonzero(np.abs(totals) >= abs(by_group.sum()) * (1 - 1e-12))
    return (1 + int(as_large)) / (1 + PERMUTATIONS)
