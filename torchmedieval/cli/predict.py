"""Give each text its class, its labels or its value. With two classes, the probability and the
logit are the positive class's."""

import argparse
import sys
from itertools import chain

from torchmedieval.cli import inputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_model_argument(parser)
    inputs.add_input_arguments(parser, typed_text=True)
    parser.add_argument("--format", choices=["table", "jsonl", "csv"], default="table")
    parser.add_argument(
        "--passages",
        action="store_true",
        help="a row for each passage of about 100 words, with its character offsets and its page",
    )
    parser.add_argument("--with-text", action="store_true", help="add the text, as it was read")
    inputs.add_top_labels_argument(parser)


def run(options: argparse.Namespace) -> int:
    from torchmedieval.inference.spanish import variety_model_for
    from torchmedieval.inference.storage import load_model
    from torchmedieval.reports.predicted import PredictedRows
    from torchmedieval.reports.rows import write_rows

    trained, set_aside = load_model(options.model), inputs.SetAside()
    rows = PredictedRows(
        trained,
        variety_model_for(options.model),
        options.format,
        options.passages,
        options.with_text,
        options.top_labels,
    )
    tables = inputs.read_inputs(
        options, trained.featuriser, set_aside, trained.text_column, page_starts=options.passages
    )
    if (first := next(tables, None)) is None:
        print("torchmedieval: the input has no records", file=sys.stderr)
    else:
        write_rows(rows.of(chain([first], tables)), options.format, sys.stdout)
    return set_aside.status
