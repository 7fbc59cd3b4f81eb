"""Time a call or a whole command, by the wall clock and by processor time."""

import multiprocessing
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

Result = TypeVar("Result")
TORCHMEDIEVAL = [sys.executable, "-m", "torchmedieval"]


class Time(NamedTuple):
    wall: float
    cpu: float  # of all threads and children; it changes little when the machine is busy


class Finished(NamedTuple):
    time: Time
    peak_mb: float  # never below the parent's own peak
    stderr: str


def cores() -> int:
    return len(os.sched_getaffinity(0))


def timed(call: Callable[[], Result]) -> tuple[Time, Result]:
    wall, cpu = time.perf_counter(), _cpu_seconds()
    result = call()
    return Time(time.perf_counter() - wall, _cpu_seconds() - cpu), result


def in_fresh_process(function: Callable[..., Result], *arguments: Any) -> Result:
    """No earlier call has filled its caches or grown its heap."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def own_peak_mb() -> float:
    """Unlike `getrusage`'s figure, this one does not start at the parent's peak."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6


def _cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def timed_command(command: Sequence[object]) -> Finished:
    words = [str(word) for word in command]
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        process = subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        log.seek(0)
        stderr = log.read()
    if process.returncode:
        raise RuntimeError(f"{' '.join(words)} failed ({process.returncode}):\n{stderr[-1000:]}")
    return Finished(Time(wall, usage.ru_utime + usage.ru_stime), usage.ru_maxrss / 1e3, stderr)


def markdown(header: Sequence[str], rows: Sequence[Sequence[str]], text_columns: int = 1) -> str:
    rule = ["---"] * text_columns + ["--:"] * (len(header) - text_columns)
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *rows))
