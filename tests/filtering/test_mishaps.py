"""Kills, full disks and damaged shards, each compared with an unbroken run."""

import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.filtering.shards import contents, write_corpus

pytestmark = pytest.mark.usefixtures("small_blocks")
OWN_MOUNTS = ["unshare", "--map-root-user", "--mount"]


def can_mount(folder):
    trial = [*OWN_MOUNTS, "mount", "-t", "tmpfs", "tmpfs", folder]
    return shutil.which("unshare") and not subprocess.run(trial, capture_output=True).returncode


def outputs(folder):
    files = contents(folder).items()
    return {name: data for name, data in files if ".torchmedieval" not in name}.items()


@pytest.mark.parametrize(
    ("mishap", "status", "message", "at_least", "aim"),
    [
        ("kill", -signal.SIGKILL, "", 20, []),
        ("kill", -signal.SIGKILL, "", 20, ["--top", "30%", "--annotate"]),
        ("kill", -signal.SIGKILL, "", 10, ["--passages"]),
        ("limit", 2, "File too large", 2, ["--top", "60%"]),
        ("disk", 2, "No space left on device", 3, []),
    ],
)
def test_the_same_command_ends_with_the_same_bytes(
    sift, model, tmp_path, monkeypatch, mishap, status, message, at_least, aim
):
    if mishap == "disk" and not can_mount(tmp_path):
        pytest.skip("cannot mount a small disk here")
    corpus = write_corpus(tmp_path / "in", rows=200)
    with (corpus / "a.jsonl").open("ab") as file:
        file.write(b"a bad line\n")
    command = [str(corpus), "--keep", "old", "--out", "kept", "--rejected", "rejected"]

    def run_in(name, more=aim):
        (tmp_path / name).mkdir(exist_ok=True)
        monkeypatch.chdir(tmp_path / name)
        return sift(*command, *more)

    unbroken = run_in("unbroken")
    (tmp_path / "start").mkdir()
    if mishap == "kill":  # the run that dies is one that replaces stale outputs
        run_in("start", ["--threshold", 0.99, *{"--passages"}.intersection(aim)])
    script = [sys.executable, Path(__file__).with_name("mishaps.py"), mishap, tmp_path]
    script = [*(OWN_MOUNTS if mishap == "disk" else []), *script]
    ran = subprocess.run(
        [*script, "filter", "--model", model, *command, *aim],
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert ran.returncode == 0, ran.stderr
    assert message in ran.stderr
    assert "Traceback" not in ran.stderr

    statuses = {path.stem: int(path.read_text()) for path in tmp_path.glob("*.status")}
    assert set(statuses.values()) == {status, 3}
    assert len(statuses) > at_least
    old, new = outputs(tmp_path / "start"), outputs(tmp_path / "unbroken")
    for name in statuses:
        left = outputs(tmp_path / name)
        assert left <= old or left <= new  # whole, and never a mix
        assert run_in(name).summary == unbroken.summary
        assert contents(tmp_path / name) == contents(tmp_path / "unbroken")


def cut(data):
    return data[: len(data) // 2]


def garble(data):
    return data[:20] + bytes(byte ^ 0x5A for byte in data[20:400]) + data[400:]


@pytest.mark.parametrize("damage", [cut, garble])
@pytest.mark.parametrize("name", ["b.jsonl.gz", "deep/c.jsonl.zst", "deep/d.parquet"])
def test_a_broken_shard_stops_no_other(sift, corpus, tmp_path, name, damage):
    out, shard = tmp_path / "o", corpus / name
    sift(corpus, "--keep", "old", "--out", out)
    unbroken, whole = contents(out, hidden=False), shard.read_bytes()

    shard.write_bytes(damage(whole))
    for _ in ("first", "resumed"):
        result = sift(corpus, "--keep", "old", "--out", out)
        assert (result.status, result.summary["read"]) == (3, 900)
        assert [cause.split(":")[0] for cause in result.summary["broken_shards"]] == [str(shard)]
        assert f"{shard}:" in result.stderr
        assert contents(out, hidden=False) == unbroken

    shard.write_bytes(whole)
    assert sift(corpus, "--keep", "old", "--out", out).status == 0
    assert contents(out, hidden=False) == unbroken


def test_files_that_are_no_shards_are_named(sift, corpus, tmp_path):
    (corpus / "paper.pdf").write_bytes(b"%PDF-1.4")
    (corpus / "info.json").write_text('{"name": "a crawl"}')
    (corpus / "empty.parquet").touch()
    (corpus / "gone.jsonl").symlink_to("nothing")
    result = sift(corpus, "--keep", "old", "--out", tmp_path / "o")
    assert (result.status, len(result.summary["broken_shards"])) == (3, 4)
    assert len(contents(tmp_path / "o", hidden=False)) == 4
