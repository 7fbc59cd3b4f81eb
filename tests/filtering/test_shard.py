"""What comes out of a shard, in each format."""

import datetime
import gzip
import json
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import torchmedieval
from tests.filtering.shards import as_lines, contents, read, records, unpacked, write
from torchmedieval.cli import execute
from torchmedieval.system import parallel

pytestmark = pytest.mark.usefixtures("small_blocks")
SUFFIXES = ["jsonl", "jsonl.gz", "jsonl.zst", "jsonl.bz2", "parquet"]
OLD, NEW = "omne fizo non ca", "hombre hizo no porque"


def are_old(model, rows):
    return torchmedieval.load(model).predict([row["text"] for row in rows]) == "old"


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_records_are_split_as_predict_says(sift, model, tmp_path, suffix):
    rows = records(500)
    shard, old = write(tmp_path / f"in/x.{suffix}", rows), are_old(model, rows)
    result = sift(shard, "--keep", "old", "--out", tmp_path / "o", "--rejected", tmp_path / "r")
    assert result.status == 0
    for folder, chosen in [("o", old), ("r", ~old)]:
        output = tmp_path / folder / shard.name
        assert read(output) == [row for row, keep in zip(rows, chosen, strict=True) if keep]
        assert output.read_bytes()[:2] == shard.read_bytes()[:2]
    counts = [result.summary[key] for key in ("read", "kept", "dropped", "bad")]
    assert counts == [500, old.sum(), (~old).sum(), 0]


def test_threshold_and_histogram_follow_predict_proba(sift, model, tmp_path):
    rows = records(500)
    shard = write(tmp_path / "x.jsonl", rows)
    p = torchmedieval.load(model).predict_proba([row["text"] for row in rows])[:, 0]
    result = sift(shard, "--drop", "new", "--threshold", 0.8, "--out", tmp_path / "o")
    assert read(tmp_path / "o/x.jsonl") == [r for r, q in zip(rows, p, strict=True) if q < 0.8]
    assert result.summary["histogram"]["counts"] == np.histogram(p, 20, (0, 1))[0].tolist()
    assert json.loads((tmp_path / "o/.torchmedieval/summary.json").read_text()) == result.summary


def test_lines_stay_as_they_were(sift, tmp_path):
    kept = [
        b'\xef\xbb\xbf{"text":"omne fizo",   "n": 1.50e3}\r\n',
        b' {"n": 123456789012345678901234567890, "text": "\\u006fmne\\nfizo"} \n',
        '{"text": "omne\u2028fizo\x85non"}\n'.encode(),
        b'{"text": "omne dixo"}',
    ]
    others = [b"\n", *as_lines([{"text": NEW}, {"text": ""}, {"text": "?!"}, {"text": None}])]
    shard = write(tmp_path / "x.jsonl", [*kept[:2], *others, *kept[2:]])
    result = sift(shard, "--keep", "old", "--out", tmp_path / "o")
    assert (tmp_path / "o/x.jsonl").read_bytes() == b"".join(kept)
    assert (result.status, result.summary["read"], result.summary["without_words"]) == (0, 8, 2)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_nested_text_and_an_output_with_no_record(sift, tmp_path, suffix):
    rows = [{"doc": {"body": OLD, "page": 1}, "text": NEW}]
    shard = write(tmp_path / f"x.{suffix}", rows)
    folders = "--out", tmp_path / "o", "--rejected", tmp_path / "r"
    assert sift(shard, "--keep", "old", "--text-column", "doc.body", *folders).status == 0
    assert read(tmp_path / "o" / shard.name) == rows
    assert read(tmp_path / "r" / shard.name) == []
    assert suffix == "jsonl" or (tmp_path / "r" / shard.name).stat().st_size > 0


def test_empty_shards_give_empty_outputs(sift, tmp_path):
    write(tmp_path / "in/a.jsonl", [])
    write(tmp_path / "in/b.json.gz", [])
    pq.write_table(pa.schema({"text": pa.string()}).empty_table(), tmp_path / "in/c.parquet")
    for number, aim in enumerate([["--keep", "old"], ["--scores"]]):
        out = tmp_path / str(number)
        assert sift(tmp_path / "in", *aim, "--out", out).status == 0
        assert [read(path) for path in out.glob("[abc].*")] == [[], [], []]


@pytest.mark.parametrize("codec", ["none", "snappy", "gzip", "zstd", "lz4", "brotli"])
@pytest.mark.parametrize("as_spark", [False, True])
def test_parquet_keeps_its_schema_and_codec(sift, tmp_path, codec, as_spark):
    table = pa.table(
        {
            "text": pa.array([OLD, NEW, OLD], pa.large_string()),
            "tags": [["a"], [], None],
            "kind": pa.array(["x", "y", "x"]).dictionary_encode(),
            "view": pa.array(["p", "q", "r"], pa.string_view()),
            "when": pa.array([datetime.datetime(2020, 1, 1)] * 3, pa.timestamp("ns")),
            "price": [Decimal("1.50")] * 3,
            "map": pa.array([[("k", 1)], [], None], pa.map_(pa.string(), pa.int8())),
        },
        metadata={"origin": "a crawl"},
    )
    legacy = {"use_deprecated_int96_timestamps": as_spark, "store_schema": not as_spark}
    pq.write_table(table, tmp_path / "x.parquet", compression=codec, **legacy)
    assert sift(tmp_path / "x.parquet", "--keep", "old", "--out", tmp_path / "o").status == 0
    before, after = (pq.ParquetFile(tmp_path / name) for name in ("x.parquet", "o/x.parquet"))
    assert after.schema.equals(before.schema)
    assert after.schema_arrow.equals(before.schema_arrow, check_metadata=True)
    assert after.read().to_pylist() == before.read().to_pylist()[::2]
    assert len({file.metadata.row_group(0).column(0).compression for file in (before, after)}) == 1


@pytest.mark.parametrize("suffix", ["jsonl.gz", "parquet"])
@pytest.mark.parametrize("which", ["model", "model_of_three"])
def test_scores_are_the_rows_of_predict(sift, request, capsys, tmp_path, suffix, which):
    model = request.getfixturevalue(which)
    shard = write(tmp_path / f"x.{suffix}", [*records(150), {"id": None, "text": ""}])
    assert sift(shard, "--scores", "--model", model, "--out", tmp_path / "o").status == 0
    execute(["predict", "--model", str(model), "--format", "jsonl", str(shard)])
    expected = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    written = read(tmp_path / "o" / shard.name)
    assert [list(row) for row in written] == [list(row) for row in expected]
    for key in ("id", "label", "logit"):
        column = [row[key] for row in expected]
        assert [row[key] for row in written] == pytest.approx(column, abs=1e-4)


def test_bad_lines_are_saved_with_their_place(sift, tmp_path):
    good = as_lines(records(300))
    bad = {0: b"{oops\n", 120: b'{"text": 7}\n', 200: b'{"text": "\xff"}\n', 303: b'{"text": "om'}
    lines = list(good)
    for index, line in bad.items():
        lines.insert(index, line)
    sift(write(tmp_path / "clean/x.jsonl", good), "--keep", "old", "--out", tmp_path / "expected")
    shard = write(tmp_path / "x.jsonl", lines)
    for _ in ("first", "resumed"):
        result = sift(shard, "--keep", "old", "--out", tmp_path / "o")
        assert (result.status, result.summary["read"], result.summary["bad"]) == (3, 304, 4)
        assert all(f"{shard}:{index + 1}: " in result.stderr for index in bad)
    assert contents(tmp_path / "o", hidden=False) == contents(tmp_path / "expected", hidden=False)
    saved = read(tmp_path / "o/.torchmedieval/bad/x.jsonl.bad")
    assert [(row["file"], row["line"]) for row in saved] == [(str(shard), i + 1) for i in bad]
    assert saved[1]["content"] == '{"text": 7}'


def test_output_is_the_same_on_any_number_of_threads(sift, corpus, tmp_path, monkeypatch):
    for threads in (1, 7):
        monkeypatch.setattr(parallel, "thread_count", lambda threads=threads: threads)
        sift(corpus, "--keep", "old", "--out", tmp_path / str(threads))
    assert contents(tmp_path / "1") == contents(tmp_path / "7")
    packed = tmp_path / "1/b.jsonl.gz"
    assert packed.read_bytes().count(gzip.compress(b"", mtime=0)[:8]) > 3
    assert unpacked(packed)


def test_int96_times_are_unchanged_or_refused(sift, tmp_path):
    def run(name, **times):
        table = pa.table({"text": [OLD], **times})
        pq.write_table(table, tmp_path / name, use_deprecated_int96_timestamps=True)
        return sift(tmp_path / name, "--keep", "old", "--out", tmp_path / f"{name}.out")

    medieval = [[datetime.datetime(1350, 1, 1, 3, 4, 5, 678901), datetime.datetime(9999, 12, 31)]]
    exact = pa.array([1_500_000_000_123_456_789], pa.timestamp("ns"))
    assert run("a", when=medieval).status == run("b", when=exact).status == 0
    written = pq.read_table(tmp_path / "a.out/a", coerce_int96_timestamp_unit="us")
    assert written["when"].to_pylist() == medieval
    assert pq.read_table(tmp_path / "b.out/b")["when"].chunk(0) == exact
    assert "cannot be written back" in run("c", old=medieval, new=exact).stderr


def test_a_type_that_would_be_lost_is_refused(sift, tmp_path):
    shard = tmp_path / "x.parquet"
    table = pa.table({"text": [OLD], "kind": pa.array(["1"], pa.json_())})
    pq.write_table(table, shard, store_schema=False)
    assert sift(shard, "--keep", "old", "--out", tmp_path / "json").status == 0
    as_json, as_enum = b"\x25\x26\x4c\xcc", b"\x25\x08\x4c\x4c"  # Arrow cannot write an ENUM
    shard.write_bytes(shard.read_bytes().replace(as_json, as_enum))
    assert "has the type ENUM" in sift(shard, "--keep", "old", "--out", tmp_path / "o").stderr
    assert sift(shard, "--scores", "--out", tmp_path / "scores").status == 0
