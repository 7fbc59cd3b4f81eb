import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from torchmedieval.errors import InputError
from torchmedieval.formats.folders import splits_in


@pytest.fixture
def files(write):
    """Files whose text is their own path. A table has the label "own"."""

    def files(names):
        for name in names.split():
            write(f"in/{name}", f"text,label\n{name},own\n" if ".csv" in name else name)

    return files


@pytest.mark.parametrize("path", ["in", "in/*"])
@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("train/{}/a", "test/{}/a"),
        ("{}/Training/a", "{}/Testing/a"),
        ("x-train/{}/a", "x-dev/{}/a"),
    ],
)
def test_split_folders_are_never_classes(files, pairs, path, train, test):
    files(" ".join(name.format(label) for name in (train, test) for label in ("new", "old")))
    for split, name in (("train", train), ("test", test)):
        assert pairs(path, split=split) == [(name.format(c), c) for c in ("new", "old")]
    assert {label for _, label in pairs(path)} == {"new", "old"}


@pytest.mark.parametrize(
    ("names", "trained"),
    [
        ("train-00000-of-00001.csv test-00000-of-00001.csv", "train-00000-of-00001.csv"),
        ("dev_matched.csv more.csv train.csv", "more.csv train.csv"),
        ("reviews.csv reviews_test.csv", "reviews.csv"),
        ("train/a.csv train/val.csv", "train/a.csv"),
        ("split=train/a.csv split=test/a.csv", "split=train/a.csv"),
        ("new/blood_test.txt new/train.txt old/test.txt", None),
        ("new/train.txt new/test.txt new/bus.txt new/car.txt new/exam.txt old/a.txt", None),
        ("protest/a latest/b unit-test/c", None),
    ],
)
def test_what_is_held_out_is_never_trained_on(files, pairs, names, trained):
    files(names)
    found = {text for text, _ in pairs("in", split="train")}
    assert found == set((trained or names).split())


def test_each_role_takes_its_own_split(files, pairs):
    files("train.csv dev.csv test.csv")
    assert splits_in(["in"]) == {"train", "validation", "test"}
    assert pairs("in", split="validation") == [("dev.csv", "own")]
    assert pairs("in/*.csv", split="test") == [("test.csv", "own")]
    assert len(pairs("in/train.csv", "in/test.csv", split="train")) == 2


def test_a_doubtful_split_is_refused_with_the_way_out(files, pairs):
    files("code/a docs/a test/a")
    with pytest.raises(InputError, match=r"in/test: this may or may not be a split.* by name"):
        pairs("in", split="train")
    found = pairs("in/code", "in/docs", "in/test", split="train")
    assert [label for _, label in found] == ["code", "docs", "test"]


def test_a_table_that_may_be_held_out_is_refused(files, pairs):
    files("letters.csv blood_test.csv")
    with pytest.raises(InputError, match=r"blood_test\.csv: this may or may not be a split"):
        pairs("in", split="train")


def test_a_folder_with_only_a_test_split_is_refused_for_training(files, pairs):
    files("test.csv")
    with pytest.raises(InputError, match="part of a test split"):
        pairs("in", split="train")


@pytest.mark.parametrize("path", ["in", "in/*", "in/**/*.parquet"])
def test_key_value_folders_are_columns(read, path):
    rows = [
        {"text": "a", "year": "1250", "label": "é x"},
        {"text": "b", "year": None, "label": "y"},
    ]
    pq.write_to_dataset(pa.Table.from_pylist(rows), "in", partition_cols=["year", "label"])
    found = read(path, label="label", optional=("year",))
    assert [{name: row[name] for name in rows[0]} for row in found] == rows


def test_a_key_is_no_class(files, pairs):
    files("year=1/old/a year=2/new/a")
    assert [label for _, label in pairs("in")] == ["old", "new"]


@pytest.mark.parametrize("paths", [["in"], ["in/new", "in/old"]])
def test_the_folders_of_a_class_are_its_works(files, read, paths):
    files("new/loose new/novel/1 new/novel/part/2 old/poem/1")
    works = [None, "new/novel", "new/novel", "old/poem"]
    assert [row["work"] for row in read(*paths, label="label", optional=("work",))] == works
    rows = read(*paths, label="label", fields=("work",))
    assert [row["work"] for row in rows] == ["in/new/loose", *works[1:]]


@pytest.mark.parametrize("path", ["in", "in/**/*.*"])
def test_runs_and_leftovers_are_no_data(files, read, path):
    files("old/a.txt old/_b.txt runs/x/config.yaml runs/x/model.safetensors runs/x/weights.csv")
    files("runs/new/config.yaml kept/.torchmedieval/summary.json _temporary/0/part-0.txt")
    files("spark/part-0.txt spark/_notes.txt")
    assert {row["text"] for row in read(path)} == {"old/a.txt", "old/_b.txt", "spark/part-0.txt"}
    assert len(read("in/runs/x/weights.csv")) == 1


def test_the_file_that_takes_the_output_is_not_read(files, tmp_path):
    files("a.txt")
    script = "from torchmedieval.formats import read_records as r; print(next(r(['in']))['id'])"
    with (tmp_path / "in/results.txt").open("w") as output:
        subprocess.run([sys.executable, "-c", script], stdout=output, check=True)
    printed = (tmp_path / "in/results.txt").read_text()
    assert "a.txt" in printed and "results" not in printed
