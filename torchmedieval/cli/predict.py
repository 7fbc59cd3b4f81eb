"""Classify texts. With two classes, the probability and the logit are the positive class's."""

import argparse
import sys
from itertools import chain
from typing import TYPE_CHECKING

from torchmedieval.cli.inputs import SetAside, add_input_arguments, add_model_argument, read_inputs

if TYPE_CHECKING:
    import pyarrow as pa


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_argument(parser)
    add_input_arguments(parser, typed_text=True)
    parser.add_argument("--format", choices=["table", "jsonl", "csv"], default="table")
    parser.add_argument(
        "--passages",
        action="store_true",
        help="a row for each passage of about 100 words, with its character offsets",
    )


def run(options: argparse.Namespace) -> int:
    from torchmedieval.inference.storage import load_model
    from torchmedieval.reports.rows import (
        OutputColumns,
        passage_columns,
        prediction_columns,
        write_rows,
    )
    from torchmedieval.system.parallel import ordered_map

    trained, set_aside = load_model(options.model), SetAside()

    def rows(table: "pa.Table") -> OutputColumns:
        if options.passages:
            return passage_columns(trained, table, quote=options.format == "table")
        return {"id": table["id"].to_pylist(), **prediction_columns(trained, trained.score(table))}

    tables = read_inputs(options, trained.featuriser, set_aside, trained.text_column)
    tables = chain.from_iterable(map(trained.batches, tables))
    if (first := next(tables, None)) is None:
        print("torchmedieval: the input has no records", file=sys.stderr)
    else:
        write_rows(ordered_map(rows, chain([first], tables)), options.format, sys.stdout)
    return set_aside.status
