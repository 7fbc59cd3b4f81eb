"""What a label's cell holds: one name, or a list of them.

Every reader gives the cell as a string. A list arrives as JSON, which is also how Label Studio
writes one into a table; pandas writes it as Python does.
"""

import ast
import json
import warnings

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from torchmedieval.formats.arrays import from_numpy, from_strings, lists_of, string_scalar, to_numpy

LONGEST_LIST = 1 << 16  # characters; a longer cell is not parsed


def label_columns(cells: pa.Array, as_lists: bool) -> tuple[dict[str, pa.Array], dict[int, str]]:
    """The label columns of a batch, and what is wrong with each row that has a fault."""
    encoded = pc.coalesce(cells, string_scalar("")).dictionary_encode()
    distinct, codes = encoded.dictionary.to_pylist(), encoded.indices
    written = [as_list(cell) for cell in distinct]
    names = [
        ([cell] if cell else []) if values is None else names_in(values)
        for cell, values in zip(distinct, written, strict=True)
    ]
    lists = [found or [] for found in names]
    if as_lists:
        flat = from_strings(name for found in lists for name in found).cast(pa.string())
        is_list = from_numpy(np.array([values is not None for values in written], np.uint8))
        batch = {
            "label": lists_of(flat, map(len, lists)),
            "label_is_list": is_list.cast(pa.bool_()),
        }
    else:
        batch = {"label": from_strings(found[0] if found else "" for found in lists).cast("string")}
    faults = {code: why for code, found in enumerate(names) if (why := fault(found, as_lists))}
    by_row = to_numpy(codes, np.int32)
    bad = np.flatnonzero(np.isin(by_row, list(faults))).tolist()
    return {name: v.take(codes) for name, v in batch.items()}, {i: faults[by_row[i]] for i in bad}


def as_list(cell: str) -> list[object] | None:
    """The values of a cell that is written as a list; None for any other cell."""
    cell = cell.strip()
    if cell[:1] + cell[-1:] not in ("[]", "{}") or len(cell) > LONGEST_LIST:
        return None
    try:
        value = json.loads(cell)
    except (ValueError, RecursionError):
        try:
            with warnings.catch_warnings(action="ignore"):  # about the syntax of the user's cell
                value = ast.literal_eval(cell.replace("' '", "', '"))  # NumPy writes no commas
        except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return None
    if isinstance(value, dict):
        value = value.get("choices", [value])
    return value if isinstance(value, list) else None


def names_in(values: list[object]) -> list[str] | None:
    """None if the values are not names but, say, the spans of a text. A null is ""."""
    if not all(value is None or isinstance(value, str | int | float) for value in values):
        return None
    return ["" if v is None else v if isinstance(v, str) else json.dumps(v) for v in values]


def fault(names: list[str] | None, as_lists: bool) -> str | None:
    if names is None:
        return "the label is nested data; give the path to its name, as in label.0.name"
    if as_lists:
        return None
    if len(set(names)) > 1:
        return f"{len(set(names))} labels, and a text can have only one"
    return None if names and names[0].strip() else "no label"
