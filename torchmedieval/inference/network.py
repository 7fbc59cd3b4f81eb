"""The next step: learned embeddings, and a hidden layer, under the same logistic regression."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import nn

from torchmedieval.config.settings import NetworkConfig
from torchmedieval.model import LogisticRegression

# A user's own model: given the number of features and of logits, a module from one to the other.
ModuleFactory = Callable[[int, int], nn.Module]


class Network(nn.Sequential):
    def __init__(self, n_features: int, n_classes: int, config: NetworkConfig) -> None:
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
        self.append(LogisticRegression(width, n_classes))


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
    n_classes: int,
    config: NetworkConfig,
    module: ModuleFactory | None = None,
    seed: int = 0,
) -> nn.Module:
    if module is None and not (config.embedding or config.hidden):
        return LogisticRegression(n_features, n_classes)
    with seeded(seed):
        n_logits = 1 if n_classes == 2 else n_classes
        model = module(n_features, n_logits) if module else Network(n_features, n_classes, config)
    for layer in model.modules():
        if isinstance(layer, nn.Linear) and layer.in_features == n_features:
            layer.weight.data = layer.weight.data.t().contiguous().t()  # as in model.py
    return model


def input_layer(model: nn.Module) -> nn.Linear | None:
    """The layer that takes the features. Of a user's module we know nothing."""
    if isinstance(model, LogisticRegression):
        return model.linear
    first = model[0] if isinstance(model, Network) else None
    return first if isinstance(first, nn.Linear) else None
