"""Count a config's named features in texts, and write them as a CSV table like the post's."""

import argparse
from pathlib import Path

from torchmedieval.cli.inputs import SetAside, add_input_arguments, input_columns
from torchmedieval.errors import InputError

ROWS_AT_A_TIME = 10_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", required=True, help="a YAML file or a bundled name, such as l2")
    add_input_arguments(parser)
    parser.add_argument("--out", required=True, type=Path, metavar="FILE", help="a new CSV file")
    parser.add_argument("--min-words", type=int, default=0, metavar="N", help="skip shorter texts")
    parser.add_argument(
        "--sample", type=int, metavar="N", help="keep N texts at random, and leave out their ids"
    )


def run(options: argparse.Namespace) -> int:
    from torchmedieval.config.loading import load_config

    config = load_config(options.config)
    if options.out.exists():
        raise InputError(f"{options.out}: already exists; remove it or name another file")
    if options.out.suffix.lower() in (".tsv", ".xlsx", ".jsonl", ".json", ".parquet", ".gz"):
        raise InputError(f"{options.out}: the table is written as CSV, so name it .csv")

    import numpy as np

    from torchmedieval.config.settings import LENGTH_COLUMN
    from torchmedieval.datasets.count_table import count_table
    from torchmedieval.reports.rows import write_rows
    from torchmedieval.system.writing import whole_file

    set_aside = SetAside()
    options.text_column = options.text_column or (
        config.data.text if config.data.text.isdecimal() else None
    )
    options.lines |= config.data.lines
    table = count_table(options.paths, input_columns(options, config.data.text), config, set_aside)
    rows = np.flatnonzero(table[LENGTH_COLUMN].to_numpy() >= options.min_words)
    if options.sample is not None:
        rows = np.sort(
            np.random.default_rng(config.seed).permutation(rows)[: max(options.sample, 0)]
        )
        table = table.drop_columns("id")
    if len(rows) == 0:
        raise InputError("no text is left to write: see --min-words and --sample")
    batches = (batch.to_pydict() for batch in table.take(rows).to_batches(ROWS_AT_A_TIME))
    with whole_file(options.out) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        write_rows(batches, "csv", file)
    return set_aside.status
