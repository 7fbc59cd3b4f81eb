"""Fetching a model's file from a URL, and telling a fastText file from one of ours."""

import hashlib
import shlex
import shutil
from pathlib import Path

from torchmedieval.errors import InputError
from torchmedieval.system.writing import whole_file

FILE_NAME = "model.safetensors"
FASTTEXT_MAGIC = (793712314).to_bytes(4, "little")


def download(url: str) -> Path:
    """A copy that lasts as long as this process, and is fetched again if the original changes."""
    from multiprocessing.util import get_temp_dir  # which workers also remove when they end

    import fsspec

    try:
        filesystem, path = fsspec.url_to_fs(url, use_listings_cache=False)
        if not path.endswith(".safetensors"):
            inside = f"{path.rstrip('/')}/{FILE_NAME}"
            path = inside if filesystem.isfile(inside) else path
        if (info := filesystem.info(path))["type"] != "file":
            raise FileNotFoundError(path)
        copy = Path(get_temp_dir(), hashlib.sha256(f"{url} {info}".encode()).hexdigest())
        if not copy.exists():
            with filesystem.open(path, "rb") as source, whole_file(copy) as draft:
                refuse_fasttext(head := source.read(4), url)
                with draft.open("wb") as target:
                    target.write(head)
                    shutil.copyfileobj(source, target)
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"{url}: no model here; give a model's file, or its folder") from None
    except Exception as error:  # each store's client has errors of its own
        reason = " ".join(str(error).split()) or type(error).__name__
        raise InputError(f"{url}: cannot fetch the model: {reason}") from error
    return copy


def refuse_fasttext(head: bytes, name: str) -> None:
    if head == FASTTEXT_MAGIC:
        command = shlex.join(["torchmedieval", "convert", name, "--out", Path(name).stem])
        raise InputError(f"{name}: this is a fastText model; first run: {command}")
