"""Which rows are held out: a file of them, a share, or each of k folds in turn."""

from dataclasses import dataclass

import numpy as np

from torchmedieval.config.settings import Config
from torchmedieval.datasets.rows import LabelledRows
from torchmedieval.errors import InputError


@dataclass(frozen=True)
class Fold:
    train: LabelledRows
    held_out: LabelledRows


def make_folds(
    examples: LabelledRows, config: Config, given: LabelledRows | None = None
) -> tuple[list[Fold], list[str]]:
    """The folds, which may be none, and what the user should know about them."""
    if given is not None:
        if config.data.folds:
            raise InputError("give data.folds or files for data.validation, not both")
        return [Fold(examples, given)], []
    if config.data.folds:
        parts = k_folds(examples, config.data.folds, config.seed)
    elif isinstance(config.data.validation, float) and config.data.validation:
        parts = [split(examples, config.data.validation, config.seed)]
    else:
        return [], []
    folds = [Fold(train, without_repeats(held_out, train)) for train, held_out in parts]
    notices = []
    if repeats := sum(len(rows) for _, rows in parts) - sum(len(f.held_out) for f in folds):
        notices.append(f"{repeats:,} held-out rows repeat a training text, and are not counted.")
    if not (folds := [fold for fold in folds if len(fold.held_out)]):
        notices.append("Too few rows or groups to hold any out for validation.")
    return folds, notices


def k_folds(examples: LabelledRows, k: int, seed: int) -> list[tuple[LabelledRows, LabelledRows]]:
    """Deal whole groups to the folds, class by class, so that each fold gets some of each."""
    groups, group_of_row = np.unique(examples.groups(), return_inverse=True)
    unit = f"values of {examples.group_column!r}" if examples.group_column else "different rows"
    if len(groups) < k:
        raise InputError(f"data.folds: {k} folds need {k} {unit}, and there are {len(groups)}")
    group_class = np.zeros(len(groups), np.int64)
    group_class[group_of_row] = examples.y
    order = np.lexsort((shuffled_hashes(groups, seed), group_class))
    fold_of_row = (np.argsort(order) % k)[group_of_row]
    parts = [
        (examples[np.flatnonzero(fold_of_row != f)], examples[np.flatnonzero(fold_of_row == f)])
        for f in range(k)
    ]
    for train, _ in parts:
        if train.y.min() == train.y.max() and len(lost := np.setdiff1d(examples.y, train.y)):
            label = str(examples.classes[lost[0]])
            raise InputError(f"data.folds: class {label!r} needs more {unit} to be cross-validated")
    return parts


def split(examples: LabelledRows, share: float, seed: int) -> tuple[LabelledRows, LabelledRows]:
    """Hold out whole groups, about `share` of the rows, and leave each class some to train on."""
    groups, group_of_row = np.unique(examples.groups(), return_inverse=True)
    order = np.argsort(shuffled_hashes(groups, seed))
    rank = np.argsort(order)[group_of_row]
    # Each group answers for one of its classes, so that every class gives up its share.
    sizes, group_class = np.bincount(rank), np.zeros(len(groups), np.int64)
    group_class[rank] = examples.y
    taken = np.zeros(len(groups), bool)
    for label in np.unique(group_class):
        own = np.flatnonzero(group_class == label)
        wanted = share * sizes[own].sum()
        taken[own] = np.cumsum(sizes[own]) - sizes[own] / 2 < wanted
        taken[own[0]] |= wanted >= 1  # even if its first group is far more than its share
    held_out = taken[rank]
    for label in np.setdiff1d(examples.y, examples.y[~held_out]):
        held_out &= rank != rank[examples.y == label].max()
    return examples[~held_out], examples[held_out]


def without_repeats(examples: LabelledRows, seen: LabelledRows) -> LabelledRows:
    # np.isin takes several times as long on a million rows.
    ours, index = np.unique(examples.fingerprints(), return_inverse=True)
    theirs = np.sort(seen.fingerprints())
    is_new = theirs.searchsorted(ours, "left") == theirs.searchsorted(ours, "right")
    return examples[is_new[index]]


def shuffled_hashes(hashes: np.ndarray, seed: int) -> np.ndarray:
    """New hashes for each seed, which depend on nothing else in the data."""
    first, second = np.random.default_rng(seed).integers(2**64, size=2, dtype=np.uint64) | 1
    mixed = hashes * first
    return (mixed ^ (mixed >> 32)) * second
