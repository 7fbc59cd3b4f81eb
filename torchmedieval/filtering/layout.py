"""The shards of a corpus, and the name that each one's output takes."""

import os
import re
import uuid
import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path, PurePosixPath

from fsspec.utils import glob_translate

from torchmedieval.errors import InputError
from torchmedieval.filtering.folder import Receipt
from torchmedieval.filtering.places import address, failures_at, locate
from torchmedieval.formats.files import GLOB, find_files

# The keys of a store's file info that change with the content, the most reliable first.
VERSION_KEYS = ("ETag", "etag", "blob_id", "generation", "mtime", "LastModified", "created")
REQUESTS_AT_ONCE = 16


@dataclass(frozen=True)
class Shard:
    path: str  # as the user gave it
    name: str  # of its output, inside the output folder
    address: str
    size: int
    version: str
    seed: int  # breaks ties between the records of different shards
    has_output: bool = False  # from an earlier run with the same settings
    has_shrunk: bool = False  # since an earlier run

    def is_as_in(self, receipt: Receipt) -> bool:
        return (self.size, self.version) == (receipt.input_size, receipt.input_version)


def find_shards(paths: Sequence[str]) -> list[Shard]:
    """Names start below the deepest folder that holds all that was given, so no two are equal."""
    roots = [parts(root_of(path)) for path in paths]
    depth = len(os.path.commonprefix(roots))  # noqa: RUF071 (of tuples, not of strings)
    with failures_at(next((path for path in paths if "://" in path), paths[0])):
        found = {parts(file.path): file.path for file in find_files(paths)}
    names = ["/".join(whole[depth:]) for whole in found]
    if not any("://" in path for path in paths):
        return list(map(describe, found.values(), names))
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        return list(pool.map(describe, found.values(), names))


def root_of(path: str) -> str:
    """A folder itself; of a file, its folder; of a glob, the folder where it starts to vary."""
    filesystem, inner = locate(path)
    local = Path(inner)
    if path == "-" or ("://" not in path and (local.is_fifo() or local.is_char_device())):
        raise InputError(f"{path}: filter reads files, not pipes, so that it can resume")
    with failures_at(path):
        if filesystem.isdir(inner):
            return path
        fixed = path if filesystem.exists(inner) else GLOB.split(path)[0]
    return fixed[: max(fixed.rfind("/"), fixed.rfind(os.sep)) + 1] or "."


def parts(place: str) -> tuple[str, ...]:
    """A protocol or a Windows drive is a part too, without its colon."""
    whole = re.sub("^([^/]+):/", r"\1/", address(place, follow_links=False))
    return tuple(filter(None, whole.split("/")))


def describe(path: str, name: str) -> Shard:
    if ".." in name.replace(os.sep, "/").split("/"):  # a store's keys may hold anything
        raise InputError(f"{path}: its output would lie outside the output folder")
    size, version = 0, None
    try:
        if "://" in path:
            filesystem, inner = locate(path)
            with failures_at(path):
                info = filesystem.info(inner)
            size = info["size"] or 0
            version = next((str(info[key]) for key in VERSION_KEYS if info.get(key)), None)
        else:
            status = Path(path).stat()  # a copy can keep the mtime, but never the ctime
            size, version = status.st_size, f"{status.st_mtime_ns} {status.st_ctime_ns}"
    except OSError:
        pass  # reading it fails too, and says why
    # A link that leads elsewhere now, as in a download cache, is the same shard with new content.
    whole = address(path, follow_links=False)
    folder, _, file = whole.rpartition("/")
    whole = whole if "://" in path else f"{address(folder + '/').rstrip('/')}/{file}"
    version = version or uuid.uuid4().hex  # without one, it counts as changed in every run
    return Shard(path, name, whole, size, version, zlib.crc32(os.fsencode(name)))


def refuse_overlap(paths: Sequence[str], shards: Sequence[Shard], folders: Sequence[str]) -> None:
    """No output may replace an input or another output, or be read when the command resumes."""
    inputs = {address(shard.path) for shard in shards}
    exact, globs = {address(path) for path in paths}, []
    for path in set(filter(GLOB.search, paths)) - {shard.path for shard in shards}:
        with suppress(ValueError):  # not a pattern after all
            globs.append(re.compile(glob_translate(address(path))))
    for folder in folders:
        for shard in shards:
            output = address(f"{folder}/{shard.name}")
            if output in inputs:
                raise InputError(f"{folder}: that would write over the input {shard.path}")
            above = [output.rsplit("/", up)[0] for up in range(len(PurePosixPath(output).parts))]
            if any(p in exact or any(glob.match(p) for glob in globs) for p in above):
                raise InputError(f"{folder}: lies among the inputs; choose a folder outside them")
    for inner, outer in permutations(folders, 2):
        if PurePosixPath(address(inner)).is_relative_to(address(outer)):
            raise InputError(
                f"{inner}: kept and rejected records need folders of their own, "
                "neither inside the other"
            )
