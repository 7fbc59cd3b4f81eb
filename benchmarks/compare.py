"""Train torchmedieval, Vowpal Wabbit, fastText and scikit-learn in turn on any labelled corpus.

    python -m benchmarks.compare --train FILE --validation FILE-or-share --test FILE --out DIR

Settings are chosen on validation data. The search stays in DIR, so that a second run only times
the kept settings again.
"""

import argparse
import json
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from benchmarks.clock import TORCHMEDIEVAL, best_of, cores, timed, timed_command
from benchmarks.results import draw, matches, report
from benchmarks.search import Trial, describe, kept, search
from benchmarks.tools import OURS, TOOLS, Rows, Setting, our_overrides
from torchmedieval.config.settings import DataConfig, FeatureConfig
from torchmedieval.datasets.folds import split, without_repeats
from torchmedieval.datasets.loading import examples_from_files
from torchmedieval.datasets.rows import LabelledRows
from torchmedieval.errors import InputError
from torchmedieval.features.featuriser import Featuriser


def read(path: str, data: DataConfig, classes: np.ndarray | None = None) -> LabelledRows:
    return examples_from_files([path], data, Featuriser(FeatureConfig()), classes=classes)


def as_rows(examples: LabelledRows) -> Rows:
    """Shuffled, since Vowpal Wabbit and fastText learn in the order of the file."""
    examples = examples[np.random.default_rng(0).permutation(len(examples))]
    _, group, sizes = np.unique(examples.groups(), return_inverse=True, return_counts=True)
    # A work is often wrong as a whole, so a few long ones would otherwise decide the search.
    weights = np.minimum(sizes.mean() / sizes[group], 1)
    texts = examples.table(["text"])["text"].to_pylist()
    return Rows(texts, examples.y, len(examples.classes), weights)


def warm_up(name: str, work: Path) -> None:
    """Imports and compilation are charged to whole commands only."""
    tool, rows = TOOLS[name], Rows(["non sabe", "no sabe"] * 20, np.arange(40) % 2, 2)
    x = tool.prepare(rows, tool.starts[0], work / "warm-up")
    tool.predict(tool.train(x, tool.starts[0], rows), x)


def searched(
    options: argparse.Namespace, data: DataConfig, examples: LabelledRows, work: Path
) -> dict[str, Any]:
    if options.settings_from:
        return json.loads((options.settings_from / "search.json").read_text())
    try:
        train, held_out = split(examples, float(options.validation), seed=0)
        held_out = without_repeats(held_out, train)
    except ValueError:
        train, held_out = examples, read(options.validation, data, examples.classes)
    if not len(held_out):
        raise InputError("--validation leaves no rows to choose settings on")
    sizes = {"rows": len(train), "bytes": int(train.sizes.sum()), "held_out": len(held_out)}
    path = options.out / "search.json"
    saved = json.loads(path.read_text()) if path.exists() else {"data": sizes, "trials": {}}
    if saved["data"] != sizes:
        raise InputError(f"{path} is a search on other data; name another folder")
    for name in TOOLS:
        if name not in saved["trials"] or (name == OURS and options.search_ours):
            parts = as_rows(train), as_rows(held_out)
            saved["trials"][name] = search(name, *parts, work, options.budget)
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
    cleaning, x = timed(partial(tool.prepare, train, setting, work / "train"))
    training, model = best_of(partial(tool.train, x, setting, train))
    predicted = tool.predict(model, tool.prepare(test, setting, work / "test"))
    return {
        "test_error": float(np.mean(predicted != test.y)),
        "seconds": training.wall,
        "cpu_seconds": training.cpu,
        "cleaning_seconds": cleaning.wall,
    }


def compare(options: argparse.Namespace, work: Path) -> dict[str, Any]:
    data = DataConfig(text=options.text_column, label=options.label_column, group=options.group)
    examples = read(options.train, data)
    train, test = as_rows(examples), as_rows(read(options.test, data, examples.classes))
    for name in TOOLS:
        warm_up(name, work)
    saved, rows, left_out = searched(options, data, examples, work), [], []
    growth = examples.sizes.sum() / saved["data"]["bytes"]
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
        row |= {"validation_error": trial["error"], **measure(name, trial, train, test, work)}
        rows.append(row)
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
    add("--validation", default="0.25", help="a file, or a share of the training rows, by group")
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
