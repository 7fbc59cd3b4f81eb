"""From Python objects to labelled rows."""

from collections.abc import Iterable, Iterator, Mapping, Set, Sized
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from torchmedieval.config.settings import NgramConfig
from torchmedieval.datasets.cells import Cell
from torchmedieval.datasets.classes import (
    as_array,
    as_mask,
    check_positive,
    class_indices,
    ordered_classes,
    sorted_order,
)
from torchmedieval.datasets.label_check import are_fractions
from torchmedieval.datasets.ranges import read_ranges
from torchmedieval.datasets.rows import LabelledRows, collect
from torchmedieval.errors import InputError
from torchmedieval.formats.arrays import from_strings
from torchmedieval.formats.columns import listing

LISTS = {list, tuple, set, frozenset, np.ndarray}


class Labelled(NamedTuple):
    """The fields of `LabelledRows` that the labels decide."""

    kind: str
    y: np.ndarray
    classes: np.ndarray


def as_rows(values: Any, name: str) -> list[Any]:
    """A Python value for each text, from a sequence, an array or a table."""
    if isinstance(values, str | bytes | Mapping | Set) or not isinstance(values, Iterable | Sized):
        raise InputError(
            f"{name}: expected a list, array or column in the order of the texts, "
            f"got {type(values).__name__}"
        )
    column: Any = values
    if hasattr(column, "columns"):  # a data frame
        column = np.asarray(column)
    for method in ("to_pylist", "to_list", "tolist"):  # Arrow; Polars and pandas; NumPy
        if hasattr(column, method):
            return getattr(column, method)()
    return list(column)


def as_column(values: Any, name: str) -> list[Any]:
    """One value for each text, from a sequence or from a table of one column."""
    cells = as_rows(values, name)
    if LISTS & set(map(type, cells)):
        if not all(type(cell) in LISTS and len(cell) == 1 for cell in cells):
            raise InputError(f"{name}: give one {name[:-1]} for each text, not a list of them")
        return [next(iter(cell)) for cell in cells]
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


def as_classes(labels: Any, positive: str | None, classes: np.ndarray | None) -> Labelled:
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
    return Labelled("class", indices[codes], found)


def as_indicators(labels: Any) -> np.ndarray | None:
    """[texts, labels] as a mask, if they are a matrix of 0 and 1 with several columns."""
    matrix = labels.toarray() if hasattr(labels, "toarray") else labels
    if not isinstance(matrix, np.ndarray) or matrix.dtype == object:
        rows = _lists(matrix)
        if not set(map(type, rows)) <= {list, tuple, np.ndarray} or len(set(map(len, rows))) != 1:
            return None
        matrix = np.array(rows, object)
    is_matrix = matrix.ndim == 2 and matrix.shape[1] > 1 and ((matrix == 0) | (matrix == 1)).all()
    return np.asarray(matrix, bool) if is_matrix else None


def _lists(labels: Any) -> list[Any]:
    """As `as_rows`, but a table's only column may hold lists."""
    rows = as_rows(labels, "labels")
    is_table = getattr(labels, "shape", ())[1:] == (1,)
    return [row[0] for row in rows] if is_table and rows and type(rows[0][0]) in LISTS else rows


def has_several_labels(labels: Any) -> bool:
    """Lists that all hold one label are a column of classes."""
    if hasattr(labels, "toarray"):
        return True
    return any(type(row) in LISTS and len(row) != 1 for row in _lists(labels))


def as_label_sets(labels: Any, classes: np.ndarray | None) -> Labelled:
    """A matrix's columns are the labels 0, 1, 2 and so on, or else the given `classes`, sorted."""
    if (mask := as_indicators(labels)) is not None:
        if classes is None:
            return Labelled("labels", mask, ordered_classes(range(mask.shape[1]), None))
        if len(classes) != mask.shape[1]:
            raise InputError(f"labels: {mask.shape[1]} columns for {len(classes)} labels")
        return Labelled("labels", mask[:, np.argsort(sorted_order(classes.tolist()))], classes)
    if len(getattr(labels, "shape", ())) == 2 and labels.shape[1] > 1:
        raise InputError("labels: a matrix must hold only 0 and 1; for ranges, use TextRegressor")
    sets = _lists(labels)
    for row, found in enumerate(sets):
        if type(found) not in LISTS:
            raise InputError(f"label {row} is {found!r:.40}, among lists; make each one a list")
    if classes is None:
        classes = as_classes([label for found in sets for label in found], None, None).classes
        if len(classes) == 0:
            raise InputError("labels: every list is empty")
    return Labelled("labels", as_mask(sets, classes.tolist(), "labels"), classes)


def as_ranges(labels: Any, known: list[float]) -> np.ndarray:
    """[texts, 2], from numbers, from pairs, or from strings as a file would have them."""
    rows = [row[0] if isinstance(row, list) and len(row) == 1 else row for row in _lists(labels)]
    ranges = np.array([_as_pair(row) for row in rows], float).reshape(-1, 2)
    ranges = np.where(np.isnan(ranges), [-np.inf, np.inf], ranges)
    if typed := [index for index, row in enumerate(rows) if isinstance(row, str)]:
        cells = [Cell((rows[index],)) for index in typed]
        ranges[typed], faults = read_ranges(cells, [*known, *ranges[np.isfinite(ranges)]])
        if faults:
            raise InputError(f"label {typed[min(faults)]}: {faults[min(faults)]}")
    if not (is_valid := np.isfinite(ranges).any(axis=1) & (ranges[:, 0] <= ranges[:, 1])).all():
        row = is_valid.argmin()
        raise InputError(f"label {row} is {rows[row]!r:.40}; give a number, or lowest and highest")
    return ranges


def _as_pair(label: Any) -> tuple[float, float]:
    ends = label if isinstance(label, list | tuple | np.ndarray) else (label, label)
    try:
        low, high = (np.nan if _is_missing(end) else float(end) for end in ends)
    except (TypeError, ValueError, OverflowError):
        return np.nan, np.nan
    return (np.nan, np.nan) if isinstance(label, str) else (low, high)


def examples_from_memory(
    batches: Iterable[pa.Table],
    labelled: Labelled,
    groups: Any,
    weights: Any,
    ngrams: NgramConfig | None,
) -> LabelledRows:
    kind, y, classes = labelled
    if groups is not None:
        batches = _with_groups(batches, as_column(groups, "groups"), len(y))
    examples = collect(batches, lambda: (y, classes), may_spill=False)  # they fit in memory
    if len(examples) != len(y):
        raise InputError(f"{len(examples)} texts but {len(y)} labels")
    group_column, weights = None if groups is None else "group", row_weights(weights, len(y))
    return replace(examples, group_column=group_column, ngrams=ngrams, kind=kind, weights=weights)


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
