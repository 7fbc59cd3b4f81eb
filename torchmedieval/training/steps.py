"""How long a step is, and how the learning rate changes from step to step."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import inf, log

import numpy as np
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR, ReduceLROnPlateau

from torchmedieval.config.settings import OptimizerConfig
from torchmedieval.inference.targets import Labels, Target
from torchmedieval.inference.weights import FEW_LOGITS
from torchmedieval.training.recipe import Recipe
from torchmedieval.training.scaling import ROW_VARIANCE
from torchmedieval.training.training_set import TrainingSet

# The learning rate and the momentum of steps that visit every weight.
FULL_BATCH = {"adam": (2.0, 0.95), "sgd": (4.0, 0.95)}
MINI_BATCH = {"adam": (0.05, 0.9), "sgd": (20.0, 0.9)}
WELL_CONDITIONED = 0.5, 0.9  # Adam then needs half the steps, but would stall in a narrow valley
DENSE_STEPS = 160  # of mini-batches, in all

# Of sparse steps.
LOGIT_STEP = 1.5  # a wrong row moves its own logit by about this much, or more with many classes
BIAS_RATE, LABELS_BIAS_RATE = 3.0, 1.0  # lower than a column's, since the bias is in every row
STABLE_STEP = 32.0  # the largest rate × squared length of the mean row that does not oscillate
FEWEST_CENTRED_ROWS = 16
NEGLIGIBLE = 0.02  # with many classes, a row changes only those whose |p − y| is larger
MOST_EPOCHS, ENOUGH_ROWS, ENOUGH_BYTES = 10, 130_000, 24 << 20  # over all epochs


@dataclass(frozen=True)
class Steps:
    target: Target  # the one whose loss is minimised
    momentum: float
    rate: float
    bias_rate: float
    centred: bool = False  # whether each batch has its mean row subtracted
    negligible: float = 0.0  # a logit's gradient below this is taken as zero
    temperature: float = 1.0  # multiplies the trained logits


def choose_steps(data: TrainingSet, settings: OptimizerConfig, recipe: Recipe) -> Steps:
    target = data.target
    if not recipe.sparse_steps or data.mean is None:
        rate, momentum = (FULL_BATCH if recipe.full_batch else MINI_BATCH)[recipe.optimizer]
        if recipe.full_batch and recipe.optimizer == "adam" and is_well_conditioned(data):
            rate, momentum = WELL_CONDITIONED
        momentum = momentum if settings.momentum is None else settings.momentum
        return Steps(target, momentum, settings.lr or rate, settings.lr or rate)

    margin = max(log(target.n_logits) / 1.6, 1) if target.softmax else 1
    rate = LOGIT_STEP * margin * data.batch_rows / ROW_VARIANCE  # as the loss is a mean
    # What all rows have in common would swing to and fro at that rate, unless they are centred.
    # With many classes centring makes the gradients dense and slow, so the rate is lowered instead.
    is_wide = target.n_logits > FEW_LOGITS
    can_centre = data.batch_rows >= FEWEST_CENTRED_ROWS and data.base is None
    if not (centred := can_centre and (data.few_texts or not is_wide)):
        rate = min(rate, STABLE_STEP / (float(np.square(data.mean).sum()) or 1e-9))
    rate = settings.lr or rate
    bias_rate = min(rate, LABELS_BIAS_RATE if target.kind == "labels" else BIAS_RATE)
    steps = Steps(target, 0.0, rate, bias_rate, centred, is_wide * NEGLIGIBLE / data.batch_rows)
    if target.kind != "class" or not target.softmax or data.base is not None:
        return steps
    # Each class against the rest asks for wider margins than a softmax, and errs less. The softmax
    # of such logits is too sure with few classes, and far too unsure with many.
    temperature = 0.4 + log(target.n_logits) / 4
    return replace(steps, target=Labels(target.classes), temperature=temperature)


def is_well_conditioned(data: TrainingSet) -> bool:
    """Whether the rows are many, and no dense column is nearly a mixture of the others."""
    sample = np.asarray(data.batches[0].x)
    sample = sample[:, sample.std(axis=0) > 0]
    if data.n_rows < 10_000 or sample.size == 0:
        return False
    return bool(np.linalg.cond(np.atleast_2d(np.corrcoef(sample.T))) < 300)


def most_epochs(data: TrainingSet, recipe: Recipe) -> int:
    """Stopping short of the optimum regularises. Much data needs few passes."""
    rows, size = len(data.examples), max(data.examples.sizes.sum(), 1)
    if recipe.sparse_steps:
        return round(np.clip(min(ENOUGH_ROWS / rows, ENOUGH_BYTES / size), 2, MOST_EPOCHS))
    return 2 if rows >= 50_000 else max(2, round(DENSE_STEPS / len(data.batches)))


def epochs_for_noise(first_loss: float, data: TrainingSet, steps: Steps) -> int:
    """The first epoch scores each row before learning it, so its loss shows how noisy labels are.

    Where it is nearly that of knowing the classes' shares alone, long training only memorises.
    """
    if data.target.kind == "number":  # its labels are spread out, so its loss is never low
        return MOST_EPOCHS // 2
    shares = data.class_shares[-steps.target.n_logits :]
    entropy = -(shares * np.log(shares)).sum()
    if not steps.target.softmax:
        entropy -= ((1 - shares) * np.log(1 - shares)).sum()
    return round(np.clip(16 * (1 - first_loss / entropy), 2, MOST_EPOCHS))


class LinearDecay(LambdaLR):
    """The rate holds for the first epoch, if there are more, and then falls to zero."""

    def __init__(self, optimizer: Optimizer, steps_per_epoch: int, epochs: int) -> None:
        self.steps_per_epoch, self.epochs = steps_per_epoch, epochs
        super().__init__(optimizer, self.factor)

    def factor(self, step: int) -> float:
        epochs_left = self.epochs - step / self.steps_per_epoch
        return min(epochs_left / max(self.epochs - 1, 1), 1)


class HalveOnPlateau(ReduceLROnPlateau):
    """At a fixed rate, Adam can circle the optimum for ever. `measure` gives the gradient."""

    def __init__(self, optimizer: Optimizer, measure: Callable[[], float]) -> None:
        super().__init__(optimizer, factor=0.5, patience=200)
        self.measure, self.latest = measure, inf

    def step(self) -> None:  # type: ignore[override]
        self.latest = self.measure()
        super().step(self.latest)
