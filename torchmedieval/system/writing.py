"""Writing that leaves nothing behind when it fails, and whose errors name the path."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """A temporary path to write to, which replaces `path` only if the block succeeds."""
    with errors_naming(path):
        if path.exists() and not path.is_file():  # a pipe or /dev/stdout cannot be replaced
            yield path
            return
        target = path.resolve() if path.is_symlink() else path
        with whole_files(target.parent) as drafts, errors_naming(path):
            yield drafts / target.name


@contextmanager
def whole_files(folder: Path) -> Iterator[Path]:
    """A temporary folder to write in. Its files move into `folder` only if the block succeeds."""
    with made_folder(folder):
        try:
            temporary = TemporaryDirectory(prefix=".torchmedieval-", dir=folder)
        except OSError as error:
            raise _renamed(error, folder) from error
        with temporary as name:
            try:
                yield Path(name)
                _publish(sorted(Path(name).iterdir()), folder)
            except OSError as error:
                if str(error.filename).startswith(name):
                    raise _renamed(error, folder / Path(error.filename).name) from error
                raise


def _publish(drafts: list[Path], folder: Path) -> None:
    for draft in drafts:
        with errors_naming(draft), draft.open("rb+") as file:
            os.fsync(file.fileno())  # a full network disk may only show here
        with suppress(OSError):  # a private file stays private
            shutil.copymode(folder / draft.name, draft)
    for draft in drafts:
        draft.replace(folder / draft.name)


@contextmanager
def made_folder(folder: Path) -> Iterator[Path]:
    """Create a folder and its parents. If the block fails, remove those that are new and empty."""
    new = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        with errors_naming(folder):
            folder.mkdir(parents=True, exist_ok=True)
            yield folder
    except BaseException:
        for path in new:
            with suppress(OSError):
                path.rmdir()
        raise


@contextmanager
def errors_naming(path: Path | str) -> Iterator[None]:
    """Add the path to a system error that has none, such as a full disk's."""
    try:
        yield
    except OSError as error:
        if error.filename is None and error.errno is not None:
            raise _renamed(error, path) from error
        raise


def _renamed(error: OSError, path: Path | str) -> OSError:
    return OSError(error.errno, error.strerror, str(path))
