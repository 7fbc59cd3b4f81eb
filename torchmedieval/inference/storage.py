"""The model file: one safetensors file, with its settings as JSON in the metadata."""

import json
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from torchmedieval.config.settings import NetworkConfig
from torchmedieval.errors import InputError
from torchmedieval.features.featuriser import Extractor, Featuriser
from torchmedieval.features.kernels.bags import UNSCALED
from torchmedieval.features.matrix import UsedColumns
from torchmedieval.inference.metadata import FORMAT_VERSION, Metadata, describe, read_metadata
from torchmedieval.inference.trained import TrainedModel
from torchmedieval.inference.weights import LinearWeights
from torchmedieval.system.writing import whole_file

FILE_NAME = "model.safetensors"
BUNDLED = Path(__file__).parents[1] / "assets" / "models"
MOST_WEIGHTS = 1 << 31  # a sparse file could otherwise claim any size

Arrays = dict[str, np.ndarray]


def save_model(trained: TrainedModel, folder: Path) -> Path:
    path, weights = folder / FILE_NAME, trained.weights
    if path.exists() and (folder / "metrics.json").exists():
        raise InputError(f"{folder}: this is a run, whose model is never replaced; save elsewhere")
    arrays = _linear_arrays(weights) if isinstance(weights, LinearWeights) else weights.arrays()
    if weights.used is not None:
        arrays["used"] = np.packbits(weights.used.mask)
    metadata = describe(trained)
    metadata["checksum"] = _checksum(metadata, arrays)
    with whole_file(path) as draft:
        # Not safetensors' own save_file, whose files only their owner can read.
        draft.write_bytes(save(arrays, {"torchmedieval": json.dumps(metadata)}))
    return path


def find_model(name: str | Path) -> Path:
    """A bundled model's name, a folder that holds a model, or the file itself."""
    bundled = {path.stem: path for path in sorted(BUNDLED.glob("*.safetensors"))}
    path = Path(name).expanduser()
    if isinstance(name, str) and name in bundled and not (path / FILE_NAME).is_file():
        return bundled[name]
    if not (file := path / FILE_NAME if path.is_dir() else path).is_file():
        raise InputError(
            f"{name}: no model here; give a run folder, or one of: {', '.join(bundled)}"
        )
    return file


def load_model(
    name: str | Path, extractor: Extractor | None = None, module: Callable[..., Any] | None = None
) -> TrainedModel:
    path = find_model(name)
    try:
        with safe_open(path, "numpy") as file:
            stored = json.loads((file.metadata() or {})["torchmedieval"])
            if (version := stored["format"]) > FORMAT_VERSION:
                raise InputError(
                    f"{path}: model format {version} is newer than this torchmedieval, "
                    f"which reads up to {FORMAT_VERSION}: upgrade it"
                )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if stored.pop("checksum") != _checksum(stored, arrays):
            raise ValueError("checksum")
        metadata = read_metadata(stored)
        for part, given in (("extractor", extractor), ("module", module)):
            if part in metadata.needs and given is None:
                raise InputError(
                    f"{path}: trained with your own {part}, which a model file does not hold: "
                    f"use torchmedieval.load(..., {part}=...)"
                )
            if part not in metadata.needs and given is not None:
                raise InputError(f"{path}: this model takes no {part}")
        return _assemble(metadata, arrays, Featuriser(metadata.features, extractor), module)
    except InputError:
        raise
    except (SafetensorError, LookupError, ValueError, TypeError, AttributeError, RuntimeError):
        causes = "or a damaged one" + (", or not one for this module" if module else "")
        raise InputError(f"{path}: not a torchmedieval model, {causes}") from None


def _assemble(
    metadata: Metadata, arrays: Arrays, featuriser: Featuriser, module: Callable[..., Any] | None
) -> TrainedModel:
    n_hashed, used = 1 << featuriser.ngrams.bits if featuriser.ngrams else 0, None
    if "used" in arrays:
        used = UsedColumns(np.unpackbits(arrays.pop("used")).astype(bool).reshape(n_hashed))
        n_hashed = len(used)
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise ValueError("weights")
    target, n_dense = metadata.make_target(), metadata.n_dense
    weights: Any
    if module is None and metadata.network == NetworkConfig():
        weights = _linear_weights(arrays, n_dense, n_hashed, target.n_logits, used)
    else:
        from torchmedieval.inference.network import NetworkWeights, build_model

        if module is None and len(arrays["hashed"]) != n_hashed:
            raise ValueError("size")
        model = build_model(n_dense + n_hashed, target.n_logits, metadata.network, module)
        weights = NetworkWeights(model, n_dense, used).load(arrays)
    settings = metadata.temperature, metadata.threshold, metadata.network, metadata.text_column
    return TrainedModel(featuriser, weights, target, *settings)


def _linear_arrays(weights: LinearWeights) -> Arrays:
    arrays = {"dense": np.ascontiguousarray(weights.dense), "linear.bias": weights.bias}
    hashed, n_logits = weights.hashed, len(weights.bias)
    if hashed.dtype != np.int8:
        return arrays | {"hashed": weights.unscaled().astype(np.float16)}
    arrays["hashed.scale"] = weights.scale
    if 3 * np.count_nonzero(hashed) > hashed.size:
        return arrays | {"hashed": hashed}
    nonzero, index_type = np.flatnonzero(hashed != 0), np.min_scalar_type(n_logits)
    return arrays | {
        "hashed.counts": np.bincount(nonzero // n_logits, minlength=len(hashed)).astype(index_type),
        "hashed.logits": (nonzero % n_logits).astype(index_type),
        "hashed.values": hashed.ravel()[nonzero],
    }


def _linear_weights(
    arrays: Arrays, n_dense: int, n_hashed: int, n_logits: int, used: UsedColumns | None
) -> LinearWeights:
    if "hashed.values" in arrays and n_hashed * n_logits <= MOST_WEIGHTS:
        if arrays["hashed.counts"].sum() != len(arrays["hashed.values"]):
            raise ValueError("size")
        arrays["hashed"] = np.zeros((n_hashed, n_logits), np.int8)
        columns = np.arange(n_hashed).repeat(arrays["hashed.counts"])
        arrays["hashed"][columns, arrays["hashed.logits"]] = arrays["hashed.values"]
    dense, hashed, bias = arrays["dense"], arrays["hashed"], arrays["linear.bias"]
    scale = arrays.get("hashed.scale", UNSCALED).astype(np.float32)
    shapes = (n_dense, n_logits), (n_hashed, n_logits), (n_logits,)
    if (dense.shape, hashed.shape, bias.shape) != shapes or scale.shape not in [(0,), (n_hashed,)]:
        raise ValueError("size")  # the kernels check no bounds
    hashed = hashed if hashed.dtype == np.int8 else hashed.astype(np.float32)
    return LinearWeights(dense, hashed, bias, used, scale)


def _checksum(metadata: dict[str, Any], arrays: Arrays) -> int:
    checksum = zlib.crc32(json.dumps(metadata).encode())
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].tobytes(), checksum)
    return checksum
