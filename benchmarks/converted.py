"""Converted models against fastText itself: agreement, file size and speed, in one run.

    pip install ".[peers]"
    python benchmarks/converted.py --quality CORPUS.jsonl.gz --language TATOEBA.jsonl --work DIR

Each file has `text` and `label`. Nine rows in ten train a fastText model, which stays in DIR with
its conversion. Both tools then score Python strings; fastText is asked for its best label alone,
and torchmedieval for every probability. Loading is not timed.
"""

import argparse
import multiprocessing
import time
from collections.abc import Callable
from pathlib import Path

import fasttext
import numpy as np
import pyarrow.json

import torchmedieval
from torchmedieval.cli import execute
from torchmedieval.system.parallel import thread_count

SETTINGS = {
    "quality": {"dim": 100, "wordNgrams": 2, "bucket": 2_000_000, "epoch": 3, "lr": 0.3},
    "language": {"dim": 32, "minn": 1, "maxn": 4, "bucket": 2_000_000, "epoch": 5, "lr": 1.0},
}
REPEATS = 3
# Globals, so that forked workers have them at no cost: the fastText model, and the texts of each.
peer = None
shares: list[list[str]] = []


def prepare(name: str, data: Path, work: Path) -> tuple[list[str], list[str]]:
    """Train and convert, unless that is done. Return all the texts, and the held-out ones."""
    table = pyarrow.json.read_json(data)
    table = table.take(np.random.default_rng(0).permutation(len(table)))
    texts = [text.replace("\n", " ") for text in table["text"].to_pylist()]
    n_held_out, model = len(texts) // 10, work / f"{name}.bin"
    if not model.exists():
        rows = list(zip(table["label"].to_pylist(), texts, strict=True))[n_held_out:]
        lines = work / f"{name}.txt"
        lines.write_text("".join(f"__label__{label} {text}\n" for label, text in rows), "utf-8")
        trained = fasttext.train_supervised(str(lines), thread=1, verbose=0, **SETTINGS[name])
        trained.save_model(str(model))
        lines.unlink()
    if not (work / name).exists():
        assert execute(["convert", str(model), "--out", str(work / name)]) == 0
    return texts, texts[:n_held_out]


def arbitrary_texts(count: int) -> list[str]:
    """Code points from every plane, with low ones, and so spaces and controls, more likely."""
    random, texts = np.random.default_rng(0), []
    for size in random.integers(200, size=count):
        points = random.integers(0x110000 >> random.integers(16, size=size))
        texts.append("".join(chr(p) for p in points if not 0xD800 <= p < 0xE000))
    return texts


def largest_difference(ours: torchmedieval.TextClassifier, texts: list[str]) -> float:
    labels, values = peer.predict([text.replace("\n", " ") for text in texts], k=-1)
    column = {f"__label__{name}": index for index, name in enumerate(ours.classes_)}
    expected = np.zeros((len(texts), len(column)))
    for row, names in enumerate(labels):
        expected[row, [column[name] for name in names]] = values[row]
    return float(abs(ours.predict_proba(texts) - expected).max())


def peer_predict(texts: list[str]) -> None:
    for start in range(0, len(texts), 1000):
        peer.predict(texts[start : start + 1000])


def best_times(work: Callable[[], object]) -> tuple[float, float]:
    """The least wall time, and the least CPU time of this process."""
    times = []
    for _ in range(REPEATS):
        wall, cpu = time.perf_counter(), time.process_time()
        work()
        times.append((time.perf_counter() - wall, time.process_time() - cpu))
    return tuple(np.min(times, axis=0))


def compare(name: str, data: Path, work: Path, least_mb: float) -> dict[str, str]:
    global peer
    texts, held_out = prepare(name, data, work)
    peer, ours = fasttext.load_model(str(work / f"{name}.bin")), torchmedieval.load(work / name)
    differences = [largest_difference(ours, part) for part in (held_out, arbitrary_texts(2000))]
    sizes = [(work / f).stat().st_size / 1e6 for f in (f"{name}.bin", f"{name}/model.safetensors")]

    mb = sum(len(text.encode()) for text in texts) / 1e6
    copies, cores = int(np.ceil(least_mb / mb)), thread_count()
    texts, mb = texts * copies, mb * copies
    wall, cpu = best_times(lambda: ours.predict_proba(texts))
    alone, alone_cpu = best_times(lambda: peer_predict(texts))
    shares[:] = [texts[core::cores] for core in range(cores)]
    with multiprocessing.get_context("fork").Pool(cores) as pool:
        together, _ = best_times(lambda: pool.map(predict_share, range(cores), 1))
    return {
        "labels": str(len(ours.classes_)),
        "largest difference, held-out text": f"{differences[0]:.6f}",
        "largest difference, arbitrary Unicode": f"{differences[1]:.6f}",
        "fastText's file, MB": f"{sizes[0]:.0f}",
        "our file, MB": f"{sizes[1]:.0f} ({sizes[0] / sizes[1]:.1f}× smaller)",
        f"ours on {cores} cores, MB/s": f"{mb / wall:.1f}",
        "fastText in one process, MB/s": f"{mb / alone:.1f} (ours {alone / wall:.1f}×)",
        "fastText on each core, MB/s": f"{mb / together:.1f} (ours {together / wall:.1f}×)",
        "ours, MB per CPU second": f"{mb / cpu:.1f}",
        "fastText, MB per CPU second": f"{mb / alone_cpu:.1f} (ours {alone_cpu / cpu:.1f}×)",
    }


def predict_share(core: int) -> None:
    peer_predict(shares[core])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in SETTINGS:
        parser.add_argument(f"--{name}", type=Path, required=True, metavar="FILE")
    parser.add_argument("--work", type=Path, required=True, metavar="DIR")
    parser.add_argument("--mb", type=float, default=20, help="repeat the texts up to this size")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    results = [compare(name, getattr(options, name), options.work, options.mb) for name in SETTINGS]
    print("| |", " | ".join(SETTINGS), "|\n|---|--:|--:|")
    for row in results[0]:
        print(f"| {row} |", " | ".join(result[row] for result in results), "|")


if __name__ == "__main__":
    main()
