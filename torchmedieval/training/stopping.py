"""The loop's two stop rules. Each also steers the learning rate."""

from collections.abc import Callable
from copy import deepcopy
from math import inf

from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import ReduceLROnPlateau

from torchmedieval.config.settings import OptimizerConfig
from torchmedieval.loss import Penalty


class ToOptimum:
    """For named features: step on the full batch until the gradient vanishes."""

    RATE_AND_MOMENTUM = (("adam", (0.5, 0.9)), ("sgd", (4.0, 0.95)))

    def __init__(
        self, config: OptimizerConfig, model: nn.Module, optimizer: Optimizer, penalty: Penalty
    ) -> None:
        self.config, self.model, self.penalty = config, model, penalty
        self.gradient, self.epochs, self.settings = inf, None, optimizer.param_groups[0]
        # At a fixed rate Adam can circle the optimum for ever.
        self.schedule = ReduceLROnPlateau(optimizer, factor=0.5, patience=200)

    def wants_step(self) -> bool:
        self.gradient = max(self.penalty.largest_gradient(p) for p in self.model.parameters())
        self.schedule.step(self.gradient)
        return self.gradient >= self.config.tolerance

    def after_epoch(self, epoch: int) -> str | None:
        if self.gradient < self.config.tolerance:
            return "optimum"
        if epoch == 400 and self.config.name == "adam":
            # Most fits are over by now. The rest lie in a narrow valley, where momentum pays.
            self.settings["betas"] = (0.95, self.settings["betas"][1])
        for weight in self.model.parameters():
            # Softmax ignores a shift common to all classes, which L2 alone is slow to remove.
            if weight.ndim > 1 and len(weight) > 1 and self.penalty.kind != "l1":
                weight.data -= weight.data.mean(0)
        return "max_steps" if epoch == self.config.max_steps else None


class ForEpochs:
    """For hashed features: mini-batches, at a rate that falls to zero over a set number of epochs.

    Stopping short of the optimum is part of their regularisation. With `patience`, we stop sooner
    if the validation loss no longer falls, and go back to the best epoch's weights.
    """

    RATE_AND_MOMENTUM = (("adam", (0.05, 0.9)), ("sgd", (20.0, 0.9)))

    def __init__(
        self,
        config: OptimizerConfig,
        model: nn.Module,
        optimizer: Optimizer,
        epochs: int,
        batches: int,
        validation_loss: Callable[[], float] | None,
    ) -> None:
        self.config, self.model, self.optimizer = config, model, optimizer
        self.validation_loss = validation_loss
        self.epochs = epochs
        self.step, self.steps = 0, self.epochs * batches
        self.best_loss, self.best_epoch, self.best_weights = inf, 0, model.state_dict()

    def wants_step(self) -> bool:
        rate = self.optimizer.defaults["lr"] * (1 - self.step / self.steps)
        self.optimizer.param_groups[0]["lr"] = rate
        self.step += 1
        return True

    def after_epoch(self, epoch: int) -> str | None:
        if self.config.patience and self.validation_loss:
            if (loss := self.validation_loss()) < self.best_loss:
                self.best_loss, self.best_epoch = loss, epoch
                self.best_weights = deepcopy(self.model.state_dict())
            elif epoch - self.best_epoch == self.config.patience:
                self.model.load_state_dict(self.best_weights)
                return "patience"
        return "epochs" if epoch == self.epochs else None


def default_epochs(batches: int, rows: int) -> int:
    """Two passes are enough for many rows. Fewer rows need about 160 steps."""
    return 2 if rows >= 50_000 else max(2, round(160 / batches))


StopRule = ToOptimum | ForEpochs
