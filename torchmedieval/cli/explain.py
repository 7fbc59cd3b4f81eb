"""Show each word's share of one text's verdict; or, of many texts, the words that weigh most."""

import argparse
from itertools import chain, islice
from pathlib import Path

from torchmedieval.cli.inputs import SetAside, add_input_arguments, add_model_argument, read_inputs
from torchmedieval.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_argument(parser)
    add_input_arguments(parser, typed_text=True)
    parser.add_argument("--html", type=Path, metavar="FILE", help="also write it as a web page")


def run(options: argparse.Namespace) -> int:
    from torchmedieval.explanation.shares import check_explainable
    from torchmedieval.explanation.text import explain
    from torchmedieval.explanation.top_words import top_words
    from torchmedieval.inference.storage import load_model
    from torchmedieval.reports import explained
    from torchmedieval.reports.pages import save_page

    trained, set_aside = load_model(options.model), SetAside()
    check_explainable(trained)
    tables = filter(len, read_inputs(options, trained.featuriser, set_aside, trained.text_column))
    first = list(islice(tables, 2))
    if sum(map(len, first)) == 1:
        explanation, name = explain(trained, first[0]), first[0]["id"][0].as_py()
        if options.html:
            save_page(explained.explanation_page(explanation, name), options.html)
        explained.print_explanation(explanation, name)
    elif first and "text" not in first[0].column_names:
        raise InputError("these rows have no texts; report.html has the model's estimates")
    else:
        top, n_texts = top_words(trained, chain(first, tables))
        if options.html:
            save_page([explained.top_words_page(top, n_texts).encode()], options.html)
        explained.print_top_words(top, n_texts)
    return set_aside.status
