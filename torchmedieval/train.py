"""The training loop. Run it with `python -m torchmedieval.train --config configs/l2.yaml`."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor, nn
from torch.optim import SGD, Adam, Optimizer
from torch.utils.data import DataLoader

from torchmedieval.errors import InputError
from torchmedieval.loss import CrossEntropy, Penalty
from torchmedieval.training.stopping import StopRule

DIVERGED = 1000.0  # a loss that no sound run comes near: it starts at log(classes)


@dataclass(frozen=True)
class Progress:
    """Where training stands after one pass over the data."""

    epoch: int
    data_loss: float
    penalty: float
    stopped: str | None  # why, if this epoch was the last: see stopping.py
    epochs: int | None  # how many are planned, if that is known


def train(
    model: nn.Module,
    loader: DataLoader,
    cross_entropy: CrossEntropy,
    penalty: Penalty,
    optimizer: Optimizer,
    stop_rule: StopRule,
    watch: Callable[[Progress], None] = lambda progress: None,
) -> Progress:
    """Minimise cross-entropy + penalty until the stop rule is met."""
    weights = [parameter for parameter in model.parameters() if parameter.ndim > 1]  # no bias
    epoch = 0
    while True:
        epoch += 1
        model.train()
        data_loss_sum = 0.0
        for x, y in loader:
            data_loss = cross_entropy(model(x), y)
            penalty_term = penalty(weights)
            loss = data_loss + penalty_term
            if not loss.item() < DIVERGED * cross_entropy.heaviest_class:  # NaN fails this too
                raise diverged(optimizer)
            data_loss_sum += data_loss.item()

            optimizer.zero_grad()
            loss.backward()
            if stop_rule.wants_step():  # it also sets the learning rate
                optimizer.step()
                if penalty.kind == "l1":
                    for weight in weights:
                        penalty.shrink(weight, step_size(optimizer, weight))

        stopped = stop_rule.after_epoch(epoch)
        mean_loss = data_loss_sum / len(loader)
        progress = Progress(epoch, mean_loss, penalty_term.item(), stopped, stop_rule.epochs)
        watch(progress)
        if stopped:
            return progress


def make_optimizer(model: nn.Module, name: str, rate: float, momentum: float) -> Optimizer:
    # No weight_decay: the penalty is in the loss, where it can be read.
    if name == "adam":
        return Adam(model.parameters(), rate, betas=(momentum, 0.999), fused=True)
    # With dampening, SGD follows a running mean of the gradients, as Adam does.
    return SGD(model.parameters(), rate, momentum=momentum, dampening=momentum)


def step_size(optimizer: Optimizer, weight: Tensor) -> Tensor | float:
    """How far the last step moved a weight per unit of gradient. Adam has one for each weight."""
    group, state = optimizer.param_groups[0], optimizer.state[weight]
    if not isinstance(optimizer, Adam):
        return group["lr"]
    mean_square = state["exp_avg_sq"] / (1 - group["betas"][1] ** state["step"].item())
    return group["lr"] / (mean_square.sqrt() + group["eps"])


def diverged(optimizer: Optimizer) -> InputError:
    return InputError(f"training diverged: lower optimizer.lr from {optimizer.defaults['lr']:g}")


if __name__ == "__main__":
    from torchmedieval.cli import main

    main(command="train")
