"""The check of the classes found in files: header rows, joined labels, split names."""

import re
from collections.abc import Collection

import numpy as np

from torchmedieval.datasets.classes import MOST_CLASSES
from torchmedieval.datasets.rows import LabelledRows
from torchmedieval.errors import InputError
from torchmedieval.formats import label_key
from torchmedieval.formats.columns import listing, quoted
from torchmedieval.formats.records import NUMBER

# Exact spellings, as `nan` and `na` are language codes and `none` is a common class.
MISSING = re.compile(r"NaN|<NA>|\\N|NULL|#N/A|#(REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!)")
MISSING_NUMBER = re.compile(r"na|nan|n/a|none|null|[?.-]", re.IGNORECASE)
SPLIT_NAME = re.compile(r"(train|test|dev|val|valid|eval|holdout)(ing|ation)?([ _-]?(set|data))?")
COLUMN_NAME = re.compile(
    r"(label|class|category|target|tag|text|sentence|y|total)s?"
    r"|(v|x|col|column|field|var|unnamed:)[ _]?\d+",
    re.IGNORECASE,
)
MOST_HEADER_WORDS = 3  # in the name of a column
SEPARATOR = re.compile(r",?__label__|[,;|#\n\t]")
# These also occur in names, such as `science fiction`, so they only count in a rare label.
WEAK_SEPARATORS = re.compile(r"[/+&]| and "), re.compile(" ")
RARE = 0.2  # of the rows of the smallest class that it names
FEWEST_IDS, LONGEST_ROW = 50, 1000  # with longer texts, one for each class is plausible


def bad_classes(examples: LabelledRows, known: Collection[str] = ()) -> dict[int, str]:
    """By class index, why its rows should be set aside. A `known` class is never among them."""
    names = examples.classes.tolist()
    if len(names) > 4 * MOST_CLASSES:  # these will be refused, so do not spend time on them
        return {}
    counts = np.bincount(examples.y, minlength=len(names))
    reasons = _headers(examples, counts) | _joined(names, counts, known) | _missing(names)
    return {index: reason for index, reason in reasons.items() if names[index] not in known}


def check_classes(examples: LabelledRows, source: str) -> None:
    """Refuse training labels that, taken together, are something other than classes."""
    names = examples.classes[np.flatnonzero(np.bincount(examples.y))].tolist()
    splits = [name for name in names if SPLIT_NAME.fullmatch(label_key(name))]
    if len(splits) >= max(2, len(names) / 2):
        raise InputError(
            f"{source}: the labels {listing(splits)} name splits, not classes; give the training "
            "split as data.train and the others as data.validation or data.test, or rename them"
        )
    mostly_single = len(names) > max(FEWEST_IDS, 0.9 * len(examples))
    if mostly_single and np.median(examples.sizes) < LONGEST_ROW:
        raise InputError(
            f"{source}: {len(names):,} different labels in {len(examples):,} rows, such as "
            f"{listing(names, 2)}: is this the label column?"
        )


def ends_with_total(examples: LabelledRows) -> bool:
    """Whether the last row is a spreadsheet's: the sum of the other numbers, and a word or two."""
    values, last = examples.y[:, 0], examples.y[-1, 0]
    if len(values) < 4 or last == 0 or not np.isfinite(values).all():
        return False
    if "text" not in examples.column_names or not np.isclose(values[:-1].sum(), last, 1e-4, 0):
        return False
    return len(examples[-1:].table(["text"])["text"][0].as_py().split()) <= MOST_HEADER_WORDS


def are_fractions(names: Collection[str]) -> bool:
    """Whether these are more than two numbers, and not all whole."""
    if len(names) <= 2 or not all(map(NUMBER.fullmatch, names)):
        return False
    return not all(float(name.replace(",", ".")).is_integer() for name in names)


def _headers(examples: LabelledRows, counts: np.ndarray) -> dict[int, str]:
    """A header's label has one text only, which looks like the name of a column.

    It also stands at the top of the data, or has a usual column name as its label or text.
    """
    if "text" not in examples.column_names:  # a header among numbers has failed to parse
        return {}
    names, y, sizes = examples.classes.tolist(), examples.y, examples.sizes
    first_row = np.unique(y, return_index=True)[1]
    same_size = np.bincount(y, sizes != sizes[first_row][y]) == 0
    candidates = np.flatnonzero(same_size & (counts < counts.max()))
    if len(candidates) == 0:
        return {}
    rows = np.flatnonzero(np.isin(y, candidates))
    texts: dict[int, set[str]] = {index: set() for index in candidates.tolist()}
    cells = (t for batch in examples[rows].batches(columns=["text"]) for t in batch["text"])
    for index, cell in zip(y[rows].tolist(), cells, strict=True):
        texts[index].add(cell.as_py())
    sole_text = {index: min(found).strip() for index, found in texts.items() if len(found) == 1}

    short = {index for index, text in sole_text.items() if len(text.split()) <= MOST_HEADER_WORDS}
    headers = {
        index
        for index in short
        if COLUMN_NAME.fullmatch(names[index]) or COLUMN_NAME.fullmatch(sole_text[index])
    }
    usual_size, top = np.median(sizes), 0
    for row, index in enumerate(y[:10].tolist()):
        if index not in sole_text:
            break
        if index in headers or (index in short and sizes[row] <= usual_size / 2):
            top = row + 1  # a header may take several rows, and some may be long
    return {
        index: f"a header, not a labelled text: {listing([names[index], sole_text[index]])}"
        for index in headers | set(y[:top].tolist())
    }


def _joined(names: list[str], counts: np.ndarray, known: Collection[str]) -> dict[int, str]:
    """The labels that consist of two or more of the other classes."""

    def key(name: str) -> str:
        return label_key(name.strip("[]{}()'\" "))

    rows_of = dict(zip(map(key, names), counts.tolist(), strict=True))
    rows_of |= dict.fromkeys(map(key, known), np.inf)
    joined = {}
    for index, name in enumerate(names):
        if is_half(name):
            continue
        for separator in (SEPARATOR, *WEAK_SEPARATORS):
            if len(parts := set(map(key, separator.split(name))) - {""}) < 2:
                continue
            fewest = min(rows_of.get(part, 0) for part in parts)
            if fewest and (separator is SEPARATOR or counts[index] <= RARE * fewest):
                joined[index] = (
                    f"the label {quoted(name)} joins several classes; if texts have several "
                    "labels, set data.target: labels, and if it is one class, write it with `_`"
                )
    return joined


def _missing(names: list[str]) -> dict[int, str]:
    """What spreadsheets, databases and data frames write in place of an empty cell."""
    words = [name for name in names if not NUMBER.fullmatch(name)]
    among_numbers = len(names) - len(words) >= 2 and len(words) <= 2
    return {
        index: f"no label, only {quoted(name)}"
        for index, name in enumerate(names)
        if MISSING.fullmatch(name) or (among_numbers and MISSING_NUMBER.fullmatch(name))
    }


def is_half(name: str) -> bool:
    """Such as 3,5, with a decimal comma."""
    return bool(NUMBER.fullmatch(name)) and name.endswith(",5")
