"""Figures as tables of text. The terminal and the web pages show the same ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

Figures = dict[str, Any]  # as in metrics.json
RATES = ("precision", "recall", "f_score")
MOST_ROWS = 40
MOST_CONFUSED = 12  # classes that a confusion matrix has room for


@dataclass(frozen=True)
class Table:
    title: str
    headings: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)
    text_columns: Sequence[int] = (0,)  # the others hold numbers
    bars: Sequence[float] = ()  # for each row, a signed size that a page draws behind it


def number(value: float | None, form: str = ".3f") -> str:
    return "-" if value is None else format(value, form)


def percent(value: float | None, interval: list[float] | None = None) -> str:
    return number(value, ".1%") + (" ({:.1%}-{:.1%})".format(*interval) if interval else "")


def p_value(p: float | None) -> str:
    return "<0.0001" if p is not None and p < 1e-4 else number(p, ".4f")


def accuracy_interval(figures: Figures) -> list[float] | None:
    return figures.get("intervals", {}).get("accuracy")


def interval_note(figures: Figures) -> list[str]:
    if not (found := figures.get("intervals")):
        return []
    column, units = found["resampled"], found["units"]
    unit = f"groups ({column})" if column else "different rows"
    if not found.get("accuracy"):
        return [f"No intervals, with only {units:,} {unit}."]
    caution = " With so few, they are rough." if units < 20 else ""
    return [f"In brackets: 95% intervals, from resampling {units:,} {unit}.{caution}"]


def baseline_note(figures: Figures, rows: str) -> Iterator[str]:
    """Say so if the model has not shown that it beats the majority baseline."""
    baseline, interval = figures["majority_baseline"], accuracy_interval(figures)
    if baseline == 1:  # rows of one class, on which no model could
        return
    doubtful = interval and interval[0] <= baseline
    if (no_better := figures["accuracy"] <= baseline) or doubtful:
        verdict = "no better" if no_better else "not clearly better"
        yield f"On {rows}, the model is {verdict} than always answering the largest class."


def overview(figures: Figures) -> Table:
    rows = [
        ["rows", f"{figures['rows']:,}"],
        ["accuracy", percent(figures["accuracy"], accuracy_interval(figures))],
        ["majority baseline", percent(figures["majority_baseline"])],
        ["log loss", number(figures["log_loss"], ".4f")],
        ["ROC area", number(figures["roc_area"], ".4f")],
        ["PR area", number(figures["pr_area"], ".4f")],
        ["calibration error", number(figures["calibration_error"], ".4f")],
    ]
    return Table("Overall", [], rows, list(baseline_note(figures, "these rows")))


def confusion(figures: Figures) -> Table:
    names, counts = list(figures["per_class"]), figures["confusion"]
    if len(names) <= MOST_CONFUSED:
        rows = [[name, *(f"{n:,}" for n in row)] for name, row in zip(names, counts, strict=True)]
        return Table("Confusion matrix", ["truth ↓  predicted →", *names], rows)
    rows = [[c["gold"], c["label"], f"{c['rows']:,}"] for c in figures["commonest_confusions"]]
    return Table("Commonest confusions", ["truth", "predicted", "rows"], rows, text_columns=(0, 1))


def by_class(figures: Figures) -> Table:
    found = figures.get("intervals", {})

    def cells(rates: Figures, intervals: Figures) -> list[str]:
        return [percent(rates[key], intervals.get(key)) for key in RATES]

    shown, notes = most_errors(figures["per_class"], "recall")
    rows = [
        [name, f"{rates['rows']:,}", *cells(rates, found.get("per_class", {}).get(name, {}))]
        for name, rates in shown
    ]
    rows += [[f"{m} mean", "", *cells(figures[m], found.get(m, {}))] for m in ("macro", "micro")]
    headings = ["class", "rows", "precision", "recall", f"F{figures['beta']:g}"]
    return Table("By class", headings, rows, notes + interval_note(figures))


def most_errors(
    parts: dict[str, Figures], rate: str
) -> tuple[list[tuple[str, Figures]], list[str]]:
    """The classes or slices that a table has room for, and a note if that is not all."""
    if len(parts) <= MOST_ROWS:
        return list(parts.items()), []
    worst = sorted(parts.items(), key=lambda item: item[1]["rows"] * ((item[1][rate] or 0) - 1))
    return worst[:MOST_ROWS], [
        f"The {MOST_ROWS} of {len(parts):,} with most errors; the JSON has all."
    ]


def by_slice(name: str, slices: dict[str, Figures]) -> Table:
    shown, notes = most_errors(slices, "accuracy")
    rows = [
        [
            value or "(empty)",
            f"{figures['rows']:,}",
            percent(figures["accuracy"], figures.get("interval")),
            percent(figures["majority_baseline"]),
            number(figures["log_loss"]),
            number(figures["calibration_error"]),
        ]
        for value, figures in shown
    ]
    headings = [name, "rows", "accuracy", "majority", "log loss", "calib. error"]
    return Table(f"By {name}", headings, rows, notes)


def comparison(figures: Figures) -> Table:
    other = figures["against"]
    lead, p = f"{100 * other['difference']:+.2f} points", other["p"]
    if other["interval"]:
        lead += " ({:+.2f} to {:+.2f})".format(*(100 * end for end in other["interval"]))
    rows = [
        ["this model", percent(figures["accuracy"]), f"{other['only_ours_right']:,}"],
        ["the other", percent(other["accuracy"]), f"{other['only_theirs_right']:,}"],
    ]
    if not other["difference"]:
        verdict = "They are right equally often."
    else:
        chance = "p < 0.0001" if p < 1e-4 else f"p = {p:.4f}"
        verdict = f"Difference: {lead}. Paired permutation test, two-sided: {chance}."
    return Table(f"Against {other['name']}", ["", "accuracy", "right alone"], rows, [verdict])


def probability_heading(classes: Sequence[Any]) -> str:
    return f"P({classes[1]})" if len(classes) == 2 else "probability"


def test_rows(predictions: list[Figures], classes: Sequence[Any]) -> Table:
    rows = [
        [p["id"], number(p["probability"]), str(p["label"]), str(p["gold"]), verdict]
        for p in predictions
        for verdict in ["right" if p["label"] == p["gold"] else "wrong"]
    ]
    return Table("", ["test text", probability_heading(classes), "predicted", "truth", ""], rows)


def splits(metrics: Figures) -> Table:
    keys = {"majority_baseline": "majority baseline"}
    keys |= {"rule_accuracy": "rule baseline"} if "rule_accuracy" in metrics["train"] else {}
    blocks = {name: metrics[name] for name in ("train", "validation", "test") if metrics[name]}
    rows = [
        [
            name,
            f"{block['rows']:,}",
            percent(
                block["accuracy"], None if "predictions" in block else accuracy_interval(block)
            ),
            *(percent(block[key]) for key in keys),
        ]
        for name, block in blocks.items()
    ]
    # A test set with "predictions" is so small that it is listed row by row, and not judged.
    name, fairest = [item for item in blocks.items() if "predictions" not in item[1]][-1]
    notes = [*interval_note(fairest), *baseline_note(fairest, f"the {name} rows")]
    return Table("", ["", "rows", "accuracy", *keys.values()], rows, notes)


def path(metrics: Figures) -> Table:
    rows = [
        [
            f"{point['alpha']:g}",
            number(point["log_loss"], ".4f"),
            percent(point["accuracy"]),
            number(point.get("nonzero_weights"), ","),
            "chosen" if point["alpha"] == metrics["alpha"] else "",
        ]
        for point in metrics["path"]
    ]
    headings = ["α", "validation log loss", "accuracy", "nonzero weights", ""]
    return Table("Regularisation path", headings, rows, text_columns=())


def estimates(metrics: Figures) -> list[Table]:
    """One for each class but the reference."""
    if not (found := metrics["estimates"]):
        return []
    tables = []
    for label, features in list(found["contrasts"].items())[:MOST_CONFUSED]:
        tested = any(row["p"] is not None for row in features.values())
        headings = ["feature", "weight", "odds ratio"]
        headings += ["std. error", "z", "p", "95% interval"] * tested
        rows = [[name, *estimate_cells(row)][: len(headings)] for name, row in features.items()]
        bars = [0, *(row["weight"] for row in list(features.values())[1:])]
        title = f"Estimates: {label} against {found['reference']}"
        tables.append(Table(title, headings, rows, bars=() if tested else bars))

    notes, weights = tables[-1].notes, list(metrics["coefficients"].values())[1:]
    if dropped := sum(not (any(w.values()) if isinstance(w, dict) else w) for w in weights):
        notes.append(f"{dropped} of {len(weights)} features have a weight of exactly zero.")
    if "log_likelihood" in found:
        fit = "Log-likelihood {log_likelihood:.6f} (null {null_log_likelihood:.6f})"
        notes.append(f"{fit.format(**found)}; pseudo-R² {found['pseudo_r2']:.6f}.")
    if test := found.get("likelihood_ratio"):
        result = "χ²({degrees_of_freedom}) = {statistic:.3f}, p = {p:.4g}".format(**test)
        notes.append(f"Likelihood-ratio test: {result}.")
    if metrics["temperature"]:
        notes.append("These are the weights before the temperature multiplies them.")
    if (left_out := len(found["contrasts"]) - len(tables)) > 0:
        notes.append(f"metrics.json has the estimates of {left_out:,} more classes.")
    notes += found["notes"]
    return tables


def estimate_cells(row: Figures) -> list[str]:
    return [
        f"{row['weight']:.6f}" if row["weight"] else "0",
        number(row["odds_ratio"], ".4g"),
        number(row["standard_error"], ".4g"),
        number(row["z"], ".2f"),
        p_value(row["p"]),
        "{:.3f} to {:.3f}".format(*row["interval"]) if row["interval"] else "-",
    ]


def words(title: str, found: Sequence[tuple[str, int, float]], share: str = "share") -> Table:
    rows = [[word, f"{count:,}", f"{value:+.3f}"] for word, count, value in found]
    return Table(title, ["word", "times", share], rows, bars=[word[2] for word in found])


def words_by_class(top: dict[str, Any]) -> list[Table]:
    return [words(f"For {name}", found, "mean share") for name, found in top.items() if found]
