"""Rows of results, streamed as JSON lines, CSV or an aligned table.

Cells are formatted a column at a time: a Python call for each would take longer than the scoring.
"""

from collections.abc import Iterable
from typing import Any, TextIO

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from torchmedieval.inference.passages import cut, score_passages
from torchmedieval.inference.trained import Scores, TrainedModel
from torchmedieval.reports.safe import (
    FORMULA,
    UNSAFE_IN_RUNNING_TEXT,
    spreadsheet_text,
    terminal_texts,
)

OutputColumns = dict[str, list[Any]]  # one batch of rows
WIDEST_CELL = 60
QUOTED = 40  # characters


def prediction_columns(
    trained: TrainedModel, scores: Scores, top_labels: int | None = None
) -> OutputColumns:
    """With two classes, the probability and logit are the positive one's; else the winner's."""
    rows, predicted = np.arange(len(scores.logits)), trained.decide(scores)
    probabilities, binary = scores.probabilities, trained.n_logits == 1
    columns = {
        "label": trained.classes[predicted].tolist(),
        "probability": probabilities[rows, 1 if binary else predicted].tolist(),
        "logit": scores.logits[rows, 0 if binary else predicted].tolist(),
    }
    if not binary:
        columns["probabilities"] = likeliest(trained.classes, probabilities, top_labels)
    for row in np.flatnonzero(scores.blank):
        columns["label"][row] = None
    return columns


def likeliest(classes: np.ndarray, chances: np.ndarray, most: int | None) -> list[dict[str, float]]:
    """For each row, every class's probability; or those of the likeliest few, in order."""
    names = np.array([str(label) for label in classes], object)
    if most is None or most >= len(names):
        return [dict(zip(names.tolist(), row, strict=True)) for row in chances.tolist()]
    top = np.argpartition(-chances, most - 1, axis=1)[:, :most]
    top = np.take_along_axis(top, np.argsort(-np.take_along_axis(chances, top, 1), stable=True), 1)
    values = np.take_along_axis(chances, top, 1).tolist()
    return [dict(zip(*pair, strict=True)) for pair in zip(names[top].tolist(), values, strict=True)]


def passage_columns(trained: TrainedModel, table: pa.Table, quote: bool) -> OutputColumns:
    """Each passage is scored as a text of its own. With `quote`, its row shows how it begins."""
    passages, places = cut(table)
    columns = {
        "id": passages["id"].to_pylist(),
        "start": places[:, 0].tolist(),
        "end": places[:, 1].tolist(),
        **prediction_columns(trained, score_passages(trained, passages)),
    }
    if quote:
        starts = pc.utf8_slice_codeunits(passages["text"], 0, 2 * QUOTED).to_pylist()
        columns["begins"] = [" ".join(start.split())[:QUOTED] for start in starts]
    return columns


def json_lines(columns: OutputColumns) -> bytes:
    keys = (orjson.dumps(name).replace(b"%", b"%%") for name in columns)
    layout = b"{" + b",".join(key + b":%b" for key in keys) + b"}\n"
    return b"".join(map(layout.__mod__, zip(*map(_json_cells, columns.values()), strict=True)))


def _json_cells(values: list[Any]) -> list[bytes]:
    if not values or isinstance(values[0], dict):  # copied, as each holds on to 4 KB of room
        return [memoryview(orjson.dumps(value)).tobytes() for value in values]
    return orjson.dumps(values, option=orjson.OPT_INDENT_2)[4:-2].split(b",\n  ")  # one on a line


def write_rows(batches: Iterable[OutputColumns], form: str, file: TextIO) -> None:
    {"jsonl": _write_jsonl, "csv": _write_csv, "table": _write_table}[form](batches, file)


def _write_jsonl(batches: Iterable[OutputColumns], file: TextIO) -> None:
    for columns in batches:
        text = json_lines(columns).decode()
        if not text.isascii():  # JSON leaves some characters as they are that a terminal obeys
            text = UNSAFE_IN_RUNNING_TEXT.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
        file.write(text)


def _write_csv(batches: Iterable[OutputColumns], file: TextIO) -> None:
    for index, columns in enumerate(batches):
        if by_class := columns.pop("probabilities", None):
            columns |= {f"P({name})": [row[name] for row in by_class] for name in by_class[0]}
        if index == 0:
            file.write(",".join(_csv_cells(list(columns))) + "\n")
        rows = zip(*map(_csv_cells, columns.values()), strict=True)
        file.write("\n".join([*map(",".join, rows), ""]))


def _csv_cells(values: list[Any]) -> list[str]:
    kinds = set(map(type, values))
    if kinds == {float}:  # orjson is faster than `repr`, and differs only where that has exponents
        cells, sizes = orjson.dumps(values).decode()[1:-1].split(","), np.abs(values)
        for row in np.flatnonzero(~((sizes >= 1e-4) & (sizes < 1e16))).tolist():
            cells[row] = repr(values[row])
        return cells
    cells = terminal_texts(["" if value is None else str(value) for value in values])
    if str in kinds and any(map(FORMULA.match, set(cells))):
        cells = list(map(spreadsheet_text, cells))
    if _needs_quotes("".join(cells)):
        cells = ['"' + c.replace('"', '""') + '"' if _needs_quotes(c) else c for c in cells]
    return cells


def _needs_quotes(text: str) -> bool:
    return "," in text or '"' in text


def _write_table(batches: Iterable[OutputColumns], file: TextIO) -> None:
    layout = ""
    for columns in batches:
        columns.pop("probabilities", None)
        cells = list(map(_table_cells, columns.values()))
        if not layout and cells[0]:  # the first batch sets the widths, so that rows can stream
            for (name, values), texts in zip(columns.items(), cells, strict=True):
                width = min(max(len(name), *map(len, texts)), WIDEST_CELL)
                layout += f"%{'' if isinstance(values[0], int | float) else '-'}{width}s  "
            layout = layout.rstrip() + "\n"
            file.write(layout % tuple(terminal_texts(list(columns))))
        file.write("".join(map(layout.__mod__, zip(*cells, strict=True))))


def _table_cells(values: list[Any]) -> list[str]:
    return terminal_texts(
        [f"{v:.3f}" if isinstance(v, float) else "-" if v is None else str(v) for v in values]
    )
