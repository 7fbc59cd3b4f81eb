"""From the labels that users give to an ordered array of classes."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from torchmedieval.errors import InputError
from torchmedieval.formats import label_key
from torchmedieval.formats.columns import listing

MOST_CLASSES = 1000


def class_index(name: Any, classes: Iterable[Any], setting: str) -> int:
    """Which class a setting names, in any letter case."""
    names = [str(label) for label in classes]
    if str(name) in names:
        return names.index(str(name))
    keys = [label_key(label) for label in names]
    if label_key(str(name)) not in keys:
        raise InputError(f"{setting}: no class {name!r}; the classes are {listing(names)}")
    return keys.index(label_key(str(name)))


def ordered_classes(labels: Iterable[Any], positive: str | None) -> np.ndarray:
    """Sorted, except that of two classes the positive one comes last."""
    classes = sorted(set(labels), key=lambda label: (isinstance(label, str), label))
    if len(classes) > MOST_CLASSES:
        raise InputError(
            f"{len(classes):,} different labels, and the limit is {MOST_CLASSES:,}: "
            "is this the label column?"
        )
    if positive is not None and len(classes) == 2:
        classes.append(classes.pop(class_index(positive, classes, "data.positive")))
    return as_array(classes)


def as_list(labels: Any) -> list[Any]:
    if hasattr(labels, "to_pylist"):  # Arrow
        return labels.to_pylist()
    return labels.tolist() if hasattr(labels, "tolist") else list(labels)


def as_array(classes: Sequence[Any]) -> np.ndarray:
    """Labels of mixed types stay as they are, where NumPy would turn them all into strings."""
    return np.array(classes, dtype=object if len(set(map(type, classes))) > 1 else None)
