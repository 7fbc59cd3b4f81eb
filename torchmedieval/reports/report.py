"""report.html: one run on one page."""

from base64 import b64encode
from collections.abc import Iterator
from typing import Any

import numpy as np

from torchmedieval.config.loading import dump_config
from torchmedieval.datasets.rows import LabelledRows
from torchmedieval.evaluation.metrics import Predictions, surest_mistakes
from torchmedieval.explanation.top_words import top_words
from torchmedieval.reports import plots, summary, tables
from torchmedieval.reports.history import History, sample
from torchmedieval.reports.pages import render
from torchmedieval.training.run import Run

MOST_POINTS = 600


def report_page(
    run: Run, split: str, predictions: Predictions, train: LabelledRows, history: History
) -> str:
    """`split` names the rows that the page judges the model by."""
    trained, metrics, rows = run.trained, run.metrics, sample(train)
    has_words = trained.is_explainable and trained.featuriser.ngrams is not None
    top: dict[str, Any] = {}
    n_texts = 0
    if has_words and len(trained.classes) <= tables.MOST_ROWS:
        top, n_texts = top_words(trained, rows.batches())
    figures = metrics[split]
    many = len(trained.classes) > tables.MOST_CONFUSED
    return render(
        "report.html",
        title=run.folder.resolve().name,
        opening=list(summary.opening(run)),
        remarks=list(summary.remarks(run)),
        split=split,
        figures=figures,
        results=list(summary.results(run)),
        details=[tables.by_class(figures), *([tables.confusion(figures)] if many else [])],
        plots=[
            {
                "title": title,
                "caption": caption,
                "svg": b64encode(plots.saved(axes, "svg")).decode(),
            }
            for title, caption, axes in draw(run, split, rows, history)
        ],
        path=tables.path(metrics),
        estimates=tables.estimates(metrics),
        top_words=tables.words_by_class(top),
        n_texts=n_texts,
        mistakes=surest_mistakes(predictions),
        probability=tables.probability_heading(metrics["classes"]),
        config=dump_config(run.config),
    )


def draw(
    run: Run, split: str, rows: LabelledRows, history: History
) -> Iterator[tuple[str, str, Any]]:
    trained, metrics, figures = run.trained, run.metrics, run.metrics[split]
    featuriser, n_classes = trained.featuriser, len(trained.classes)
    has_few_features = (
        len(featuriser.names) == trained.weights.n_dense <= 2 and not featuriser.ngrams
    )
    if has_few_features and n_classes <= len(plots.COLOURS):
        rows = rows[:: -(-len(rows) // MOST_POINTS)]
        x, n_words = featuriser.transform(rows.table())
        axes = plots.fitted(trained, np.asarray(x), rows.y, float(np.median(n_words)))
        caption = "Over training rows; a larger mark stands for several equal ones."
        if trained.weights.n_dense == 2 and "symlog" in (axes.get_xscale(), axes.get_yscale()):
            caption += " A straight line bends on a logarithmic axis."
        yield (
            "The fitted sigmoid" if trained.weights.n_dense == 1 else "The decision boundary",
            caption,
            axes,
        )
    yield (
        "Learning curve",
        f"The loss after each {history.unit}, without the penalty and before any calibration.",
        plots.learning_curve(history.epochs, history.scalars, history.unit),
    )
    if n_classes <= tables.MOST_CONFUSED:
        caption = f"On the {split} rows. A cell's shade is its share of its true class."
        yield "Confusion matrix", caption, plots.confusion(figures)
    yield (
        "Calibration",
        "Honest probabilities lie on the dotted line. A larger mark stands for more rows.",
        plots.calibration(figures, tables.probability_heading(metrics["classes"])),
    )
    if path := metrics["path"]:
        caption = "The dotted line marks the chosen α."
        yield "Loss along the path", caption, plots.path_loss(path, metrics["alpha"])
        if n_classes == 2 and len(path[0].get("coefficients", ())) > 1:
            yield "Weights along the path", caption, plots.path_weights(path, metrics["alpha"])
