"""From the module that the loop trains to a `TrainedModel`: the scales go into the weights."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch
from torch import nn

from torchmedieval.config.settings import Config
from torchmedieval.inference.network import NetworkWeights
from torchmedieval.inference.trained import TrainedModel
from torchmedieval.inference.weights import LARGEST_WEIGHT, LinearWeights
from torchmedieval.training.objective import Objective

LEAST_WEIGHT = 0.01  # with many classes, smaller ones are dropped; they are of scaled columns


def as_trained(
    model: nn.Module, objective: Objective, config: Config, rounded: bool = False
) -> TrainedModel:
    """The model on the CPU, in the user's units. Unless `rounded`, it shares their memory."""
    data = objective.data
    if objective.recipe.is_linear:
        weights: LinearWeights | NetworkWeights = _linear_weights(model, objective, rounded)
    else:
        weights = _network_weights(model, objective)
    if data.base is not None:
        return replace(data.base, weights=weights, target=data.target)
    return TrainedModel(
        data.featuriser, weights, data.target, network=config.network, text_column=config.data.text
    )


def _linear_weights(model: nn.Module, objective: Objective, rounded: bool) -> LinearWeights:
    data, recipe = objective.data, objective.recipe
    weight, bias = (parameter.detach().cpu().numpy() for parameter in model.parameters())
    dense, hashed = np.split(weight.T, [len(objective.standardisation.spread)])
    dense, bias = objective.standardisation.fold(dense, bias)
    if objective.steps.centred:
        bias -= np.einsum("c,ck->k", objective.mean_row, hashed)
    if data.target.softmax and recipe.full_batch and recipe.penalty.kind != "l1":
        # A softmax ignores what is added to every logit.
        dense, bias = dense - dense.mean(1, keepdims=True), bias - bias.mean()
    hashed = hashed.astype(np.float32, copy=False)
    factor = objective.steps.temperature
    weights = LinearWeights(
        dense * factor, hashed, bias * factor, data.used, objective.scale * factor
    )
    if data.base is not None:  # we have learnt what to add to it
        weights = weights + data.base.linear
    return weights.rounded(0 if data.base else LEAST_WEIGHT) if rounded and len(hashed) else weights


@torch.no_grad()
def _network_weights(model: nn.Module, objective: Objective) -> NetworkWeights:
    model = deepcopy(model).cpu().requires_grad_(False).eval()
    model.zero_grad()
    weights = NetworkWeights(model, len(objective.standardisation.spread), objective.data.used)
    if layer := weights.input_layer:
        dense, hashed = np.split(layer.weight.numpy().T, [weights.n_dense])
        dense[:], layer.bias.numpy()[:] = objective.standardisation.fold(dense, layer.bias.numpy())
        scaled = hashed * objective.scale[:, None]
        hashed[:] = scaled.clip(-LARGEST_WEIGHT, LARGEST_WEIGHT).astype(np.float16)
    return weights
