"""Which rows are held out: a file of them, a share, or each of k folds in turn."""

from dataclasses import dataclass

import numpy as np

from torchmedieval.config.settings import Config
from torchmedieval.data import shuffled_hashes, split, without_repeats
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
