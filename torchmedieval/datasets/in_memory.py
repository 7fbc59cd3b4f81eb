"""From Python objects to labelled rows."""

from collections.abc import Iterable, Iterator, Mapping, Set, Sized
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from torchmedieval.config.settings import NgramConfig
from torchmedieval.datasets.classes import as_array, check_positive, class_indices, ordered_classes
from torchmedieval.datasets.label_check import are_fractions
from torchmedieval.datasets.rows import LabelledRows, collect
from torchmedieval.errors import InputError
from torchmedieval.formats.arrays import from_strings
from torchmedieval.formats.columns import listing


def as_column(values: Any, name: str) -> list[Any]:
    """One value for each text, from a sequence or from a table of one column."""
    if isinstance(values, str | bytes | Mapping | Set) or not isinstance(values, Iterable | Sized):
        raise InputError(
            f"{name}: expected a list, array or column in the order of the texts, "
            f"got {type(values).__name__}"
        )
    column: Any = values
    if hasattr(column, "columns"):  # a data frame
        column = np.asarray(column)
    if hasattr(column, "to_pylist"):  # Arrow
        cells = column.to_pylist()
    else:
        cells = column.tolist() if hasattr(column, "tolist") else list(column)
    if {list, tuple, np.ndarray} & set(map(type, cells)):
        if not all(np.ndim(cell) == 1 and len(cell) == 1 for cell in cells):
            raise InputError(f"{name}: give one {name[:-1]} for each text, not a list of them")
        return [cell[0] for cell in cells]
    return cells


def encode_labels(labels: Any) -> tuple[list[Any], np.ndarray]:
    """The distinct labels, exactly as given, and each row's index among them."""
    given = as_column(labels, "labels")
    index: dict[Any, int] = {}
    try:
        codes = np.fromiter((index.setdefault(x, len(index)) for x in given), np.int32, len(given))
    except TypeError:
        raise InputError("labels: give one label for each text, not several") from None
    distinct = [label.item() if isinstance(label, np.generic) else label for label in index]
    for code, label in enumerate(distinct):
        if not isinstance(label, str | int | float) or label != label:
            row = np.argmax(codes == code)
            raise InputError(f"label {row} is {label!r:.40}; labels are strings or numbers")
    return distinct, codes


def row_weights(weights: Any, rows: int) -> np.ndarray | None:
    if weights is None:
        return None
    cells = as_column(weights, "weights")
    if len(cells) != rows:
        raise InputError(f"{rows} labels but {len(cells)} weights")
    values = np.array(
        [c if isinstance(c, int | float | np.number) else np.nan for c in cells], float
    )
    if not (is_valid := np.isfinite(values) & (values >= 0)).all():
        row = is_valid.argmin()
        raise InputError(f"weight {row} is {cells[row]!r:.40}; weights are numbers from 0 up")
    if not values.any():
        raise InputError("every weight is 0")
    return values


def examples_from_memory(
    batches: Iterable[pa.Table],
    labels: Any,
    groups: Any,
    positive: str | None,
    classes: np.ndarray | None,
    ngrams: NgramConfig | None = None,
) -> LabelledRows:
    """Given the `classes` of a model to start from, every label must be one of them."""
    distinct, codes = encode_labels(labels)
    if classes is None:
        names = list(map(str, distinct))
        if not any(isinstance(label, str) for label in distinct) and are_fractions(names):
            raise InputError(f"labels: {listing(names, 4)} are fractions; use TextRegressor")
        classes = ordered_classes(distinct, positive)
    check_positive(classes.tolist(), positive)
    indices = class_indices(distinct, classes.tolist(), "labels")
    # The labels keep their type, even where the model to start from has "1" for 1.
    is_complete = sorted(indices.tolist()) == list(range(len(classes)))
    found = as_array(distinct)[np.argsort(indices)] if is_complete else classes
    y = indices[codes]
    if groups is not None:
        batches = _with_groups(batches, as_column(groups, "groups"), len(y))
    examples = collect(batches, lambda: (y, found), may_spill=False)  # they fit in memory
    if len(examples) != len(y):
        raise InputError(f"{len(examples)} texts but {len(y)} labels")
    return replace(examples, group_column=None if groups is None else "group", ngrams=ngrams)


def _with_groups(batches: Iterable[pa.Table], groups: list[Any], rows: int) -> Iterator[pa.Table]:
    if len(groups) != rows:
        raise InputError(f"{rows} labels but {len(groups)} groups")
    names = ("" if _is_missing(group) else str(group) for group in groups)
    for table in batches:
        yield table.append_column(
            "group", from_strings([next(names, "") for _ in range(len(table))])
        )


def _is_missing(value: Any) -> bool:
    return not isinstance(value, str) and str(value) in ("None", "nan", "<NA>", "NaT")
