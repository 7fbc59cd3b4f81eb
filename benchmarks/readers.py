"""Each reader's speed and peak memory: python benchmarks/readers.py [--mb 10 100] [FORMAT ...]

The inputs are made of random Spanish-looking words. Each is read in a process of its own, on one
thread. The rate is the file's bytes (decompressed; for Parquet and xlsx, their text) per second of
processor time, best of three.
"""

import argparse
import csv
import itertools
import json
import multiprocessing
import random
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

SYLLABLES = "de la que en ca be ça se ñor co mo es tá ri o fa zer dix on pu ble ha bía su yo"
WRAPPERS = {
    "tei": ('<TEI xmlns="http://www.tei-c.org/ns/1.0"><text><body>', "</body></text></TEI>"),
    "html": ("<!DOCTYPE html><body>", "</body>"),
    "alto": ("<alto><Layout><Page>", "</Page></Layout></alto>"),
}


def texts(words: int) -> Iterator[str]:
    rng, syllables = random.Random(0), SYLLABLES.split()
    vocabulary = ["".join(rng.choices(syllables, k=rng.randint(1, 3))) for _ in range(20_000)]
    while True:
        yield " ".join(rng.choices(vocabulary, k=words))


def up_to(size: int, pieces: Iterator[str]) -> Iterator[str]:
    while size > 0:
        yield (piece := next(pieces))
        size -= len(piece.encode())


def hsms_line(number: int, text: str) -> str:
    line = text.replace("ç", "c'").replace("ñ", "n~").replace("que", "q<ue>").replace("on", "o<n>")
    page = "}\n[fol. 1r]\n{HD. Libro}\n{CB1.\n" if number % 30 == 0 else ""
    return page + line + ("-\n" if number % 4 == 0 else " (de)[en]\n")


def tei_line(number: int, text: str) -> str:
    choice = "<choice><abbr>q</abbr><expan>que</expan></choice>"
    return (
        f'<l n="{number}">{text.replace("on", "o<ex>n</ex>")} {choice} ca<lb break="no"/>sa</l>\n'
    )


def conllu_sentence(number: int, text: str) -> str:
    rows = (f"{i}\t{w}\t{w}\tNOUN\t_\t_\t0\troot\t_\t_\n" for i, w in enumerate(text.split(), 1))
    return f"# sent_id = {number}\n# text = {text}\n{''.join(rows)}\n"


def json_line(number: int, text: str) -> str:
    return json.dumps({"id": number, "text": text, "label": "a"}, ensure_ascii=False) + "\n"


# Each format's file name, the words in one of its pieces, and how a piece is written.
FORMATS: dict[str, tuple[str, int, Callable[[int, str], str]]] = {
    "jsonl": ("a.jsonl", 90, json_line),
    "jsonl.gz": ("a.jsonl.gz", 90, json_line),
    "jsonl.zst": ("a.jsonl.zst", 90, json_line),
    "parquet": ("a.parquet", 90, lambda _, text: text),
    "csv": ("a.csv", 90, lambda _, text: text),
    "tsv": ("a.tsv", 90, lambda _, text: text),
    "xlsx": ("a.xlsx", 90, lambda _, text: text),
    "fasttext": ("a.txt", 90, lambda _, text: f"__label__a {text}\n"),
    "lines": ("a.txt", 12, lambda _, text: text + "\n"),
    "text": ("a.txt", 12, lambda _, text: text + "\n"),
    "cp1252": ("a.txt", 12, lambda _, text: text + "\n"),
    "markdown": ("a.md", 40, lambda _, text: f"{text} [ver](notas.md)\n\n"),
    "hsms": ("a.txt", 8, hsms_line),
    "tei": ("a.xml", 8, tei_line),
    "html": ("a.html", 40, lambda _, text: f'<p class="a">{text} <i>ver</i></p>\n'),
    "alto": ("a.xml", 8, lambda _, text: f'<TextLine><String CONTENT="{text}"/></TextLine>\n'),
    "conllu": ("a.conllu", 15, conllu_sentence),
    "folder": ("texts", 350, lambda _, text: text),
}


def write(kind: str, size: int, path: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet

    _, words, piece = FORMATS[kind]
    pieces = up_to(size, itertools.starmap(piece, enumerate(texts(words))))
    rows = itertools.chain([("text", "label")], ((text, "a") for text in pieces))
    if kind == "parquet":
        pyarrow.parquet.write_table(pa.table({"text": list(pieces)}), path)
    elif kind == "xlsx":
        import openpyxl

        book = openpyxl.Workbook(write_only=True)
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
        book.save(path)
    elif kind in ("csv", "tsv"):
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, "excel" if kind == "csv" else "excel-tab").writerows(rows)
    elif kind == "folder":
        path.mkdir()
        for number, text in enumerate(pieces):
            (path / f"{number}.txt").write_bytes(text.encode())
    else:
        text = "".join(pieces).join(WRAPPERS.get(kind, ("", "")))
        with pa.output_stream(path) as stream:  # compresses by the name
            stream.write(text.encode("cp1252" if kind == "cp1252" else "utf-8"))


def measure(kind: str, path: Path) -> tuple[float, float]:
    """Seconds to read, and the peak memory of the process in MB."""
    from torchmedieval.formats import Columns, read_records

    times = []
    for _ in range(3):
        start = time.process_time()
        rows = sum(map(len, read_records([str(path)], Columns(lines=kind == "lines"))))
        times.append(time.process_time() - start)
    assert rows
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return min(times), peak / (1e6 if sys.platform == "darwin" else 1e3)


def in_new_process(function: Callable[..., Any], *arguments: object) -> Any:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", default=list(FORMATS), help=", ".join(FORMATS))
    parser.add_argument("--mb", type=int, nargs="+", default=[10, 100])
    options = parser.parse_args()
    print("| Format |", *(f"MB/s at {mb} MB | Peak MB |" for mb in options.mb))
    print("|---|" + "--:|--:|" * len(options.mb))
    for kind in options.formats:
        figures = []
        for mb in options.mb:
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, FORMATS[kind][0])
                in_new_process(write, kind, mb * 10**6, path)
                seconds, peak = in_new_process(measure, kind, path)
            figures.append(f"{mb / seconds:,.0f} | {peak:,.0f} |")
        print(f"| {kind} |", *figures, flush=True)


if __name__ == "__main__":
    main()
