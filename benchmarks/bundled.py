"""The figures of the model cards in docs/models.md.

torchmedieval corpus
python -m benchmarks.bundled corpus
"""

import argparse
import re
import unicodedata
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

import torchmedieval
from torchmedieval.corpus.manifest import years
from torchmedieval.evaluation.rates import calibration, calibration_error
from torchmedieval.inference.storage import BUNDLED

LENGTHS = {"under 10": 10, "10-39": 40, "40-99": 100, "100 or more": np.inf}  # in words
WHOLE_TEXT_WORDS = 500
DATED_BY = {"year": "composed", "copy-year": "copied"}
EDITS: dict[str, Callable[[str], str]] = {
    "upper case": str.upper,
    "no accents": lambda text: re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text)),
    "no punctuation": lambda text: re.sub(r"[.,;:¿?¡!¶]", " ", text),
    "brackets": lambda text: text.replace("que", "q<ue>"),
    "a year added": lambda text: f"{text} Madrid, 1987.",
}


def read(corpus: Path, *names: str) -> pd.DataFrame:
    files = [pd.read_json(corpus / f"{name}.jsonl.gz", lines=True, dtype=False) for name in names]
    rows = pd.concat(files, ignore_index=True)
    return rows.assign(words=rows.text.str.split().str.len())


def ranges(spans: pd.Series) -> np.ndarray:
    """[rows, 2], with NaN for a row without a date."""
    return np.array([years(span) if isinstance(span, str) else (np.nan,) * 2 for span in spans])


def joined(rows: pd.DataFrame, *by: str) -> pd.DataFrame:
    """One row for all the passages of a work, or of one of its witnesses."""
    others = dict.fromkeys(rows.columns.difference(by), "first")
    return rows.groupby(list(by)).agg(others | {"text": " ".join, "words": "sum"})


def show(title: str, table: pd.DataFrame) -> None:
    print(f"\n{title}\n{table.to_string(float_format='{:.3f}'.format)}")


def classified(name: str, rows: pd.DataFrame, column: str) -> pd.DataFrame:
    model = torchmedieval.load(name)
    rows = rows.assign(predicted=model.predict(rows.text))
    stated = model.predict_proba(rows.text).max(axis=1)
    return rows.assign(right=rows.predicted == rows[column], stated=stated)


def accuracies(slices: dict[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.DataFrame.from_dict(
        {
            name: (len(r), r.right.mean(), calibration_error(calibration(r.stated, r.right)))
            for name, r in slices.items()
        },
        orient="index",
        columns=["texts", "accuracy", "calibration error"],
    )


def by_length(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    lengths = pd.cut(rows.words, [0, *LENGTHS.values()], right=False, labels=list(LENGTHS))
    return {"all": rows} | dict(list(rows.groupby(lengths, observed=True)))


def medieval(rows: pd.DataFrame, unexpanded: pd.DataFrame) -> None:
    rows, composed = classified("medieval", rows, "label"), ranges(rows.composed).mean(axis=1)
    works = joined(rows[(composed >= 1510) & (composed < 1550)], "work")
    is_border = (composed > 1500) & (composed < 1550)
    is_abbreviated = rows["style"] == "abbreviated"
    slices = by_length(rows) | {
        "medieval": rows[rows.label == "medieval"],
        "composed in 1501-1549": rows[is_border],
        "all but those": rows[~is_border],
        "whole works of 1510-1549": classified("medieval", works, "label"),
        "whole medieval works": classified(
            "medieval", joined(rows[rows.label == "medieval"], "work"), "label"
        ),
        "abbreviated, medieval": rows[is_abbreviated & (rows.label == "medieval")],
        "abbreviated, other": rows[is_abbreviated & (rows.label == "other")],
        "unexpanded": classified("medieval", unexpanded, "label"),
    }
    show("medieval", accuracies(slices | dict(list(rows.groupby("style")))))


def classes(name: str, rows: pd.DataFrame) -> None:
    rows = classified(name, rows, name)
    works = classified(name, joined(rows, "work", name).reset_index(), name)
    show(name, accuracies(by_length(rows) | {"whole works": works}))
    rows = rows[rows.words >= 40]
    recall = rows.right.groupby(rows[name]).mean()
    precision = rows.right.groupby(rows.predicted).mean()
    table = pd.crosstab(rows[name], rows.predicted).assign(recall=recall, precision=precision)
    show(f"{name}, 40 words or more: mean recall {recall.mean():.3f}", table)


def dating(name: str, rows: pd.DataFrame, trained_on: set[str]) -> None:
    model, column = torchmedieval.load(name), DATED_BY[name]

    def figures(rows: pd.DataFrame) -> dict[str, float]:
        (first, last), value = ranges(rows[column]).T, model.predict(rows.text)
        (low, high), middle = model.predict_interval(rows.text).T, (first + last) / 2
        distance = np.maximum(first - value, value - last).clip(0)
        return {
            "texts": len(rows),
            "from the range": distance.mean(),
            "from its middle": np.abs(value - middle).mean(),
            "within 20": np.mean(distance <= 20),
            "middle in interval": np.mean((low <= middle) & (middle <= high)),
            "median width": np.median(high - low),
        }

    # A witness of an abbreviated text is a single page.
    is_whole = (rows.label == "medieval") & rows.copied.notna() & (rows["style"] != "abbreviated")
    whole = joined(rows[is_whole], "witness", "work").query("words >= @WHOLE_TEXT_WORDS")
    passages = rows[rows.words.between(40, 400)]
    centuries = ((ranges(passages[column]).mean(axis=1) - 1) // 100 + 1).astype(int)
    slices = {
        "whole medieval texts": whole,
        "those with the source's own date": whole[~whole.estimated.str.contains(column)],
        "passages of 40-400 words": passages,
        "those from sources left out": passages[~passages.source.isin(trained_on)],
        "shorter passages": rows[rows.words < 40],
    } | {f"century {century}": part for century, part in passages.groupby(centuries)}
    show(name, pd.DataFrame({key: figures(part) for key, part in slices.items() if len(part)}).T)


def edits(rows: pd.DataFrame) -> None:
    texts, table = rows.text[rows.composed.notna() & (rows.words >= 40)], {}
    for path in sorted(BUNDLED.glob("*.safetensors")):
        model = torchmedieval.load(path.stem)
        before, after = model.predict(texts), (model.predict(texts.map(f)) for f in EDITS.values())
        changes = [np.abs(x - before) if path.stem in DATED_BY else x != before for x in after]
        table[path.stem] = [*np.mean(changes, axis=1), path.stat().st_size / 1e6]
    title = "Spanish passages of 40 words or more: share of labels changed, or mean years moved"
    show(title, pd.DataFrame(table, [*EDITS, "size in MB"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="the folder that `torchmedieval corpus` wrote")
    parser.add_argument("--split", choices=["validation", "test"], default="test")
    options = parser.parse_args()
    corpus, split = options.corpus, options.split

    rows = read(corpus, split)
    medieval(rows, read(corpus, f"abbreviated-{split}"))
    classes("period", rows)
    classes("variety", rows)
    trained_on = set(read(corpus, "dated-train", "edited-train").source)
    dating("year", read(corpus, f"dated-{split}", f"edited-{split}"), trained_on)
    dating("copy-year", read(corpus, f"dated-{split}"), trained_on)
    edits(rows)


if __name__ == "__main__":
    main()
