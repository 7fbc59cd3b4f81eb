"""The steps beyond logistic regression, each through every command."""

import json
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from torch import nn

import torchmedieval
from tests.made_up import labelled_texts
from torchmedieval import InputError, TextClassifier
from torchmedieval.cli import execute
from torchmedieval.features import pretrained
from torchmedieval.model import LogisticRegression


@pytest.fixture
def rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pairs = zip(*labelled_texts(80), strict=True)
    lines = [json.dumps({"text": text, "label": label}) + "\n" for text, label in pairs]
    Path("rows.jsonl").write_text("".join(lines))
    return "rows.jsonl"


def check_commands(rows, capsys, *settings):
    assert execute(["train", "--data.train", rows, "--out", "run", *settings]) == 0
    capsys.readouterr()
    assert execute(["predict", "--model", "run", rows, "--format", "jsonl"]) == 0
    labels = [json.loads(line)["label"] for line in capsys.readouterr().out.splitlines()]
    assert np.mean(np.array(labels) == labelled_texts(80)[1]) > 0.9
    assert execute(["evaluate", "--model", "run", rows, "--format", "json"]) == 0
    assert json.loads(capsys.readouterr().out)["accuracy"] > 0.9
    assert execute(["filter", "--model", "run", rows, "--keep", "old", "--out", "kept"]) == 0
    assert len(Path("kept", rows).read_text().splitlines()) == labels.count("old")
    assert execute(["explain", "--model", "run", "--text", "dixo"]) == 2
    assert "no exact explanation" in capsys.readouterr().err


@pytest.mark.parametrize("hidden", ["null", "8"])
def test_embeddings(rows, capsys, hidden):
    check_commands(rows, capsys, "--config", "embeddings", "--network.hidden", hidden)
    (words,) = Path("run").rglob("metadata.tsv")
    vectors = np.loadtxt(words.with_name("tensors.tsv"))
    assert "dixo" in words.read_text("utf-8").split()
    assert vectors.shape == (len(words.read_text("utf-8").split()), 16)


def test_pretrained_from_a_folder(rows, capsys):
    """With a tiny encoder made here, which the real library saves and loads."""
    library = pytest.importorskip("sentence_transformers")
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding
    from tokenizers import Tokenizer, models, pre_tokenizers

    words = ["?", *sorted({word for text in labelled_texts(80)[0] for word in text.split()})]
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    encoder = StaticEmbedding(tokenizer, np.eye(len(words), dtype=np.float32))
    library.SentenceTransformer(modules=[encoder]).save("encoder", create_model_card=False)
    check_commands(rows, capsys, "--config", "pretrained", "--features.pretrained", "encoder")


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(InputError, match=r'pip install "\.\[pretrained\]"'):
        pretrained.Encoder("any")(["text"])


def test_a_hidden_layer_learns_what_no_line_can():
    texts, labels = ["", "a", "b", "a b"], [0, 1, 1, 0]
    features = {"named": {"a": {"words": "a"}, "b": {"words": "b"}}}
    config = {"features": features, "network": {"hidden": 16}}
    assert TextClassifier(config, penalty="none").fit(texts, labels).score(texts, labels) == 1


def test_the_example_of_ones_own_model(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples/own_model.py"))
    assert float(capsys.readouterr().out.split()[-1]) >= 0.8


def test_ones_own_module_on_ngrams_is_seeded_and_passed_again(tmp_path):
    def module(n_features, n_logits):
        return nn.Sequential(nn.Linear(n_features, 4), nn.Dropout(0.2), nn.Linear(4, n_logits))

    texts, labels = labelled_texts(60, ("old", "new", "latin"))
    first, second = (TextClassifier(module=module).fit(texts, labels) for _ in range(2))
    loaded = torchmedieval.load(first.save(tmp_path), module=module)
    assert loaded.score(texts, labels) == 1
    assert np.array_equal(loaded.decision_function(texts), second.decision_function(texts))
    with pytest.raises(InputError, match="your own module"):
        torchmedieval.load(tmp_path)
    with pytest.raises(InputError, match="not one for this module"):
        torchmedieval.load(tmp_path, module=nn.Linear)


def test_a_subclass_of_our_model_is_saved_as_ones_own(tmp_path):
    class Squashed(LogisticRegression):
        def forward(self, x):
            return 3 * super().forward(x).tanh()

    texts, labels = labelled_texts(60)
    classifier = TextClassifier(module=Squashed).fit(texts, labels)
    loaded = torchmedieval.load(classifier.save(tmp_path), module=Squashed)
    assert np.array_equal(loaded.decision_function(texts), classifier.decision_function(texts))
    with pytest.raises(InputError, match="your own module"):
        torchmedieval.load(tmp_path)


def test_an_extractor_must_give_a_row_for_each_text():
    with pytest.raises(InputError, match="one row"):
        TextClassifier(extractor=lambda texts: [[1.0]]).fit(["a", "b"], [0, 1])
