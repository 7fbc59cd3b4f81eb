"""torch's optimisers, without the hooks that `torch.compile` needs. A learner can skip this.

The hooks import the compiler, which takes about as long as importing torch, and we compile nothing.
"""

from functools import cache
from inspect import unwrap
from typing import TypeVar, cast

import torch
from torch.optim import Optimizer

Kind = TypeVar("Kind", bound=type[Optimizer])


@cache
def eager(optimizer: Kind) -> Kind:
    methods = {
        "add_param_group": unwrap(optimizer.add_param_group),
        "zero_grad": unwrap(optimizer.zero_grad),
        "step": torch.no_grad()(unwrap(optimizer.step)),
    }
    return cast(Kind, type(optimizer.__name__, (optimizer,), methods))
