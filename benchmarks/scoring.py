"""Scoring speed against Vowpal Wabbit and fastText, and how long a user waits for one text.

    python -m benchmarks.scoring CORPUS.jsonl.gz --out DIR [--model medieval]

The peers are trained on the corpus. Every tool then scores a copy of it in which one word in twenty
is new, as the first call of a fresh process that has scored only 50 texts. The best round counts.
The peers' cleaning is not charged.
"""

import argparse
import json
import multiprocessing
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import torchmedieval
from benchmarks import tools
from benchmarks.clock import (
    TORCHMEDIEVAL,
    Time,
    cores,
    in_fresh_process,
    markdown,
    timed,
    timed_command,
)
from benchmarks.compare import read
from benchmarks.corpora import with_new_words
from benchmarks.tools import Rows

# The number of epochs makes no difference to the speed of scoring.
SUBWORDS = tools.FASTTEXT_START | {"wordNgrams": 2, "subwords": "2-5", "epoch": 1}
OURS = "torchmedieval, from a list", "torchmedieval, from Arrow"


def on_each_core(score: Callable[[Path], object], shards: list[Path]) -> None:
    """Neither peer scores on several cores by itself, so each core gets a process and a shard."""
    fork = multiprocessing.get_context("fork")
    processes = [fork.Process(target=score, args=[shard]) for shard in shards]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
        if process.exitcode:
            raise RuntimeError("a peer failed to score its shard")


def save_texts(texts: list[str], path: Path) -> Path:
    path.write_text("".join(json.dumps(text) + "\n" for text in texts))
    return path


def our_first_call(model: str, path: Path, as_arrow: bool) -> Time:
    # Line by line: once a large buffer has been freed, malloc keeps more memory for later calls.
    with path.open() as file:
        texts = [json.loads(line) for line in file]
    convert, classifier = pa.array if as_arrow else list, torchmedieval.load(model)
    classifier.predict_proba(convert(tools.warm_up_rows().texts))
    return timed(partial(classifier.predict_proba, convert(texts)))[0]


def vw_scorer(model: Path) -> Callable[[Path], object]:
    return partial(tools.score_vw, model)


def fasttext_scorer(model: Path) -> Callable[[Path], object]:
    """Its `test` reads the file natively, and hands back no predictions."""
    import fasttext

    loaded = fasttext.load_model(str(model))
    return lambda path: loaded.test(str(path))


def peers_first_call(scorer: Callable, model: Path, warm_up: Path, shards: list[Path]) -> Time:
    score = scorer(model)
    score(warm_up)
    call = partial(score, shards[0]) if len(shards) == 1 else partial(on_each_core, score, shards)
    return timed(call)[0]


def throughput(model: str, rows: Rows, work: Path, rounds: int) -> dict[str, Time]:
    vw_input = tools.prepare_vw(rows, tools.VW_START, work / "vw")
    workspace, vw_model, _ = tools.train_vw(vw_input, tools.VW_START, rows)
    workspace.finish()
    fasttext_input = tools.prepare_fasttext(rows, SUBWORDS, work / "fasttext")
    tools.train_fasttext(fasttext_input, SUBWORDS, rows).save_model(str(work / "fasttext.bin"))
    peers = {
        "Vowpal Wabbit, words": (tools.prepare_vw, vw_scorer, vw_model),
        "fastText, subwords": (tools.prepare_fasttext, fasttext_scorer, work / "fasttext.bin"),
    }

    new = replace(rows, texts=with_new_words(rows.texts, seed=0))
    texts = save_texts(new.texts, work / "texts")
    calls = {name: (our_first_call, model, texts, name == OURS[1]) for name in OURS}
    shares = [new[share] for share in np.array_split(np.arange(len(new.y)), cores())]
    for name, (prepare, scorer, saved) in peers.items():
        warm_up, whole, *shards = (
            prepare(part, SUBWORDS, work / f"{name}-{i}")
            for i, part in enumerate([tools.warm_up_rows(), new, *shares])
        )
        calls[f"{name}, one process"] = (peers_first_call, scorer, saved, warm_up, [whole])
        calls[f"{name}, a process a core"] = (peers_first_call, scorer, saved, warm_up, shards)
    times = [{name: in_fresh_process(*call) for name, call in calls.items()} for _ in range(rounds)]
    return {name: min(each[name] for each in times) for name in calls}


def microseconds(classifier: Any, texts: list[str]) -> list[float]:
    """The median and the 99th percentile of a call, each with a text of its own."""
    times = []
    for text in texts:
        start = time.perf_counter()
        classifier.predict_proba([text])
        times.append(time.perf_counter() - start)
    return (1e6 * np.percentile(times, [50, 99])).tolist()


def latency(classifier: Any, rows: Rows) -> dict[str, list[float]]:
    texts = [" ".join(text.split()[:20]) for text in rows.texts[:10_000]]
    alone = microseconds(classifier, texts[::2])
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            beside = microseconds(classifier, texts[1::2])
        finally:
            busy.kill()
    return {"one text of 20 words": alone, "the same, with another core busy": beside}


def start_up(model: str, rounds: int) -> dict[str, Time]:
    commands = {
        "--help": [*TORCHMEDIEVAL, "--help"],
        "train --help": [*TORCHMEDIEVAL, "train", "--help"],
        "import torch": [sys.executable, "-c", "import torch"],
        "predict --text": [*TORCHMEDIEVAL, "predict", "--model", model, "--text", "dixo el rey"],
    }
    return {
        name: min(timed_command(command).time for _ in range(rounds))
        for name, command in commands.items()
    }


def report(results: dict[str, Any]) -> str:
    mb, times, starts = results["mb"], results["throughput"], results["start_up"]
    speeds = [
        [name, f"{mb / taken.wall:,.0f}", f"{mb / taken.cpu:,.0f}"]
        + ["" if name in OURS else f"{taken.wall / times[own].wall:.1f}x" for own in OURS]
        for name, taken in times.items()
    ]
    waits = [[name, *(f"{us:,.0f}" for us in pair)] for name, pair in results["latency"].items()]
    commands = [[f"`{name}`", f"{t.wall:.2f}", f"{t.cpu:.2f}"] for name, t in starts.items()]
    extra = starts["predict --text"].wall - starts["import torch"].wall
    header = ["First call", "MB/s", "MB per CPU second", "Our lead from a list", "From Arrow"]
    return "\n".join(
        [
            f"{mb:,.0f} MB of text, on {cores()} cores\n",
            markdown(header, speeds),
            markdown(["Once warm", "Median, µs", "99th percentile, µs"], waits),
            markdown(["Whole command", "Seconds", "CPU seconds"], commands),
            f"`predict --text` takes {extra:.2f} s more than `import torch`.\n",
        ]
    )


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--model", default="medieval")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args(arguments)
    options.out.mkdir(parents=True, exist_ok=True)
    (rows,), classifier = read([options.corpus]), torchmedieval.load(options.model)
    classifier.predict(["non sabe"])
    results: dict[str, Any] = {"mb": rows.megabytes, "latency": latency(classifier, rows)}
    with tempfile.TemporaryDirectory(dir=options.out) as work:
        results["throughput"] = throughput(options.model, rows, Path(work), options.rounds)
    results["start_up"] = start_up(options.model, options.rounds)
    (options.out / "scoring.json").write_text(json.dumps(results, indent=1))
    (options.out / "scoring.md").write_text(report(results), "utf-8")
    print(report(results))


if __name__ == "__main__":
    main(sys.argv[1:])
