"""Made-up corpora for the filter's tests."""

import bz2
import gzip
import json
import random

import pyarrow as pa
import pyarrow.parquet as pq

WORDS = {
    "old": "fizo dixo omne ca non muger cibdat fijo",
    "new": "hizo dijo hombre porque no mujer ciudad hijo",
    "latin": "fecit dixit homo quia mulier civitas filius",
}


def sentence(rng, *kinds):
    return " ".join(rng.choices(" ".join(WORDS[kind] for kind in kinds).split(), k=9))


def records(count, seed=0):
    rng = random.Random(seed)
    mixes = [["old"], ["new"], ["old", "new"], list(WORDS)]
    return [{"id": f"{seed}-{n}", "text": sentence(rng, *rng.choice(mixes))} for n in range(count)]


def as_lines(rows):
    return [json.dumps(row, ensure_ascii=False).encode() + b"\n" for row in rows]


def write(path, rows):
    """Rows are records or, for JSONL, lines of bytes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=100)
        return path
    data = b"".join(row if isinstance(row, bytes) else as_lines([row])[0] for row in rows)
    pack = {".gz": gzip.compress, ".bz2": bz2.compress, ".zst": pa.Codec("zstd").compress}
    path.write_bytes(pack.get(path.suffix, bytes)(data))
    return path


def unpacked(path):
    if path.suffix == ".zst":
        return pa.input_stream(path).read()
    unpack = {".gz": gzip.decompress, ".bz2": bz2.decompress}.get(path.suffix, bytes)
    return unpack(path.read_bytes())


def read(path):
    if path.suffix == ".parquet":
        return pq.read_table(path).to_pylist()
    return [json.loads(line) for line in unpacked(path).splitlines()]


def write_corpus(folder, rows=300):
    names = ["a.jsonl", "b.jsonl.gz", "deep/c.jsonl.zst", "deep/d.parquet"]
    for seed, name in enumerate(names):
        write(folder / name, records(rows, seed))
    return folder


def contents(folder, hidden=True):
    """Every file below a folder, by name, but for a cluster's logs."""
    files = {str(path.relative_to(folder)): path for path in folder.rglob("*") if path.is_file()}
    skipped = ".torchmedieval/logs" if hidden else ".torchmedieval"
    return {name: path.read_bytes() for name, path in files.items() if skipped not in name}
