"""From the paths that a user gives to the files that they mean, and the class of each."""

# Paths stay strings here: ids spell them as the user did, and a folder may hold a million.
# ruff: noqa: PTH100, PTH110, PTH111, PTH112, PTH113, PTH119, PTH120, PTH207

import glob
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from zipfile import BadZipFile

from torchmedieval.errors import InputError

# Hidden files, and what operating systems, editors and Spark leave in a folder.
LITTER = re.compile(r"\.|~\$|(?:Thumbs\.db|desktop\.ini|__MACOSX|_SUCCESS|Icon\r|.*~)$")
GLOB = re.compile(r"[*?[]")


@dataclass(frozen=True, slots=True)
class File:
    path: str  # a local path, a URL or "-"
    folder: str  # the folder that the user gave; else the one that the file is in
    below: str = ""  # its path inside a folder that the user gave, with "/" between the parts


def find_files(paths: Sequence[str]) -> list[File]:
    """Every file meant by these paths, folders, globs and URLs, in order and once each."""
    files: dict[str, File] = {}
    for path in map(os.fspath, paths):
        is_remote = "://" in path
        found = list(remote_files(path) if is_remote else local_files(path))
        if not found:
            raise InputError(f"{path}: no files to read there")
        for file in found:
            files.setdefault(file.path if is_remote else os.path.abspath(file.path), file)
    return list(files.values())


def local_files(path: str) -> Iterator[File]:
    if path == "-":
        yield File(path, "")
        return
    path = os.path.expanduser(path)
    if os.path.lexists(path):
        matched = [path]
    elif GLOB.search(path):
        everything = sorted(glob.glob(path, recursive=True))
        matched = [match for match in everything if not LITTER.match(os.path.basename(match))]
    else:
        raise InputError(f"{path}: no such file or folder")
    for match in matched:
        whole = os.path.abspath(match)
        if os.path.isdir(match):
            yield from (File(inner, whole, below) for inner, below in walk(match, "", set()))
        else:
            yield File(match, os.path.dirname(whole))


def walk(folder: str, below: str, above: set[str]) -> Iterator[tuple[str, str]]:
    real = os.path.realpath(folder)
    if real in above:  # a link back to a folder that we are in
        return
    try:
        with os.scandir(folder) as scan:
            entries = sorted(scan, key=lambda entry: entry.name)
    except OSError:
        yield folder, below.rstrip("/")  # reading it fails too, and says why
        return
    for entry in entries:
        if LITTER.match(entry.name):
            continue
        if os.path.isdir(entry):
            yield from walk(entry.path, f"{below}{entry.name}/", above | {real})
        elif os.path.isfile(entry) or not os.path.exists(entry):  # a pipe would never end
            yield entry.path, below + entry.name


def remote_files(url: str) -> Iterator[File]:
    import fsspec

    chained = "".join(url.partition("::")[1:])  # as in zip://a.jsonl::archive.zip

    try:
        filesystem, path = fsspec.url_to_fs(url)
        if filesystem.isfile(path):
            yield File(url, os.path.dirname(path))
            return
        for match in sorted(filesystem.glob(path)) if GLOB.search(path) else [path.rstrip("/")]:
            for name in sorted(filesystem.find(match)):
                below = name.removeprefix(match).lstrip("/")
                if not any(map(LITTER.match, (below or os.path.basename(name)).split("/"))):
                    folder = match if below else os.path.dirname(name)
                    yield File(filesystem.unstrip_protocol(name) + chained, folder, below)
    except (ImportError, OSError, ValueError, BadZipFile) as error:
        raise InputError(f"{url}: cannot be opened ({error})") from error


def classes_of(files: Sequence[File], by_name: bool) -> Sequence[str]:
    """The class that each file's folder gives it, or "". `by_name` allows a file per class."""
    subfolders = [file.below.rpartition("/")[0].partition("/")[0] for file in files]
    holders = defaultdict(set)
    for file, subfolder in zip(files, subfolders, strict=True):
        if subfolder:
            holders[subfolder].add(file.folder)
    # One folder of classes; or several, such as train/ and extra/, with classes in common.
    is_one_folder = len({file.folder for file in files}) == 1
    if holders and (is_one_folder or max(map(len, holders.values())) > 1):
        return subfolders
    folders = [os.path.basename(file.folder) for file in files]
    if len(set(folders) - {""}) > 1:
        return folders
    if by_name and len(files) > 1:
        return distinguishing([os.path.basename(file.path) for file in files])
    return [""] * len(files)


def distinguishing(names: list[str]) -> list[str]:
    """Each name without the dotted parts that all share: "pos" of reviews.pos, or of pos.txt."""
    parts = [name.split(".") for name in names]
    shared = set(parts[0]).intersection(*parts) | {"txt", "gz", "zst", "bz2"}
    return [".".join([part for part in own if part not in shared] or own[:1]) for own in parts]
