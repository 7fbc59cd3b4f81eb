"""The folder that a run writes into."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path

from torchmedieval.errors import InputError

OUR_FILES = ("events.out.tfevents.*", "config.yaml", "metrics.json", "report.html")


@contextmanager
def new_folder(out: Path | None, name: str) -> Iterator[Path]:
    """A folder that holds nothing yet. If the run fails, none of it is left behind."""
    existed = out is not None and out.exists()
    if out is not None:
        if existed and (not out.is_dir() or any(out.iterdir())):
            raise InputError(f"{out}: already exists, and a run is never overwritten")
        out.mkdir(parents=True, exist_ok=existed)
    else:
        stem = f"{name}-{datetime.now():%Y%m%d-%H%M%S}"
        Path("runs").mkdir(exist_ok=True)
        for attempt in count(1):
            out = Path("runs", stem if attempt == 1 else f"{stem}-{attempt}")
            with suppress(FileExistsError):
                out.mkdir()
                break
    assert out is not None
    try:
        yield out
    except BaseException:
        for pattern in OUR_FILES:
            for path in out.glob(pattern):
                path.unlink()
        if not existed:
            with suppress(OSError):
                out.rmdir()
        raise
