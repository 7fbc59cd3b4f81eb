"""What training prints when it ends."""

import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING

from torchmedieval.reports import tables
from torchmedieval.reports.terminal import Terminal

if TYPE_CHECKING:
    from torchmedieval.training.run import Run

STOPS = {
    "optimum": "Stopped after {epoch:,} steps, at the optimum: the gradient is zero.",
    "separation": "Stopped after {epoch:,} steps, as the loss is flat; it has no minimum.",
    "max_steps": "Stopped after {epoch:,} steps (optimizer.max_steps), short of the optimum.",
    "epochs": "Stopped after {epoch:,} epochs (optimizer.epochs).",
    "patience": (
        "Stopped after {epoch:,} epochs, as validation no longer improved; the best is kept."
    ),
}


def print_summary(run: "Run") -> None:
    terminal, metrics = Terminal(), run.metrics
    for line in opening(run):
        terminal.say(line)
    for table in tables.estimates(metrics):
        terminal.show(table)
    if metrics["path"]:
        terminal.show(tables.path(metrics))
    for table in results(run):
        terminal.show(table)
    terminal.say()
    for line in remarks(run):
        terminal.say(line)
    terminal.say(f"Saved to {run.folder}")
    terminal.say(f"Read the report in a browser: {run.folder / 'report.html'}")
    logs = run.folder.parent if run.folder.parent.name == "runs" else run.folder
    terminal.say(f"See the curves with: tensorboard --logdir {shlex.quote(str(logs))}")


def opening(run: "Run") -> Iterator[str]:
    classes = [str(label) for label in run.trained.classes]
    if run.config.data.note:
        yield run.config.data.note.strip()
    if len(classes) == 2:
        yield f"Positive class: {classes[1]} (against {classes[0]}). Positive weights speak for it."
    else:
        more = len(classes) - tables.MOST_ROWS
        yield f"Classes: {', '.join(classes[: tables.MOST_ROWS])}" + f" and {more:,} more" * (
            more > 0
        )


def results(run: "Run") -> Iterator[tables.Table]:
    table, classes = tables.splits(run.metrics), run.metrics["classes"]
    if run.config.rule:
        table.notes.append(f"The rule: {classes[1]} if {run.config.rule}")
    if folds := run.config.data.folds:
        table.notes.append(
            f"Validation is over {folds} folds: each row by a model that never saw it."
        )
    if chosen := run.metrics["chosen_on_validation"]:
        table.notes.append(
            f"The validation rows also chose the {' and the '.join(chosen)}, so their figures "
            "are a little optimistic; data.test gives fair ones."
        )
    yield table
    if predictions := (run.metrics["test"] or {}).get("predictions"):
        yield tables.test_rows(predictions, classes)


def remarks(run: "Run") -> Iterator[str]:
    metrics, chosen = run.metrics, run.metrics["chosen_on_validation"]
    yield STOPS[metrics["stopped"]["reason"]].format(**metrics["stopped"])
    if metrics["refit"]:
        yield "After validation, the saved model was trained again on every row (data.refit)."
    if "temperature" in chosen:
        formula = "{scale:.3f}·(words/40)^{power:.3f}, which stops changing at {longest:,.0f} words"
        yield f"Calibrated: logits are multiplied by {formula.format(**metrics['temperature'])}."
    if "threshold" in chosen:
        positive = str(metrics["classes"][1])
        rates = metrics["validation"]["per_class"][positive]
        yield (
            f"Threshold: {positive} if P > {metrics['threshold']:.4g}, for a validation precision "
            f"of {rates['precision']:.1%} and recall of {rates['recall']:.1%}."
        )
    for name in metrics["separating_features"]:
        yield (
            f"{name} separates the classes, so its weight grows for as long as training runs. "
            "--penalty.kind l2 keeps it finite."
        )
    if metrics["separated"] and not metrics["separating_features"]:
        yield (
            "A combination of features separates the classes, so their weights grow for as long "
            "as training runs. --penalty.kind l2 keeps them finite."
        )
    yield from metrics["notices"]
