"""Which kind of target a label column holds: one class, several labels, or a number."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence

import numpy as np

from torchmedieval.datasets.cells import Cell
from torchmedieval.datasets.label_check import (
    COLUMN_NAME,
    MISSING,
    MISSING_NUMBER,
    are_fractions,
    is_half,
)
from torchmedieval.datasets.ranges import any_overlap, read_ranges
from torchmedieval.errors import InputError
from torchmedieval.formats import label_key
from torchmedieval.formats.records import NUMBER

KINDS = {"class": "one class", "labels": "several labels", "number": "a number"}
SEPARATORS = "#;|,"  # doccano's comes first
SMALLEST_RANGE = 100  # below it, 1-2 and 1-3 are more likely to be codes
STRAY = 0.01  # a smaller share of the rows with several labels may be a slip


def infer_kind(cells: Sequence[Cell], counts: np.ndarray, place: Callable[[int], str]) -> str:
    """`counts` has each cell's rows, and `place` gives where a cell first stands."""

    def mixed(index: int, others: str) -> InputError:
        return InputError(
            f"{place(index)}: the label {cells[index]} is among {others}, so the column mixes "
            "kinds of label; correct it, or set data.target to class, labels or number"
        )

    plain = [i for i, cell in enumerate(cells) if cell.names and not cell.is_list]
    sizes = {i: len(cell.names) for i, cell in enumerate(cells) if cell.is_list}
    several = [i for i, size in sizes.items() if size > 1]
    if not several and len(set(sizes.values())) == 2 and not plain:
        return "labels"  # lists of one name or none
    if several:
        # fastText and Label Studio write a lone label bare, and then never as a list.
        stray = plain if 1 in sizes.values() else [i for i in plain if is_fraction(cells[i])]
        if stray and counts[stray].sum() <= counts[list(sizes)].sum():
            raise mixed(stray[0], "lists")
        if stray or (plain and is_rare(counts, several)):
            raise mixed(several[0], "single labels")
        return "labels"

    names = {i: cell.names[0].strip() for i, cell in enumerate(cells) if cell.names}
    joined = joined_cells(names)
    if numbers := number_cells(names, counts, joined):
        if words := [i for i in names if i not in numbers and not is_placeholder(names[i])]:
            raise mixed(words[0], "numbers")
        return "number"
    if joined and all(NUMBER.fullmatch(names[i]) for i in joined):
        raise InputError(
            f"{place(joined[0])}: {cells[joined[0]]} could be a decimal or two labels; "
            "set data.target to number or labels"
        )
    if joined and not is_rare(counts, joined):
        return "labels"
    if 4 * counts[combined := combinations(names)].sum() >= counts.sum() and combined:
        raise InputError(
            f"{place(combined[0])}: {cells[combined[0]]} could be one class or several labels; "
            "set data.target to class or labels"
        )
    return "class"


def is_rare(counts: np.ndarray, which: list[int]) -> bool:
    return bool(counts[which].sum() < max(2, STRAY * counts.sum()))


def is_fraction(cell: Cell) -> bool:
    return bool(NUMBER.fullmatch(cell.names[0])) and not label_key(cell.names[0]).isdecimal()


def is_placeholder(name: str) -> bool:
    return any(pattern.fullmatch(name) for pattern in (MISSING, MISSING_NUMBER, COLUMN_NAME))


def number_cells(names: dict[int, str], counts: np.ndarray, joined: list[int]) -> set[int]:
    """The cells that are numbers or ranges, if they are many and cannot be classes."""
    numeric = [i for i, name in names.items() if any(map(str.isdecimal, name))]
    ranges, faults = read_ranges([Cell((names[i],)) for i in numeric])
    is_read = ~np.isnan(ranges[:, 0]) & (ranges[:, 0] <= ranges[:, 1])
    found = {i for i, read in zip(numeric, is_read, strict=True) if read}
    found |= {numeric[i] for i in faults if NUMBER.fullmatch(names[numeric[i]])}
    if 4 * counts[list(found)].sum() < counts.sum():
        return set()
    values = [names[i] for i in found - set(joined) if NUMBER.fullmatch(names[i])]
    large = ranges[is_read & (np.abs(ranges).min(axis=1) >= SMALLEST_RANGE)]
    return found if are_fractions(values) or any_overlap(large) else set()


def joined_cells(names: dict[int, str]) -> list[int]:
    """The cells such as joy#pride, whose parts are also labels on their own."""
    splittable = [i for i, name in names.items() if any(mark in name for mark in SEPARATORS)]
    keys = set(map(label_key, names.values())) if splittable else set()
    return [
        index
        for index in splittable
        for parts in (split(names[index], mark) for mark in SEPARATORS)
        if len(parts) > 1 and keys.issuperset(map(label_key, parts))
        if not is_half(names[index])
    ]


def combinations(names: dict[int, str]) -> list[int]:
    """The cells such as medieval;law, each of whose parts also occurs in another cell."""
    splittable = {i: name for i, name in names.items() if not NUMBER.fullmatch(name)}
    for mark in SEPARATORS:
        if not any(mark in name for name in splittable.values()):
            continue
        parts = {i: frozenset(map(label_key, split(n, mark))) for i, n in splittable.items()}
        uses = Counter(part for own in set(parts.values()) for part in own)
        if found := [
            i for i, own in parts.items() if len(own) > 1 and min(map(uses.__getitem__, own)) > 1
        ]:
            return found
    return []


def split(name: str, separator: str) -> list[str]:
    """A mark at either end, as in C#, is part of the name."""
    parts = [part.strip() for part in name.split(separator)]
    return parts if all(parts) else [name]


def read_label_sets(
    cells: Sequence[Cell], counts: np.ndarray, known: Collection[str]
) -> tuple[list[list[str]], dict[int, str]]:
    """Each cell's names, and why each bad cell is bad."""
    sets = [cell.names for cell in cells]
    if not any(cell.is_list for cell in cells):
        rows = {
            mark: counts[[bool(s) and len(split(s[0], mark)) > 1 for s in sets]].sum()
            for mark in SEPARATORS
        }
        separator = max(rows, key=rows.__getitem__)
        sets = [split(s[0], separator) if s and s[0] not in known else s for s in sets]
    # Where no labels would be written [], an empty cell is a row that nobody has labelled.
    always_lists = any(cell.is_list and len(cell.names) < 2 for cell in cells)
    return sets, {
        index: "no label; write [] if none applies"
        for index, cell in enumerate(cells)
        if not cell.is_list and (MISSING.fullmatch(cell.names[0]) if cell.names else always_lists)
    }


def kind_to_read(wanted: str | None, of_model: str | None) -> str | None:
    """A model can only be continued with, or judged on, its own kind of label."""
    if wanted and of_model and wanted != of_model:
        raise InputError(
            f"start_from: that model predicts {KINDS[of_model]}, and cannot learn {KINDS[wanted]}"
        )
    return of_model or wanted
