"""The next step: learned embeddings, and a hidden layer, under the same logistic regression."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from torchmedieval.config.settings import NetworkConfig
from torchmedieval.errors import InputError
from torchmedieval.features.autograd import SparseInput
from torchmedieval.features.matrix import Matrix, NgramMatrix, UsedColumns
from torchmedieval.model import LogisticRegression

# A user's own model: given the number of features and of logits, a module from one to the other.
ModuleFactory = Callable[[int, int], nn.Module]

if hasattr(os, "register_at_fork"):  # a forked child would wait for ever on its parent's threads
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


class Network(nn.Sequential):
    def __init__(self, n_features: int, n_logits: int, config: NetworkConfig) -> None:
        super().__init__()
        width = n_features
        if config.embedding:
            # A row of x weighs a text's n-grams, so x·E is the weighted average of their vectors.
            embeddings = nn.Linear(width, config.embedding)
            nn.init.normal_(embeddings.weight, std=0.01)
            self.append(embeddings)
            width = config.embedding
        if config.hidden:
            self.extend([nn.Linear(width, config.hidden), nn.ReLU()])
            width = config.hidden
        self.append(LogisticRegression(width, n_logits))


@dataclass(frozen=True, eq=False)
class NetworkWeights:
    """A trained `Network`, or a user's own module. It takes features in the user's units."""

    module: nn.Module
    n_dense: int  # the columns before the hashed ones
    used: UsedColumns | None = None

    @property
    def input_layer(self) -> nn.Linear | None:
        """The layer that takes the features. Of a user's module we know nothing."""
        return self.module[0] if isinstance(self.module, Network) else None  # type: ignore[return-value]

    @torch.no_grad()
    def __call__(self, x: Matrix) -> np.ndarray:
        if isinstance(x, NgramMatrix):
            return self.module(SparseInput(x.only(self.used))).double().numpy()
        if x.shape[1] != self.n_dense:
            raise InputError(f"the model takes {self.n_dense} features, not {x.shape[1]}")
        return self.module(torch.from_numpy(x).float()).double().numpy()

    def arrays(self) -> dict[str, np.ndarray]:
        """For the model file, in which a known first layer is `dense` and `hashed`."""
        tensors = self.module.state_dict()
        if self.input_layer:
            weight = tensors.pop("0.weight").t()
            tensors |= {"dense": weight[: self.n_dense], "hashed": weight[self.n_dense :].half()}
        return {name: tensor.contiguous().numpy() for name, tensor in tensors.items()}

    def load(self, arrays: dict[str, np.ndarray]) -> "NetworkWeights":
        if self.input_layer:
            arrays["0.weight"] = np.concatenate([arrays.pop("dense"), arrays.pop("hashed")]).T
        self.module.load_state_dict({name: torch.from_numpy(a) for name, a in arrays.items()})
        self.module.requires_grad_(False).eval()
        return self


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Draw from this seed, and leave the caller's random numbers as they were."""
    gpus = [torch.empty(0, device=device).get_device()] if device and device.type == "cuda" else []
    with torch.random.fork_rng(gpus):
        for generator in torch.default_generator, *(torch.cuda.default_generators[n] for n in gpus):
            generator.manual_seed(seed)
        yield


def build_model(
    n_features: int,
    n_logits: int,
    config: NetworkConfig,
    module: ModuleFactory | None = None,
    seed: int = 0,
) -> nn.Module:
    """Its first weights are stored transposed, so that those of one feature lie side by side."""
    if module is None and config == NetworkConfig():
        with seeded(seed):
            model: nn.Module = LogisticRegression(1, n_logits)
        # NumPy's zeros take no time or memory until they are written to.
        zeros = torch.from_numpy(np.zeros((n_features, n_logits), np.float32))
        layer = model.get_submodule("linear")
        layer.weight, layer.in_features = nn.Parameter(zeros.t()), n_features  # type: ignore[assignment]
        return model
    with seeded(seed):
        model = module(n_features, n_logits) if module else Network(n_features, n_logits, config)
    for layer in model.modules():
        if isinstance(layer, nn.Linear) and layer.in_features == n_features:
            layer.weight.data = layer.weight.data.t().contiguous().t()
    return model
