"""Work on several cores. The kernels release the GIL, so threads are enough."""

import math
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch

Item = TypeVar("Item")
Result = TypeVar("Result")
NUMBERS_PER_THREAD = 4 << 20
CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")

# glibc keeps freed memory up to twice the largest block that it has seen freed, if under 32 MB.
# Show it one, or each batch's arrays would go back to the system and be faulted in again.
np.empty(31 << 20, np.uint8)


def thread_count() -> int:
    """The cores that this process may use, or fewer if OMP_NUM_THREADS or torch says so."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(allowed or 1, torch.get_num_threads(), _quota())


@cache
def _quota() -> int:
    """A container may see all the machine's cores, and be allowed the time of a few."""
    try:
        time, period = CPU_QUOTA.read_text().split()
        return math.ceil(int(time) / int(period))
    except (OSError, ValueError):  # not in a container, or "max"
        return sys.maxsize


@contextmanager
def torch_threads(numbers: int) -> Iterator[None]:
    """Give torch only the threads that operations on this many numbers can repay.

    Its threads spin while they wait for each other. With one core busy elsewhere, that makes a
    loop of short operations several times slower than one thread alone.
    """
    before = torch.get_num_threads()
    torch.set_num_threads(max(min(thread_count(), numbers // NUMBERS_PER_THREAD), 1))
    try:
        yield
    finally:
        torch.set_num_threads(before)


def ordered_map(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `map`, on threads, reading only a few items ahead so that memory stays flat."""
    items = iter(items)
    first = list(islice(items, 2))
    if len(first) < 2 or (threads := thread_count()) == 1:
        yield from map(function, chain(first, items))
        return
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[Result]] = deque()
        for item in chain(first, items):
            pending.append(pool.submit(function, item))
            if len(pending) > threads + 1:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
