import json
from operator import call

import pyarrow as pa
import pytest

from tests.made_up import labelled_texts
from torchmedieval import TextClassifier

pytest.importorskip("vowpalwabbit")
pytest.importorskip("fasttext")

from benchmarks import compare, corpora, hardware, results, scoring, search, tools, workloads
from benchmarks.clock import Time


def records(*arguments):
    pairs = zip(*labelled_texts(*arguments), strict=True)
    return [{"text": text, "label": label} for text, label in pairs]


def saved(path, *arguments):
    corpora.write(path, records(*arguments))
    return str(path)


@pytest.mark.parametrize("classes", [("old", "new"), ("old", "new", "latin")])
def test_every_tool_learns_and_a_second_run_reuses_the_search(classes, tmp_path, monkeypatch):
    for name, tool in tools.TOOLS.items():
        start = tool.starts[1 if name == tools.FASTTEXT else 0]
        monkeypatch.setitem(tools.TOOLS, name, tools.Tool(**vars(tool) | {"starts": [start]}))
    monkeypatch.setattr(compare, "time_our_command", lambda *_: 1.0)
    monkeypatch.setattr(compare, "in_fresh_process", call)
    train = saved(tmp_path / "train.jsonl", 600, classes)
    test = saved(tmp_path / "test.jsonl", 90, classes, 1)
    arguments = ["--train", train, "--test", test, "--out", str(tmp_path), "--budget", "0"]
    compare.main([*arguments, "--search-only"])
    monkeypatch.delattr(compare, "search")
    compare.main(arguments)

    rows = json.loads((tmp_path / "results.json").read_text())["results"]
    assert [row["tool"] for row in rows] == list(tools.TOOLS)
    assert all(row["test_error"] < 0.25 for row in rows)
    assert (tmp_path / "error-against-time.png").stat().st_size


def test_a_held_out_share_has_no_work_or_text_of_the_training_rows(tmp_path):
    rows = [{"text": f"t{n % 70}", "label": "ab"[n % 2], "work": f"w{n // 4}"} for n in range(80)]
    corpora.write(tmp_path / "rows.jsonl", rows)
    train, held_out = compare.split(*compare.read([str(tmp_path / "rows.jsonl")]), 0.25)
    assert len(train.y) == 60
    assert 0 < len(held_out.y) < 20
    assert set(train.groups).isdisjoint(held_out.groups)
    assert set(train.texts).isdisjoint(held_out.texts)


def test_the_search_climbs_to_the_best_setting():
    axes = {"a": [1, 2, 3, 4, 5], "b": ["x", "y", "z"]}
    tool, tried = tools.Tool(None, None, None, [{"a": 4, "b": "x"}], axes), []

    def error_of(setting):
        tried.append(setting)
        return abs(setting["a"] - 2) + {"x": 1, "y": 2, "z": 0}[setting["b"]]

    search.climb(tool, error_of)
    assert {"a": 2, "b": "z"} in tried


@pytest.mark.parametrize(
    ("error", "seconds", "verdict"), [(0.1, 4, "2x met"), (0.1, 3, "2x missed"), (0, 9, "err more")]
)
def test_speed_counts_only_at_the_peers_accuracy(error, seconds, verdict):
    def row(tool, error, seconds):
        times = dict.fromkeys(["seconds", "cpu_seconds", "command_seconds"], seconds)
        return dict(tool=tool, roles=["most accurate"], setting="", test_error=error, **times)

    ours = [row(tools.OURS, 0.3, 1), row(tools.OURS, 0.1, 2)]
    assert verdict in results.ratios_table([*ours, row(tools.VW, error, seconds)])


def test_cleaning_leaves_none_of_a_peers_syntax():
    texts = ["Año:1 |b\n__label__x", "a\0b"]
    lines = tools.cleaned_lines(texts, {"punctuation": False})
    assert [line.decode().split() for line in lines] == [
        ["año", "1", "b", "label", "x"],
        ["a", "b"],
    ]
    assert not set(b":|\n") & set(tools.cleaned_lines(texts, {"punctuation": True})[0])


def test_the_tenfold_vocabulary_keeps_growing():
    rows = list(corpora.tenfold(records(200)))
    sizes = [len({w for row in rows[:n] for w in row["text"].split()}) for n in (200, 1000, 2000)]
    assert len(rows) == 2000
    assert sizes[0] < sizes[1] < sizes[2] / 1.5


def test_scoring_and_workloads_run(tmp_path, monkeypatch):
    model = str(TextClassifier().fit(*labelled_texts(200)).save(tmp_path / "model"))
    commands = dict.fromkeys(["import torch", "predict --text"], Time(1, 1))
    monkeypatch.setattr(scoring, "start_up", lambda *_: commands)
    monkeypatch.setattr(scoring, "in_fresh_process", call)
    corpus = saved(tmp_path / "train.jsonl", 200)
    scoring.main([corpus, "--model", model, "--out", str(tmp_path), "--rounds", "1"])
    assert len(json.loads((tmp_path / "scoring.json").read_text())["throughput"]) == 6

    workloads.make_inputs(corpus, tmp_path, scale=0.001)
    assert len((tmp_path / "large" / "tiny.jsonl").read_text().splitlines()) == 1000
    places = {name: str(tmp_path / "small" / file) for name, file in workloads.FILES.items()}
    places |= {"model": model, "out": str(tmp_path / "out")}
    assert workloads.measure("explain(), one long text", places)["peak_mb"] > 0


def test_the_hardware_benchmark_compares_two_devices(monkeypatch):
    monkeypatch.setattr(hardware, "MODELS", {"n-grams": hardware.MODELS["n-grams"]})
    table = pa.Table.from_pylist(records(2000, ("old", "new", "latin")))
    assert [row[-2:] for row in hardware.by_device(table, table, "cpu")] == [["0", "0 of 2,000"]]
