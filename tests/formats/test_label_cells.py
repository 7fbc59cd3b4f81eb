import csv
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest


@pytest.fixture(params=["jsonl", "parquet", "csv"])
def table(request, write):
    def table(rows):
        if request.param == "jsonl":
            write("a.jsonl", "\n".join(map(json.dumps, rows)) + "\n")
        elif request.param == "parquet":
            pq.write_table(pa.Table.from_pylist(rows), "a.parquet")
        else:
            with open("a.csv", "w", newline="") as file:  # noqa: PTH123
                csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
        return f"a.{request.param}"

    return table


LISTS = [
    {"text": "a", "label": ["x"]},
    {"text": "b", "label": ["x", "y"]},
    {"text": "c", "label": []},
]


def test_a_list_of_one_is_that_label(table, pairs):
    assert pairs(table(LISTS), bad=(bad := [])) == [("a", "x")]
    assert [m.split(": ")[1] for m in bad] == ["2 labels, and a text can have only one", "no label"]


def test_lists_when_asked(table, read):
    rows = read(table([*LISTS, {"text": "d", "label": None}]), label="label", label_lists=True)
    assert [(row["label"], row["label_is_list"]) for row in rows] == [
        (["x"], True),
        (["x", "y"], True),
        ([], True),
        ([], False),
    ]


@pytest.mark.parametrize(
    ("content", "labels"),
    [
        ("__label__x __label__y a\n__label__x b\nc\n", [["x", "y"], ["x"], []]),
        ("id,text,label,Comments\n1,a,x#y,\n2,b,C#,\n", [["x", "y"], ["C#"]]),
        ("text,label\na,FOOD#PRICE\nb,[none]\n", [["FOOD#PRICE"], ["[none]"]]),
        ('text,label\na,"{""choices"": [""x"", ""y""]}"\nb,x\n', [["x", "y"], ["x"]]),
        ("text,label\na,['x' 'y']\n", [["x", "y"]]),
        ('{"text": "a", "label": [1250, null]}\n{"text": "b"}', [["1250", ""], []]),
    ],
    ids=["fastText", "doccano", "no list", "Label Studio", "NumPy", "a range"],
)
def test_lists_as_tools_write_them(write, pairs, content, labels):
    assert [label for _, label in pairs(write("a", content), label_lists=True)] == labels


def test_spans_are_no_labels(write, pairs):
    path = write("a", '{"text": "a", "label": [[0, 1, "PER"]]}\n{"text": "b", "label": "x"}')
    assert pairs(path, bad=(bad := [])) == [("b", "x")]
    assert bad[0].startswith("a:1: the label is nested data")


def test_a_path_may_hold_an_index(write, pairs):
    rows = [
        {"turns": [{"says": "a"}], "notes": [{"choices": ["x", "y"]}]},
        {"turns": [{"says": "b"}], "notes": []},
    ]
    pq.write_table(pa.Table.from_pylist(rows), "a.parquet")
    for path in ("a.parquet", write("a.jsonl", "\n".join(map(json.dumps, rows)))):
        found = pairs(path, text="turns.0.says", label="notes.0.choices.1", bad=(bad := []))
        assert found == [("a", "y")]
        assert bad == [f"{path}:2: no 'notes.0.choices.1' in this record"]


def test_only_accepted_answers_are_labels(table, pairs, read):
    answers = {"a": "accept", "b": "reject", "c": "ignore"}
    path = table([{"text": t, "label": "x", "answer": answer} for t, answer in answers.items()])
    assert pairs(path) == [("a", "x")]
    assert pairs(path, label="answer") == list(answers.items())
    assert len(read(path)) == 3


def test_other_answers_are_no_verdicts(table, pairs):
    rows = [{"text": "a", "label": "x", "answer": answer} for answer in ("reject", "Paris")]
    assert len(pairs(table(rows))) == 2


def test_the_preferred_column_and_each_place(table, write, read):
    path = table([{"id": "k", "text": "no", "body": "yes", "-mente": "2"}])
    rows = read(path, write("b.txt", "also"), preferred_text="body", places=True)
    place = f"{path}:{1 + path.endswith('csv')}"
    assert [tuple(row.values()) for row in rows] == [
        ("k", "yes", place),
        ("b.txt", "also", "b.txt"),
    ]
    assert read(write("c.csv", "text,'-mente\na,2\n"), always_numbers=("-mente",))[0]["-mente"] == 2
