"""With tiny encoders made here, which the real library saves and loads."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

import torchmedieval
from tests.made_up import labelled_texts
from torchmedieval import InputError, TextClassifier
from torchmedieval.features.pretrained import Encoder

TEXTS, LABELS = labelled_texts(40)
WORDS = ["?", *sorted({word for text in TEXTS for word in text.split()})]


def save_encoder(folder, seed=0, words=WORDS):
    import sentence_transformers
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding
    from tokenizers import Tokenizer, models, pre_tokenizers

    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    vectors = np.random.default_rng(seed).normal(size=(len(words), 12)).astype(np.float32)
    encoder = sentence_transformers.SentenceTransformer(
        modules=[StaticEmbedding(tokenizer, vectors)]
    )
    encoder.save(str(folder), create_model_card=False)


@pytest.fixture
def asked(monkeypatch, tmp_path):
    """What the library is asked to load. A hub is played by the folders in `hub`."""
    library, calls = pytest.importorskip("sentence_transformers"), []
    real = library.SentenceTransformer

    def load(name=None, revision=None, **settings):
        if name is not None:
            calls.append((name, revision, settings["local_files_only"]))
            if not Path(name).is_absolute():
                name = str(tmp_path / "hub" / (revision or "latest"))
                settings["local_files_only"] = True
        return real(name, **settings)

    monkeypatch.setattr(library, "SentenceTransformer", load)
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    return calls


def fitted(name):
    return TextClassifier({"features": {"pretrained": name}}).fit(TEXTS, LABELS)


@pytest.mark.parametrize("change", [{"seed": 1}, {"words": WORDS[::-1]}], ids=["weights", "tokens"])
def test_another_encoder_under_the_same_name_is_refused(asked, change):
    save_encoder("encoder")
    classifier = fitted("encoder")
    file, pickled = classifier.save("model"), pickle.dumps(classifier)
    save_encoder("encoder", **change)
    for copy in torchmedieval.load(file), pickle.loads(pickled):
        with pytest.raises(InputError, match="not the encoder that this model was trained with"):
            copy.predict(TEXTS)


def test_a_folder_is_found_from_anywhere_and_never_looked_for_on_the_hub(
    asked, tmp_path, monkeypatch
):
    save_encoder("encoder")
    classifier = fitted("encoder")
    classifier.save("model")
    expected = classifier.predict_proba(TEXTS)
    monkeypatch.chdir(tmp_path)
    assert np.array_equal(torchmedieval.load("project/model").predict_proba(TEXTS), expected)
    shutil.move("project", "moved")
    with pytest.raises(InputError, match=r"project.encoder is missing"):
        torchmedieval.load("moved/model").predict(TEXTS)
    monkeypatch.chdir("moved")
    assert np.array_equal(torchmedieval.load("model").predict_proba(TEXTS), expected)
    with pytest.raises(InputError, match="is missing"):
        Encoder("./mistyped")(TEXTS)
    assert all(Path(name).is_absolute() and is_offline for name, _, is_offline in asked)


def test_a_hubs_model_keeps_its_commit(asked, tmp_path, monkeypatch):
    commit, cached = "a" * 40, tmp_path / "cache/models--owner--encoder"
    for folder in tmp_path / "hub/latest", tmp_path / "hub" / commit, cached / "snapshots" / commit:
        save_encoder(folder)
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text(commit)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(cached.parent))
    classifier = fitted("owner/encoder")
    file = classifier.save("model")
    save_encoder(tmp_path / "hub/latest", seed=1)
    expected = classifier.predict_proba(TEXTS)
    assert np.array_equal(torchmedieval.load(file).predict_proba(TEXTS), expected)
    assert asked[-1] == ("owner/encoder", commit, False)
