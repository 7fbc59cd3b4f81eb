"""The local executor, and the step for datatrove's own pipelines."""

import copy
import json
import subprocess
import sys
from importlib.util import find_spec

import pytest

import torchmedieval
from tests.filtering.shards import contents, read, records, write

needs_datatrove = pytest.mark.skipif(
    not find_spec("datatrove"), reason="datatrove is not installed"
)


def test_a_missing_extra_is_named(sift, corpus, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "datatrove", None)
    result = sift(corpus, "--scores", "--out", tmp_path / "o", "--executor", "local")
    assert result.status == 2
    assert 'pip install ".[datatrove]"' in result.stderr


@needs_datatrove
def test_the_local_executor_writes_the_same_bytes(sift, model, corpus, tmp_path):
    write(corpus / "bad.jsonl", [*records(5), b"oops\n"])
    (corpus / "cut.jsonl.gz").write_bytes((corpus / "b.jsonl.gz").read_bytes()[:500])
    expected = sift(
        corpus, "--keep", "old", "--top", "30%", "--annotate", "--out", tmp_path / "expected"
    )
    sift(corpus, "--keep", "new", "--out", tmp_path / "o")
    command = [sys.executable, "-m", "torchmedieval", "filter", corpus, "--model", model]
    command += [
        "--keep",
        "old",
        "--top",
        "30%",
        "--annotate",
        "--out",
        tmp_path / "o",
        "--executor",
        "local",
    ]
    ran = subprocess.run([*command, "--tasks=3", "--workers=2"], capture_output=True, timeout=300)
    assert ran.returncode == 3, ran.stderr.decode()
    assert json.loads(ran.stdout) == expected.summary
    assert contents(tmp_path / "o") == contents(tmp_path / "expected")
    assert len(list(tmp_path.glob("o/.torchmedieval/logs/*/completions/*"))) == 3


@needs_datatrove
def test_the_step_in_a_pipeline(model, tmp_path):
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.writers import JsonlWriter

    from torchmedieval.filtering.step import TorchmedievalFilter

    rows = records(200)
    write(tmp_path / "in/x.jsonl", rows)
    p = torchmedieval.load(model).predict_proba([row["text"] for row in rows])[:, 1]
    removed = JsonlWriter(str(tmp_path / "removed"))
    step = TorchmedievalFilter(model, ("old", 0.8), exclusion_writer=removed, batch_size=64)
    step = copy.deepcopy(step)  # as executors do
    assert "trained" not in vars(step)
    kept = list(step(JsonlReader(str(tmp_path / "in"))()))
    assert [doc.id for doc in kept] == [r["id"] for r, q in zip(rows, p, strict=True) if q >= 0.8]
    assert [doc.metadata["__label__old"] for doc in kept] == pytest.approx(p[p >= 0.8], abs=1e-5)
    assert len(read(tmp_path / "removed/00000.jsonl.gz")) == (p < 0.8).sum()


@needs_datatrove
@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, ["omne fizo non\nhombre hizo no\n", "hombre hizo", ""]),
        ({"keep_labels": [("old", None)], "filter_mode": "PARAGRAPH"}, ["omne fizo non\n"]),
        ({"remove_labels": ("new", 0.5), "filter_mode": "PARAGRAPH"}, ["omne fizo non\n", ""]),
    ],
)
def test_the_step_by_paragraph_or_only_annotating(model, settings, expected):
    from datatrove.data import Document

    from torchmedieval.filtering.step import TorchmedievalFilter

    texts = ["omne fizo non\nhombre hizo no\n", "hombre hizo", ""]
    kept = list(TorchmedievalFilter(model, **settings)(Document(text, "id") for text in texts))
    assert [doc.text for doc in kept] == expected
    assert all(doc.metadata.keys() == {"__label__old", "__label__new"} for doc in kept)


@needs_datatrove
def test_two_steps_keep_each_others_scores(model, model_of_three):
    from datatrove.data import Document

    from torchmedieval.filtering.step import TorchmedievalFilter

    doc = Document("omne fizo homo", "id")
    TorchmedievalFilter(model).filter(doc)
    first = dict(doc.metadata)
    TorchmedievalFilter(f"three={model_of_three}").filter(doc)
    assert first.items() < doc.metadata.items()
    assert len([key for key in doc.metadata if key.startswith("three.__label__")]) == 3
