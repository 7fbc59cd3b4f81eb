"""Frozen sentence embeddings: just another source of dense columns."""

import hashlib
import threading
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field
from pydantic.dataclasses import dataclass

from torchmedieval.config.settings import STRICT
from torchmedieval.errors import InputError

LONGEST_TEXT = 20_000  # characters; the encoder reads only its first few hundred tokens anyway
PROBE = "En aquel tiempo dixo el Rey: 12 días. The quick brown fox, 你好, мир!"
PROBE_SIZE, PROBE_TOLERANCE = 32, 2e-3  # the tolerance allows for another processor's rounding
_lock = threading.Lock()  # an encoder uses every core, and its tokenizer cannot be shared


@dataclass(frozen=True, config=STRICT)
class EncoderPin:
    """Which encoder a model was trained with."""

    folder: str | None  # its absolute path, if it was a local one
    revision: str | None  # else its commit on the hub
    checksum: str  # of its weights
    # The start of PROBE's embedding, which also depends on the tokenizer and the pooling.
    probe: Annotated[tuple[float, ...], Field(max_length=PROBE_SIZE)]

    def matches(self, other: "EncoderPin") -> bool:
        if (self.checksum, len(self.probe)) != (other.checksum, len(other.probe)):
            return False
        return np.allclose(self.probe, other.probe, 0, PROBE_TOLERANCE)


class Encoder:
    """A sentence-transformers model, loaded on first use and checked against its pin."""

    def __init__(self, name: str, pin: EncoderPin | None = None) -> None:
        self.name, self._pin, path = name, pin, Path(name).expanduser()
        is_local = bool(pin.folder) if pin else path.is_dir() or _is_spelt_as_path(name)
        # A folder that was moved along with the model is found by its name.
        is_in_place = pin and pin.folder and (Path(pin.folder).is_dir() or not path.is_dir())
        folder = pin.folder if pin and is_in_place else str(path.absolute())
        self.folder = folder if is_local else None

    def __call__(self, texts: list[str]) -> np.ndarray:
        with _lock:
            return _encode(self._model, texts)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_model"}

    @property
    def pin(self) -> EncoderPin:
        if self._pin is None:
            self([PROBE])
        assert self._pin is not None
        return self._pin

    @cached_property
    def _model(self) -> Any:
        revision = self._pin.revision if self._pin else None
        model = _load(self.name, self.folder, revision)
        revision = None if self.folder else revision or _cached_revision(self.name)
        probe = _encode(model, [PROBE])[0, :PROBE_SIZE].tolist()
        found = EncoderPin(self.folder, revision, _checksum(model), tuple(probe))
        if self._pin and not self._pin.matches(found):
            raise InputError(
                f"features.pretrained: {self.folder or self.name} is not the encoder that this "
                "model was trained with; put that one back, or train again"
            )
        self._pin = self._pin or found
        return model


def _is_spelt_as_path(name: str) -> bool:
    """A hub's names are `name` or `owner/name`."""
    return name.startswith((".", "/", "~")) or name.count("/") > 1 or "\\" in name


def _load(name: str, folder: str | None, revision: str | None) -> Any:
    if folder and not Path(folder).is_dir():
        raise InputError(f"features.pretrained: the encoder's folder {folder} is missing")
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError:
        raise InputError(
            'features.pretrained needs an extra: in the clone, run pip install ".[pretrained]"'
        ) from None
    try:
        return SentenceTransformer(
            folder or name,
            revision=revision,
            local_files_only=bool(folder),
            trust_remote_code=False,
            model_kwargs={"use_safetensors": True},
        )
    except (OSError, ValueError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"features.pretrained: cannot load {name!r}: {reason}") from None


def _cached_revision(name: str) -> str | None:
    """The commit that was just loaded: the hub's cache names each snapshot's folder after it."""
    from huggingface_hub import try_to_load_from_cache

    for repository in name, f"sentence-transformers/{name.rpartition('/')[2]}":
        for file in "modules.json", "config.json":
            if isinstance(path := try_to_load_from_cache(repository, file), str):
                return Path(path).parent.name
    return None


def _encode(model: Any, texts: list[str]) -> np.ndarray:
    starts = [text[:LONGEST_TEXT] for text in texts]
    return model.encode(starts, normalize_embeddings=True, show_progress_bar=False)


def _checksum(model: Any) -> str:
    """Of the values alone: their names, order and type may change with the library's version."""
    arrays = (weights.detach().float().cpu().contiguous().numpy() for weights in model.parameters())
    digests = sorted(hashlib.sha256(array).digest() for array in arrays)
    return hashlib.sha256(b"".join(digests)).hexdigest()
