"""How much a figure would change on other texts. Passages of one work err together, so it is
groups that are drawn, where there are any."""

from typing import Any

import numpy as np
from scipy import sparse

from torchmedieval.evaluation.metrics import Predictions, rates

RESAMPLES = 4000
FEWEST_RESAMPLES = 500  # for sets with very many groups, whose intervals are narrow anyway
TAIL = 0.025  # of a 95% interval


def resampled_counts(events: np.ndarray, width: int, groups: np.ndarray) -> np.ndarray | None:
    """[resamples, width]: how often each event occurs, given the events [rows, any] of each row.

    Groups with the same events are interchangeable, so only how many of each kind are drawn
    matters. That is one multinomial draw, whose cost does not grow with the rows.
    """
    group_of_row = np.unique(groups, return_inverse=True)[1]
    if (n_groups := group_of_row.max() + 1) < 2:
        return None
    places = np.repeat(group_of_row, events.shape[1]), events.ravel()
    counts = sparse.csr_array((np.ones(events.size, np.int64), places), (n_groups, width))
    random = np.random.default_rng(0)
    signatures = counts @ random.integers(2**63, size=width)
    _, first, alike = np.unique(signatures, return_index=True, return_counts=True)
    kinds, step = counts[first], 50
    resamples = np.clip(20_000_000 // len(first), FEWEST_RESAMPLES, RESAMPLES)
    draws = (random.multinomial(n_groups, alike / n_groups, step) for _ in range(resamples // step))
    return np.concatenate([draw @ kinds for draw in draws])


def interval(values: np.ndarray) -> list[float] | None:
    """Percentiles. Where every resample agrees, the bootstrap has nothing to say."""
    values = values[np.isfinite(values)]
    if len(values) == 0 or values.min() == values.max():
        return None
    return np.quantile(values, [TAIL, 1 - TAIL]).tolist()


def intervals(predictions: Predictions, groups: np.ndarray, beta: float = 1.0) -> dict[str, Any]:
    """95% intervals, under the keys of `measure`."""
    k, y = len(predictions.names), predictions.y
    n_groups = 1 + int(np.count_nonzero(np.diff(np.sort(groups))))  # np.unique is far slower
    about = {"resampled": predictions.examples.group_column, "units": n_groups}
    hits = np.where(predictions.right, y, 3 * k)
    events = np.column_stack([hits, k + y, 2 * k + predictions.predicted])
    if (counts := resampled_counts(events, 3 * k + 1, groups)) is None:
        return about
    by_class, macro, accuracy = rates(
        counts[:, :k], counts[:, k : 2 * k], counts[:, 2 * k : -1], beta
    )
    # No error in n draws is no proof of perfection: this is Clopper and Pearson's bound.
    perfect = [TAIL ** (1 / n_groups), 1.0] if predictions.right.all() else None
    return {
        **about,
        "accuracy": perfect or interval(accuracy),
        "macro": {key: interval(values) for key, values in macro.items()},
        "per_class": {
            name: {key: interval(values[:, c]) for key, values in by_class.items()}
            for c, name in enumerate(predictions.names)
        },
    }


def paired_test(ours: np.ndarray, theirs: np.ndarray, groups: np.ndarray) -> dict[str, Any]:
    """Compare two systems, given the rows on which each is right.

    p is the share of resamples in which the better one leads by at least twice as much.
    """
    outcomes = 1 + ours.astype(np.int64) - theirs
    lost, _, won = np.bincount(outcomes, minlength=3).tolist()
    result: dict[str, Any] = {
        "accuracy": float(theirs.mean()),
        "difference": (won - lost) / len(ours),
        "only_ours_right": won,
        "only_theirs_right": lost,
        "interval": None,
        "p": None,
    }
    if (counts := resampled_counts(outcomes[:, None], 3, groups)) is not None:
        leads, rows = counts[:, 2] - counts[:, 0], counts.sum(1)
        # In whole numbers, since ties count.
        as_large = np.sign(won - lost) * leads * len(ours) >= 2 * abs(won - lost) * rows
        result |= {"interval": interval(leads / rows), "p": float(as_large.mean())}
        result["resamples"] = len(counts)
    return result
