import json
import os
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import torchmedieval
from tests.made_up import OWN, labelled_texts, rows, train
from torchmedieval import InputError, TextClassifier
from torchmedieval.config.loading import load_config
from torchmedieval.inference import storage

STORED = Path(__file__).parents[1] / "stored"
NAMED = {"old": {"pattern": "^(faz|dix)", "measure": "log_rate"}}


@pytest.fixture
def file(tmp_path):
    return TextClassifier().fit(*labelled_texts(40)).save(tmp_path)


@pytest.mark.parametrize("classes", [("old", "new"), ("old", "new", "latin")])
@pytest.mark.parametrize(
    "config",
    [
        {},
        {"features": {"ngrams": {"bits": 6}}},
        {"features": {"named": NAMED}},
        {"features": {"named": NAMED, "ngrams": {}}},
        {"network": {"embedding": 4, "hidden": 3}},
    ],
)
def test_a_model_scores_exactly_as_its_saved_copy(config, classes, tmp_path):
    texts, labels = labelled_texts(30, classes)
    classifier = TextClassifier(config).fit(texts, labels)
    loaded = torchmedieval.load(classifier.save(tmp_path))
    assert np.array_equal(loaded.decision_function(texts), classifier.decision_function(texts))


def test_the_file_holds_no_word_and_others_can_read_it(file):
    assert not any(word.encode() in file.read_bytes() for word in OWN["new"].split()[4:])
    assert load_file(file)["hashed"].dtype == np.float16
    umask = os.umask(0)
    os.umask(umask)
    assert file.stat().st_mode & 0o777 == 0o666 & ~umask


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 3}, "newer .* upgrade"),
        ({"classes": ["a", "b", "c"]}, "damaged"),
        ({"features": {"ngrams": {"bits": 20}}}, "damaged"),
        ({"threshold": [0.5, 0.5]}, "damaged"),
        ({"target": "number"}, "damaged"),
        ({"n_dense": 3}, "damaged"),
    ],
)
def test_a_header_that_does_not_fit_is_refused(file, change, message):
    with safe_open(file, "numpy") as opened:
        header = json.loads(opened.metadata()["torchmedieval"])
    del header["checksum"]
    header |= change | {"checksum": storage._checksum(header | change, load_file(file))}
    save_file(load_file(file), file, {"torchmedieval": json.dumps(header)})
    with pytest.raises(InputError, match=message):
        torchmedieval.load(file)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-10],
        lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:],
        lambda data: data.replace(b"400", b"401", 1),
    ],
)
def test_a_damaged_file_is_refused(file, damage):
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(InputError, match="damaged"):
        torchmedieval.load(file.parent)


def test_a_missing_model_lists_the_bundled_ones():
    with pytest.raises(InputError, match="medieval, period"):
        torchmedieval.load("medival")


@pytest.mark.parametrize("run", sorted(STORED.glob("format-*/*/")), ids=lambda path: path.name)
def test_what_earlier_releases_stored_still_opens(run):
    """Never regenerate these folders: add new ones beside them when the format changes."""
    expected = json.loads((run / "expected.json").read_text("utf-8"))
    classifier = torchmedieval.load(run)
    has_words = ~classifier._scores(expected["texts"]).blank  # the others get no positive class
    assert (classifier.predict(expected["texts"]) == expected["labels"])[has_words].all()
    np.testing.assert_allclose(
        classifier._scores(expected["texts"]).logits.squeeze(), expected["logits"], atol=1e-4
    )
    assert (
        load_config(run / "config.yaml").features.named
        == classifier.trained_.featuriser.config.named
    )
    classes = json.loads((run / "metrics.json").read_text("utf-8"))["classes"]
    assert classes == classifier.trained_.classes.tolist()


def test_weights_that_are_no_numbers_are_refused(file):
    with safe_open(file, "numpy") as opened:
        header = json.loads(opened.metadata()["torchmedieval"])
    del header["checksum"]
    arrays = load_file(file)
    arrays["hashed"][1] = np.nan
    header["checksum"] = storage._checksum(header, arrays)
    save_file(arrays, file, {"torchmedieval": json.dumps(header)})
    with pytest.raises(InputError, match="damaged"):
        torchmedieval.load(file)


def test_a_runs_model_is_never_replaced(tmp_path):
    folder = train(tmp_path, rows(60)).folder
    before = (folder / "model.safetensors").read_bytes()
    with pytest.raises(InputError, match="never replaced"):
        torchmedieval.load().save(folder)
    assert (folder / "model.safetensors").read_bytes() == before


def test_many_classes_are_stored_sparse_and_score_as_before_saving(tmp_path):
    texts = [f"w{row % 300} x{row % 300}y and w{row % 7}z" for row in range(1200)]
    classifier = TextClassifier().fit(texts, [row % 300 for row in range(1200)])
    file = classifier.save(tmp_path)
    assert "hashed.values" in load_file(file) and file.stat().st_size < 1e6
    loaded = torchmedieval.load(file)
    assert np.array_equal(loaded.decision_function(texts), classifier.decision_function(texts))
    assert loaded.predict(texts[:300]).tolist() == list(range(300))
