"""Work on several cores. The kernels release the GIL, so threads are enough."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

import joblib
import numpy as np

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count() -> int:
    """The cores that this process may use, or fewer if OMP_NUM_THREADS says so."""
    cores, wanted = joblib.cpu_count(), os.environ.get("OMP_NUM_THREADS", "")
    return min(int(wanted) or cores, cores) if wanted.isdecimal() else cores


def ordered_map(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `map`, on threads, reading only a few items ahead so that memory stays flat."""
    items = iter(items)
    first = list(islice(items, 2))
    if len(first) > 1:
        # glibc keeps freed blocks up to the largest size that it has seen freed, if under 32 MB.
        # Without this one, each batch's arrays would be unmapped and faulted in again.
        np.empty(31 << 20, np.uint8)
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
