"""Labels that are numbers or ranges, as people type them: 3,5 or 1250-1275, 1350- and -1350."""

import re
from collections.abc import Sequence
from math import inf, isfinite, isnan, nan

import numpy as np

from torchmedieval.datasets.cells import Cell
from torchmedieval.errors import InputError
from torchmedieval.formats.records import NUMBER, THOUSANDS, parse_number

END = r"[+\-−]?(?:\d+(?:[.,]\d+)*|[.,]\d+)(?:[eE][+-]?\d+)?"
RANGE = re.compile(rf"({END})?\s*(--?|[‐-―]|\.\.\.?|…|to)\s*({END})?")
SIGNED = re.compile(r"[-‐-―]\s*[\d.,]+")  # a negative number, or a range with no lower end
TRAILING_MINUS = re.compile(r"[\d.,]+-")  # as in accounts, or a range with no upper end
LARGEST = 1e100  # squares must stay finite


def ends_of(cell: Cell) -> tuple[str, str] | None:
    """The lowest and highest value as written; an open end is empty."""
    items = [item.strip() for item in cell.items]
    if len(items) != 1:
        return (items[0], items[1]) if len(items) == 2 else None
    if SIGNED.fullmatch(text := items[0]):
        text = "-" + text[1:].strip()
    # The shortest dash that fits, so that -50--20 ends at -20 while 50--80 ends at 80.
    if not NUMBER.fullmatch(text) and (found := RANGE.fullmatch(text)):
        low, dash, high = found.groups("")
        return low, "-" + high if dash == "--" and low[:1] in ("-", "−") else high
    return text, text


def read_ranges(
    cells: Sequence[Cell], known: Sequence[float] = ()
) -> tuple[np.ndarray, dict[int, str]]:
    """[cells, 2], and why each bad cell is bad. `known` are values of the same quantity."""
    written = [ends_of(cell) for cell in cells]
    marks = decimal_mark({end for ends in written for end in ends or ()})
    ranges = np.array([as_range(ends, marks) for ends in written], float).reshape(-1, 2)
    is_plain = np.array([not cell.is_list for cell in cells], bool)
    signed = np.array([SIGNED.fullmatch("".join(cell.items).strip()) for cell in cells], bool)
    signed &= is_plain & ~np.isnan(ranges[:, 0])
    faults = {
        index: why_no_range(cells[index], written[index])
        for index in np.flatnonzero(~(ranges[:, 0] <= ranges[:, 1])).tolist()
    }
    faults |= trailing_minuses(cells, ranges)
    if signed.any():
        others = np.concatenate([known, ranges[~signed].ravel()])
        has_ranges = bool((is_plain & (ranges[:, 0] < ranges[:, 1])).any())
        is_open = dash_is_open_end(others[np.isfinite(others)], has_ranges)
        if is_open is None:
            for index in np.flatnonzero(signed).tolist():
                value = f"{-ranges[index, 0]:g}"
                faults[index] = (
                    f"{cells[index]} could be negative or a range with no lower end: "
                    f"write [-{value}] or ..{value}"
                )
        elif is_open:
            ranges[signed] = ranges[signed] * [0, -1] + [-inf, 0]
    return ranges, faults


def trailing_minuses(cells: Sequence[Cell], ranges: np.ndarray) -> dict[int, str]:
    """2.5- is an open range among years or other ranges. Elsewhere it may be a negative number."""
    trailing = np.array([bool(TRAILING_MINUS.fullmatch("".join(c.items).strip())) for c in cells])
    if not trailing.any() or (ranges[~trailing, 0] < ranges[~trailing, 1]).any():
        return {}
    values = ranges[np.isfinite(ranges)]
    if len(values) == 0 or 3 * values.min() > values.max():
        return {}
    return {
        index: f"{cells[index]} could be negative or a range with no upper end: "
        f"write -{ranges[index, 0]:g} or {ranges[index, 0]:g}.."
        for index in np.flatnonzero(trailing & np.isfinite(ranges[:, 0])).tolist()
    }


def dash_is_open_end(others: np.ndarray, has_ranges: bool) -> bool | None:
    """Whether -1350 means "up to 1350", to judge by the other values. None if they cannot tell."""
    if len(others) == 0 or others.min() < 0:
        return False
    far_from_zero = 3 * others.min() > others.max()  # as years are
    if has_ranges:
        return True if far_from_zero else None
    return None if far_from_zero and others.min() >= 100 and len(np.unique(others)) > 2 else False


def decimal_mark(numbers: set[str]) -> str:
    """The column's, as `parse_number` takes it: empty if 1.250 could be a whole number."""
    certain = {n for n in numbers if NUMBER.fullmatch(n) and not THOUSANDS.fullmatch(n)}
    for mark in ".,":
        if any(mark in number for number in certain):
            return mark
    return "" if any(len(number.lstrip("+-")) >= 3 for number in certain) else "."


def as_range(ends: tuple[str, str] | None, marks: str) -> tuple[float, float]:
    if ends is None or not any(ends):
        return nan, nan
    low, high = (
        float(end) if end.lstrip("-") == "Infinity" else parse_number(end, marks) for end in ends
    )
    low, high = low if ends[0] else -inf, high if ends[1] else inf
    is_valid = not (isnan(low) or isnan(high)) and (isfinite(low) or isfinite(high))
    return (low, high) if is_valid else (nan, nan)


def why_no_range(cell: Cell, ends: tuple[str, str] | None) -> str:
    if not cell.names:
        return "no label"
    if ends and any(map(THOUSANDS.fullmatch, ends)):
        return (
            f"{cell} could be a decimal or thousands: "
            "write it without a thousands mark, or with a fourth decimal"
        )
    if ends and ends[0] != ends[1] and all(map(NUMBER.fullmatch, ends)):
        return f"a range is the lower end and then the higher, both in full, not {cell}"
    return f"the label must be a number, or a range such as 1250-1275, not {cell}"


def any_overlap(ranges: np.ndarray) -> bool:
    """Bands such as 18-25 and 26-35 do not overlap, and so they can be classes."""
    low, high = np.unique(ranges, axis=0).T
    return bool((low[1:] < np.maximum.accumulate(high)[:-1]).any())


def check_spread(y: np.ndarray, source: str) -> None:
    """Refuse training labels from which no number could be learnt."""
    values = y[np.isfinite(y)]
    if len(y) == 0 or (y == y[0]).all() or values.min() == values.max():
        raise InputError(f"{source}: training needs at least two different values")
    if (largest := np.abs(values).max()) > LARGEST:
        raise InputError(f"{source}: a label of {largest:g} is past the limit of {LARGEST:g}")


def middles(y: np.ndarray) -> np.ndarray:
    """[rows]: the middle of each range; of an open one, its only end."""
    return np.where(np.isfinite(y), y, y[:, ::-1]).mean(axis=1)
