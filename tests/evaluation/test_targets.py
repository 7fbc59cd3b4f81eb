"""The figures of several labels and of a number, against scikit-learn and SciPy."""

import json
from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from scipy import stats
from sklearn import metrics as oracle

from tests.made_up import columns, dated, labelled_texts, rows, tagged, train, write
from torchmedieval import load
from torchmedieval.cli import execute


@pytest.fixture(scope="module")
def tags(tmp_path_factory):
    settings = {"threshold.f_beta": 1, "tune": True}
    return train(tmp_path_factory.mktemp("tags"), tagged(200), settings)


@pytest.fixture(scope="module")
def years(tmp_path_factory):
    folder = tmp_path_factory.mktemp("years")
    return train(folder, dated(300), {"data.test": write(folder / "test.jsonl", dated(3, 1))})


@pytest.fixture
def evaluate(tmp_path, monkeypatch, capsys):
    """Gives the JSON and the printed tables."""
    monkeypatch.chdir(tmp_path)

    def evaluate(run, records, options=""):
        path = write(Path("a.jsonl"), records)
        arguments = ["evaluate", path, "--model", str(run.folder), *options.split()]
        capsys.readouterr()
        assert execute([*arguments, "--format", "json"]) == 0
        figures = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
        assert execute(arguments) == 0
        return figures, capsys.readouterr().out

    return evaluate


def test_several_labels(tags, evaluate):
    records = tagged(120, seed=1)
    for record, other in zip(records[:40], tagged(40, seed=2), strict=True):
        record["label"] = other["label"]
    figures, printed = evaluate(tags, records, f"--by label --by length --against {tags.folder}")
    model, (texts, labels) = load(tags.folder), columns(records)
    y, said = (
        np.array([np.isin(model.classes_, row) for row in sets])
        for sets in (labels, model.predict(texts))
    )
    logits = model.decision_function(texts)
    assert figures["mean_average_precision"] == approx(oracle.average_precision_score(y, logits))
    assert figures["roc_area"] == approx(oracle.roc_auc_score(y, logits))
    assert figures["exact_match"] == approx(oracle.accuracy_score(y, said))
    for mean in ("micro", "macro"):
        assert figures[f"{mean}_f1"] == approx(oracle.f1_score(y, said, average=mean))
        low, high = figures["intervals"][f"{mean}_f1"]
        assert low < figures[f"{mean}_f1"] < high
    precisions = [rates["precision"] for rates in figures["per_class"].values()]
    assert precisions == approx(oracle.precision_score(y, said, average=None))
    assert [part["rows"] for part in figures["by"]["label"].values()] == y.sum(0).tolist()
    assert (figures["against"]["micro_f1"], figures["against"]["p"]) == (figures["micro_f1"], 1)
    assert "avg. precision" in printed


def test_a_number(years, evaluate):
    records = dated(150, seed=1)
    figures, printed = evaluate(years, records, "--by label --within 50")
    model, (texts, y) = load(years.folder), columns(records)
    said, (low, high) = model.predict(texts), model.predict_interval(texts).T
    assert figures["mean_absolute_error"] == approx(oracle.mean_absolute_error(y, said))
    assert figures["median_absolute_error"] == approx(oracle.median_absolute_error(y, said))
    assert figures["root_mean_squared_error"] ** 2 == approx(oracle.mean_squared_error(y, said))
    assert figures["spearman"] == approx(stats.spearmanr(y, said).statistic)
    assert figures["coverage"] == approx(np.mean((low <= y) & (y <= high)))
    assert figures["mean_width"] == approx(np.mean(high - low))
    assert figures["within"] == {"50": approx(np.mean(abs(said - y) <= 50))}
    assert "1300 to under 1400" in figures["by"]["label"]
    assert "Largest errors" in printed


def test_the_error_of_a_range_is_the_distance_from_it(years, evaluate):
    text = dated(1)[0]["text"]
    labels = ["1000-2000", "-1000", "2500-"]
    figures, _ = evaluate(years, [{"text": text, "label": label} for label in labels])
    assert figures["mean_absolute_error"] == approx(1500 / 3)
    assert figures["coverage"] == approx(1 / 3)
    assert {str(row["gold"]) for row in figures["mistakes"]} == {"[None, 1000.0]", "[2500.0, None]"}


def test_models_of_different_kinds_are_not_compared(tags, years, tmp_path, capsys):
    path = write(tmp_path / "a.jsonl", dated(5))
    assert execute(f"evaluate {path} --model {years.folder} --against {tags.folder}".split()) == 2
    assert "predicts several labels" in capsys.readouterr().err


def test_each_report_has_its_targets_plots(tags, years):
    tag_page, year_page = ((run.folder / "report.html").read_text("utf-8") for run in (tags, years))
    (won,) = (recipe["name"] for recipe in tags.metrics["recipes"] if recipe["chosen"])
    assert all(part in tag_page for part in ("Precision and recall", "Recipes tried", won))
    assert all(part in year_page for part in ("Predicted against true", "Coverage", "90% interval"))


def test_evaluate_reads_the_column_that_the_model_was_trained_on(tmp_path, evaluate):
    texts, labels = labelled_texts(40)
    records = [
        {"body": text, "text": other, "label": label}
        for text, other, label in zip(texts, texts[::-1], labels, strict=True)
    ]
    run = train(tmp_path, records, {"data.text": "body"})
    assert evaluate(run, records)[0]["accuracy"] == 1
    assert evaluate(run, records, "--text-column text")[0]["accuracy"] == 0


def test_evaluate_and_predict_agree_on_texts_without_features(tmp_path, evaluate, capsys):
    run = train(tmp_path, rows(80, ("old", "old", "old", "new")), {"data.positive": "old"})
    records = [{"text": text, "label": "old"} for text in ("", " \n", "🙂", "omne dixo")]
    figures, _ = evaluate(run, records)
    assert execute(["predict", "a.jsonl", "--model", str(run.folder), "--format", "jsonl"]) == 0
    labels = [json.loads(line)["label"] for line in capsys.readouterr().out.splitlines()]
    assert [label is None for label in labels] == [True, True, False, False]
    assert figures["accuracy"] == labels.count("old") / 4


def test_a_text_without_features_is_never_right_by_luck(tmp_path, evaluate):
    classes = "latin", "new", "old"
    run = train(tmp_path, rows(90, classes, noise=0))
    records = rows(30, classes, noise=0, seed=1) + [{"text": "", "label": c} for c in classes]
    figures, printed = evaluate(run, records, f"--against {run.folder} --by label")
    texts, labels = columns(records)
    said = [*load(run.folder).predict(texts[:-3]), *["none"] * 3]
    assert figures["accuracy"] == figures["against"]["accuracy"]
    assert figures["accuracy"] == approx(oracle.accuracy_score(labels, said))
    assert figures["confusion"] == oracle.confusion_matrix(labels, said, labels=classes).tolist()
    f1 = oracle.f1_score(labels, said, labels=classes, average="macro")
    assert (figures["macro"]["f_score"], figures["without_features"]) == (approx(f1), 3)
    assert "count as wrong: 3 of" in printed and "called (none)" in printed


def test_a_text_without_features_has_no_value_to_measure(years, evaluate):
    records, options = dated(30, seed=3), f"--against {years.folder} --by length"
    alone, _ = evaluate(years, records, options)
    figures, printed = evaluate(years, [*records, {"text": " ", "label": 1550}], options)
    assert figures == alone | {"without_features": 1}
    assert "are left out: 1 of" in printed


@pytest.mark.parametrize("made", [rows, tagged, dated])
def test_the_main_figure_is_also_given_with_row_weights(tmp_path, made):
    records = made(80)
    for index in range(0, 40, 4):  # mistakes, on the rows that count least
        records[index]["label"] = records[index + 1]["label"]
    records = [record | {"w": 1 + index % 4} for index, record in enumerate(records)]
    run = train(tmp_path, records, {"data.weight": "w", "data.validation": 0})
    found, figures = run.splits["train"], run.metrics["train"]["weighted"]
    y, said, weights = found.y, found.predicted, found.examples.weights
    if made is rows:
        assert figures["accuracy"] == approx(oracle.accuracy_score(y, said, sample_weight=weights))
    elif made is tagged:
        f1 = oracle.f1_score(y, said, average="micro", sample_weight=weights)
        assert figures["micro_f1"] == approx(f1)
    else:
        error = oracle.mean_absolute_error(y[:, 0], said, sample_weight=weights)
        assert figures["mean_absolute_error"] == approx(error)
    assert "With data.weight" in (run.folder / "report.html").read_text()
