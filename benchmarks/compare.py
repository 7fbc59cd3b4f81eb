"""Train torchmedieval, Vowpal Wabbit, fastText and scikit-learn in turn on any labelled corpus.

    python -m benchmarks.compare --train FILE --validation FILE-or-share --test FILE --out DIR

Settings are chosen on validation data. The search stays in DIR, so that a second run only times
the kept settings again.
"""

import argparse
import json
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.clock import TORCHMEDIEVAL, cores, in_fresh_process, timed, timed_command
from benchmarks.results import draw, matches, report
from benchmarks.search import Trial, describe, kept, search
from benchmarks.tools import OURS, TOOLS, Rows, Setting, our_overrides, warm_up_rows
from torchmedieval import InputError
from torchmedieval.formats import Columns, read_records

COLUMNS = Columns(label="label", optional=("work", "group"))


def read(paths: list[str], columns: Columns = COLUMNS) -> list[Rows]:
    """The rows of each path, with the same class indices. Repeats without a group form one."""
    tables = [pa.concat_tables(read_records([path], columns)) for path in paths]
    classes = sorted({label for table in tables for label in table["label"].to_pylist()})
    parts = []
    for table in tables:
        # Shuffled, since Vowpal Wabbit and fastText learn in the order of the file.
        table = table.take(np.random.default_rng(0).permutation(len(table)))
        keys = pc.coalesce(*(table[name] for name in (*columns.fields, *columns.optional, "text")))
        groups = pc.index_in(keys, keys.unique()).to_numpy()
        y = np.searchsorted(classes, table["label"].to_pylist())
        parts.append(Rows(table["text"].to_pylist(), y, len(classes), groups))
    return parts


def split(rows: Rows, share: float) -> tuple[Rows, Rows]:
    """Hold out a share of the groups, less any texts that are also left to train on."""
    from sklearn.model_selection import GroupShuffleSplit

    splitter = GroupShuffleSplit(1, test_size=share, random_state=0)
    train, held_out = next(splitter.split(rows.y, groups=rows.groups))
    seen = set(rows[train].texts)
    return rows[train], rows[[i for i in held_out if rows.texts[i] not in seen]]


def warm_up(name: str, work: Path) -> None:
    tool, rows = TOOLS[name], warm_up_rows()
    x = tool.prepare(rows, tool.starts[0], work / "warm-up")
    tool.predict(tool.train(x, tool.starts[0], rows), x)


def searched(
    options: argparse.Namespace, train: Rows, held_out: Rows, work: Path
) -> dict[str, Any]:
    if options.settings_from:
        return json.loads((options.settings_from / "search.json").read_text())
    if not len(held_out.y):
        raise InputError("--validation leaves no rows to choose settings on")
    sizes = {"rows": len(train.y), "mb": train.megabytes, "held_out": len(held_out.y)}
    path = options.out / "search.json"
    saved = json.loads(path.read_text()) if path.exists() else {"data": sizes, "trials": {}}
    if saved["data"] != sizes:
        raise InputError(f"{path} is a search on other data; name another folder")
    for name in TOOLS:
        if name not in saved["trials"] or (name == OURS and options.search_ours):
            warm_up(name, work)
            saved["trials"][name] = search(name, train, held_out, work, options.budget)
            path.write_text(json.dumps(saved, indent=1))
    return saved


def time_our_command(setting: Setting, train: Rows, work: Path) -> float:
    """From a JSONL file to a run folder, with its metrics and report."""
    if not (path := work / "train.jsonl").exists():
        rows = zip(train.texts, train.y.tolist(), strict=True)
        path.write_bytes(b"\n".join(orjson.dumps({"text": t, "label": y}) for t, y in rows))
    command = [*TORCHMEDIEVAL, "train", "--config", setting["config"], "--data.train", path]
    for key, value in our_overrides(setting).items():
        command += [f"--{key}", json.dumps(value)]
    return timed_command([*command, "--out", Path(tempfile.mkdtemp(dir=work), "run")]).time.wall


def measure(name: str, trial: Trial, train: Rows, test: Rows, work: Path) -> dict[str, float]:
    tool, setting = TOOLS[name], trial["setting"]
    warm_up(name, work)
    cleaning, x = timed(partial(tool.prepare, train, setting, work / "train"))
    training, model = timed(partial(tool.train, x, setting, train))
    predicted = tool.predict(model, tool.prepare(test, setting, work / "test"))
    return {
        "test_error": float(np.mean(predicted != test.y)),
        "seconds": training.wall,
        "cpu_seconds": training.cpu,
        "cleaning_seconds": cleaning.wall,
    }


def compare(options: argparse.Namespace, work: Path) -> dict[str, Any]:
    columns = replace(COLUMNS, text=options.text_column, label=options.label_column)
    if options.group:
        columns = replace(columns, fields=(options.group,), optional=())
    if options.validation.replace(".", "", 1).isdigit():
        train, test = read([options.train, options.test], columns)
        parts = split(train, float(options.validation))
    else:
        train, test, held_out = read([options.train, options.test, options.validation], columns)
        parts = train, held_out
    saved, rows, left_out = searched(options, *parts, work), [], []
    growth = train.megabytes / saved["data"]["mb"]
    chosen = [(name, *each) for name in TOOLS for each in kept(name, saved["trials"][name])]
    if options.settings_from:  # meant for data too large to search on, so spare the time
        chosen = [each for each in chosen if each[1] != ["in between"]]
    for name, roles, trial in [] if options.search_only else chosen:
        row = {"tool": name, "roles": roles, "setting": describe(trial["setting"])}
        row["values"] = trial["setting"]
        if (expected := trial["cpu"] * growth) > options.limit:
            left_out.append(row | {"expected_cpu_seconds": expected})
            continue
        print(f"timing {name}, {row['setting']}", file=sys.stderr)
        row |= in_fresh_process(measure, name, trial, train, test, work)
        rows.append(row | {"validation_error": trial["error"]})
    matched = [own for _, own in matches(rows)]
    for row in rows:
        if row in matched or "defaults" in row["roles"]:
            row["command_seconds"] = time_our_command(row["values"], train, work)
    return {
        "train": {"name": Path(options.train).name, "rows": len(train.y), "mb": train.megabytes},
        "test_rows": len(test.y),
        "classes": train.n_classes,
        "cores": cores(),
        "search": saved | {"borrowed": bool(options.settings_from)},
        "results": rows,
        "left_out": left_out,
    }


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--train", required=True)
    add("--validation", default="0.25", help="a file, or a share of the training groups")
    add("--test", required=True)
    add("--out", type=Path, required=True)
    add("--text-column", default="text")
    add("--label-column", default="label")
    add("--group", help="the column whose rows stay together; default: work or group")
    add("--budget", type=float, default=180, help="processor seconds for each tool's search")
    add("--limit", type=float, default=300, help="skip what would need more processor seconds")
    add("--settings-from", type=Path, metavar="DIR", help="use the search of another run")
    add("--search-ours", action="store_true", help="search our settings anew, and keep the peers'")
    add("--search-only", action="store_true")
    options = parser.parse_args(arguments)
    options.out.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(dir=options.out) as work:
            outcome = compare(options, Path(work))
    except InputError as error:
        parser.exit(2, f"{error}\n")
    if outcome["results"]:
        (options.out / "results.json").write_text(json.dumps(outcome, indent=1))
        (options.out / "results.md").write_text(report(outcome), "utf-8")
        draw(outcome, options.out / "error-against-time.png")
        print(report(outcome))


if __name__ == "__main__":
    main(sys.argv[1:])
