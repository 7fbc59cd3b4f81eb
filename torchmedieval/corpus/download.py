"""The manifest's files, fetched once and checked against their checksums."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from email.utils import mktime_tz, parsedate_tz
from pathlib import Path, PurePosixPath
from urllib.parse import quote

import pooch

from torchmedieval.corpus.manifest import File
from torchmedieval.errors import InputError

CONNECTIONS = 4
RETRIES = 3
LONGEST_WAIT = 300  # seconds; if a server asks for more, the user is told when to come back


def url(file: File, mirror: str) -> str:
    return f"{mirror.rstrip('/')}/{file.repository}/{file.commit}/{quote(file.path)}"


def cached_name(file: File) -> str:
    """Named by content, so that any file system takes it. The suffixes tell readers the format."""
    return file.sha256 + "".join(PurePosixPath(file.path).suffixes[-2:])


def download(files: Sequence[File], mirror: str, cache: Path) -> Iterator[tuple[File, Path]]:
    """Each file with its place in the cache. pooch moves a file there only once it is checked."""
    if not mirror.lower().startswith(("http://", "https://")):
        raise InputError(f"the mirror must be an http:// or https:// address, not {mirror!r}")
    cache.mkdir(parents=True, exist_ok=True)
    pooch.get_logger().setLevel(logging.WARNING)
    store = pooch.Pooch(
        cache,
        base_url="",
        registry={cached_name(file): file.sha256 for file in files},
        urls={cached_name(file): url(file, mirror) for file in files},
    )
    stopped = threading.Event()

    def fetch(file: File) -> tuple[File, Path]:
        failures = 0
        while True:
            try:
                return file, Path(store.fetch(cached_name(file)))
            except (OSError, ValueError) as error:
                failures += 1
                wait = retry_after(error) or failures
                if failures > RETRIES or wait > LONGEST_WAIT or stopped.wait(wait):
                    raise InputError(f"{url(file, mirror)}: {why(error)}") from error

    pool = ThreadPoolExecutor(CONNECTIONS)
    try:
        yield from pool.map(fetch, files)
    finally:
        stopped.set()  # wakes the threads that wait to try again
        pool.shutdown(cancel_futures=True)


def retry_after(error: Exception) -> float:
    """The seconds that the server asks us to wait, given as a number or as a date; else 0."""
    response = getattr(error, "response", None)
    header = "" if response is None else response.headers.get("Retry-After", "").strip()
    if date := parsedate_tz(header):
        return max(0, mktime_tz(date) - time.time())
    return float(header) if header.isdecimal() else 0


def why(error: Exception) -> str:
    if not isinstance(error, OSError):
        return "what was served is not the file that the manifest pins (its SHA-256 differs)"
    if (response := getattr(error, "response", None)) is not None:
        cause = f"the server answered {response.status_code} {response.reason}"
        if wait := retry_after(error):
            cause += f", and asks for a wait of {wait:,.0f} s"
    else:
        cause = error.strerror or f"the connection failed ({type(error).__name__})"
    return f"{cause}; run the command again to go on from this file, or name another --mirror"
