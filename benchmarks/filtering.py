"""Time `torchmedieval filter` against datatrove's own fastText pipeline, as whole processes.

    pip install ".[datatrove]" fasttext-numpy2-wheel fasteners
    python benchmarks/filtering.py CORPUS.jsonl.gz --work DIR --mb 2000

The corpus, with `text` and `label`, trains fastText and is the raw material of the input. What is
made stays in DIR for the next run. Nothing is downloaded.

To time a pass with two models on gzip shards, give each as fastText's file, the folder that
`torchmedieval convert` made of it, and the label to keep:

    --pair lang.bin lang/ spa --pair quality.bin quality/ hq
"""

import argparse
import gzip
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import count, pairwise
from pathlib import Path

import numpy as np
import orjson

SHARDS = 8
SUFFIXES = {"plain": "jsonl", "gz": "jsonl.gz", "zst": "jsonl.zst", "parquet": "parquet"}
PASSAGES_PER_DOCUMENT = 5
BYTES_PER_NEW_WORD = 100  # about one word in twenty


def read_corpus(path: Path) -> dict[str, list[str]]:
    import pyarrow.json

    by_label: dict[str, list[str]] = {}
    for row in pyarrow.json.read_json(path).select(["text", "label"]).to_pylist():
        by_label.setdefault(row["label"], []).append(row["text"])
    return by_label


def documents(corpus: Path) -> Iterator[bytes]:
    """Endless JSON lines: passages joined at random, with letters replaced to make new words."""
    random, ids = np.random.default_rng(0), count()
    passages = [[text.encode() for text in texts] for texts in read_corpus(corpus).values()]
    while True:
        texts = []
        for own in passages:
            shuffled = [own[i] for i in random.permutation(len(own))]
            starts = range(0, len(own), PASSAGES_PER_DOCUMENT)
            texts += [b"\n".join(shuffled[i : i + PASSAGES_PER_DOCUMENT]) for i in starts]
        texts = [texts[i] for i in random.permutation(len(texts))]
        data = np.frombuffer(b"".join(texts), np.uint8).copy()
        spots = random.integers(len(data) - 4, size=len(data) // BYTES_PER_NEW_WORD)
        spots = (spots[:, None] + np.arange(4)).ravel()
        spots = spots[(data[spots] >= ord("a")) & (data[spots] <= ord("z"))]
        data[spots] = random.integers(ord("a"), ord("z") + 1, len(spots))
        for start, end in pairwise(np.cumsum([0, *map(len, texts)]).tolist()):
            n, text = next(ids), data[start:end].tobytes().decode()
            record = {"id": f"doc-{n}", "text": text, "metadata": {"page": n % 997}}
            yield orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE)


def make_input(corpus: Path, work: Path, megabytes: int, form: str) -> None:
    import pyarrow as pa
    import pyarrow.json
    import pyarrow.parquet

    draft, lines = work / "draft", documents(corpus)
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    for index in range(SHARDS):
        path, plain = draft / f"{index}.{SUFFIXES[form]}", work / "plain" / f"{index}.jsonl"
        if form == "plain":
            with path.open("wb") as file:
                while file.tell() < megabytes * 1e6 / SHARDS:
                    file.write(next(lines))
        elif form == "parquet":
            pyarrow.parquet.write_table(pyarrow.json.read_json(plain), path, row_group_size=20_000)
        else:
            with (
                plain.open("rb") as source,
                gzip.open(path, "wb", 6) if form == "gz" else pa.output_stream(path) as target,
            ):
                shutil.copyfileobj(source, target)
    draft.rename(work / form)


def train_fasttext(corpus: Path, work: Path) -> None:
    """With its defaults, which are its fastest: no n-grams and no subwords."""
    import fasttext

    rows = [
        f"__label__{label} {' '.join(text.split())}\n"
        for label, texts in read_corpus(corpus).items()
        for text in texts
    ]
    np.random.default_rng(0).shuffle(rows)
    (work / "fasttext.txt").write_text("".join(rows), encoding="utf-8")
    model = fasttext.train_supervised(str(work / "fasttext.txt"), thread=cores(), verbose=0)
    model.save_model(str(work / "fasttext.bin"))


def run_datatrove(work: Path, form: str, filters: list[tuple[str, str]]) -> None:
    from datatrove.executor.local import LocalPipelineExecutor
    from datatrove.pipeline.filters import FastTextClassifierFilter
    from datatrove.pipeline.readers import JsonlReader, ParquetReader
    from datatrove.pipeline.writers import JsonlWriter, ParquetWriter

    out = str(work / "out")
    compression = {"gz": "gzip", "zst": "zstd"}.get(form)
    pipeline = [
        (ParquetReader if form == "parquet" else JsonlReader)(str(work / form)),
        *(
            FastTextClassifierFilter(model, (label, 0.5), newline_replacement=" ")
            for model, label in filters
        ),
        ParquetWriter(out) if form == "parquet" else JsonlWriter(out, compression=compression),
    ]
    LocalPipelineExecutor(pipeline, min(cores(), SHARDS), logging_dir=f"{out}/logs").run()


def cores() -> int:
    return len(os.sched_getaffinity(0))


def measure(command: list[str], work: Path) -> tuple[float, float]:
    """Seconds, and the peak memory in MB of the process or its largest child."""
    shutil.rmtree(work / "out", ignore_errors=True)
    os.sync()  # or this run pays for writing out the last one's files
    offline = {"HF_HUB_OFFLINE": "1", "HF_ASSETS_CACHE": str(work / "assets")}
    with (work / "log.txt").open("w") as log:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | offline)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
    if status:
        sys.exit(f"{' '.join(command)} failed; see {work / 'log.txt'}")
    return seconds, usage.ru_maxrss / 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--mb", type=int, default=2000, help="size of the input, uncompressed")
    parser.add_argument("--model", default="medieval")
    parser.add_argument("--label", default="medieval", help="the label to keep")
    parser.add_argument("--forms", nargs="+", choices=SUFFIXES, default=list(SUFFIXES))
    parser.add_argument("--peer-forms", nargs="*", choices=SUFFIXES, default=["plain"])
    parser.add_argument("--repeats", type=int, default=3, help="the best counts; 0 only prepares")
    parser.add_argument("--pair", nargs=3, action="append", metavar=("BIN", "FOLDER", "LABEL"))
    parser.add_argument("--step", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    aim = ["--model", options.model, "--keep", options.label]
    if pairs := options.pair:
        options.forms = options.peer_forms = ["gz"]
        where = " and ".join(f"m{n}.{label} >= 0.5" for n, (_, _, label) in enumerate(pairs))
        aim = [f"--model=m{n}={folder}" for n, (_, folder, _) in enumerate(pairs)]
        aim += ["--where", where, "--annotate"]
    work = options.work.absolute() / f"{options.mb}mb"
    work.mkdir(parents=True, exist_ok=True)

    # Heavy steps get processes of their own, since a child's peak memory starts at its parent's.
    match options.step:
        case ["input", form]:
            return make_input(options.corpus, work, options.mb, form)
        case ["train", _]:
            return train_fasttext(options.corpus, work)
        case ["datatrove", form]:
            given = pairs or [(work / "fasttext.bin", None, options.label)]
            filters = [(str(Path(file).absolute()), label) for file, _, label in given]
            return run_datatrove(work, form, filters)
    step = [sys.executable, *sys.argv, "--step"]
    for form in ["plain", *options.forms]:
        if not (work / form).exists():
            subprocess.run([*step, "input", form], check=True)
    if options.peer_forms and not pairs and not (work / "fasttext.bin").exists():
        subprocess.run([*step, "train", "fasttext"], check=True)

    megabytes = sum(path.stat().st_size for path in (work / "plain").iterdir()) / 1e6
    print(f"{megabytes:,.0f} MB of JSONL in {SHARDS} shards, on {cores()} cores")
    plain_seconds = None
    for form in options.forms if options.repeats else ():
        ours = [sys.executable, "-m", "torchmedieval", "filter", str(work / form)]
        ours += [*aim, "--out", str(work / "out")]
        seconds, memory = min(measure(ours, work) for _ in range(options.repeats))
        line = f"{form:8} {seconds:6.1f} s {megabytes / seconds:5.0f} MB/s, peak {memory:.0f} MB"
        if form == "plain":
            plain_seconds = seconds
        elif plain_seconds:
            line += f", {plain_seconds / seconds:.2f} of plain"
        if form in options.peer_forms:
            peer, _ = min(measure([*step, "datatrove", form], work) for _ in range(options.repeats))
            line += f"; datatrove {peer:.1f} s, {megabytes / peer:.0f} MB/s: {peer / seconds:.1f}x"
        print(line, flush=True)
    shutil.rmtree(work / "out", ignore_errors=True)


if __name__ == "__main__":
    main()
