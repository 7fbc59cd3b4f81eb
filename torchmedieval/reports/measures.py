"""How each target's figures are named and written, in every table, tile and plot."""

from dataclasses import dataclass
from math import floor, log10
from typing import Any

Figures = dict[str, Any]  # as in metrics.json


@dataclass(frozen=True)
class Measure:
    key: str
    name: str
    form: str | None  # None: in the label's own unit
    meaning: str = ""  # one that has a meaning gets a tile in the report

    def text(self, value: float | None) -> str:
        if value is None:
            return "-"
        return amount(value) if self.form is None else format(value, self.form)

    def interval(self, figures: Figures) -> list[float] | None:
        return figures.get("intervals", {}).get(self.key)

    def cell(self, figures: Figures, interval: list[float] | None = None) -> str:
        ends = f" ({self.text(interval[0])}-{self.text(interval[1])})" if interval else ""
        return self.text(figures[self.key]) + ends


LOG_LOSS = Measure("log_loss", "log loss", ".4f")
# The first is the main figure.
MEASURES = {
    "class": [
        Measure("accuracy", "accuracy", ".1%", "the share of right answers"),
        Measure("majority_baseline", "majority baseline", ".1%", "always the largest class"),
        Measure("log_loss", "log loss", ".4f", "0 is perfect"),
        Measure("roc_area", "ROC area", ".4f", "0.5 is chance"),
        Measure("pr_area", "PR area", ".4f", "1 is perfect"),
        Measure("calibration_error", "calibration error", ".4f", "0 is perfect"),
    ],
    "labels": [
        Measure("micro_f1", "micro F1", ".1%", "every decision counts alike"),
        Measure("macro_f1", "macro F1", ".1%", "every label counts alike"),
        Measure("mean_average_precision", "mean avg. precision", ".1%", "over all thresholds"),
        Measure("chance_average_precision", "chance level", ".1%", "of avg. precision"),
        Measure("exact_match", "exact match", ".1%", "rows with every label right"),
        Measure("roc_area", "ROC area", ".4f", "0.5 is chance"),
        LOG_LOSS,
    ],
    "number": [
        Measure("mean_absolute_error", "mean error", None, "the distance from the label"),
        Measure("median_baseline", "median baseline", None, "always the median label"),
        Measure("median_absolute_error", "median error", None, "half the rows do better"),
        Measure("root_mean_squared_error", "RMS error", None),
        Measure("bias", "bias", None),
        Measure("spearman", "Spearman's ρ", ".3f", "0 is chance, 1 is perfect"),
        Measure("coverage", "90% coverage", ".1%", "intervals that hold the label"),
        Measure("mean_width", "interval width", None, "the mean, at 90%"),
        LOG_LOSS,
    ],
}
IN_BRIEF = {"accuracy", "majority_baseline", "micro_f1", "macro_f1", "mean_average_precision"}
IN_BRIEF |= {"mean_absolute_error", "median_baseline", "spearman", "coverage", "mean_width"}


def amount(value: float, digits: int = 3) -> str:
    """At least so many significant digits, and all of the whole part, as a year needs."""
    if not 1e-6 <= abs(value) < 1e15:
        return f"{value:.{digits}g}"
    return f"{value:.{max(digits - 1 - floor(log10(abs(value))), 0)}f}"


def main_measure(figures: Figures) -> Measure:
    return MEASURES[figures["target"]][0]


def lead_over_baseline(figures: Figures) -> tuple[float, float | None, str] | None:
    """How far the model is ahead, how far at the least, and of what."""
    interval = main_measure(figures).interval(figures)
    if figures["target"] == "class" and (baseline := figures["majority_baseline"]) < 1:
        least = interval[0] - baseline if interval else None
        return figures["accuracy"] - baseline, least, "always answering the largest class"
    if figures["target"] == "number" and (baseline := figures["median_baseline"]) > 0:
        least = baseline - interval[1] if interval else None
        return baseline - figures["mean_absolute_error"], least, "always answering the median"
    return None


def probability_heading(figures: Figures) -> str:
    return f"P({figures['positive']})" if figures.get("positive") else "probability"


def detail_heading(figures: Figures) -> str:
    headings = {"class": probability_heading(figures), "number": "90% interval"}
    return headings.get(figures["target"], "")


def answer(row: Figures, kind: str) -> tuple[str, str, str]:
    """A listed row's truth, its prediction, and the detail that `detail_heading` names."""
    gold = row["gold"]
    if kind == "class":
        if row["label"] is None:
            return str(gold), "(none)", ""
        return str(gold), str(row["label"]), f"{row['probability']:.3f}"
    if kind == "labels":
        truth, said = (", ".join(map(str, names)) or "(none)" for names in (gold, row["labels"]))
        return truth, said, ""
    ends = gold if isinstance(gold, list) else [gold]
    truth = "–".join("" if end is None else f"{end:.12g}" for end in ends)
    return truth, amount(row["value"]), f"{amount(row['low'])} to {amount(row['high'])}"


def mistakes(rows: list[Figures], figures: Figures) -> tuple[str, list[Figures]]:
    """A title, and each row in words."""
    kind, heading = figures["target"], detail_heading(figures)
    worded = [
        {**row, "gold": truth, "label": said, "detail": f", {heading} = {detail}" * bool(detail)}
        for row in rows
        for truth, said, detail in [answer(row, kind)]
    ]
    return "Largest errors" if kind == "number" else "Surest mistakes", worded
