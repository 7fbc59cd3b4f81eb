"""The folder that a run writes into."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path

from torchmedieval.errors import InputError
from torchmedieval.system.writing import errors_naming, made_folder

# A failed run removes only these, as the user may have put other files there meanwhile.
RUN_FILES = ("config.yaml", "metrics.json", "report.html", "model.safetensors")
TENSORBOARD_FILES = ("events.out.tfevents.*", "projector_config.pbtxt", "00000")


@contextmanager
def new_folder(out: Path | None, name: str) -> Iterator[Path]:
    """A folder that holds nothing yet. If the run fails, none of it is left behind."""
    if out is not None and out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out}: already exists, and a run is never overwritten")
    with made_folder(out or Path("runs")) as parent:
        folder = out or dated_folder(parent, name)
        try:
            with errors_naming(folder):
                yield folder
        except BaseException:
            for pattern in RUN_FILES + TENSORBOARD_FILES:
                for path in folder.glob(pattern):
                    shutil.rmtree(path) if path.is_dir() else path.unlink()
            if out is None:
                with suppress(OSError):
                    folder.rmdir()
            raise


def dated_folder(parent: Path, name: str) -> Path:
    """Created here, so that two runs that start in the same second get different folders."""
    stem, attempts = f"{name}-{datetime.now():%Y%m%d-%H%M%S}", count(2)
    folder = parent / stem
    while True:
        with suppress(FileExistsError):
            folder.mkdir()
            return folder
        folder = parent / f"{stem}-{next(attempts)}"
