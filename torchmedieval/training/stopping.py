"""When the loop stops. A stop rule changes nothing: it gives its reason, or None to go on."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf

import torch
from torch import Tensor, nn

from torchmedieval.inference.trained import TrainedModel
from torchmedieval.loss import Penalty


@dataclass(frozen=True)
class Progress:
    """Where training stands after one pass over the data."""

    epoch: int
    data_loss: float
    penalty: float
    stopped: str | None  # why, if this epoch was the last
    epochs: int | None  # how many are planned, if that is known


@dataclass
class Patience:
    """Stop when the validation loss has not fallen for some epochs, and remember the best model."""

    epochs: int
    validation_loss: Callable[[TrainedModel], float]
    snapshot: Callable[[], TrainedModel]
    best: TrainedModel | None = None
    best_loss: float = inf
    best_epoch: int = 0

    def has_run_out(self, epoch: int) -> bool:
        if (loss := self.validation_loss(trained := self.snapshot())) < self.best_loss:
            self.best, self.best_loss, self.best_epoch = trained, loss, epoch
        return epoch - self.best_epoch == self.epochs


@torch.no_grad()
def largest_gradient(model: nn.Module, penalty: Penalty) -> float:
    """Of the whole objective, L1 included, at the last step. It is zero at the optimum."""

    def size(parameter: Tensor) -> Tensor:
        gradient = parameter.grad
        assert gradient is not None
        if penalty.kind != "l1" or parameter.ndim == 1:
            return gradient.abs()
        at_zero = (gradient.abs() - penalty.strength).clamp(min=0)
        elsewhere = (gradient + penalty.strength * parameter.sign()).abs()
        return torch.where(parameter == 0, at_zero, elsewhere)

    return max(size(parameter).max().item() for parameter in model.parameters())
