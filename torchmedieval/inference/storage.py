"""The model file: one safetensors file, with its settings as JSON in the metadata."""

import json
import zlib
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field, TypeAdapter
from pydantic.dataclasses import dataclass
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save
from torch import nn

from torchmedieval.config.settings import STRICT, FeatureConfig, NetworkConfig
from torchmedieval.datasets.classes import as_array
from torchmedieval.errors import InputError
from torchmedieval.features.featuriser import Extractor, Featuriser
from torchmedieval.features.matrix import UsedColumns
from torchmedieval.inference.network import ModuleFactory, build_model, input_layer
from torchmedieval.inference.trained import Temperature, TrainedModel

FORMAT_VERSION = 1
FILE_NAME = "model.safetensors"
BUNDLED = Path(__file__).parents[1] / "assets" / "models"


@dataclass(frozen=True, config=STRICT)
class Header:
    classes: Annotated[list[bool | int | float | str], Field(min_length=2)]
    features: FeatureConfig
    network: NetworkConfig
    n_dense: Annotated[int, Field(ge=0, le=1 << 20)]
    needs: list[str]  # a user's own code, which no file holds
    temperature: Temperature | None
    threshold: Annotated[float, Field(gt=0, lt=1)]


def save_model(trained: TrainedModel, folder: Path) -> Path:
    tensors = trained.model.state_dict()
    if (layer := input_layer(trained.model)) is not None:
        weight = tensors.pop(_name_of(layer, trained.model)).t()  # [features, outputs]
        tensors |= {"dense": weight[: trained.n_dense], "hashed": weight[trained.n_dense :].half()}
    arrays = {name: tensor.contiguous().numpy() for name, tensor in tensors.items()}
    if trained.used is not None:
        arrays["used"] = np.packbits(trained.used.mask)
    own_code = {"extractor": trained.featuriser.extractor is not None, "module": layer is None}
    header = Header(
        trained.classes.tolist(),
        # Every setting is spelt out, so that a later change of default cannot change this model.
        replace(trained.featuriser.config, ngrams=trained.featuriser.ngrams),
        trained.network,
        trained.n_dense,
        [name for name, is_needed in own_code.items() if is_needed],
        trained.temperature,
        trained.threshold,
    )
    metadata = {"format": FORMAT_VERSION, **asdict(header)}
    metadata["checksum"] = _checksum(metadata, arrays)

    folder.mkdir(parents=True, exist_ok=True)
    partial = folder / f".{FILE_NAME}.partial"
    # Not safetensors' own save_file, whose files only their owner can read.
    partial.write_bytes(save(arrays, {"torchmedieval": json.dumps(metadata)}))
    return partial.replace(folder / FILE_NAME)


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
    name: str | Path, extractor: Extractor | None = None, module: ModuleFactory | None = None
) -> TrainedModel:
    path = find_model(name)
    try:
        with safe_open(path, "numpy") as file:
            metadata = json.loads((file.metadata() or {})["torchmedieval"])
            if (version := metadata["format"]) > FORMAT_VERSION:
                raise InputError(
                    f"{path}: model format {version} is newer than this torchmedieval, "
                    f"which reads up to {FORMAT_VERSION}: upgrade it"
                )
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if metadata.pop("checksum") != _checksum(metadata, tensors):
            raise ValueError("checksum")
        del metadata["format"]
        header = TypeAdapter(Header).validate_python(metadata)
        for part, given in (("extractor", extractor), ("module", module)):
            if part in header.needs and given is None:
                raise InputError(
                    f"{path}: trained with your own {part}, which a model file does not hold: "
                    f"use torchmedieval.load(..., {part}=...)"
                )
            if part not in header.needs and given is not None:
                raise InputError(f"{path}: this model takes no {part}")
        return _assemble(header, tensors, Featuriser(header.features, extractor), module)
    except InputError:
        raise
    except (SafetensorError, KeyError, ValueError, TypeError, AttributeError, RuntimeError):
        causes = "or a damaged one" + (", or not one for this module" if module else "")
        raise InputError(f"{path}: not a torchmedieval model, {causes}") from None


def _assemble(
    header: Header,
    arrays: dict[str, np.ndarray],
    featuriser: Featuriser,
    module: ModuleFactory | None,
) -> TrainedModel:
    n_hashed, used = 1 << featuriser.ngrams.bits if featuriser.ngrams else 0, None
    if "used" in arrays:
        used = UsedColumns(np.unpackbits(arrays.pop("used")).astype(bool).reshape(n_hashed))
        n_hashed = len(used)
    if module is None and len(arrays["hashed"]) != n_hashed:
        raise ValueError("size")
    tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
    model = build_model(header.n_dense + n_hashed, len(header.classes), header.network, module)
    if (layer := input_layer(model)) is not None:
        dense, hashed = tensors.pop("dense"), tensors.pop("hashed")
        model.to(dense.dtype)
        tensors[_name_of(layer, model)] = torch.cat([dense, hashed.to(dense.dtype)]).t()
    model.load_state_dict(tensors)
    return TrainedModel(
        featuriser,
        model.requires_grad_(False).eval(),
        as_array(header.classes),
        used,
        header.temperature,
        header.threshold,
        header.network,
        header.n_dense,
    )


def _name_of(layer: nn.Linear, model: nn.Module) -> str:
    return next(name for name, parameter in model.named_parameters() if parameter is layer.weight)


def _checksum(metadata: dict[str, Any], tensors: dict[str, np.ndarray]) -> int:
    checksum = zlib.crc32(json.dumps(metadata).encode())
    for name in sorted(tensors):
        checksum = zlib.crc32(tensors[name].tobytes(), checksum)
    return checksum
