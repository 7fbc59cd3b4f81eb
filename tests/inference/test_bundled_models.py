import csv
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import torchmedieval
from torchmedieval.config.loading import data_path, load_config
from torchmedieval.formats import read_records
from torchmedieval.inference.storage import BUNDLED

OLD = "E el rey, desque ovo oydo aquesto, mandó que le troxiessen el cavallero, ca mucho lo amava."
NEW = "El ayuntamiento aprobó ayer un presupuesto que amplía las líneas de autobús nocturno."


@pytest.fixture(scope="module")
def medieval():
    return torchmedieval.load()


@pytest.fixture(scope="module")
def dev(real_data):
    return pd.read_json(real_data / "corpus/dev.jsonl.gz", lines=True)


def test_model_written_sentences(medieval):
    assert medieval.predict([OLD, NEW]).tolist() == ["medieval", "other"]
    old, new = torchmedieval.load("period").predict([OLD, NEW])
    assert old in ("13c", "14c", "15c") and new == "contemporary"


def test_other_scripts_digits_and_code_are_not_medieval(medieval):
    texts = [
        "Сегодня хорошая погода",
        "今天天气很好",
        "我",
        "12 345 6789",
        "for i in range(n): x += i",
    ]
    assert set(medieval.predict(texts)) == {"other"}


@pytest.mark.parametrize("name", ["medieval", "period"])
def test_a_model_has_the_features_of_its_config(name):
    assert torchmedieval.load(name).trained_.featuriser.config == load_config(name).features


def test_sizes():
    assert sum(path.stat().st_size for path in BUNDLED.iterdir()) < 26e6
    assert Path(data_path("bundled:passages.csv")).stat().st_size < 500e3


def test_errors_on_real_passages(medieval, dev):
    wrong = medieval.predict(dev.text) != dev.label
    assert wrong.mean() <= 0.03
    assert wrong[dev["style"] == "normalised"].mean() <= 0.04
    assert wrong[dev.period == "contemporary"].sum() <= 2


@pytest.mark.parametrize("dropped", ["Mn", "P", "case"])
def test_an_editors_conventions_change_few_verdicts(medieval, dev, dropped):
    def edit(text):
        parts = unicodedata.normalize("NFD", text.upper() if dropped == "case" else text)
        return "".join(c for c in parts if not unicodedata.category(c).startswith(dropped))

    assert np.mean(medieval.predict(dev.text.map(edit)) != medieval.predict(dev.text)) < 0.01


def test_real_files(medieval, real_data):
    with (real_data / "files/labels.tsv").open(encoding="utf-8") as file:
        labels = {row["file"]: row["label"] for row in csv.DictReader(file, delimiter="\t")}
    borderline = ("TEXT.LZ1.txt", "Auto RM.xml")
    for name, label in labels.items():
        if label != "mixed" and name not in borderline and not name.endswith(".xlsx"):
            (table,) = read_records([str(real_data / "files" / name)])
            assert medieval.predict(table["text"]).tolist() == [label], name
