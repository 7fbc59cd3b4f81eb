"""From files, or from Python objects, to labelled examples."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from torchmedieval.config.loading import data_path
from torchmedieval.config.settings import DataConfig
from torchmedieval.datasets.classes import as_list, ordered_classes
from torchmedieval.datasets.rows import LabelledRows, collect
from torchmedieval.errors import InputError
from torchmedieval.features.featuriser import Featuriser
from torchmedieval.formats import Columns, MissingColumn, label_key, read_records, tidy_labels
from torchmedieval.formats.arrays import from_strings, to_numpy
from torchmedieval.formats.columns import listing

GROUP_COLUMNS = ("work", "group")  # used when present, unless another is named
SetAside = Callable[[InputError], None]


def group_columns(data: DataConfig) -> tuple[str, ...]:
    return (data.group,) if data.group else GROUP_COLUMNS


def columns_for(featuriser: Featuriser, columns: Columns) -> Columns:
    """Add the numeric columns that these features need, or accept in place of the text."""
    return replace(
        columns,
        numbers=featuriser.count_columns,
        always_numbers=featuriser.config.columns,
        text_needed=featuriser.reads_text,
    )


def examples_from_files(
    paths: Sequence[str],
    data: DataConfig,
    featuriser: Featuriser,
    set_aside: SetAside | None = None,
    classes: np.ndarray | None = None,
    fields: tuple[str, ...] = (),
) -> LabelledRows:
    """Read labelled files. Given `classes`, every label must be one of them."""
    groups = group_columns(data)
    required = groups if data.group and classes is None else ()
    fields = tuple(dict.fromkeys(fields + required))
    optional = tuple(name for name in groups if name not in fields)
    columns = Columns(data.text, data.label, data.id, fields, optional, lines=data.lines)
    tables = _read(paths, columns_for(featuriser, columns), data.positive, set_aside)

    spellings: dict[str, int] = {}
    codes: list[np.ndarray] = []
    filled: set[str] = set()

    def noting_labels() -> Iterator[pa.Table]:
        has_text = None
        for table in tables:
            if has_text not in (None, has_text := "text" in table.column_names):
                raise InputError(
                    f"{table['id'][0]}: give either texts or tables of counts, not both"
                )
            encoded = table["label"].combine_chunks().dictionary_encode()
            known = [
                spellings.setdefault(s, len(spellings)) for s in encoded.dictionary.to_pylist()
            ]
            codes.append(np.array(known, np.int32)[to_numpy(encoded.indices, np.int32)])
            filled.update(name for name in groups if table[name].null_count < len(table))
            yield table

    def labels() -> tuple[np.ndarray, np.ndarray]:
        if not spellings:
            raise InputError(f"{', '.join(paths)}: no labelled rows")
        rows = np.concatenate(codes)
        counts = dict(zip(spellings, np.bincount(rows).tolist(), strict=True))
        tidy = tidy_labels(counts, [] if classes is None else [str(c) for c in classes])
        found = ordered_classes(tidy.values(), data.positive) if classes is None else classes
        tidied = [tidy[spelling] for spelling in spellings]
        return _indices(tidied, [str(c) for c in found], ", ".join(paths))[rows], found

    examples = collect(noting_labels(), labels)
    return replace(examples, group_column=next((name for name in groups if name in filled), None))


def _read(
    paths: Sequence[str], columns: Columns, positive: str | None, set_aside: SetAside | None
) -> Iterator[pa.Table]:
    paths = [data_path(path) for path in paths]
    tables = read_records(paths, columns, set_aside)
    try:
        return chain([next(tables)], tables)
    except StopIteration:
        return tables
    except MissingColumn as missing:
        if positive is None or missing.column != columns.label or "-" in paths:
            raise
        # Like the post's, a table may mark the positive class with 1 in a column of that name.
        try:
            marked = list(read_records(paths, replace(columns, label=positive), set_aside))
        except MissingColumn:
            raise missing from None
        return (_name_marks(table, positive) for table in marked)


def _name_marks(table: pa.Table, positive: str) -> pa.Table:
    names = {label_key("1"): positive, label_key("0"): "other"}
    marks = [label_key(mark) for mark in table["label"].to_pylist()]
    if wrong := set(marks) - names.keys():
        raise InputError(f"column {positive!r} should hold 1 or 0, not {listing(sorted(wrong))}")
    labels = from_strings([names[mark] for mark in marks]).cast(pa.string())
    return table.set_column(table.column_names.index("label"), "label", labels)


def examples_from_memory(
    batches: Iterable[pa.Table],
    labels: Any,
    groups: Any,
    positive: str | None,
    classes: np.ndarray | None,
) -> LabelledRows:
    """Labels are taken exactly as given."""
    given = as_list(labels)
    try:
        distinct = dict.fromkeys(given)
    except TypeError:
        raise InputError("give one label for each text, not a list of them") from None
    plain = [label.item() if isinstance(label, np.generic) else label for label in distinct]
    for label, original in zip(plain, distinct, strict=True):
        if not isinstance(label, str | int | float) or label != label:
            row = next(row for row, other in enumerate(given) if other is original)
            raise InputError(f"label {row} is {label!r:.40}; labels are strings or numbers")
    found = ordered_classes(plain, positive) if classes is None else classes
    index = dict(zip(distinct, _indices(plain, found.tolist(), "labels").tolist(), strict=True))
    y = np.fromiter(map(index.__getitem__, given), np.int32, len(given))
    if groups is not None:
        batches = _with_groups(batches, as_list(groups), len(y))
    examples = collect(batches, lambda: (y, found), may_spill=False)  # they fit in memory
    if len(examples) != len(y):
        raise InputError(f"{len(examples)} texts but {len(y)} labels")
    return replace(examples, group_column=None if groups is None else "group")


def _with_groups(batches: Iterable[pa.Table], groups: list[Any], rows: int) -> Iterator[pa.Table]:
    if len(groups) != rows:
        raise InputError(f"{rows} labels but {len(groups)} groups")
    names = ("" if group is None else str(group) for group in groups)
    for table in batches:
        yield table.append_column(
            "group", from_strings([next(names, "") for _ in range(len(table))])
        )


def _indices(labels: list[Any], classes: list[Any], source: str) -> np.ndarray:
    if unknown := [label for label in dict.fromkeys(labels) if label not in classes]:
        raise InputError(
            f"{source}: the model has no class {listing(unknown)}; it has {listing(classes)}"
        )
    return np.array([classes.index(label) for label in labels], np.int32)
