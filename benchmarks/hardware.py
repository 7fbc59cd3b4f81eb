"""What more cores and a GPU bring, and whether the GPU's models are the CPU's.

    python -m benchmarks.hardware TRAIN.jsonl.gz TEST.jsonl.gz [--device cuda]

The corpus has `text`, `label` and `period`. Scoring is of ten copies of it, each with new words.
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.json

import torchmedieval
from benchmarks.clock import Time, in_fresh_process, markdown, timed
from benchmarks.corpora import with_new_words
from benchmarks.scoring import our_first_call, save_texts
from benchmarks.tools import warm_up_rows
from torchmedieval.config.loading import load_config

MODELS = {  # a config, its overrides, and the label
    "n-grams": ("ngrams", {}, "label"),
    "n-grams, L1": ("ngrams", {"penalty.kind": "l1"}, "label"),
    "n-grams, SGD": ("ngrams", {"optimizer.name": "sgd"}, "label"),
    "seven classes": ("ngrams", {}, "period"),
    "hand-made features": ("l2", {}, "label"),
    "embeddings": ("embeddings", {}, "label"),
}


def first_fit(train: pa.Table) -> Time:
    few = warm_up_rows()
    torchmedieval.TextClassifier().fit(few.texts, few.y)
    fit = torchmedieval.TextClassifier().fit
    return timed(partial(fit, train["text"], train["label"].to_pylist()))[0]


def by_cores(train: pa.Table, work: Path) -> Iterator[list[str]]:
    texts = [text for seed in range(10) for text in with_new_words(train["text"].to_pylist(), seed)]
    path, megabytes = (
        save_texts(texts, work / "texts"),
        pa.array(texts, pa.large_string()).nbytes / 1e6,
    )
    allowed = sorted(os.sched_getaffinity(0))
    for count in [2**power for power in range(len(allowed).bit_length())]:
        os.sched_setaffinity(0, allowed[:count])  # new processes inherit it
        times = [
            in_fresh_process(our_first_call, "medieval", path, arrow) for arrow in (False, True)
        ]
        rates = [f"{megabytes / time.wall:,.0f}" for time in times]
        yield [str(count), *rates, f"{in_fresh_process(first_fit, train).wall:.2f}"]
    os.sched_setaffinity(0, allowed)


def by_device(train: pa.Table, test: pa.Table, device: str) -> Iterator[list[str]]:
    for name, (recipe, overrides, label) in MODELS.items():
        config, seconds, probabilities = load_config(recipe, overrides), [], []
        for where in ("cpu", device):
            fit = torchmedieval.TextClassifier(config, device=where).fit
            fit(train["text"][::500], train[label][::500].to_pylist())  # imports, compilation
            time, classifier = timed(partial(fit, train["text"], train[label].to_pylist()))
            seconds.append(f"{time.wall:.2f}")
            probabilities.append(classifier.predict_proba(test["text"]))
        ours, theirs = probabilities
        changed = np.count_nonzero(ours.argmax(axis=1) != theirs.argmax(axis=1))
        yield [name, *seconds, f"{np.abs(ours - theirs).max():.1g}", f"{changed} of {len(test):,}"]


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--device", help="also train there, such as on cuda")
    options = parser.parse_args(arguments)
    train, test = map(pyarrow.json.read_json, (options.train, options.test))
    header = ["Cores", "Scoring a list, MB/s", "Arrow, MB/s", "Training, s"]
    with tempfile.TemporaryDirectory() as work:
        print(markdown(header, list(by_cores(train, Path(work)))), flush=True)
    if options.device:
        header = ["Training", "CPU, s", f"{options.device}, s", "Largest change in a probability"]
        rows = list(by_device(train, test, options.device))
        print(markdown([*header, "Labels changed"], rows))


if __name__ == "__main__":
    main(sys.argv[1:])
